"""The inputs and resources of one job execution."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeVar

import torch

from steelyard_store.backends.contract import Blob, Claim, Job
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.event_log.state import SessionState
from steelyard_worker.cache import CacheKey, VersionedCache

T = TypeVar("T")


@dataclass(frozen=True)
class JobContext:
    """The argument of every job handler.

    `state` is the session state at the start of the job. `blob_deletions` collects the batch
    results that the job has consumed; the handler commits them together with its own result.
    `device` is the fastest device that the job may use. `report_progress` takes the completed
    fraction of the job, and raises `LostClaimError` if the job has been cancelled.
    """

    journal: Journal
    claim: Claim
    state: SessionState
    device: torch.device
    cache: VersionedCache
    blob_deletions: dict[str, Blob | None] = field(default_factory=dict)
    report_progress: Callable[[float], None] = lambda _: None

    @property
    def job(self) -> Job:
        """The claimed job."""
        return self.claim.job

    def has_blob(self, blob_name: str) -> bool:
        """Return whether the session has a blob named `blob_name`."""
        return self.journal.store.read_blob(self.state.id, blob_name) is not None

    def commit_change(self, build_change: Callable[[SessionState], Change | None]) -> None:
        """Commit `build_change(latest_state)` under the fencing token of the claim."""
        self.journal.commit_change(self.state.id, build_change, self.claim)

    def commit_blobs(self, blobs: dict[str, Blob | None]) -> None:
        """Write `blobs`, and apply `blob_deletions` in the same commit."""
        self.commit_change(lambda _: Change(blobs=self.blob_deletions | blobs))

    def get_cache_key(self, name: Hashable) -> CacheKey:
        """Return the cache key of `name` for this session and device."""
        # The creation time distinguishes a session from a deleted one with the same id.
        return self.state.id, self.state.creation_event.time.ToNanoseconds(), self.device, name

    def get_or_build(self, name: str, version: Hashable, build_value: Callable[[], T]) -> T:
        """Return the session's cached value of `name`, rebuilding it if `version` has changed."""
        return self.cache.get_or_build(self.get_cache_key(name), version, build_value)

    def is_cached(self, name: str, version: Hashable) -> bool:
        """Return whether `get_or_build` would return without building."""
        entry = self.cache.get_entry(self.get_cache_key(name))
        return entry is not None and entry.version == version
