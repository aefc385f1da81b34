"""Leasing evaluations to simulators."""

from contextlib import suppress
from functools import partial

from steelyard.errors import FailedPreconditionError
from steelyard.v1.evaluation_pb2 import Evaluation, Lease, RunMetadata
from steelyard.v1.service_pb2 import ReleaseLeaseRequest
from steelyard.v1.session_pb2 import Table
from steelyard_store import limits
from steelyard_store.backends.contract import Blob, Claim, Job, LostClaimError
from steelyard_store.columns import arrays_to_table, count_rows, stack_rows
from steelyard_store.evaluations import run_queue
from steelyard_store.evaluations.results import report_evaluation
from steelyard_store.evaluations.screening import copy_run
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import REQUESTED_COUNT_BLOB_NAME, get_batch_blob_name
from steelyard_store.jobs.queues import create_evaluation_job, get_simulator_queue
from steelyard_store.sessions.policies import get_policy
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.v1.log_pb2 import Batch, Event

MAX_LEASE_ATTEMPTS = 10
# A simulator of batches counts as connected for this long after its last lease or renewal.
SIMULATOR_HEARTBEAT_TTL_SECONDS = 10


def require_simulator(state: SessionState) -> None:
    """Raise `FailedPreconditionError` unless the session has a simulator."""
    if not get_policy(state).has_simulator:
        raise FailedPreconditionError(f"The spec of session {state.id} has no simulator.")


def check_model_tag(state: SessionState, model_tag: str) -> None:
    """Raise `FailedPreconditionError` if the session's results come from another model."""
    limits.check_request_limit(len(model_tag), limits.MAX_NAME_LENGTH, "characters", "model_tag")
    if model_tag and state.model_tag not in ("", model_tag):
        raise FailedPreconditionError(
            f'This simulator has the model tag "{model_tag}", but the session uses '
            f'"{state.model_tag}". To continue with the new model, set simulator.model_tag in the '
            "spec, which excludes the results of the old one.",
            field="model_tag",
        )


def acquire_leases(
    journal: Journal, state: SessionState, token: str, max_count: int, lease_seconds: float
) -> list[Lease]:
    """Return up to `max_count` leases. A retry with the same `token` returns the same ones."""
    policy = get_policy(state)
    # Batches are leased even after the search has stopped, because an analysis can need them.
    if not (policy.evaluates_batches or policy.expects_more_runs(state)):
        return []
    _record_simulator_heartbeat(journal, state)
    queue = get_simulator_queue(state.id)
    open_runs = run_queue.get_open_runs(state) if state.progress.open else []
    candidates = [create_evaluation_job(state.id, run.id) for run in open_runs] or None
    claims = journal.store.claim_jobs(queue, token, lease_seconds, max_count, candidates)
    if claims:  # They may include runs that were proposed after `state` was loaded.
        state = journal.load_state(state.id)
    leases = (_grant_lease(journal, state, claim) for claim in claims)
    return [lease for lease in leases if lease is not None]


def renew_lease(
    journal: Journal, state: SessionState, evaluation_id: str, token: str, lease_seconds: float
) -> bool:
    """Make the lease expire in `lease_seconds`. Return False if `token` has lost it."""
    _record_simulator_heartbeat(journal, state)
    claim = Claim(create_evaluation_job(state.id, evaluation_id), token)
    return journal.store.renew_claim(claim, lease_seconds)


def release_lease(journal: Journal, request: ReleaseLeaseRequest) -> None:
    """Make an evaluation available again. Without a current lease, do nothing."""
    state = journal.load_state(request.session_id)
    claim = Claim(create_evaluation_job(state.id, request.evaluation_id), request.token)
    run = state.evaluations.get(request.evaluation_id)
    if run is not None and run.state == Evaluation.STATE_FAILED and request.requeue:
        journal.commit_change(state.id, partial(_build_reopening, run.id))
        return
    with suppress(LostClaimError):
        if run is not None and (request.requeue or request.failure or not request.token):
            build_change = partial(_build_run_release, journal, request)
            journal.commit_change(state.id, build_change, claim if request.token else None)
        elif request.requeue:  # A new job starts with no attempts.
            change = Change(enqueued_jobs=[claim.job], completed_jobs=[claim.job])
            journal.commit_change(state.id, lambda _: change, claim)
        else:
            renew_lease(journal, state, request.evaluation_id, request.token, 0)


