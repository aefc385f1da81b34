"""The store on Redis 7 or Valkey, shared by many machines. redis.lua lists the keys."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from itertools import chain
from typing import Any, cast

import redis

from steelyard.errors import ResourceExhaustedError, UnavailableError
from steelyard_store.backends import redis_server
from steelyard_store.backends.contract import (
    CLOCK_STEP_SECONDS,
    FORMAT_VERSION,
    Backlog,
    Claim,
    Clock,
    Job,
    JobStatus,
    LostClaimError,
    StaleRevisionError,
    StorageSpace,
    Store,
    WriteBatch,
    check_format_version,
)
from steelyard_store.backends.redis_url import RedisEndpoint

RECONNECT_SECONDS = 0.2
DENIED_SUBSCRIPTION_RETRY_SECONDS = 10
SCRIPT_SOURCE = files(__package__).joinpath("redis.lua").read_text(encoding="utf-8")
SCRIPT_COMMANDS = sorted(set(re.findall(r"call\('([A-Z]+)'", SCRIPT_SOURCE)))


class RedisStore(Store):
    """A `Store` whose operations are Lua scripts.

    Without `clock` it uses the server's clock, so the clocks of client machines need not agree.
    """

    def __init__(self, url: str, clock: Clock | None = None) -> None:
        super().__init__()
        self._clock = clock
        self._redis = redis_server.create_client(RedisEndpoint.from_url(url))
        # Given a `#!lua` line, a Redis at maxmemory rejects a script before it starts, never
        # halfway. Deletion, revocation and job bookkeeping must work even then: `allow-oom`.
        self._script = self._redis.register_script("#!lua\n" + SCRIPT_SOURCE)
        self._oom_script = self._redis.register_script("#!lua flags=allow-oom\n" + SCRIPT_SOURCE)
        with self._translate_errors():
            redis_server.check_topology(self._redis)
            stored_version = self._redis.get("steelyard:format")
            if stored_version is None:
                self._redis.set("steelyard:format", FORMAT_VERSION, nx=True)
        check_format_version(int(stored_version or FORMAT_VERSION), "The Redis database")
        denied = self._run_script("list_denied_commands", len(SCRIPT_COMMANDS), *SCRIPT_COMMANDS)
        redis_server.check_permissions([command.decode() for command in denied])

    def check_durability(self) -> None:
        """Raise `FailedPreconditionError` if the server could lose acknowledged writes."""
        with self._translate_errors():
            redis_server.check_durability(self._redis)

    def measure_space(self) -> StorageSpace | None:
        with self._translate_errors():
            memory = redis_server.read_server_info(self._redis, "memory")
        if not memory.get("maxmemory"):
            return None
        # Redis does not count its replication and append-only buffers against maxmemory.
        used_bytes = memory["used_memory"] - memory.get("mem_not_counted_for_evict", 0)
        return StorageSpace(memory["maxmemory"], max(memory["maxmemory"] - used_bytes, 0))

    def _apply_batch(
        self, session_id: str, revision: int, batch: WriteBatch, claim: Claim | None
    ) -> None:
        arguments: list[bytes | str | int] = [session_id, revision]
        arguments += _encode_claim(claim) if claim else ["", ""]
        arguments += [len(batch.events), *batch.events, len(batch.blobs)]
        for name, blob in batch.blobs.items():
            if blob is None:
                arguments += [name, "deleted", ""]
            elif blob.ttl_seconds is None:
                arguments += [name, "inf", blob.data]
            else:
                arguments += [name, _to_milliseconds(blob.ttl_seconds), blob.data]
        for jobs in (batch.completed_jobs, batch.enqueued_jobs):
            arguments += [len(jobs), *map(" ".join, jobs)]
        reply = self._run_script("commit_batch", *arguments, allow_oom=batch.byte_count == 0)
        if reply == b"lost":
            raise LostClaimError
        if reply == b"stale":
            raise StaleRevisionError

    def read_events(self, session_id: str, start_index: int) -> list[bytes]:
        with self._translate_errors():
            events = self._redis.lrange(f"steelyard:log:{session_id}", start_index, -1)
        return cast("list[bytes]", events)

    def read_blob(self, session_id: str, name: str) -> bytes | None:
        # Redis expires keys by its own clock only, so with another clock the index decides.
        if self._clock is not None and name not in self.list_blob_names(session_id):
            return None
        with self._translate_errors():
            return cast("bytes | None", self._redis.get(f"steelyard:blob:{session_id}:{name}"))

    def list_blob_names(self, session_id: str) -> list[str]:
        return sorted(name.decode() for name in self._run_script("list_blob_names", session_id))

    def get_session_size(self, session_id: str) -> int:
        return int(self._run_script("get_session_size", session_id))

    def list_session_ids(self, after_id: str, limit: int) -> list[str]:
        with self._translate_errors():
            ids = self._redis.zrangebylex("steelyard:sessions", f"({after_id}", "+", 0, limit)
        return [session_id.decode() for session_id in cast("list[bytes]", ids)]

    def delete_session(self, session_id: str) -> bool:
        return bool(self._run_script("delete_session", session_id))

    def claim_jobs(
        self,
        queue: str,
        token: str,
        lease_seconds: float,
        max_count: int = 1,
        candidates: Sequence[Job] | None = None,
    ) -> list[Claim]:
        arguments: list[str | int] = [queue, token, _to_milliseconds(lease_seconds), max_count]
        arguments += (
            ["any"] if candidates is None else [len(candidates), *map(" ".join, candidates)]
        )
        return sorted(
            Claim(_decode_job(job), token, int(attempt_count))
            for job, attempt_count in self._run_script("claim_jobs", *arguments)
        )

    def list_jobs(self, queue: str) -> list[JobStatus]:
        return [
            JobStatus(_decode_job(job), delay_ms / 1000, int(attempt_count), bool(is_claimed))
            for job, delay_ms, attempt_count, is_claimed in self._run_script("list_jobs", queue)
        ]

    def renew_claim(self, claim: Claim, lease_seconds: float) -> bool:
        lease_ms = _to_milliseconds(lease_seconds)
        return bool(self._run_script("renew_claim", *_encode_claim(claim), lease_ms))

    def finish_claim(self, claim: Claim) -> None:
        self._run_script("finish_claim", *_encode_claim(claim))

    def get_backlog(self, queue: str) -> Backlog:
        job_count, oldest_age_ms = self._run_script("get_backlog", queue)
        return Backlog(job_count, oldest_age_ms / 1000)

    def record_heartbeat(self, queue: str, worker_id: str, ttl_seconds: float) -> None:
        self._run_script("record_heartbeat", queue, worker_id, _to_milliseconds(ttl_seconds))

    def count_live_workers(self, queue: str) -> int:
        return int(self._run_script("count_live_workers", queue))

    def increment_counters(self, increments: Mapping[str, float]) -> None:
        names_and_amounts = map(str, chain.from_iterable(increments.items()))
        self._run_script("increment_counters", len(increments), *names_and_amounts)

    def read_counters(self) -> dict[str, float]:
        with self._translate_errors():
            counters = cast("dict[bytes, bytes]", self._redis.hgetall("steelyard:totals"))
        return {name.decode(): float(value) for name, value in counters.items()}

    def close(self) -> None:
        super().close()
        self._redis.close()

    def _listen_for_changes(self) -> None:
        while not self._closed.is_set():
            try:
                with self._redis.pubsub() as subscription:
                    subscription.subscribe("steelyard:changes")
                    while not self._closed.is_set():
                        if message := subscription.get_message(timeout=1):
                            # Any other type confirms a subscription, before which every session
                            # may have changed.
                            is_change = message["type"] == "message"
                            self._notify_watchers(message["data"].decode() if is_change else None)
            except redis.exceptions.NoPermissionError:
                self._closed.wait(DENIED_SUBSCRIPTION_RETRY_SECONDS)
            except (redis.RedisError, OSError, ValueError):
                self._closed.wait(RECONNECT_SECONDS)

    def _run_script(
        self, operation: str, *arguments: bytes | str | int, allow_oom: bool = True
    ) -> Any:
        now_ms = "server" if self._clock is None else _to_milliseconds(self._clock())
        script = self._oom_script if allow_oom else self._script
        with self._translate_errors():
            return script(args=[now_ms, CLOCK_STEP_SECONDS * 1000, operation, *arguments])

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Translate the errors of redis-py into those of the contract."""
        try:
            yield
        except redis.OutOfMemoryError as error:
            raise ResourceExhaustedError(
                "Redis is out of memory. Nothing was stored; delete sessions or raise maxmemory."
            ) from error
        except redis.exceptions.NoPermissionError as error:
            raise UnavailableError(
                f"Cannot use Redis: {error}. The ACL must allow: {redis_server.REQUIRED_ACL}"
            ) from error
        except redis.RedisError as error:
            if isinstance(error, redis.ReadOnlyError | redis.exceptions.MasterDownError):
                # After a failover, the pooled connections still lead to the demoted server. New
                # ones resolve the address again.
                self._redis.connection_pool.disconnect(inuse_connections=False)
            raise UnavailableError(f"Cannot use Redis: {error}") from error


def _encode_claim(claim: Claim) -> list[str]:
    return [" ".join(claim.job), claim.token]


def _to_milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _decode_job(encoded_job: bytes) -> Job:
    return Job(*encoded_job.decode().split(" ", 2))
