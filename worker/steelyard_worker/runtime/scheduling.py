"""Preemption among the jobs that run in the threads of one worker.

The shortest job runs, and the others pause at their next checkpoint. Every torch call of a long job
is a checkpoint, so the engine needs no knowledge of scheduling or cancellation.
"""

import math
import sys
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch.overrides import TorchFunctionMode

from steelyard_store.backends.contract import Claim, Clock, LostClaimError

# No other job starts beside one that has run for less than this, unless that one can be paused.
SHORT_JOB_SECONDS = 0.15
# A checkpoint costs a few microseconds per torch call. That is a third of the time of a small
# proposal, so only jobs with a higher estimate than this have one at each call.
MIN_PREEMPTIBLE_SECONDS = 0.5
# A paused job runs for one slice after each longest pause. So it cannot starve, and it releases any
# lock that the preferred job waits for.
TIME_SLICE_SECONDS = 0.05
MAX_PAUSE_SECONDS = 0.5

if sys.version_info < (3, 12):
    # Until 3.12, all instances of a class share one lock per cached property, so one session's
    # surrogate fit would block every other session's. This gives the behavior of 3.12.
    cached_property.lock = property(lambda _: nullcontext(), lambda *_: None)  # type: ignore[attr-defined]


@dataclass(eq=False)
class RunningJob:
    """The scheduling state of one attempt at a job. Times are those of the scheduler's clock."""

    claim: Claim
    start_time: float
    estimated_seconds: float = 0.0
    completed_fraction: float | None = None
    is_cancelled: bool = False
    paused_seconds: float = 0.0
    pause_start_time: float | None = None
    slice_end_time: float = -math.inf

    @property
    def is_preemptible(self) -> bool:
        """Whether every torch call of the job is a checkpoint."""
        return self.estimated_seconds > MIN_PREEMPTIBLE_SECONDS


class Scheduler:
    """Decides which of a worker's running jobs may compute. Thread-safe."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.jobs: tuple[RunningJob, ...] = ()
        self._clock = clock
        self._changed = threading.Condition()

    def add_job(self, claim: Claim) -> RunningJob:
        """Register a job that starts now. Longer jobs pause at their next checkpoint."""
        with self._changed:
            for other_job in self.jobs:
                other_job.slice_end_time = -math.inf
            self.jobs += (RunningJob(claim, self._clock()),)
            return self.jobs[-1]

    def remove_job(self, job: RunningJob) -> None:
        """Unregister a job that has ended."""
        with self._changed:
            self.jobs = tuple(other_job for other_job in self.jobs if other_job is not job)
            self._changed.notify_all()

    def cancel_job(self, job: RunningJob) -> None:
        """Make the job's next checkpoint raise `LostClaimError`."""
        with self._changed:
            job.is_cancelled = True
            self._changed.notify_all()

    def wait_for_change(self, known_jobs: tuple[RunningJob, ...], timeout: float) -> None:
        """Return once the running jobs differ from `known_jobs`, or after `timeout` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self.jobs != known_jobs, timeout)

    def has_only_long_jobs(self) -> bool:
        """Return whether a new job should start without waiting for a running one to end."""
        return all(
            job.is_preemptible
            or self.get_run_seconds(job) > max(job.estimated_seconds, SHORT_JOB_SECONDS)
            for job in self.jobs
        )

    def get_run_seconds(self, job: RunningJob) -> float:
        """Return the time for which `job` has run, without its pauses."""
        pause_start_time = job.pause_start_time
        end_time = self._clock() if pause_start_time is None else pause_start_time
        return end_time - job.start_time - job.paused_seconds

    def pass_checkpoint(self, job: RunningJob) -> None:
        """Pause while a shorter job runs. Raise `LostClaimError` if `job` has been cancelled."""
        if len(self.jobs) > 1 and self._clock() >= job.slice_end_time:
            self._pause_job(job)
        if job.is_cancelled:
            raise LostClaimError

    def report_progress(self, job: RunningJob, completed_fraction: float) -> None:
        """Record the fraction for the next heartbeat, and pass a checkpoint."""
        job.completed_fraction = min(max(completed_fraction, 0.0), 1.0)
        self.pass_checkpoint(job)

    def _pause_job(self, job: RunningJob) -> None:
        with self._changed:
            job.pause_start_time = self._clock()
            self._changed.notify_all()  # This job may have grown longer than a paused one.
            self._changed.wait_for(
                lambda: job.is_cancelled or job is min(self.jobs, key=self._get_length_class),
                MAX_PAUSE_SECONDS * (len(self.jobs) - 1),
            )
            job.paused_seconds += self._clock() - job.pause_start_time
            job.pause_start_time = None
            job.slice_end_time = self._clock() + TIME_SLICE_SECONDS

    def _get_length_class(self, job: RunningJob) -> int:
        """Return 0 for a short job, and one more for each doubling. A class runs in start order."""
        seconds = max(self.get_run_seconds(job), job.estimated_seconds, SHORT_JOB_SECONDS)
        return math.ceil(math.log2(seconds / SHORT_JOB_SECONDS))


class CheckpointMode(TorchFunctionMode):
    """While it is active, calls `pass_checkpoint` before each torch function of this thread."""

    def __init__(self, pass_checkpoint: Callable[[], None]) -> None:
        self._pass_checkpoint = pass_checkpoint

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        self._pass_checkpoint()
        return func(*args, **kwargs) if kwargs else func(*args)
