"""Bearer token authentication."""

import hmac
import os
import secrets
import threading
from functools import partial
from pathlib import Path

from cachetools import TTLCache, cached
from filelock import FileLock

from steelyard import environment
from steelyard.errors import RateLimitedError, UnauthenticatedError
from steelyard.v1.operations_pb2 import Token
from steelyard_service.auth.rate_limits import BURST_SECONDS, Clock, TokenBucket
from steelyard_store.auth import tokens
from steelyard_store.event_log.journal import Journal

UNAUTHENTICATED_CALLS_PER_SECOND = 20
TOKEN_CACHE_TTL_SECONDS = 1
MAX_CACHED_TOKENS = 10_000
_SHARED_BUCKET_KEY = "unauthenticated"


def load_owner_token(data_directory: Path) -> str:
    """Return `STEELYARD_TOKEN`, or else the token in `data_directory`, created on first use."""
    if token := os.environ.get(environment.TOKEN_VARIABLE):
        return token
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(data_directory / "token.lock"):
        if token := environment.read_stored_token(data_directory):
            return token
        token = secrets.token_urlsafe(32)
        token_path = data_directory / environment.TOKEN_FILE
        token_path.touch(mode=0o600)
        token_path.write_text(token, encoding="ascii")
        return token


def parse_bearer_secret(authorization_header: str) -> str:
    """Return the secret of a bearer header. A malformed header gives the empty secret."""
    scheme, _, secret = authorization_header.partition(" ")
    return secret if scheme.lower() == "bearer" and secret.isascii() else ""


class Authenticator:
    """Maps secrets to tokens. All failed attempts share one token bucket.

    While that bucket is empty, a secret must match a cached token before the store is read. Invalid
    secrets therefore cannot overload the store, and cannot lock out valid ones.
    """

    def __init__(self, journal: Journal, owner_secret: str, clock: Clock) -> None:
        self._journal = journal
        self._owner_secret = owner_secret.encode()
        self._unauthenticated_bucket = TokenBucket(
            UNAUTHENTICATED_CALLS_PER_SECOND * BURST_SECONDS, BURST_SECONDS, clock
        )
        # With a condition variable, concurrent cache misses share one read of the store.
        self._get_cached_token_ids = cached(
            TTLCache(1, TOKEN_CACHE_TTL_SECONDS, clock), condition=threading.Condition()
        )(lambda: set(journal.store.list_blob_names(tokens.TOKEN_NAMESPACE)))
        self._get_cached_token = cached(
            TTLCache(MAX_CACHED_TOKENS, TOKEN_CACHE_TTL_SECONDS, clock),
            condition=threading.Condition(),
        )(partial(tokens.get_active_token, journal))

    def authenticate_secret(self, secret: str) -> Token:
        """Return the secret's token, or raise `UnauthenticatedError` or `RateLimitedError`."""
        if hmac.compare_digest(secret.encode(), self._owner_secret):
            return Token(id=tokens.OWNER, role=tokens.OWNER)
        token_id = tokens.parse_token_id(secret)
        is_throttled = not self._unauthenticated_bucket.can_consume(_SHARED_BUCKET_KEY)
        if is_throttled and not self._matches_cached_token(token_id, secret):
            raise RateLimitedError(
                "This token is not known, and unauthenticated calls are limited to "
                f"{UNAUTHENTICATED_CALLS_PER_SECOND} per second. Check the token, and retry later.",
                retry_after=self._unauthenticated_bucket.get_wait_seconds(_SHARED_BUCKET_KEY),
            )
        token = tokens.get_active_token(self._journal, token_id) if token_id else None
        if token and tokens.verify_secret(token, secret):
            return token
        self._unauthenticated_bucket.try_consume(_SHARED_BUCKET_KEY)
        raise UnauthenticatedError(
            "The token is missing, wrong or revoked. Set STEELYARD_TOKEN to the service's token, "
            "or STEELYARD_DATA to its data directory."
        )

    def _matches_cached_token(self, token_id: str | None, secret: str) -> bool:
        if token_id is None or token_id not in self._get_cached_token_ids():
            return False
        token = self._get_cached_token(token_id)
        return token is not None and tokens.verify_secret(token, secret)
