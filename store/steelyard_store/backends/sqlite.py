"""The store as one SQLite file, shared by the processes of one machine."""

import shutil
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from steelyard_store.backends.contract import (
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
)
from steelyard_store.backends.sqlite_database import SqliteDatabase

POLL_SECONDS = 0.004

JOB_FILTER = "queue = ? AND session = ? AND name = ?"
CLAIM_FILTER = f"{JOB_FILTER} AND token = ?"
UNEXPIRED_FILTER = "(expires IS NULL OR expires > ?)"


class SqliteStore(Store):
    """A `Store` whose operations are SQLite transactions. `clock` defaults to the system's."""

    def __init__(self, path: Path, clock: Clock | None = None) -> None:
        super().__init__()
        self._path = path
        self._clock = clock or time.time
        self._database = SqliteDatabase(path, self._clock)

    def measure_space(self) -> StorageSpace:
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        usage = shutil.disk_usage(self._path.parent)
        return StorageSpace(usage.total, usage.free + self._database.fetch_column(query)[0])

    def _apply_batch(
        self, session_id: str, revision: int, batch: WriteBatch, claim: Claim | None
    ) -> None:
        def write_rows(db: sqlite3.Connection, now: float) -> None:
            claim_query = f"SELECT 1 FROM jobs WHERE {CLAIM_FILTER}"
            if claim and not db.execute(claim_query, (*claim.job, claim.token)).fetchone():
                raise LostClaimError
            revision_query = "SELECT coalesce(max(position) + 1, 0) FROM events WHERE session = ?"
            if db.execute(revision_query, (session_id,)).fetchone()[0] != revision:
                raise StaleRevisionError
            db.executemany(
                "INSERT INTO events VALUES (?, ?, ?)",
                [(session_id, index, data) for index, data in enumerate(batch.events, revision)],
            )
            db.execute("DELETE FROM blobs WHERE expires <= ?", (now,))
            for name, blob in batch.blobs.items():
                db.execute("DELETE FROM blobs WHERE session = ? AND name = ?", (session_id, name))
                if blob is not None:
                    expiry_time = None if blob.ttl_seconds is None else now + blob.ttl_seconds
                    row = (session_id, name, expiry_time, blob.data)
                    db.execute("INSERT INTO blobs VALUES (?, ?, ?, ?)", row)
            db.executemany(f"DELETE FROM jobs WHERE {JOB_FILTER}", batch.completed_jobs)
            db.executemany(
                "INSERT INTO jobs (queue, session, name, due) VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET again = 1",
                [(*job, now) for job in batch.enqueued_jobs],
            )

        if batch.blobs and batch.byte_count == 0:  # It deletes uploads, or revokes a token.
            self._database.run_deletion(write_rows)
        else:
            with self._database.begin_transaction() as (db, now):
                write_rows(db, now)
        self._notify_watchers(session_id)

    def read_events(self, session_id: str, start_index: int) -> list[bytes]:
        query = "SELECT data FROM events WHERE session = ? AND position >= ? ORDER BY position"
        return self._database.fetch_column(query, session_id, start_index)

    def read_blob(self, session_id: str, name: str) -> bytes | None:
        query = f"SELECT data FROM blobs WHERE session = ? AND name = ? AND {UNEXPIRED_FILTER}"
        return next(iter(self._database.fetch_column(query, session_id, name, self._clock())), None)

    def list_blob_names(self, session_id: str) -> list[str]:
        query = f"SELECT name FROM blobs WHERE session = ? AND {UNEXPIRED_FILTER} ORDER BY name"
        return self._database.fetch_column(query, session_id, self._clock())

    def get_session_size(self, session_id: str) -> int:
        query = (
            "SELECT (SELECT total(length(data)) FROM events WHERE session = ?) + "
            f"(SELECT total(length(data)) FROM blobs WHERE session = ? AND {UNEXPIRED_FILTER})"
        )
        return int(self._database.fetch_column(query, session_id, session_id, self._clock())[0])

    def list_session_ids(self, after_id: str, limit: int) -> list[str]:
        query = "SELECT session FROM events WHERE session > ? AND position = 0 ORDER BY 1 LIMIT ?"
        return self._database.fetch_column(query, after_id, limit)

    def delete_session(self, session_id: str) -> bool:
        def delete_rows(db: sqlite3.Connection, _now: float) -> int:
            db.execute("DELETE FROM blobs WHERE session = ?", (session_id,))
            db.execute("DELETE FROM jobs WHERE session = ?", (session_id,))
            return db.execute("DELETE FROM events WHERE session = ?", (session_id,)).rowcount

        event_count = self._database.run_deletion(delete_rows)
        self._database.shrink_files()
        return event_count > 0

    def claim_jobs(
        self,
        queue: str,
        token: str,
        lease_seconds: float,
        max_count: int = 1,
        candidates: Sequence[Job] | None = None,
    ) -> list[Claim]:
        with self._database.begin_transaction() as (db, now):
            query = "SELECT queue, session, name, attempts FROM jobs WHERE queue = ? AND "
            if rows := db.execute(query + "due > ? AND token = ?", (queue, now, token)).fetchall():
                return sorted(
                    Claim(Job(*job), token, attempt_count) for *job, attempt_count in rows
                )
            rows = db.execute(
                query + "due <= ? ORDER BY due, session, name", (queue, now)
            ).fetchall()
            attempt_counts = {Job(*job): attempt_count for *job, attempt_count in rows}
            preferred_jobs = attempt_counts if candidates is None else candidates
            jobs = [job for job in preferred_jobs if job in attempt_counts][:max_count]
            db.executemany(
                "UPDATE jobs SET due = ?, token = ?, attempts = attempts + 1, again = 0 "
                f"WHERE {JOB_FILTER}",
                [(now + lease_seconds, token, *job) for job in jobs],
            )
        return sorted(Claim(job, token, attempt_counts[job] + 1) for job in jobs)

    def list_jobs(self, queue: str) -> list[JobStatus]:
        query = (
            "SELECT session, name, due - ?, attempts, token IS NOT NULL FROM jobs "
            "WHERE queue = ? ORDER BY due, session, name"
        )
        with self._database.lock_connection() as db:
            rows = db.execute(query, (self._clock(), queue)).fetchall()
        return [
            JobStatus(Job(queue, session_id, name), delay, attempt_count, bool(is_claimed))
            for session_id, name, delay, attempt_count, is_claimed in rows
        ]

    def renew_claim(self, claim: Claim, lease_seconds: float) -> bool:
        query = f"UPDATE jobs SET due = ?, token = ? WHERE {CLAIM_FILTER}"
        new_token = claim.token if lease_seconds else None
        with self._database.begin_transaction() as (db, now):
            parameters = (now + lease_seconds, new_token, *claim.job, claim.token)
            return db.execute(query, parameters).rowcount > 0

    def finish_claim(self, claim: Claim) -> None:
        claim_parameters = (*claim.job, claim.token)
        with self._database.begin_transaction() as (db, now):
            db.execute(f"DELETE FROM jobs WHERE {CLAIM_FILTER} AND NOT again", claim_parameters)
            db.execute(
                "UPDATE jobs SET due = ?, token = NULL, attempts = 0, again = 0 "
                f"WHERE {CLAIM_FILTER}",
                (now, *claim_parameters),
            )

    def get_backlog(self, queue: str) -> Backlog:
        query = "SELECT count(*), min(due) FROM jobs WHERE queue = ? AND due <= ?"
        with self._database.lock_connection() as db:
            now = self._clock()
            job_count, oldest_time = db.execute(query, (queue, now)).fetchone()
        return Backlog(job_count, now - oldest_time if job_count else 0.0)

    def record_heartbeat(self, queue: str, worker_id: str, ttl_seconds: float) -> None:
        with self._database.begin_transaction() as (db, now):
            row = (queue, worker_id, now + ttl_seconds)
            db.execute("REPLACE INTO members VALUES (?, ?, ?)", row)
            db.execute("DELETE FROM members WHERE expires <= ?", (now,))

    def count_live_workers(self, queue: str) -> int:
        query = "SELECT count(*) FROM members WHERE queue = ? AND expires > ?"
        return int(self._database.fetch_column(query, queue, self._clock())[0])

    def increment_counters(self, increments: Mapping[str, float]) -> None:
        query = "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT DO UPDATE SET amount = amount + ?2"
        with self._database.begin_transaction() as (db, _):
            db.executemany(query, increments.items())

    def read_counters(self) -> dict[str, float]:
        with self._database.lock_connection() as db:
            return dict(db.execute("SELECT name, amount FROM totals"))

    def close(self) -> None:
        super().close()
        with self._watchers_lock:
            self._watchers_lock.notify()
        if self._listener:  # Windows cannot delete the file while its connection is open.
            self._listener.join()
        self._database.close()

    def _listen_for_changes(self) -> None:
        # SQLite cannot signal other processes, but `data_version` is cheap to poll.
        last_version = None
        with closing(self._database.open_connection()) as db:
            while not self._closed.wait(POLL_SECONDS):
                with self._watchers_lock:
                    self._watchers_lock.wait_for(lambda: self._watchers or self._closed.is_set())
                version = db.execute("PRAGMA data_version").fetchone()
                if version != last_version:
                    last_version = version
                    self._notify_watchers(None)
