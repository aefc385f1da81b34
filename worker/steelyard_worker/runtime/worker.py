"""The worker loop: claims jobs, renews their leases and releases them."""

import logging
import math
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import nullcontext, suppress

from steelyard.errors import FailedPreconditionError, NotFoundError
from steelyard_store.backends.contract import (
    ALL_SESSIONS,
    Claim,
    Job,
    LostClaimError,
    Store,
    UnsupportedFormatError,
)
from steelyard_store.event_log.journal import Journal
from steelyard_store.jobs.queues import QUEUES_BY_ROLE
from steelyard_store.sessions.job_progress import write_completed_fraction
from steelyard_store.specs.registry import REGISTRY_REFRESH_SECONDS, publish_registry
from steelyard_worker.conversion.registry import build_registry_record
from steelyard_worker.metrics import METRICS
from steelyard_worker.runtime.execution import TRANSIENT_STORE_ERRORS, JobExecutor, JobOutcome
from steelyard_worker.runtime.job_selection import JobSelector
from steelyard_worker.runtime.resources import WorkerResources
from steelyard_worker.runtime.scheduling import RunningJob, Scheduler

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.0
LEASE_SECONDS = 4.0
RETRY_DELAY_SECONDS = 0.2
# Notifications can be lost, and an expired lease makes a job due without one.
IDLE_POLL_SECONDS = 0.25
BUSY_POLL_SECONDS = 0.02
# A claim names several jobs, because other workers may take the first ones meanwhile.
MAX_CANDIDATES = 64


