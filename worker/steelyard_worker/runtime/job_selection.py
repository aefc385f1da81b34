"""The order in which a worker claims due jobs, which shares it fairly among sessions."""

import threading
import time
from collections.abc import Iterable, Sequence

from cachetools import TTLCache

from steelyard_store.backends.contract import Clock, Job, JobStatus
from steelyard_store.jobs.keys import JobKind
from steelyard_store.jobs.queues import HEAVY_QUEUE, PREFETCH_QUEUE

# These bound a worker's memory: one analysis can take gigabytes.
MAX_RUNNING_JOBS = 8
MAX_RUNNING_ANALYSES = 2
USAGE_HALF_LIFE_SECONDS = 30
USAGE_TTL_SECONDS = 20 * USAGE_HALF_LIFE_SECONDS
MAX_TRACKED_SESSIONS = 10_000


class JobSelector:
    """Orders jobs by their waiting time, less the time that their session has recently used."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        # The seconds used and their timestamp, by session id.
        self._usage = TTLCache[str, tuple[float, float]](
            MAX_TRACKED_SESSIONS, USAGE_TTL_SECONDS, clock
        )
        self._lock = threading.Lock()

    def record_usage(self, session_id: str, seconds: float) -> None:
        """Charge the session for `seconds` of this worker's time."""
        with self._lock:
            self._usage[session_id] = self._get_usage(session_id) + seconds, self._clock()

    def rank_jobs(
        self, statuses: Iterable[JobStatus], running_jobs: Sequence[Job], min_age_seconds: float = 0
    ) -> list[Job]:
        """Return the jobs that may start beside `running_jobs`, the most deserving first."""
        eligible_statuses = [
            status
            for status in statuses
            if status.claimable_in_seconds <= -min_age_seconds
            and _can_run_beside(status.job, running_jobs)
        ]
        with self._lock:
            eligible_statuses.sort(
                key=lambda item: item.claimable_in_seconds + self._get_usage(item.job.session_id)
            )
        return [status.job for status in eligible_statuses]

    def _get_usage(self, session_id: str) -> float:
        seconds, timestamp = self._usage.get(session_id, (0.0, self._clock()))
        return float(seconds * 0.5 ** ((self._clock() - timestamp) / USAGE_HALF_LIFE_SECONDS))


def _can_run_beside(job: Job, running_jobs: Sequence[Job]) -> bool:
    if not running_jobs:
        return True
    if job.queue == PREFETCH_QUEUE or len(running_jobs) >= MAX_RUNNING_JOBS:
        return False
    if _is_analysis(job) and sum(map(_is_analysis, running_jobs)) >= MAX_RUNNING_ANALYSES:
        return False
    return _get_exclusion_key(job) not in map(_get_exclusion_key, running_jobs)


def _get_exclusion_key(job: Job) -> tuple[str, bool, bool]:
    """A session runs at most one analysis, one other heavy job and one job for its people."""
    return job.session_id, job.queue == HEAVY_QUEUE, _is_analysis(job)


def _is_analysis(job: Job) -> bool:
    return job.name.partition("/")[0] in (JobKind.ANALYSIS, JobKind.SENSITIVITY)
