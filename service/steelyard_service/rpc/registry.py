"""The table of RPCs: each one's handler, and who may call it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from google.protobuf.message import Message

from steelyard.v1 import service_pb2
from steelyard.v1.operations_pb2 import Token
from steelyard_service.auth.authorization import (
    bind_analysis_person,
    bind_listed_person,
    bind_person,
    check_canceled_person,
    check_created_token,
    check_operation_person,
    check_query_person,
    check_revoked_token,
)
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.handlers import (
    changes,
    evaluations,
    predictions,
    queries,
    results,
    sessions,
    tokens,
)
from steelyard_store.auth.tokens import DECISION_MAKER, OWNER, SIMULATOR
from steelyard_store.changes import runs
from steelyard_store.event_log.journal import Journal

RequestCheck = Callable[[Journal, Token, Any], None]

SERVICE_DESCRIPTOR = service_pb2.DESCRIPTOR.services_by_name["DecisionService"]

# An owner of all sessions may call every RPC, so OWNER here means an owner of specific sessions.
GLOBAL_OWNER_ONLY = ()
OWNER_ROLES = (OWNER,)
DECISION_ROLES = (OWNER, DECISION_MAKER)
SIMULATOR_ROLES = (OWNER, SIMULATOR)
READER_ROLES = (OWNER, DECISION_MAKER, SIMULATOR)


@dataclass(frozen=True)
class Rpc:
    """The declaration of one RPC.

    Attributes:
        handler: Returns the response, or raises an `Error`. For a client stream, its request is an
            iterator of messages.
        roles: The roles that may call the RPC.
        get_session_id: Returns the session to which the token must grant access. It is None if the
            request names no session.
        check_person: Restricts a decision-maker's request to the token's person.
        check_scope: Restricts a request that names sessions indirectly to the token's sessions.
    """

    handler: Callable[[Any, CallContext], Message]
    roles: Collection[str]
    get_session_id: Callable[[Any], str] | None = attrgetter("session_id")
    check_person: RequestCheck | None = None
    check_scope: RequestCheck | None = None


RPCS = {
    "UploadTable": Rpc(sessions.upload_table, SIMULATOR_ROLES, get_session_id=None),
    # A spec can read any other session through `answers_from`.
    "CreateSession": Rpc(sessions.create_session, GLOBAL_OWNER_ONLY, get_session_id=None),
    "GetSession": Rpc(sessions.get_session, READER_ROLES),
    "ListSessions": Rpc(sessions.list_sessions, READER_ROLES, get_session_id=None),
    "UpdateSession": Rpc(changes.update_session, OWNER_ROLES),
    "UpdateSpec": Rpc(changes.update_spec, OWNER_ROLES),
    "ReplaceTable": Rpc(changes.replace_table, OWNER_ROLES),
    # It creates a session, to which a token for specific sessions would have no access.
    "ForkSession": Rpc(changes.fork_session, GLOBAL_OWNER_ONLY),
    "ListHistory": Rpc(changes.list_history, READER_ROLES),
    "DeleteSession": Rpc(sessions.delete_session, OWNER_ROLES),
    "ExportSession": Rpc(sessions.export_session, OWNER_ROLES),
    "ImportSession": Rpc(sessions.import_session, GLOBAL_OWNER_ONLY, get_session_id=None),
    "NextQuery": Rpc(queries.get_next_query, DECISION_ROLES, check_person=bind_person),
    "SubmitAnswer": Rpc(queries.submit_answer, DECISION_ROLES, check_person=check_query_person),
    "UndoAnswer": Rpc(queries.undo_answer, DECISION_ROLES, check_person=bind_person),
    "ListAnswers": Rpc(queries.list_answers, DECISION_ROLES, check_person=bind_listed_person),
    "AddComparison": Rpc(queries.add_comparison, DECISION_ROLES, check_person=bind_person),
    "PredictChoiceProbabilities": Rpc(
        predictions.predict_choice_probabilities, DECISION_ROLES, check_person=bind_person
    ),
    "PredictOutcomes": Rpc(predictions.predict_outcomes, DECISION_ROLES),
    "ComputeSensitivityIndices": Rpc(predictions.compute_sensitivity_indices, DECISION_ROLES),
    "GetMenu": Rpc(results.get_menu, DECISION_ROLES, check_person=bind_person),
    "Explain": Rpc(results.get_explanation, DECISION_ROLES, check_person=bind_person),
    "ListDesigns": Rpc(results.list_designs, DECISION_ROLES),
    "RobustAnalysis": Rpc(
        results.start_analysis, DECISION_ROLES, check_person=bind_analysis_person
    ),
    "GetOperation": Rpc(results.get_operation, DECISION_ROLES, check_person=check_operation_person),
    "CancelOperation": Rpc(
        results.cancel_operation, DECISION_ROLES, check_person=check_canceled_person
    ),
    "LeaseEvaluations": Rpc(evaluations.lease_evaluations, SIMULATOR_ROLES),
    "RenewLease": Rpc(evaluations.renew_lease, SIMULATOR_ROLES),
    "ReleaseLease": Rpc(evaluations.release_lease, SIMULATOR_ROLES),
    "ReportEvaluation": Rpc(evaluations.report_evaluation, SIMULATOR_ROLES),
    "ImportEvaluations": Rpc(evaluations.import_evaluations, SIMULATOR_ROLES),
    "ListEvaluations": Rpc(evaluations.list_evaluations, READER_ROLES),
    "ConfirmMenu": Rpc(evaluations.confirm_menu, OWNER_ROLES),
    "ExcludeRuns": Rpc(changes.create_runs_handler(runs.exclude_runs), OWNER_ROLES),
    "IncludeRuns": Rpc(changes.create_runs_handler(runs.include_runs), OWNER_ROLES),
    "CorrectRun": Rpc(changes.create_runs_handler(runs.correct_run), OWNER_ROLES),
    "RetryRuns": Rpc(changes.create_runs_handler(runs.retry_runs), OWNER_ROLES),
    "EnqueueRuns": Rpc(changes.create_runs_handler(runs.enqueue_runs), OWNER_ROLES),
    "CancelRuns": Rpc(changes.create_runs_handler(runs.cancel_runs), OWNER_ROLES),
    "CreateToken": Rpc(
        tokens.create_token, OWNER_ROLES, get_session_id=None, check_scope=check_created_token
    ),
    "ListTokens": Rpc(tokens.list_tokens, OWNER_ROLES),
    "RevokeToken": Rpc(
        tokens.revoke_token, OWNER_ROLES, get_session_id=None, check_scope=check_revoked_token
    ),
}
