"""Limits on call rate, concurrency and upload volume, on a manual clock."""

from contextlib import ExitStack
from unittest.mock import Mock

import pytest

from steelyard import Client, errors
from steelyard.v1.operations_pb2 import Token
from steelyard_service.auth import rate_limits
from steelyard_service.auth.authentication import (
    TOKEN_CACHE_TTL_SECONDS,
    UNAUTHENTICATED_CALLS_PER_SECOND,
)
from steelyard_service.auth.rate_limits import BURST_SECONDS, RateLimiter, TokenBucket
from tests.helpers.clock import ManualClock
from tests.helpers.in_process_service import InProcessService

SIMULATOR_TOKEN = Token(id="first", role="simulator")


def drain_bucket(bucket, key):
    """Return how many units the bucket grants now, up to 100."""
    return sum(bucket.try_consume(key) for _ in range(100))


def test_token_bucket_refills_linearly_up_to_capacity():
    clock = ManualClock()
    bucket = TokenBucket(capacity=8, refill_seconds=4, clock=clock)
    assert [drain_bucket(bucket, key) for key in ("a", "a", "b")] == [8, 0, 8]
    clock.advance(1.75)
    assert drain_bucket(bucket, "a") == 3
    clock.advance(3600)
    assert drain_bucket(bucket, "a") == 8


def test_call_rate_is_limited_per_token(tmp_path):
    clock = ManualClock()
    with InProcessService(tmp_path, worker_roles=(), clock=clock, rate_limit=2) as service:
        client = service.create_client(service.owner_client.create_token("simulator").secret)
        for allowed_count in (2 * BURST_SECONDS, 2):
            for _ in range(allowed_count):
                client.list_sessions()
            with pytest.raises(errors.RateLimitedError, match="2 calls per second") as raised:
                client.list_sessions()
            assert raised.value.retry_after == 0.5
            assert service.owner_client.list_sessions() == []
            clock.advance(1)


def test_client_retries_rate_limited_call(tmp_path):
    clock = ManualClock()
    with InProcessService(tmp_path, worker_roles=(), clock=clock, rate_limit=1) as service:
        secret = service.owner_client.create_token("simulator").secret
        client = service.enter_context(Client(service.api_server.address, secret))
        for _ in range(BURST_SECONDS):
            client.list_sessions()
        read_blob = service.store.read_blob

        def read_blob_and_advance_clock(*arguments):
            clock.advance(0.5)
            return read_blob(*arguments)

        # Each attempt reads the token once, so the second attempt finds the bucket refilled.
        service.store.read_blob = read_blob_spy = Mock(wraps=read_blob_and_advance_clock)
        assert client.list_sessions() == []
        assert read_blob_spy.call_count == 2


def test_invalid_tokens_are_throttled_without_store_reads_or_lockout(tmp_path):
    clock = ManualClock()
    with InProcessService(tmp_path, worker_roles=(), clock=clock) as service:
        owner = service.owner_client
        valid_token, revoked_token = (owner.create_token("simulator") for _ in range(2))
        owner.revoke_token(revoked_token.id)
        wrong_secret = valid_token.secret[:15] + "0" * 48
        invalid_secrets = ["", revoked_token.secret, wrong_secret, "sy_" + "0" * 60]

        def get_status(secret):
            return service.fetch_path("/v1/ListSessions", secret, body=b"{}")[0]

        def send_invalid_calls(call_count):
            return {get_status(invalid_secrets[index % 4]) for index in range(call_count)}

        assert send_invalid_calls(UNAUTHENTICATED_CALLS_PER_SECOND * BURST_SECONDS) == {401}
        service.store.read_blob = read_blob_spy = Mock(wraps=service.store.read_blob)
        assert send_invalid_calls(40) == {429}
        # One read per stored token id fills the cache.
        assert read_blob_spy.call_count == 2
        assert get_status(valid_token.secret) == 200

        # A new token is throttled too, but only until the cache expires.
        new_token = owner.create_token("simulator")
        with pytest.raises(errors.RateLimitedError, match="not known"):
            service.create_client(new_token.secret).list_sessions()
        clock.advance(TOKEN_CACHE_TTL_SECONDS)
        assert send_invalid_calls(40) == {401, 429}
        assert get_status(new_token.secret) == 200


@pytest.mark.parametrize(
    ("is_transfer", "limit"), [(True, 1), (False, rate_limits.MAX_CONCURRENT_CALLS_PER_TOKEN)]
)
def test_concurrent_calls_are_limited_per_token(is_transfer, limit):
    limiter = RateLimiter(calls_per_second=1000)

    def start_call(active_calls, token):
        active_calls.enter_context(limiter.limit_concurrency(token, is_transfer))

    # The second round shows that finished calls release their slots.
    for _ in range(2):
        with ExitStack() as active_calls:
            for _ in range(limit):
                start_call(active_calls, SIMULATOR_TOKEN)
            with pytest.raises(errors.RateLimitedError, match="concurrent calls"):
                start_call(active_calls, SIMULATOR_TOKEN)
            start_call(active_calls, Token(id="second", role="simulator"))


def test_upload_volume_is_limited_per_hour_except_for_owners():
    clock = ManualClock()
    limiter = RateLimiter(calls_per_second=1000, clock=clock)
    hourly_bytes = rate_limits.MAX_UPLOAD_BYTES_PER_HOUR
    limiter.count_upload(Token(id="owner", role="owner"), 2 * hourly_bytes)
    for allowed_bytes in (hourly_bytes, hourly_bytes // 2):
        limiter.count_upload(SIMULATOR_TOKEN, allowed_bytes - 1)
        with pytest.raises(errors.RateLimitedError, match="per hour"):
            limiter.count_upload(SIMULATOR_TOKEN, 1024)
        clock.advance(1800)