class Worker:
    """Runs the jobs of one role. It sends heartbeats from creation until `stop`.

    Short jobs run one at a time. Beside a long job it starts others, which `Scheduler` interleaves.
    `on_job_enqueued` is called with each job that one of its jobs enqueues.
    """

    def __init__(
        self,
        store: Store,
        role: str,
        resources: WorkerResources | None = None,
        on_job_enqueued: Callable[[Job], None] = lambda _: None,
    ) -> None:
        self._store = store
        self._role = role
        self._id = uuid.uuid4().hex
        self._journal = Journal(store, on_job_enqueued)
        self._scheduler = Scheduler()
        self._selector = JobSelector()
        self._executor = JobExecutor(self._journal, self._scheduler, resources or WorkerResources())
        self._has_peers = False
        self._claiming_lock = threading.Lock()
        # The jobs whose leases the heartbeat renews.
        self._leased_jobs: set[RunningJob] = set()
        self._lease_lock = threading.Lock()
        self._stop_requested = threading.Event()
        self._next_publish_time = -math.inf
        self.send_heartbeat()
        threading.Thread(target=self._run_heartbeat_loop, name="heartbeat", daemon=True).start()

    def serve_forever(self, watches_store: bool = True) -> None:
        """Run jobs until `stop`: on a timer and, if `watches_store`, whenever the store changes."""
        watch = self._store.watch_session(ALL_SESSIONS) if watches_store else None
        with watch or nullcontext(threading.Event()) as store_changed:
            while not self._stop_requested.is_set():
                store_changed.clear()
                self.run_due_jobs()
                store_changed.wait(IDLE_POLL_SECONDS)

    def run_due_jobs(self, max_seconds: float = math.inf) -> None:
        """Run jobs until none is due or running.

        After `max_seconds` it starts no more, and waits only for those that are running then.
        """
        deadline = time.monotonic() + max_seconds
        self._executor.cache.expire()
        while time.monotonic() < deadline:
            running_jobs = self._scheduler.jobs
            if not self._start_next_job():
                if not running_jobs:
                    return
                self._scheduler.wait_for_change(running_jobs, BUSY_POLL_SECONDS)
        last_jobs = set(self._scheduler.jobs)
        while last_jobs.intersection(running_jobs := self._scheduler.jobs):
            self._scheduler.wait_for_change(running_jobs, IDLE_POLL_SECONDS)

    def stop(self) -> None:
        """Stop heartbeats and claims, and abandon the running jobs to the next worker."""
        with self._claiming_lock:
            self._stop_requested.set()
        for job in self._scheduler.jobs:
            self._scheduler.cancel_job(job)

    def send_heartbeat(self) -> None:
        """Mark the worker as live, renew its leases, and publish metrics and registries."""
        with suppress(*TRANSIENT_STORE_ERRORS):
            self._store.record_heartbeat(self._role, self._id, LEASE_SECONDS)
            for job in self._scheduler.jobs:
                self._renew_lease(job)
            self._has_peers = self._store.count_live_workers(self._role) > 1
            METRICS.flush_to_store(self._store)
            if time.monotonic() >= self._next_publish_time:
                publish_registry(self._store, build_registry_record())
                self._next_publish_time = time.monotonic() + REGISTRY_REFRESH_SECONDS

    def _run_heartbeat_loop(self) -> None:
        while not self._stop_requested.wait(HEARTBEAT_SECONDS):
            self.send_heartbeat()

    def _renew_lease(self, job: RunningJob) -> None:
        """Extend the lease and publish the progress, or cancel a job whose claim has been lost."""
        with self._lease_lock:
            if job not in self._leased_jobs:
                return
            if not self._store.renew_claim(job.claim, LEASE_SECONDS):
                self._scheduler.cancel_job(job)
            elif job.completed_fraction is not None:
                ignored_errors = (LostClaimError, NotFoundError, FailedPreconditionError)
                with suppress(*ignored_errors, *TRANSIENT_STORE_ERRORS):
                    write_completed_fraction(self._journal, job.claim, job.completed_fraction)

    def _start_next_job(self) -> bool:
        with self._claiming_lock:
            if self._stop_requested.is_set() or not self._scheduler.has_only_long_jobs():
                return False
            try:
                claim = self._claim_next_job()
            except TRANSIENT_STORE_ERRORS as error:
                logger.warning("%s", error)
                return False
            if claim is None:
                return False
            job = self._scheduler.add_job(claim)
            self._leased_jobs.add(job)
        # Threads are not reused, because a cancelled job can leave torch's thread-local modes set.
        threading.Thread(target=self._run_job, args=[job], name="job", daemon=True).start()
        return True

    def _claim_next_job(self) -> Claim | None:
        running_jobs = [job.claim.job for job in self._scheduler.jobs]
        # A busy worker leaves a new job to an idle one for a moment.
        min_age_seconds = BUSY_POLL_SECONDS if running_jobs and self._has_peers else 0
        for queue in QUEUES_BY_ROLE[self._role]:
            statuses = self._store.list_jobs(queue)
            if candidates := self._selector.rank_jobs(statuses, running_jobs, min_age_seconds):
                token, candidates = uuid.uuid4().hex, candidates[:MAX_CANDIDATES]
                if claims := self._store.claim_jobs(queue, token, LEASE_SECONDS, 1, candidates):
                    return claims[0]
        return None

    def _run_job(self, job: RunningJob) -> None:
        try:
            try:
                outcome = self._executor.execute_job(job)
            finally:
                # The lock keeps a concurrent heartbeat from extending the retry delay below.
                with self._lease_lock:
                    self._leased_jobs.remove(job)
            if outcome is JobOutcome.RETRIED:
                self._store.renew_claim(job.claim, RETRY_DELAY_SECONDS)
            elif not job.is_cancelled:
                self._store.finish_claim(job.claim)
        except (*TRANSIENT_STORE_ERRORS, UnsupportedFormatError) as error:
            # The lease is left to expire, so that this or an upgraded worker claims the job again.
            logger.warning("%s", error)
        finally:
            seconds = self._scheduler.get_run_seconds(job)
            self._selector.record_usage(job.claim.job.session_id, seconds)
            self._scheduler.remove_job(job)
