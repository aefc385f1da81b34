"""One attempt at a claimed job: routing, error handling and the fallback from GPU to CPU."""

import logging
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from enum import StrEnum
from functools import partial

import torch

from steelyard import errors
from steelyard_store.backends.contract import (
    Blob,
    Claim,
    InsufficientSpaceError,
    LostClaimError,
    UnsupportedFormatError,
)
from steelyard_store.event_log.journal import Change, Journal, serialize_blob
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import FAILURE_TTL_SECONDS, get_failure_blob_name
from steelyard_store.jobs.keys import JobKey, parse_job_key
from steelyard_store.jobs.queues import HEAVY_QUESTIONS_QUEUE, HEAVY_ROLE, get_worker_role
from steelyard_store.runtime.metrics import GPU_FALLBACKS_METRIC, JOB_SECONDS_METRIC, JOBS_METRIC
from steelyard_store.v1.log_pb2 import Failure
from steelyard_worker.cache import VersionedCache
from steelyard_worker.context import JobContext
from steelyard_worker.jobs.costs import estimate_job_seconds
from steelyard_worker.jobs.handlers import JOB_HANDLERS
from steelyard_worker.metrics import METRICS
from steelyard_worker.runtime.resources import CPU, WorkerResources
from steelyard_worker.runtime.scheduling import (
    CheckpointMode,
    RunningJob,
    Scheduler,
)
from steelyard_worker.sources.batches import JobSuspendedError

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
# A job with a higher estimate would delay the queries of other sessions.
MAX_QUESTION_JOB_SECONDS = 0.25
TRANSIENT_STORE_ERRORS = (errors.UnavailableError, errors.ResourceExhaustedError)


class JobOutcome(StrEnum):
    """The result of one attempt. The values are metric labels."""

    DONE = "done"
    SUSPENDED = "suspended"  # The job waits for the results of a fast simulator.
    MOVED = "moved"  # The job is expensive, so it is left to the heavy workers.
    REJECTED = "refused"  # The handler raised an API error, which a retry would repeat.
    RETRIED = "retried"  # The handler raised an unexpected exception, and attempts remain.
    FAILED = "failed"  # No attempts remain.
    LOST = "lost"  # Another worker claimed the job, or it was cancelled or deleted.


