"""The storage contract, on both back ends."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from steelyard.errors import FailedPreconditionError, ResourceExhaustedError, UnavailableError
from steelyard_store.backends import open_store
from steelyard_store.backends.contract import (
    Blob,
    Job,
    LostClaimError,
    StaleRevisionError,
    UnsupportedFormatError,
    WriteBatch,
)
from tests.helpers.processes import RedisServer, wait_until

JOB = Job("questions", "a", "ask/Ada Lovelace")
ENQUEUE_JOB = WriteBatch(enqueued_jobs=[JOB])


@pytest.fixture(params=["sqlite", "redis"])
def backend(request):
    return request.param


def test_read_events_returns_events_in_order_from_start_index(store, open_connection):
    store.commit_batch("a", 0, WriteBatch([b"\x00\xff", b""]))
    store.commit_batch("a", 2, WriteBatch([b"third"]))
    assert open_connection().read_events("a", 0) == [b"\x00\xff", b"", b"third"]
    assert store.read_events("a", 2) == [b"third"]
    assert store.read_events("a", 3) == store.read_events("b", 0) == []


def test_commit_at_stale_revision_writes_nothing(store):
    store.commit_batch("a", 0, WriteBatch([b"first"]))
    with pytest.raises(StaleRevisionError):
        store.commit_batch("a", 0, WriteBatch([b"second"], {"blob": Blob(b"x")}, [JOB]))
    assert store.read_events("a", 0) == [b"first"]
    assert store.read_blob("a", "blob") is None
    assert store.get_backlog(JOB.queue).job_count == 0


def test_exactly_one_concurrent_commit_succeeds(open_connection):
    def try_commit(store):
        try:
            store.commit_batch("a", 0, WriteBatch([b"event"]))
        except StaleRevisionError:
            return False
        return True

    stores = [open_connection() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(try_commit, stores)) == 1


def test_blobs_are_replaced_deleted_and_expired(store, clock):
    store.commit_batch(
        "a", 0, WriteBatch(blobs={"replaced": Blob(b"1", 10), "deleted": Blob(b"2")})
    )
    blobs = {"replaced": Blob(b""), "deleted": None, "expiring": Blob(b"3", 60)}
    store.commit_batch("a", 0, WriteBatch(blobs=blobs))
    assert store.read_blob("a", "deleted") is None
    clock.advance(59)
    assert store.read_blob("a", "expiring") == b"3"
    clock.advance(2)
    assert store.read_blob("a", "expiring") is None
    assert store.read_blob("a", "replaced") == b""


def test_blob_names_and_session_size_exclude_expired_blobs(store, clock):
    blobs = {"z": Blob(b"123"), "y": Blob(b"", 60), "expiring": Blob(b"12345", 10)}
    store.commit_batch("a", 0, WriteBatch([b"1", b"12"], blobs))
    store.commit_batch("b", 0, WriteBatch([b"other"], {"other": Blob(b"x")}))
    assert (store.list_blob_names("a"), store.get_session_size("a")) == (["expiring", "y", "z"], 11)
    clock.advance(11)
    assert (store.list_blob_names("a"), store.get_session_size("a")) == (["y", "z"], 6)
    store.delete_session("a")
    assert (store.list_blob_names("a"), store.get_session_size("a")) == ([], 0)


def test_default_clock_expires_blobs_claims_and_heartbeats(open_connection):
    store = open_connection(clock=None)
    blobs = {
        "expiring": Blob(b"1", 0.01),
        "lasting": Blob(b"2", 3600),
        "replaced": Blob(b"3", 0.01),
    }
    store.commit_batch("a", 0, WriteBatch(blobs=blobs, enqueued_jobs=[JOB]))
    store.commit_batch("a", 0, WriteBatch(blobs={"replaced": Blob(b"4")}))
    store.record_heartbeat("questions", "stopped", 0.01)
    store.record_heartbeat("questions", "running", 3600)
    assert store.claim_jobs(JOB.queue, "first", 0.01)
    wait_until(lambda: store.claim_jobs(JOB.queue, "second", 3600))
    wait_until(lambda: store.read_blob("a", "expiring") is None)
    assert store.claim_jobs(JOB.queue, "third", 3600) == []
    assert store.count_live_workers("questions") == 1
    assert store.list_blob_names("a") == ["lasting", "replaced"]
    assert [store.read_blob("a", name) for name in ("lasting", "replaced")] == [b"2", b"4"]


def test_counters_accumulate_across_connections(store, open_connection):
    store.increment_counters({"a": 1, "b": 0.25})
    open_connection().increment_counters({"a": 2, "c": 0})
    assert store.read_counters() == {"a": 3, "b": 0.25, "c": 0}


def test_list_session_ids_paginates_by_id(store):
    for session_id in "cab":
        store.commit_batch(session_id, 0, WriteBatch([b"x", b"y"]))
    store.commit_batch("only-blobs", 0, WriteBatch(blobs={"x": Blob(b"")}))
    assert store.list_session_ids("", 2) == ["a", "b"]
    assert store.list_session_ids("b", 9) == ["c"]


def test_delete_session_removes_only_its_own_events_blobs_and_jobs(store):
    for session_id in "ab":
        jobs = [JOB._replace(session_id=session_id)]
        store.commit_batch(session_id, 0, WriteBatch([b"x"], {"blob": Blob(b"x")}, jobs))
    assert store.delete_session("a")
    assert not store.delete_session("a")
    assert (store.read_events("a", 0), store.read_blob("a", "blob")) == ([], None)
    assert (store.read_events("b", 0), store.read_blob("b", "blob")) == ([b"x"], b"x")
    assert [claim.job.session_id for claim in store.claim_jobs(JOB.queue, "token", 9, 9)] == ["b"]


def test_claim_jobs_is_exclusive_and_idempotent(store):
    other_job = JOB._replace(name="other")
    store.commit_batch("a", 0, WriteBatch(enqueued_jobs=[JOB, other_job]))
    [first_claim] = store.claim_jobs(JOB.queue, "first", 60)
    assert store.claim_jobs(JOB.queue, "first", 60) == [first_claim]
    [second_claim] = store.claim_jobs(JOB.queue, "second", 60, max_count=5)
    assert {first_claim.job, second_claim.job} == {JOB, other_job}
    assert store.claim_jobs(JOB.queue, "third", 60) == []


def test_expired_claim_is_reassigned_and_fenced(store, clock):
    store.commit_batch("a", 0, ENQUEUE_JOB)
    [old_claim] = store.claim_jobs(JOB.queue, "old", 60)
    clock.advance(59)
    assert store.claim_jobs(JOB.queue, "new", 60) == []
    clock.advance(2)
    [new_claim] = store.claim_jobs(JOB.queue, "new", 60)
    assert (old_claim.attempt_count, new_claim.attempt_count) == (1, 2)
    with pytest.raises(LostClaimError):
        store.commit_batch("a", 0, WriteBatch([b"fenced"]), old_claim)
    assert not store.renew_claim(old_claim, 60)
    store.finish_claim(old_claim)
    store.commit_batch("a", 0, WriteBatch([b"accepted"]), new_claim)
    assert store.read_events("a", 0) == [b"accepted"]


def test_renew_claim_extends_lease_from_current_time(store, clock):
    store.commit_batch("a", 0, ENQUEUE_JOB)
    [claim] = store.claim_jobs(JOB.queue, "token", 10)
    clock.advance(5)
    assert store.renew_claim(claim, 60)
    clock.advance(59)
    assert store.claim_jobs(JOB.queue, "other", 60) == []
    clock.advance(2)
    assert [other.job for other in store.claim_jobs(JOB.queue, "other", 60)] == [JOB]


def test_job_enqueued_while_claimed_runs_exactly_once_more(store):
    store.commit_batch("a", 0, ENQUEUE_JOB)
    [claim] = store.claim_jobs(JOB.queue, "first", 60)
    store.commit_batch("a", 0, ENQUEUE_JOB)
    assert store.get_backlog(JOB.queue).job_count == 0
    store.finish_claim(claim)
    [second_claim] = store.claim_jobs(JOB.queue, "second", 0)
    assert second_claim.attempt_count == 1
    store.finish_claim(second_claim)
    assert store.get_backlog(JOB.queue).job_count == 0


def test_candidates_select_and_order_claimed_jobs(store):
    jobs = [JOB._replace(name=name) for name in "abc"]
    store.commit_batch("a", 0, WriteBatch(enqueued_jobs=jobs))
    candidates = [JOB._replace(name="missing"), jobs[2], jobs[1]]
    claims = [store.claim_jobs(JOB.queue, token, 60, 1, candidates) for token in "123"]
    assert [[claim.job for claim in batch] for batch in claims] == [[jobs[2]], [jobs[1]], []]


def test_list_jobs_follows_claims(store, clock):
    def get_status():
        [status] = store.list_jobs(JOB.queue)
        return round(status.claimable_in_seconds), status.attempt_count, status.is_claimed

    store.commit_batch("a", 0, ENQUEUE_JOB)
    clock.advance(5)
    assert get_status() == (-5, 0, False)
    [claim] = store.claim_jobs(JOB.queue, "token", 10)
    assert get_status() == (10, 1, True)
    clock.advance(12)
    assert get_status() == (-2, 1, True)
    store.renew_claim(claim, 0)
    assert get_status() == (0, 1, False)


def test_jobs_leases_and_heartbeats_follow_clock_that_steps_back(store, clock):
    other_job = JOB._replace(name="other")
    store.commit_batch("a", 0, WriteBatch(enqueued_jobs=[JOB, other_job]))
    store.claim_jobs(JOB.queue, "first", 10)
    store.record_heartbeat("questions", "stopped", 10)
    clock.advance(-3600)
    assert [claim.job for claim in store.claim_jobs(JOB.queue, "second", 60, 2)] == [other_job]
    clock.advance(11)
    assert [claim.job for claim in store.claim_jobs(JOB.queue, "third", 60, 2)] == [JOB]
    assert store.count_live_workers("questions") == 0


def test_backlog_reports_job_count_and_oldest_age(store, clock):
    assert store.get_backlog(JOB.queue) == (0, 0)
    store.commit_batch("a", 0, ENQUEUE_JOB)
    clock.advance(30)
    store.commit_batch("a", 0, WriteBatch(enqueued_jobs=[JOB._replace(name="other")]))
    clock.advance(5)
    assert store.get_backlog(JOB.queue) == pytest.approx((2, 35), abs=0.01)


def test_count_live_workers_excludes_expired_heartbeats(store, clock):
    store.record_heartbeat("questions", "stopped", 4)
    store.record_heartbeat("questions", "running", 60)
    assert (store.count_live_workers("questions"), store.count_live_workers("heavy")) == (2, 0)
    clock.advance(5)
    assert store.count_live_workers("questions") == 1


def test_closed_sqlite_store_has_no_open_connection(tmp_path):
    store = open_store(None, tmp_path)
    with store.watch_session("a") as changed:
        assert changed.wait(10)
    store.close()
    assert not (tmp_path / "steelyard.db-shm").exists()  # The last connection deletes it.


def test_watcher_is_notified_of_commit_on_another_connection(store, open_connection):
    with store.watch_session("a") as changed:
        assert changed.wait(10)  # Subscribing notifies once, since changes may have been missed.
        changed.clear()
        open_connection().commit_batch("a", 0, WriteBatch([b"x"]))
        assert changed.wait(10)


@pytest.mark.parametrize(
    ("options", "missing_setting"),
    [
        ((), "appendonly yes"),
        (("--appendonly", "yes", "--maxmemory-policy", "allkeys-lru"), "noeviction"),
    ],
)
def test_durability_check_rejects_unsafe_redis(tmp_path, options, missing_setting):
    with (
        RedisServer(tmp_path, options) as server,
        pytest.raises(FailedPreconditionError, match=missing_setting),
    ):
        open_store(server.url, tmp_path, check_durability=True)


def test_redis_at_maxmemory_rejects_writes_and_allows_deletion(redis_server, tmp_path):
    store = open_store(redis_server.url, tmp_path)
    blobs = {"expiring": Blob(b"x", 60), "permanent": Blob(b"x")}
    store.commit_batch("a", 0, WriteBatch([b"x"], blobs, [JOB]))
    redis_server.connection.config_set("maxmemory", 1)
    with pytest.raises(ResourceExhaustedError):
        store.commit_batch("a", 1, WriteBatch([b"y"]))
    assert store.read_events("a", 0) == [b"x"]
    assert store.delete_session("a")
    assert set(redis_server.connection.keys()) == {b"steelyard:format", b"steelyard:clock"}


def test_killed_redis_is_unavailable_and_keeps_events_after_restart(redis_server, tmp_path):
    store = open_store(redis_server.url, tmp_path)
    store.commit_batch("a", 0, WriteBatch([b"x"]))
    redis_server.kill()
    with pytest.raises(UnavailableError):
        store.read_events("a", 0)
    redis_server.start()
    store.commit_batch("a", 1, WriteBatch([b"y"]))
    assert store.read_events("a", 0) == [b"x", b"y"]


def test_open_store_rejects_newer_format(redis_server, tmp_path):
    redis_server.connection.set("steelyard:format", 99)
    with closing(sqlite3.connect(tmp_path / "steelyard.db")) as db:
        db.execute("PRAGMA user_version = 99")
    for url in (None, redis_server.url):
        with pytest.raises(UnsupportedFormatError, match="format 99"):
            open_store(url, tmp_path)
