"""Per-token limits on call rate, concurrency and upload volume. Each API server counts alone."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from cachetools import TTLCache

from steelyard.errors import RateLimitedError
from steelyard.v1.operations_pb2 import Token
from steelyard_store.auth.tokens import OWNER

Clock = Callable[[], float]

BURST_SECONDS = 4
MAX_TRACKED_KEYS = 100_000
MAX_CONCURRENT_CALLS_PER_TOKEN = 128
# A transfer (an upload, import or export) holds a whole table or session in memory.
MAX_CONCURRENT_TRANSFERS = 2
MAX_CONCURRENT_TRANSFERS_PER_TOKEN = 1
TRANSFER_TIMEOUT_SECONDS = 5
MAX_UPLOAD_BYTES_PER_HOUR = 2**30


class TokenBucket:
    """One token bucket per key. Each holds `capacity`, and refills fully in `refill_seconds`."""

    def __init__(self, capacity: float, refill_seconds: float, clock: Clock) -> None:
        self._capacity = capacity
        self._refill_rate = capacity / refill_seconds
        self._clock = clock
        # The usage and its timestamp, by key. An entry expires when its bucket is full again.
        self._usage = TTLCache[str, tuple[float, float]](MAX_TRACKED_KEYS, refill_seconds, clock)
        self._lock = threading.Lock()

    def can_consume(self, key: str, amount: float = 1) -> bool:
        with self._lock:
            return self._get_usage(key) + amount <= self._capacity

    def try_consume(self, key: str, amount: float = 1) -> bool:
        """Remove `amount` from the bucket if it holds that much, and return whether it did."""
        with self._lock:
            usage = self._get_usage(key) + amount
            if usage > self._capacity:
                return False
            self._usage[key] = usage, self._clock()
            return True

    def get_wait_seconds(self, key: str, amount: float = 1) -> float:
        """Return the time until the bucket holds `amount`."""
        with self._lock:
            return max(self._get_usage(key) + amount - self._capacity, 0) / self._refill_rate

    def _get_usage(self, key: str) -> float:
        usage, timestamp = self._usage.get(key, (0.0, 0.0))
        return max(usage - (self._clock() - timestamp) * self._refill_rate, 0)


class RateLimiter:
    """Raises `RateLimitedError` when a token exceeds a limit.

    Owners are exempt from the per-token limits on concurrency and upload volume.
    """

    def __init__(self, calls_per_second: int, clock: Clock = time.monotonic) -> None:
        self._calls_per_second = calls_per_second
        self._call_bucket = TokenBucket(calls_per_second * BURST_SECONDS, BURST_SECONDS, clock)
        self._upload_bucket = TokenBucket(MAX_UPLOAD_BYTES_PER_HOUR, 3600, clock)
        self._transfer_slots = threading.Semaphore(MAX_CONCURRENT_TRANSFERS)
        self._active_calls: Counter[tuple[str, bool]] = Counter()
        self._lock = threading.Lock()

    def count_call(self, token: Token) -> None:
        if not self._call_bucket.try_consume(token.id):
            raise RateLimitedError(
                f"A token is limited to {self._calls_per_second:,} calls per second. Retry later.",
                retry_after=self._call_bucket.get_wait_seconds(token.id),
            )

    def count_upload(self, token: Token, byte_count: int) -> None:
        if token.role != OWNER and not self._upload_bucket.try_consume(token.id, byte_count):
            raise RateLimitedError(
                f"A token is limited to {MAX_UPLOAD_BYTES_PER_HOUR >> 30} GiB of uploads per hour. "
                "Retry later.",
                retry_after=self._upload_bucket.get_wait_seconds(token.id, byte_count),
            )

    @contextmanager
    def limit_concurrency(self, token: Token, is_transfer: bool) -> Iterator[None]:
        """Hold one of the token's slots and, for a transfer, one of the server's."""
        key = (token.id, is_transfer)
        limit = (
            MAX_CONCURRENT_TRANSFERS_PER_TOKEN if is_transfer else MAX_CONCURRENT_CALLS_PER_TOKEN
        )
        with self._lock:
            if token.role != OWNER and self._active_calls[key] >= limit:
                raise RateLimitedError(
                    f"This token has reached its limit of concurrent calls of this type ({limit}). "
                    "Retry when one has finished."
                )
            self._active_calls[key] += 1
        try:
            with self._acquire_transfer_slot() if is_transfer else nullcontext():
                yield
        finally:
            with self._lock:
                # Subtracting a Counter also removes the key when its count reaches zero.
                self._active_calls -= Counter([key])

    @contextmanager
    def _acquire_transfer_slot(self) -> Iterator[None]:
        if not self._transfer_slots.acquire(timeout=TRANSFER_TIMEOUT_SECONDS):
            raise RateLimitedError(
                f"The server is running its limit of {MAX_CONCURRENT_TRANSFERS} uploads, imports "
                "and exports. Retry later."
            )
        try:
            yield
        finally:
            self._transfer_slots.release()
