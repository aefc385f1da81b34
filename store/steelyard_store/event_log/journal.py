"""Loading sessions from a store, and changing them by optimistic concurrency control."""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, cast

from cachetools import TTLCache
from google.protobuf.message import Message

from steelyard.errors import InvalidArgumentError, NotFoundError, QuotaExceededError
from steelyard_store import limits
from steelyard_store.backends.contract import (
    FORMAT_VERSION,
    Blob,
    Claim,
    Job,
    StaleRevisionError,
    Store,
    WriteBatch,
)
from steelyard_store.event_log.state import SessionState
from steelyard_store.v1.log_pb2 import Created, Event

MessageT = TypeVar("MessageT", bound=Message)

MAX_CACHED_SESSIONS = 256
CACHE_TTL_SECONDS = 600
QUOTA_VARIABLE = "STEELYARD_QUOTA_MIB"
DEFAULT_QUOTA_MIB = 400
# Smaller blob writes bypass the quota, so that a full session can still record a job's failure.
QUOTA_EXEMPT_BYTES = 8192
SESSION_ID_PATTERN = re.compile(r"[0-9a-f]{12}")


class IdempotentRequest(Protocol):
    """A request message with an idempotency key."""

    request_id: str

    def SerializeToString(self, *, deterministic: bool = ...) -> bytes: ...


@dataclass
class Change:
    """A `WriteBatch` whose events are not yet serialized."""

    events: Sequence[Event] = ()
    blobs: dict[str, Blob | None] = field(default_factory=dict)
    enqueued_jobs: Sequence[Job] = ()
    completed_jobs: Sequence[Job] = ()


