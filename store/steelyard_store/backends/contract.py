"""The interface of a storage back end. Events, blobs and job names are opaque to it."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from steelyard.errors import FailedPreconditionError, ResourceExhaustedError

FORMAT_VERSION = 2
# The argument of `Store.watch_session` that subscribes to every session.
ALL_SESSIONS = ""
# A write with more blob data than this must leave the reserve free. Answers and runs may use it.
LARGE_WRITE_BYTES = 256 * 2**10
RESERVE_FRACTION = 0.1
MAX_RESERVE_BYTES = 256 * 2**20
# A store's clock has stepped back if it is this far behind the time of the last write.
CLOCK_STEP_SECONDS = 1

Clock: TypeAlias = Callable[[], float]
"""Returns the current Unix time in seconds."""


class UnsupportedFormatError(FailedPreconditionError):
    """The data was written by a newer version of Steelyard, and this one must not interpret it."""


class InsufficientSpaceError(ResourceExhaustedError):
    """A large write would use the space that is reserved for answers and runs."""


class StaleRevisionError(Exception):
    """Another writer appended to the log first. Reload the state and retry."""


class LostClaimError(Exception):
    """The job was claimed by another worker, or its session was deleted."""


def check_format_version(version: int, source_name: str) -> None:
    """Raise `UnsupportedFormatError` if `version` is newer than `FORMAT_VERSION`."""
    if version > FORMAT_VERSION:
        raise UnsupportedFormatError(
            f"{source_name} has format {version}, and this version of Steelyard reads up to format "
            f"{FORMAT_VERSION}. Upgrade Steelyard."
        )


class Job(NamedTuple):
    """The identity of a unit of work. Enqueuing the same job twice stores it once."""

    queue: str
    session_id: str
    name: str


class Claim(NamedTuple):
    """A lease on a job, with its fencing token.

    `attempt_count` is the number of claims since the job last finished, including this one.
    """

    job: Job
    token: str
    attempt_count: int = 0


class JobStatus(NamedTuple):
    """A stored job. `claimable_in_seconds` is negative once the job has been claimable for a while.

    `is_claimed` remains True after a lease expires, but not after it is released.
    """

    job: Job
    claimable_in_seconds: float
    attempt_count: int
    is_claimed: bool

    @property
    def is_leased(self) -> bool:
        """Whether the job has an unexpired lease."""
        return self.is_claimed and self.claimable_in_seconds > 0


class StorageSpace(NamedTuple):
    """The capacity of the disk or memory that holds a store, and how much of it is unused."""

    total_bytes: int
    free_bytes: int


class Blob(NamedTuple):
    """Bytes stored beside a log. They expire after `ttl_seconds`, or never if that is None."""

    data: bytes
    ttl_seconds: float | None = None


class Backlog(NamedTuple):
    """The number of claimable jobs in a queue, and how long the oldest has been claimable."""

    job_count: int
    oldest_age_seconds: float


@dataclass
class WriteBatch:
    """The writes of one atomic commit. A blob name that maps to None is deleted."""

    events: Sequence[bytes] = ()
    blobs: dict[str, Blob | None] = field(default_factory=dict)
    enqueued_jobs: Sequence[Job] = ()
    completed_jobs: Sequence[Job] = ()

    @property
    def byte_count(self) -> int:
        """The total size of the events and blobs."""
        return sum(map(len, self.events)) + self.blob_byte_count

    @property
    def blob_byte_count(self) -> int:
        """The total size of the blobs."""
        return sum(len(blob.data) for blob in self.blobs.values() if blob)


class Store(ABC):
    """Event logs, blobs and job queues, shared by threads and processes.

    Each method is atomic, and durable once it returns. Durations are measured by the store's clock;
    when it steps back, leases and heartbeats keep their remaining time.
    After `UnavailableError` a write may have been applied; after `ResourceExhaustedError` it was
    not.
    """

    def __init__(self) -> None:
        self._watchers: dict[str, set[threading.Event]] = defaultdict(set)
        self._watchers_lock = threading.Condition()
        self._listener: threading.Thread | None = None
        self._closed = threading.Event()

    def commit_batch(
        self, session_id: str, revision: int, batch: WriteBatch, claim: Claim | None = None
    ) -> None:
        """Apply `batch` if the log has exactly `revision` events and `claim` is its job's latest.

        Otherwise raise `StaleRevisionError` or `LostClaimError`. A job that is enqueued while it
        is claimed becomes claimable again when that claim finishes. Completed jobs are deleted
        before jobs are enqueued.
        """
        if batch.blob_byte_count > LARGE_WRITE_BYTES:
            self.check_free_space(batch.byte_count)
        self._apply_batch(session_id, revision, batch, claim)

    @abstractmethod
    def _apply_batch(
        self, session_id: str, revision: int, batch: WriteBatch, claim: Claim | None
    ) -> None:
        """Do the atomic part of `commit_batch`."""

    @abstractmethod
    def measure_space(self) -> StorageSpace | None:
        """Return the store's capacity and free space, or None if it has no known limit."""

    @abstractmethod
    def read_events(self, session_id: str, start_index: int) -> list[bytes]:
        """Return the session's events from `start_index` on."""

    @abstractmethod
    def read_blob(self, session_id: str, name: str) -> bytes | None:
        """Return the blob's data, or None if it is missing or has expired."""

    @abstractmethod
    def list_blob_names(self, session_id: str) -> list[str]:
        """Return the sorted names of the session's unexpired blobs."""

    @abstractmethod
    def get_session_size(self, session_id: str) -> int:
        """Return the number of bytes in the session's events and unexpired blobs."""

    @abstractmethod
    def list_session_ids(self, after_id: str, limit: int) -> list[str]:
        """Return the first `limit` sorted ids above `after_id` of sessions that have events."""

    @abstractmethod
    def delete_session(self, session_id: str) -> bool:
        """Delete the session's events, blobs and jobs. Return whether it had events."""

    @abstractmethod
    def claim_jobs(
        self,
        queue: str,
        token: str,
        lease_seconds: float,
        max_count: int = 1,
        candidates: Sequence[Job] | None = None,
    ) -> list[Claim]:
        """Lease the jobs that have been claimable longest, including those whose lease expired.

        The call is idempotent: while `token` holds unexpired leases, it returns only those.
        With `candidates`, it leases the first claimable ones of those jobs instead.
        """

    @abstractmethod
    def list_jobs(self, queue: str) -> list[JobStatus]:
        """Return the jobs in `queue`, ordered by the time when they are claimable."""

    @abstractmethod
    def renew_claim(self, claim: Claim, lease_seconds: float) -> bool:
        """Make the lease expire in `lease_seconds`. Return False if the claim has been lost.

        A duration of zero releases the claim.
        """

    @abstractmethod
    def finish_claim(self, claim: Claim) -> None:
        """Delete the job, unless it has been enqueued or claimed again since `claim`."""

    @abstractmethod
    def get_backlog(self, queue: str) -> Backlog:
        """Return statistics of the jobs in `queue` that are claimable now."""

    @abstractmethod
    def record_heartbeat(self, queue: str, worker_id: str, ttl_seconds: float) -> None:
        """Count `worker_id` as a live consumer of `queue` for the next `ttl_seconds`."""

    @abstractmethod
    def count_live_workers(self, queue: str) -> int:
        """Return the number of consumers of `queue` whose heartbeat has not expired."""

    @abstractmethod
    def increment_counters(self, increments: Mapping[str, float]) -> None:
        """Add to named counters, which belong to no session."""

    @abstractmethod
    def read_counters(self) -> dict[str, float]:
        """Return the value of every counter, by name."""

    @abstractmethod
    def _listen_for_changes(self) -> None:
        """Call `_notify_watchers` after each commit and deletion by any process, until closed."""

    def check_free_space(self, byte_count: int) -> None:
        """Raise `InsufficientSpaceError` if storing `byte_count` bytes would use the reserve."""
        if space := self.measure_space():
            reserve_bytes = min(space.total_bytes * RESERVE_FRACTION, MAX_RESERVE_BYTES)
            # A write is in a log or a buffer before it is in the database, so it counts twice.
            if space.free_bytes - 2 * byte_count < reserve_bytes:
                raise InsufficientSpaceError(
                    f"The store is too full for {byte_count / 2**20:.1f} MiB more: its remaining "
                    f"{space.free_bytes / 2**20:.1f} MiB are kept for answers and runs. Nothing "
                    "was stored; delete sessions, or give the store more space."
                )

    def write_blobs(self, namespace: str, blobs: dict[str, Blob | None]) -> None:
        """Write or delete blobs in a namespace: an id that has no events and is no session's."""
        self.commit_batch(namespace, 0, WriteBatch(blobs=blobs))

    def list_blob_suffixes(self, session_id: str, prefix: str) -> list[str]:
        """Return the sorted blob names that start with `prefix`, with the prefix removed."""
        names = self.list_blob_names(session_id)
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def close(self) -> None:
        """Release the connections and wake all watchers."""
        self._closed.set()
        self._notify_watchers(None)

    @contextmanager
    def watch_session(self, session_id: str) -> Iterator[threading.Event]:
        """Yield an event that is set when the session may have changed.

        Notifications can be lost: clear the event, read the session, and also reread on a timer.
        """
        changed = threading.Event()
        with self._watchers_lock:
            self._watchers[session_id].add(changed)
            self._watchers_lock.notify()
            if self._listener is None:
                self._listener = threading.Thread(
                    target=self._listen_for_changes, name="store-listener", daemon=True
                )
                self._listener.start()
        try:
            yield changed
        finally:
            with self._watchers_lock:
                self._watchers[session_id].remove(changed)
                if not self._watchers[session_id]:
                    del self._watchers[session_id]

    def _notify_watchers(self, session_id: str | None) -> None:
        """Wake the watchers of `session_id`, or of every session if it is None."""
        with self._watchers_lock:
            watched_ids = self._watchers if session_id is None else (session_id, ALL_SESSIONS)
            for watched_id in watched_ids:
                for changed in self._watchers.get(watched_id, ()):
                    changed.set()