def request_evaluations(
    journal: Journal, observed_state: SessionState, producer_job: Job, evaluation_count: int
) -> None:
    """Enqueue `producer_job`, unless it has proposed runs since `observed_state`."""

    def build_change(state: SessionState) -> Change | None:
        if len(state.proposal_revisions) > len(observed_state.proposal_revisions):
            return None
        blob = Blob(b"%d" % evaluation_count)
        return Change(blobs={REQUESTED_COUNT_BLOB_NAME: blob}, enqueued_jobs=[producer_job])

    journal.commit_change(observed_state.id, build_change)


def get_requested_count(journal: Journal, session_id: str) -> int:
    """Return the `evaluation_count` of the outstanding request, or 0 if there is none."""
    return int(journal.store.read_blob(session_id, REQUESTED_COUNT_BLOB_NAME) or 0)


def is_waiting_for_simulator(journal: Journal, state: SessionState) -> bool:
    """Return whether the session's jobs need a simulator of batches, and none is connected."""
    if not get_policy(state).evaluates_batches:
        return False
    return journal.store.count_live_workers(get_simulator_queue(state.id)) == 0


def can_evaluate_designs(journal: Journal, state: SessionState) -> bool:
    """Return whether a search that starts now would get its designs evaluated."""
    policy = get_policy(state)
    if policy.evaluates_batches and policy.get_stop_reason(state) is not None:
        return False
    return not is_waiting_for_simulator(journal, state)


def _record_simulator_heartbeat(journal: Journal, state: SessionState) -> None:
    if get_policy(state).evaluates_batches:
        queue = get_simulator_queue(state.id)
        journal.store.record_heartbeat(queue, "any", SIMULATOR_HEARTBEAT_TTL_SECONDS)


def _grant_lease(journal: Journal, state: SessionState, claim: Claim) -> Lease | None:
    """Return the lease for a claim, or discard an obsolete or repeatedly abandoned evaluation."""
    evaluation_id, compiled_spec = claim.job.name, CompiledSpec.from_spec(state.spec)
    attempt, last_failure = claim.attempt_count, ""
    if get_policy(state).evaluates_batches:
        batch = journal.read_message(state.id, get_batch_blob_name(evaluation_id), Batch)
        if batch is None:
            journal.store.finish_claim(claim)
            return None
        inputs = batch.inputs
    else:
        run = state.evaluations[evaluation_id]
        if run_queue.is_run_obsolete(state, run):
            journal.commit_change(state.id, partial(_build_withdrawal, claim.job))
            return None
        active_inputs = compiled_spec.remove_inactive_inputs(run.inputs)
        names = [name for name in compiled_spec.input_names if name in active_inputs]
        inputs = arrays_to_table(stack_rows([active_inputs], names))
        attempt += run.metadata.attempt
        last_failure = f" {run.notes[-1]}" if run.notes else ""
    if attempt - state.requeue_attempts.get(evaluation_id, 0) > MAX_LEASE_ATTEMPTS:
        reason = f"The evaluation was leased {MAX_LEASE_ATTEMPTS} times, and never reported."
        failures = dict.fromkeys(range(count_rows(inputs)), reason + last_failure)
        metadata = RunMetadata(attempt=attempt)
        report_evaluation(journal, state.id, evaluation_id, Table(), failures, metadata)
        return None
    return Lease(
        evaluation_id=evaluation_id,
        token=claim.token,
        inputs=inputs,
        outputs=compiled_spec.output_names,
        attempt=attempt,
    )


def _build_withdrawal(job: Job, state: SessionState) -> Change | None:
    run = state.evaluations[job.name]
    if run.state != Evaluation.STATE_OPEN:
        return None
    return Change([Event(evaluated=run_queue.withdraw_run(run))], completed_jobs=[job])


def _build_reopening(run_id: str, state: SessionState) -> Change | None:
    run = state.evaluations[run_id]
    if run.state != Evaluation.STATE_FAILED or run.imported or run.excluded:
        return None
    description = f"Queued {run_id} again, because its simulator was at fault."
    return run_queue.build_enqueue_change(state.id, [run_queue.reopen_run(state, run)], description)


def _build_run_release(
    journal: Journal, request: ReleaseLeaseRequest, state: SessionState
) -> Change | None:
    """Log the attempts so far on the run, since its new job counts from zero."""
    status = run_queue.load_job_statuses(journal, state.id).get(request.evaluation_id)
    if status is None or not status.is_claimed:
        return None
    logged_run = state.evaluations[request.evaluation_id]
    attempt = logged_run.metadata.attempt + status.attempt_count
    notes = [f"Attempt {attempt} failed: {request.failure[-500:]}"] if request.failure else []
    run = copy_run(logged_run, notes)
    run.metadata.attempt = attempt
    change = run_queue.build_enqueue_change(state.id, [run])
    if not request.requeue:  # The attempts keep counting towards the limit.
        change.events[0].runs_changed.ClearField("action")
    return change
