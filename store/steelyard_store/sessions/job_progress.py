"""The completed fraction of a running job, which its worker publishes with each heartbeat."""

from steelyard_store.backends.contract import Blob, Claim, Job
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.jobs.keys import InitialSearchKey, format_job_key
from steelyard_store.jobs.queues import HEAVY_QUESTIONS_QUEUE, HEAVY_QUEUE, QUESTIONS_QUEUE

PROGRESS_TTL_SECONDS = 5


def write_completed_fraction(journal: Journal, claim: Claim, fraction: float) -> None:
    """Publish a fraction from 0 to 1. It expires soon after the job ends or its worker dies."""
    blob = Blob(b"%.4f" % fraction, PROGRESS_TTL_SECONDS)
    change = Change(blobs={_get_blob_name(claim.job): blob})
    journal.commit_change(claim.job.session_id, lambda _: change, claim)


def read_completed_fraction(journal: Journal, job: Job) -> float | None:
    """Return the job's latest fraction, or None if it is not running or reports none."""
    data = journal.store.read_blob(job.session_id, _get_blob_name(job))
    return None if data is None else float(data)


def read_question_fraction(journal: Journal, session_id: str) -> float | None:
    """Return the fraction of the running job that the session's queries and menus wait for."""
    for queue in (HEAVY_QUESTIONS_QUEUE, QUESTIONS_QUEUE, HEAVY_QUEUE):
        for status in journal.store.list_jobs(queue):
            job = status.job
            is_awaited = queue != HEAVY_QUEUE or job.name == format_job_key(InitialSearchKey())
            if job.session_id == session_id and status.is_leased and is_awaited:
                return read_completed_fraction(journal, job)
    return None


def _get_blob_name(job: Job) -> str:
    return f"progress/{job.name}"
