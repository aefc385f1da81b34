"""Long polling: holding a call open until a worker has stored its result."""

import time
from collections.abc import Callable, Iterator
from typing import Literal, Protocol, TypeVar

from google.protobuf.duration_pb2 import Duration

from steelyard.errors import JobFailedError, NoWorkerError, get_error_class
from steelyard_service.rpc.context import CallContext
from steelyard_store.backends.contract import Job
from steelyard_store.evaluations.leases import is_waiting_for_simulator
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import get_failure_blob_name
from steelyard_store.jobs.queues import get_worker_role
from steelyard_store.sessions import job_progress
from steelyard_store.v1.log_pb2 import Failure

Result = TypeVar("Result")

MAX_WAIT_SECONDS = 20.0
# Change notifications can be lost, so the state is also reloaded at this interval.
RELOAD_INTERVAL_SECONDS = 0.5

PENDING_COMPUTATION = "The service is still computing the result."
PENDING_RUNS = "The session waits for more runs."
PENDING_SIMULATOR = "The session waits for a simulator. Start one with `steelyard simulate`."


class LongPollRequest(Protocol):
    @property
    def session_id(self) -> str: ...

    @property
    def wait(self) -> Duration: ...

    def HasField(self, field_name: Literal["wait"], /) -> bool: ...


def watch_states(request: LongPollRequest, context: CallContext) -> Iterator[SessionState]:
    """Yield the session's state now and after each possible change, until `request.wait` ends."""
    timeout = request.wait.ToNanoseconds() / 1e9 if request.HasField("wait") else MAX_WAIT_SECONDS
    deadline = time.monotonic() + min(timeout, MAX_WAIT_SECONDS)
    with context.journal.store.watch_session(request.session_id) as change_event:
        while True:
            change_event.clear()
            yield context.journal.load_state(request.session_id)
            remaining_seconds = deadline - time.monotonic()
            if remaining_seconds <= 0 or not context.is_active():
                return
            change_event.wait(min(remaining_seconds, RELOAD_INTERVAL_SECONDS))


def wait_for_result(
    request: LongPollRequest,
    context: CallContext,
    check_result: Callable[[SessionState], Result | Job | None],
) -> Result | None:
    """Return the first result of `check_result`, or None when the wait ends.

    `check_result` can return the job that has to run first. That job is enqueued once per version
    of the session's designs and answers.
    """
    last_enqueued = None
    for state in watch_states(request, context):
        result = check_result(state)
        if isinstance(result, Job):
            versioned_job = (result, state.get_input_version(*state.respondents))
            _raise_stored_failure(context.journal, result)  # Enqueuing would repeat a refusal.
            if versioned_job != last_enqueued:
                last_enqueued = versioned_job
                _commit_change(context.journal, result, Change(enqueued_jobs=[result]))
            _require_live_worker(context.journal, result)
        elif result is not None:
            return result
    return None


def get_pending_reason(journal: Journal, session_id: str, job: Job | None = None) -> str:
    """Return the text for a response's `pending` field, with the progress of `job`.

    Without `job`, it is the progress of the job that the session's queries and menus wait for.
    """
    if is_waiting_for_simulator(journal, journal.load_state(session_id)):
        return PENDING_SIMULATOR
    if job is None:
        fraction = job_progress.read_question_fraction(journal, session_id)
    else:
        fraction = job_progress.read_completed_fraction(journal, job)
    if fraction is None:
        return PENDING_COMPUTATION
    return f"{PENDING_COMPUTATION.removesuffix('.')} ({fraction:.0%} done)."


def check_job_can_finish(journal: Journal, job: Job) -> None:
    """Raise the job's stored failure, or `NoWorkerError` if no worker serves its queue."""
    _raise_stored_failure(journal, job)
    _require_live_worker(journal, job)


def _raise_stored_failure(journal: Journal, job: Job) -> None:
    blob_name = get_failure_blob_name(job)
    if failure := journal.read_message(job.session_id, blob_name, Failure):
        # A failure is reported once and then deleted, so that the next call retries the job.
        _commit_change(journal, job, Change(blobs={blob_name: None}))
        raise get_error_class(failure.reason, JobFailedError)(failure.message)


def _require_live_worker(journal: Journal, job: Job) -> None:
    role = get_worker_role(job.queue)
    if role and journal.store.count_live_workers(role) == 0:
        raise NoWorkerError(
            f"No worker is alive for the queue `{role}`. Nothing is lost: start one with "
            "`steelyard worker`, and the session continues."
        )


def _commit_change(journal: Journal, job: Job, change: Change) -> None:
    journal.commit_change(job.session_id, lambda _: change)