class JobExecutor:
    """Calls job handlers, and stores their errors for the waiting callers. Thread-safe."""

    def __init__(self, journal: Journal, scheduler: Scheduler, resources: WorkerResources) -> None:
        self.cache = VersionedCache()
        self._journal = journal
        self._scheduler = scheduler
        self._resources = resources
        # Prometheus detects no increase in a series whose first sample is above zero.
        METRICS.increment_counter(GPU_FALLBACKS_METRIC, 0)
        for job_kind in JOB_HANDLERS:
            METRICS.increment_counter(JOBS_METRIC, 0, kind=job_kind, outcome=JobOutcome.FAILED)

    def execute_job(self, job: RunningJob) -> JobOutcome:
        """Attempt the job once, and return the outcome.

        Transient store errors and `UnsupportedFormatError` propagate, since they are not
        failures of the job.
        """
        claim = job.claim
        key = parse_job_key(claim.job.name)
        start_time = time.perf_counter()
        try:
            outcome = self._attempt_job(job, key)
        except (LostClaimError, errors.NotFoundError):
            outcome = JobOutcome.LOST
            self._evict_deleted_session(claim.job.session_id)
        METRICS.increment_counter(JOBS_METRIC, kind=key.kind, outcome=outcome)
        seconds = round(time.perf_counter() - start_time, 4)
        log_fields = _get_log_fields(claim, key) | {"seconds": seconds}
        logger.info("Job %s: %s", key.kind, outcome, extra=log_fields)
        return outcome

    def _attempt_job(self, job: RunningJob, key: JobKey) -> JobOutcome:
        claim = job.claim
        revision = self._journal.load_state(claim.job.session_id).revision
        record_failure = partial(self._record_failure, claim, revision=revision)
        if claim.attempt_count > MAX_ATTEMPTS:
            message = f"Workers died {MAX_ATTEMPTS} times while running job {claim.job.name}."
            return record_failure(errors.JobFailedError(message))
        try:
            return self._move_or_run_job(job, key)
        except JobSuspendedError:
            return JobOutcome.SUSPENDED
        except (errors.QuotaExceededError, InsufficientSpaceError) as error:
            return record_failure(error)  # A retry would compute the same oversized result.
        except (*TRANSIENT_STORE_ERRORS, UnsupportedFormatError, LostClaimError):
            raise
        except errors.Error as error:
            return record_failure(error)
        except Exception as error:
            if job.is_cancelled:  # A library has wrapped the checkpoint's exception.
                raise LostClaimError from error
            message = "Job %s of session %s failed"
            log_fields = _get_log_fields(claim, key)
            logger.exception(message, key.kind, claim.job.session_id, extra=log_fields)
            if claim.attempt_count < MAX_ATTEMPTS:
                return JobOutcome.RETRIED
            failure = errors.JobFailedError(f"Job {claim.job.name} failed: {error!r}")
            return record_failure(failure)

    def _move_or_run_job(self, job: RunningJob, key: JobKey) -> JobOutcome:
        claim = job.claim
        context = self._create_context(job, self._resources.select_device(claim.job.queue))
        job.estimated_seconds = estimate_job_seconds(context, key)
        if self._should_move_job(job):
            moved_job = claim.job._replace(queue=HEAVY_QUESTIONS_QUEUE)
            context.commit_change(lambda _: Change(enqueued_jobs=[moved_job]))
            return JobOutcome.MOVED
        # The thread count affects rounding, so it must not depend on the content of the cache.
        uncached_seconds = estimate_job_seconds(replace(context, cache=VersionedCache()), key)
        _set_thread_count(self._resources.select_thread_count(claim.job.queue, uncached_seconds))
        if context.device != CPU:
            # Leaving the block releases the traceback, which references the job's tensors.
            with suppress(torch.OutOfMemoryError):
                self._call_handler(job, key, context)
                return JobOutcome.DONE
            message = "The GPU is out of memory; running %s on the CPU"
            logger.warning(message, key.kind, extra=_get_log_fields(claim, key))
            METRICS.increment_counter(GPU_FALLBACKS_METRIC)
            self.cache.clear()
            torch.cuda.empty_cache()
            context = self._create_context(job, CPU)
        self._call_handler(job, key, context)
        return JobOutcome.DONE

    def _should_move_job(self, job: RunningJob) -> bool:
        return (
            job.estimated_seconds > MAX_QUESTION_JOB_SECONDS
            and get_worker_role(job.claim.job.queue) != HEAVY_ROLE
            and self._journal.store.count_live_workers(HEAVY_ROLE) > 0
        )

    def _create_context(self, job: RunningJob, device: torch.device) -> JobContext:
        state = self._journal.load_state(job.claim.job.session_id)
        report_progress = partial(self._scheduler.report_progress, job)
        return JobContext(
            self._journal, job.claim, state, device, self.cache, report_progress=report_progress
        )

    def _call_handler(self, job: RunningJob, key: JobKey, context: JobContext) -> None:
        start_time = time.perf_counter()
        pass_checkpoint = partial(self._scheduler.pass_checkpoint, job)
        with CheckpointMode(pass_checkpoint) if job.is_preemptible else nullcontext():
            JOB_HANDLERS[key.kind](context, key)
        seconds, device_type = time.perf_counter() - start_time, context.device.type
        METRICS.observe_duration(JOB_SECONDS_METRIC, seconds, kind=key.kind, device=device_type)

    def _record_failure(self, claim: Claim, error: errors.Error, revision: int) -> JobOutcome:
        """Store the error of an attempt that started at `revision` of the session."""
        blob = serialize_blob(Failure(reason=error.reason, message=str(error)), FAILURE_TTL_SECONDS)

        def build_change(state: SessionState) -> Change:
            # Waiting callers enqueue the job again. On the same log, it would only fail again.
            completed_jobs = [claim.job] if state.revision == revision else []
            blobs: dict[str, Blob | None] = {get_failure_blob_name(claim.job): blob}
            return Change(blobs=blobs, completed_jobs=completed_jobs)

        self._journal.commit_change(claim.job.session_id, build_change, claim)
        if isinstance(error, errors.JobFailedError):
            return JobOutcome.FAILED
        return JobOutcome.REJECTED

    def _evict_deleted_session(self, session_id: str) -> None:
        try:
            self._journal.load_state(session_id)
        except errors.NotFoundError:
            self.cache.evict_session(session_id)


def _set_thread_count(thread_count: int) -> None:
    # With OpenMP, this setting applies to the calling thread and to threads that start later.
    if torch.get_num_threads() != thread_count:
        torch.set_num_threads(thread_count)


def _get_log_fields(claim: Claim, key: JobKey) -> dict[str, object]:
    # The full job name is not logged, because it may contain a person's name.
    return {"job": key.kind, "session_id": claim.job.session_id, "attempt": claim.attempt_count}
