"""Handlers for simulators' leases and results."""

import copy

from google.protobuf.empty_pb2 import Empty

from steelyard.errors import InvalidArgumentError
from steelyard.limits import MAX_LEASES_PER_CALL
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.session_pb2 import Progress
from steelyard_service.rpc import long_poll
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.pagination import get_page
from steelyard_store.evaluations import confirmations, imports, leases, results, run_queue
from steelyard_store.evaluations.listing import build_run_messages
from steelyard_store.event_log.journal import require_request_id
from steelyard_store.limits import check_request_limit
from steelyard_store.sessions.policies import get_policy

DEFAULT_LEASE_SECONDS = 30.0
MAX_LEASE_SECONDS = 30 * 24 * 3600


def lease_evaluations(
    request: pb.LeaseEvaluationsRequest, context: CallContext
) -> pb.LeaseEvaluationsResponse:
    """Lease open evaluations. If there are none, request some from a worker and wait."""
    journal = context.journal
    # The request id is the lease token, so that a retry receives the same leases.
    lease_token = require_request_id(request)
    lease_seconds = _get_lease_seconds(request)
    lease_count = request.count or 1
    check_request_limit(lease_count, MAX_LEASES_PER_CALL, "leases", "count")
    leases.require_simulator(journal.load_state(request.session_id))
    run_queue.record_contact(journal, request.session_id)
    last_proposal_count = None
    for state in long_poll.watch_states(request, context):
        leases.check_model_tag(state, request.model_tag)
        policy = get_policy(state)
        if granted := leases.acquire_leases(
            journal, state, lease_token, lease_count, lease_seconds
        ):
            return pb.LeaseEvaluationsResponse(leases=granted, progress=state.progress)
        if stop_reason := policy.get_stop_reason(state):
            return pb.LeaseEvaluationsResponse(finished=stop_reason, progress=state.progress)
        if producer_job := policy.get_producer_job(state):
            # Request again only if other simulators have leased the proposals made since.
            if len(state.proposal_revisions) != last_proposal_count:
                last_proposal_count = len(state.proposal_revisions)
                leases.request_evaluations(journal, state, producer_job, lease_count)
            long_poll.check_job_can_finish(journal, producer_job)
    return pb.LeaseEvaluationsResponse(
        progress=state.progress, all_handed_out=policy.is_fully_leased(state)
    )


def renew_lease(request: pb.RenewLeaseRequest, context: CallContext) -> pb.RenewLeaseResponse:
    state = context.journal.load_state(request.session_id)
    is_held = leases.renew_lease(
        context.journal, state, request.evaluation_id, request.token, _get_lease_seconds(request)
    )
    run_queue.record_contact(context.journal, state.id)
    return pb.RenewLeaseResponse(held=is_held)


def release_lease(request: pb.ReleaseLeaseRequest, context: CallContext) -> Empty:
    leases.release_lease(context.journal, request)
    return Empty()


def report_evaluation(request: pb.ReportEvaluationRequest, context: CallContext) -> Progress:
    state = results.report_evaluation(
        context.journal,
        request.session_id,
        request.evaluation_id,
        request.outputs,
        request.failures,
        request.metadata,
        request.notes,
    )
    run_queue.record_contact(context.journal, state.id)
    progress = copy.copy(state.progress)
    if run := state.evaluations.get(request.evaluation_id):
        progress.notes.extend(run.notes)
    return progress


def import_evaluations(request: pb.ImportEvaluationsRequest, context: CallContext) -> Progress:
    return imports.import_runs(context.journal, request.session_id, request.table_id).progress


def confirm_menu(request: pb.ConfirmMenuRequest, context: CallContext) -> pb.ConfirmMenuResponse:
    return pb.ConfirmMenuResponse(progress=confirmations.confirm_menu(context.journal, request))


def list_evaluations(
    request: pb.ListEvaluationsRequest, context: CallContext
) -> pb.ListEvaluationsResponse:
    state = context.journal.load_state(request.session_id)
    page, next_page_token = get_page(list(state.evaluations.values()), request)
    return pb.ListEvaluationsResponse(
        evaluations=build_run_messages(state, page), next_page_token=next_page_token
    )


def _get_lease_seconds(request: pb.LeaseEvaluationsRequest | pb.RenewLeaseRequest) -> float:
    if not request.HasField("duration"):
        return DEFAULT_LEASE_SECONDS
    seconds = request.duration.ToNanoseconds() / 1e9
    if not 1 <= seconds <= MAX_LEASE_SECONDS:
        raise InvalidArgumentError(
            f"duration must be from 1 s to 30 days, got {seconds:g} s.", field="duration"
        )
    return seconds
