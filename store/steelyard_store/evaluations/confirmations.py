"""Requesting runs that confirm the predicted outcomes of a menu's designs."""

from steelyard.errors import FailedPreconditionError
from steelyard.v1.service_pb2 import ConfirmMenuRequest
from steelyard.v1.session_pb2 import Progress
from steelyard_store import limits
from steelyard_store.columns import validate_values
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.keys import ProposalKey, create_job
from steelyard_store.sessions.policies import get_policy
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.v1.log_pb2 import Confirming, Event

DEFAULT_SCENARIO_COUNT = 8


def confirm_menu(journal: Journal, request: ConfirmMenuRequest) -> Progress:
    """Log the request and return the progress. A worker samples the scenarios and adds the runs."""

    def build_change(state: SessionState) -> Change:
        if not get_policy(state).has_individual_runs:
            raise FailedPreconditionError(
                f"Session {state.id} has no slow simulator, so its menu has nothing to confirm."
            )
        compiled_spec = CompiledSpec.from_spec(state.spec)
        limits.check_request_limit(len(request.designs), limits.MAX_MENU_SIZE, "designs", "designs")
        confirmation = Confirming(scenario_count=request.scenario_count or DEFAULT_SCENARIO_COUNT)
        for index, design in enumerate(request.designs):
            names = compiled_spec.get_active_names(design.inputs)
            choices_by_name = compiled_spec.get_choices_by_name()
            validate_values(design.inputs, names, choices_by_name, f"designs[{index}].inputs")
            confirmation.designs.add(inputs={name: design.inputs[name] for name in names})
        run_count = state.progress.budget + sum(
            len(pending.designs) * pending.scenario_count
            for pending in (*state.pending_confirmations, confirmation)
        )
        limits.check_session_limit(run_count, limits.MAX_TOTAL_RUNS, "runs in all")
        job = create_job(state.id, ProposalKey())
        return Change([Event(confirming=confirmation)], enqueued_jobs=[job])

    return journal.commit_idempotent(request.session_id, request, build_change, Progress)
