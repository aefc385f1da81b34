"""The queue of a slow simulator's open runs, and when a simulator was last heard from."""

from collections.abc import Sequence

from google.protobuf.timestamp_pb2 import Timestamp

from steelyard.v1.evaluation_pb2 import Evaluation, RunMetadata
from steelyard.v1.session_pb2 import Progress
from steelyard_store.backends.contract import JobStatus
from steelyard_store.evaluations.screening import copy_run
from steelyard_store.event_log.journal import Change, Journal, serialize_blob
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.queues import create_evaluation_job, get_simulator_queue
from steelyard_store.v1.log_pb2 import Event, RunsChanged

LAST_CONTACT_BLOB_NAME = "last_contact"
# The time of the last contact is written at most this often.
CONTACT_RESOLUTION_SECONDS = 2


def get_open_runs(state: SessionState) -> list[Evaluation]:
    """Return the runs that simulators can lease, those that the user enqueued first."""
    runs = (run for run in state.evaluations.values() if run.state == Evaluation.STATE_OPEN)
    leasable_runs = (run for run in runs if not run.imported)
    return sorted(leasable_runs, key=lambda run: run.id in state.proposal_revisions)


def load_job_statuses(journal: Journal, session_id: str) -> dict[str, JobStatus]:
    """Return the status of the job of each open run or batch, by evaluation id."""
    statuses = journal.store.list_jobs(get_simulator_queue(session_id))
    return {status.job.name: status for status in statuses}


def add_live_progress(journal: Journal, state: SessionState, progress: Progress) -> None:
    """Fill in the fields of `progress` that the log does not hold."""
    if contact_time := journal.read_message(state.id, LAST_CONTACT_BLOB_NAME, Timestamp):
        progress.last_contact_time.CopyFrom(contact_time)
    statuses = load_job_statuses(journal, state.id) if state.progress.open else {}
    for run in get_open_runs(state):
        status = statuses.get(run.id)
        if status is None or not status.is_claimed:
            progress.queued_run_ids.append(run.id)
        elif status.is_leased:
            progress.running_run_ids.append(run.id)
        else:
            progress.abandoned_run_ids.append(run.id)


def record_contact(journal: Journal, session_id: str) -> None:
    """Store the current time as that of a simulator's last call."""
    now = Timestamp()
    now.GetCurrentTime()
    last_time = journal.read_message(session_id, LAST_CONTACT_BLOB_NAME, Timestamp) or Timestamp()
    if abs(now.seconds - last_time.seconds) >= CONTACT_RESOLUTION_SECONDS:
        change = Change(blobs={LAST_CONTACT_BLOB_NAME: serialize_blob(now)})
        journal.commit_change(session_id, lambda _: change)


def reopen_run(state: SessionState, run: Evaluation) -> Evaluation:
    """Return a failed run as an open one, with its failure as a note."""
    # A simulator need not report its attempt, but the failure took one.
    attempt = max(run.metadata.attempt, state.requeue_attempts.get(run.id, 0) + 1)
    reopened_run = Evaluation(
        id=run.id,
        state=Evaluation.STATE_OPEN,
        inputs=run.inputs,
        metadata=RunMetadata(attempt=attempt),
        notes=run.notes,
    )
    return copy_run(reopened_run, [f"Attempt {attempt} failed: {run.failure[-500:]}"])


def build_enqueue_change(
    session_id: str, runs: Sequence[Evaluation], description: str = ""
) -> Change:
    """Return the change that logs `runs` as open, and gives each a new job."""
    changed = RunsChanged(runs=runs, action=RunsChanged.ACTION_ENQUEUE)
    jobs = [create_evaluation_job(session_id, run.id) for run in runs]
    event = Event(runs_changed=changed, description=description)
    return Change([event], enqueued_jobs=jobs, completed_jobs=jobs)


def withdraw_run(run: Evaluation) -> Evaluation:
    """Return an open run as a withdrawn one."""
    withdrawn_run = copy_run(run)
    withdrawn_run.state = Evaluation.STATE_WITHDRAWN
    return withdrawn_run


def is_run_obsolete(state: SessionState, run: Evaluation) -> bool:
    """Return whether an open run was proposed for an earlier search space, or no longer fits."""
    proposal_revision = state.proposal_revisions.get(run.id, state.revision)
    return run.excluded or proposal_revision < state.search_space_revision