class Journal:
    """Reads and appends to the event logs in `store`, and caches their folded states.

    After a change is durable, `on_job_enqueued` is called with each of its jobs, and
    `on_events_committed` with its events.
    """

    def __init__(
        self,
        store: Store,
        on_job_enqueued: Callable[[Job], None] = lambda _: None,
        on_events_committed: Callable[[Sequence[Event]], None] = lambda _: None,
    ) -> None:
        self.store = store
        self.on_job_enqueued = on_job_enqueued
        self._on_events_committed = on_events_committed
        self.quota_bytes = _read_quota_bytes()
        self._cache: TTLCache[str, SessionState] = TTLCache(MAX_CACHED_SESSIONS, CACHE_TTL_SECONDS)
        self._cache_lock = threading.Lock()

    def load_state(self, session_id: str) -> SessionState:
        """Return the latest state, or raise `NotFoundError` or `UnsupportedFormatError`."""
        state = self._fold_log(session_id)
        if state.revision == 0:
            raise NotFoundError(f'There is no session "{session_id:.80}".', field="session_id")
        return state

    def read_message(
        self, session_id: str, blob_name: str, message_type: type[MessageT]
    ) -> MessageT | None:
        """Return the message stored in a blob, or None if the blob is missing."""
        data = self.store.read_blob(session_id, blob_name)
        return None if data is None else message_type.FromString(data)

    def commit_change(
        self,
        session_id: str,
        build_change: Callable[[SessionState], Change | None],
        claim: Claim | None = None,
        *,
        allow_new: bool = False,
    ) -> SessionState:
        """Commit `build_change(latest_state)` unless it is None, and return the resulting state.

        After a write conflict, `build_change` is called again. `claim` fences the write.
        """
        while True:
            state = self._fold_log(session_id) if allow_new else self.load_state(session_id)
            change = build_change(state)
            if change is None:
                return state
            is_upgrade = bool(change.events) and 0 < state.format_version < FORMAT_VERSION
            if is_upgrade:
                # The marker stops older readers. It shifts revisions, so the change is rebuilt.
                change = Change([Event(created=Created(format=FORMAT_VERSION))])
            for event in change.events:
                if not event.HasField("time"):
                    event.time.GetCurrentTime()
            events = [event.SerializeToString() for event in change.events]
            batch = WriteBatch(events, change.blobs, change.enqueued_jobs, change.completed_jobs)
            if events or batch.byte_count > QUOTA_EXEMPT_BYTES:
                self.check_quota(self.store.get_session_size(session_id) + batch.byte_count)
            try:
                self.store.commit_batch(session_id, state.revision, batch, claim)
            except StaleRevisionError:
                continue
            if is_upgrade:
                continue
            for job in change.enqueued_jobs:
                self.on_job_enqueued(job)
            self._on_events_committed(change.events)
            return self._advance_state(state, events)

    def commit_idempotent(
        self,
        session_id: str,
        request: IdempotentRequest,
        build_change: Callable[[SessionState], Change | MessageT],
        reply_type: type[MessageT],
        *,
        allow_new: bool = False,
    ) -> MessageT:
        """Apply `request` at most once, and return the reply to its first application.

        The fold derives the reply from the first event of the change. If nothing needs to be
        written, `build_change` may return the reply itself.
        """
        request_id = require_request_id(request)
        serialized_request = request.SerializeToString(deterministic=True)
        digest = bytes.fromhex(compute_digest(type(request).__name__, serialized_request))[:16]
        direct_reply: MessageT | None = None

        def build_first_change(state: SessionState) -> Change | None:
            nonlocal direct_reply
            if request_id in state.receipts:
                return None
            change = build_change(state)
            if not isinstance(change, Change):
                direct_reply = change
                return None
            change.events[0].request_id, change.events[0].request_digest = request_id, digest
            return change

        state = self.commit_change(session_id, build_first_change, allow_new=allow_new)
        if direct_reply is not None:
            return direct_reply
        if state.receipts[request_id].request_digest != digest:
            raise InvalidArgumentError(
                f'request_id "{request_id}" was used for another request. Generate a new one.',
                field="request_id",
            )
        return cast("MessageT", state.receipts[request_id].reply)

    def check_quota(self, byte_count: int) -> None:
        """Raise `QuotaExceededError` if a session may not hold `byte_count` bytes."""
        if byte_count > self.quota_bytes:
            raise QuotaExceededError(
                f"A session holds at most {self.quota_bytes >> 20:,} MiB. Its analyses expire "
                f"after an hour, or the operator can raise {QUOTA_VARIABLE}."
            )

    def evict_state(self, session_id: str) -> None:
        """Remove a session's state from this journal's cache."""
        with self._cache_lock:
            self._cache.pop(session_id, None)

    def _fold_log(self, session_id: str) -> SessionState:
        """Return the latest state, which has revision 0 if the session does not exist."""
        if not SESSION_ID_PATTERN.fullmatch(session_id):
            return SessionState(session_id)
        with self._cache_lock:
            cached_state = self._cache.get(session_id)
        if cached_state is not None:
            # Rereading the last cached event detects a log that has since been restored from a
            # backup, or deleted and recreated.
            events = self.store.read_events(session_id, cached_state.revision - 1)
            if events[:1] == [cached_state.last_serialized_event]:
                return self._advance_state(cached_state, events[1:])
            self.evict_state(session_id)
        return self._advance_state(SessionState(session_id), self.store.read_events(session_id, 0))

    def _advance_state(self, state: SessionState, serialized_events: list[bytes]) -> SessionState:
        """Return and cache the state after `serialized_events`."""
        if serialized_events:
            state = state.with_serialized_events(serialized_events)
            with self._cache_lock:
                self._cache[state.id] = state
        return state


def serialize_blob(message: Message, ttl_seconds: float | None = None) -> Blob:
    """Return a blob that `Journal.read_message` reads back as `message`."""
    return Blob(message.SerializeToString(), ttl_seconds)


def compute_digest(*parts: bytes | str) -> str:
    """Return the hexadecimal SHA-256 digest of `parts` joined by null bytes."""
    encoded_parts = (part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded_parts)).hexdigest()


def require_request_id(request: IdempotentRequest) -> str:
    """Return the `request_id` of `request`, after checking that it is present and not too long."""
    if not request.request_id:
        raise InvalidArgumentError(
            "request_id is empty. Set it to a new UUID, so that the request can safely be retried.",
            field="request_id",
        )
    max_length = limits.MAX_REQUEST_ID_LENGTH
    limits.check_request_limit(len(request.request_id), max_length, "characters", "request_id")
    return request.request_id


def _read_quota_bytes() -> int:
    setting = os.environ.get(QUOTA_VARIABLE) or str(DEFAULT_QUOTA_MIB)
    if not setting.isdecimal():
        raise InvalidArgumentError(f'{QUOTA_VARIABLE} must be a whole number, got "{setting}".')
    return int(setting) << 20
