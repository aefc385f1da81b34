"""Handlers for results that workers compute: menus, explanations, design lists and analyses."""

from google.protobuf.empty_pb2 import Empty

from steelyard.errors import InvalidArgumentError, NotFoundError
from steelyard.names import format_unknown_name_error
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.analysis_pb2 import Operation
from steelyard.v1.session_pb2 import Menu
from steelyard_service.auth import privacy
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.long_poll import PENDING_SIMULATOR, get_pending_reason, wait_for_result
from steelyard_store.auth.people import validate_person
from steelyard_store.auth.tokens import DECISION_MAKER
from steelyard_store.backends.contract import Job
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import get_page_blob_name
from steelyard_store.jobs.keys import (
    AnalysisKey,
    DesignListKey,
    ExplanationKey,
    MenuKey,
    create_job,
)
from steelyard_store.limits import MAX_MENU_SIZE
from steelyard_store.sessions import analyses
from steelyard_store.sessions.cached_results import build_menu, create_result_poller
from steelyard_store.sessions.job_progress import read_completed_fraction
from steelyard_store.sessions.policies import get_policy

DEFAULT_MENU_SIZE = 4


def get_menu(request: pb.GetMenuRequest, context: CallContext) -> pb.GetMenuResponse:
    journal = context.journal
    size = request.size if request.HasField("size") else DEFAULT_MENU_SIZE
    if not 1 <= size <= MAX_MENU_SIZE:
        raise InvalidArgumentError(
            f"size must be from 1 to {MAX_MENU_SIZE} designs, got {size}.", field="size"
        )
    state = journal.load_state(request.session_id)
    person, people = _resolve_people(state, request)
    job = create_job(state.id, MenuKey(request.joint, person))
    check_result = create_result_poller(journal, state, job, people)
    if cached_result := wait_for_result(request, context, check_result):
        state = journal.load_state(state.id)  # The spec may have changed during the wait.
        if cached_result.basis.designs >= state.spec_revision:
            menu = build_menu(cached_result, state.spec, size)
            return pb.GetMenuResponse(menu=privacy.redact_menu(context.token, state.spec, menu))
    pending_reason = get_pending_reason(journal, state.id)
    state = journal.load_state(state.id)
    if pending_reason == PENDING_SIMULATOR and get_policy(state).needs_initial_search(state):
        return pb.GetMenuResponse(menu=Menu(notes=[pending_reason]))
    return pb.GetMenuResponse(pending=pending_reason)


def get_explanation(request: pb.ExplainRequest, context: CallContext) -> pb.ExplainResponse:
    state = context.journal.load_state(request.session_id)
    objective_names = [objective.name for objective in state.spec.objectives]
    if request.currency and request.currency not in objective_names:
        message = format_unknown_name_error(request.currency, objective_names, "objective")
        raise InvalidArgumentError(message, field="currency")
    currency_index = objective_names.index(request.currency) if request.currency else 0
    person, people = _resolve_people(state, request)
    if request.joint:
        privacy.check_joint_explanation(context.token, state.spec)
    job = create_job(state.id, ExplanationKey(request.joint, currency_index, person))
    check_result = create_result_poller(context.journal, state, job, people)
    if cached_result := wait_for_result(request, context, check_result):
        return pb.ExplainResponse(explanation=cached_result.explanation)
    return pb.ExplainResponse(pending=get_pending_reason(context.journal, state.id))


def list_designs(request: pb.ListDesignsRequest, context: CallContext) -> pb.ListDesignsResponse:
    """Return one page. Its token holds the archive version, so that all pages are consistent."""
    journal = context.journal
    archive_version, _, page_number = request.page_token.partition("/")

    def check_result(state: SessionState) -> pb.ListDesignsResponse | Job:
        nonlocal archive_version
        if not archive_version:
            if initial_search_job := _get_initial_search_job(state):
                return initial_search_job
            archive_version = state.archive_version
        job = create_job(state.id, DesignListKey(archive_version))
        blob_name = get_page_blob_name(job, page_number)
        if page := journal.read_message(state.id, blob_name, pb.ListDesignsResponse):
            return page
        if request.page_token:
            raise NotFoundError("page_token is unknown, or expired after an hour. List again.")
        return job

    if page := wait_for_result(request, context, check_result):
        return page
    return pb.ListDesignsResponse(pending=get_pending_reason(journal, request.session_id))


def start_analysis(request: pb.RobustAnalysisRequest, context: CallContext) -> Operation:
    """Store the analysis request, then wait for its first page as `GetOperation` does."""
    operation_request = pb.GetOperationRequest(
        session_id=request.session_id,
        operation_id=analyses.start_analysis(context.journal, request.session_id, request.options),
        wait=request.wait if request.HasField("wait") else None,
    )
    return get_operation(operation_request, context)


def get_operation(request: pb.GetOperationRequest, context: CallContext) -> Operation:
    journal = context.journal

    job = create_job(request.session_id, AnalysisKey(request.operation_id))

    def check_result(state: SessionState) -> Operation | Job:
        blob_name = get_page_blob_name(job, request.page_token)
        if page := journal.read_message(state.id, blob_name, Operation):
            return page
        if request.page_token:
            raise NotFoundError(
                "page_token is unknown, or expired after an hour. Call RobustAnalysis again."
            )
        analyses.require_operation(journal, state.id, request.operation_id)
        return _get_initial_search_job(state) or job

    if page := wait_for_result(request, context, check_result):
        return page
    return Operation(
        id=request.operation_id,
        pending=get_pending_reason(journal, request.session_id, job),
        completed_fraction=read_completed_fraction(journal, job),
    )


def cancel_operation(request: pb.CancelOperationRequest, context: CallContext) -> Empty:
    """Cancel analyses. A decision-maker cancels only their own."""
    person = context.token.person if context.token.role == DECISION_MAKER else None
    analyses.cancel_analyses(context.journal, request.session_id, request.operation_id, person)
    return Empty()


def _resolve_people(
    state: SessionState, request: pb.GetMenuRequest | pb.ExplainRequest
) -> tuple[str, list[str] | None]:
    """Return the person of the job's key, and whose answers count: None for all respondents."""
    if not request.joint:
        validate_person(state, request.person)
        return request.person, [request.person]
    if request.joint not in ("mean", "worst_off"):
        raise InvalidArgumentError(
            f'joint must be "mean" or "worst_off", got "{request.joint[:80]}".', field="joint"
        )
    return "", None


def _get_initial_search_job(state: SessionState) -> Job | None:
    """Return the job that fills the archive, or None if the session needs none."""
    policy = get_policy(state)
    return policy.get_next_query_job(state, "") if policy.needs_initial_search(state) else None
