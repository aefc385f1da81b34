"""The in-memory cache that a worker keeps between jobs. Every entry can be rebuilt."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from cachetools import TTLCache

from steelyard_store.event_log.journal import CACHE_TTL_SECONDS

T = TypeVar("T")
CacheKey: TypeAlias = tuple[Hashable, ...]

# Sizes are counted in tensor elements. The overhead also bounds the number of small entries.
MAX_CACHE_SIZE = 40_000_000
ENTRY_OVERHEAD = 100_000


class CacheEntry(NamedTuple):
    """A cached value, and the version of the data from which it was built."""

    version: Hashable
    value: Any


class VersionedCache:
    """A least-recently-used cache with a time to live, which holds one version for each key.

    It is thread-safe. A key begins with a session id. A large value reports its size in an
    `element_count` attribute.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._entries: TTLCache[CacheKey, CacheEntry] = TTLCache(
            MAX_CACHE_SIZE, CACHE_TTL_SECONDS, clock, _get_entry_size
        )
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[CacheKey]:
        with self._lock:
            return iter(list(self._entries))

    def get_or_build(self, key: CacheKey, version: Hashable, build_value: Callable[[], T]) -> T:
        """Return the value of `key`, calling `build_value` unless `version` is cached."""
        entry = self.get_entry(key)
        if entry is None or entry.version != version:
            entry = CacheEntry(version, build_value())
        self.set_entry(key, entry)  # Also on a hit, to restart the time to live.
        return cast("T", entry.value)

    def get_entry(self, key: CacheKey) -> CacheEntry | None:
        """Return the entry of `key`, whatever its version."""
        with self._lock:
            return self._entries.get(key)

    def set_entry(self, key: CacheKey, entry: CacheEntry) -> None:
        """Store `entry`, evicting the least recently used entries if the cache is full."""
        with self._lock:
            self._entries[key] = entry

    def pop_entry(self, key: CacheKey) -> CacheEntry | None:
        """Remove and return the entry of `key`."""
        with self._lock:
            return self._entries.pop(key, None)

    def evict_session(self, session_id: str) -> None:
        """Remove all entries of a session."""
        for key in self:
            if key[0] == session_id:
                self.pop_entry(key)

    def expire(self) -> None:
        """Remove the entries whose time to live has passed."""
        with self._lock:
            self._entries.expire()

    def clear(self) -> None:
        """Remove all entries."""
        with self._lock:
            self._entries.clear()


def _get_entry_size(entry: CacheEntry) -> int:
    # TTLCache rejects an entry that exceeds its capacity. Capped, it evicts all others instead.
    return min(ENTRY_OVERHEAD + getattr(entry.value, "element_count", 0), MAX_CACHE_SIZE)
