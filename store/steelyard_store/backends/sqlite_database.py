"""The SQLite file of the store: its schema, its transactions, and deletion on a full disk."""

import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from steelyard.errors import ResourceExhaustedError, UnavailableError
from steelyard_store.backends import sqlite_space
from steelyard_store.backends.contract import (
    CLOCK_STEP_SECONDS,
    FORMAT_VERSION,
    Clock,
    check_format_version,
)

T = TypeVar("T")

# Opening the database creates its write-ahead log and that log's index.
MIN_OPEN_BYTES = 2**17

PRAGMAS = """
PRAGMA journal_size_limit = 8388608;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
"""

# In `jobs`, `due` is the time when the job is claimable, and `again` is 1 if it was enqueued while
# claimed. `members` holds worker heartbeats, and `totals` holds counters. `clock` holds the
# time of the last write.
SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    session TEXT, position INTEGER, data BLOB NOT NULL, PRIMARY KEY (session, position));
CREATE TABLE IF NOT EXISTS blobs (
    session TEXT, name TEXT, expires REAL, data BLOB NOT NULL, PRIMARY KEY (session, name));
CREATE INDEX IF NOT EXISTS blobs_by_expiry ON blobs (expires);
CREATE TABLE IF NOT EXISTS jobs (
    queue TEXT, session TEXT, name TEXT, due REAL NOT NULL, token TEXT,
    attempts INTEGER NOT NULL DEFAULT 0, again INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (session, queue, name));
CREATE INDEX IF NOT EXISTS jobs_by_time ON jobs (queue, due);
CREATE TABLE IF NOT EXISTS members (
    queue TEXT, member TEXT, expires REAL NOT NULL, PRIMARY KEY (queue, member));
CREATE TABLE IF NOT EXISTS totals (name TEXT PRIMARY KEY, amount REAL NOT NULL);
CREATE TABLE IF NOT EXISTS clock (id INTEGER PRIMARY KEY, time REAL NOT NULL);
PRAGMA user_version = {version};
COMMIT;
"""


class SqliteDatabase:
    """One connection to the file at `path`, which the threads of a process share."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self._path = path
        self._clock = clock
        self._lock = threading.Lock()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # Closing any handle on the file would drop this process's locks.
            path.touch(mode=0o600)
        if shutil.disk_usage(path.parent).free < MIN_OPEN_BYTES:
            sqlite_space.delete_reserve_file(path.parent)
        self._db = self.open_connection()
        with self.lock_connection() as db:
            (stored_version,) = db.execute("PRAGMA user_version").fetchone()
            check_format_version(stored_version, str(path))
            if not stored_version:  # This takes effect only before the file has a header.
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.executescript(PRAGMAS)
            is_current = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'clock'").fetchone()
            if not is_current:
                db.executescript(SCHEMA.format(version=stored_version or FORMAT_VERSION))
            sqlite_space.enable_incremental_vacuum(db)
        sqlite_space.create_reserve_file(path.parent)

    def close(self) -> None:
        """Close the shared connection."""
        with self._lock:
            self._db.close()

    def open_connection(self) -> sqlite3.Connection:
        """Return another connection to the file, in autocommit mode."""
        return sqlite3.connect(
            self._path, timeout=10, isolation_level=None, check_same_thread=False
        )

    def fetch_column(self, query: str, *parameters: str | float) -> list[Any]:
        """Return the values of a query that selects one column."""
        with self.lock_connection() as db:
            return [value for (value,) in db.execute(query, parameters)]

    @contextmanager
    def lock_connection(self) -> Iterator[sqlite3.Connection]:
        """Yield the shared connection, and translate its errors into those of the contract."""
        try:
            with self._lock:
                yield self._db
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise ResourceExhaustedError(
                    f"The disk that holds {self._path} is full. Nothing was stored; free some "
                    "space and try again."
                ) from error
            raise UnavailableError(f"Cannot use {self._path}: {error}.") from error

    @contextmanager
    def begin_transaction(self) -> Iterator[tuple[sqlite3.Connection, float]]:
        """Yield the connection in a write transaction, and the time when it took the lock."""
        with self.lock_connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            now, initial_change_count = self._clock(), db.total_changes
            (last_time,) = db.execute("SELECT time FROM clock").fetchone() or (now,)
            has_stepped_back = now <= last_time - CLOCK_STEP_SECONDS
            if has_stepped_back:  # Leases and heartbeats are absolute times, so they move too.
                db.execute("UPDATE jobs SET due = due + ?", (now - last_time,))
                db.execute("UPDATE members SET expires = expires + ?", (now - last_time,))
            yield db, now
            if has_stepped_back or (db.total_changes > initial_change_count and now >= last_time):
                db.execute("REPLACE INTO clock VALUES (0, ?)", (now,))

    def run_deletion(self, delete_rows: Callable[[sqlite3.Connection, float], T]) -> T:
        """Run a transaction that must succeed on a full disk too, in the reserve file's space."""
        with suppress(ResourceExhaustedError), self.begin_transaction() as (db, now):
            return delete_rows(db, now)
        sqlite_space.delete_reserve_file(self._path.parent)
        try:
            with self.lock_connection() as db:
                sqlite_space.truncate_write_ahead_log(db)
                # Overwriting the deleted pages would need their size in the log. The vacuum below
                # removes them from the file instead.
                db.execute("PRAGMA secure_delete = FAST")
            with self.begin_transaction() as (db, now):
                return delete_rows(db, now)
        finally:
            with self.lock_connection() as db:
                db.execute("PRAGMA secure_delete = ON")
            self.shrink_files()
            sqlite_space.create_reserve_file(self._path.parent)

    def shrink_files(self) -> None:
        """Return the free pages to the file system, in steps between which others can write."""
        has_free_pages = True
        with suppress(ResourceExhaustedError, UnavailableError):
            while has_free_pages:
                with self.lock_connection() as db:
                    has_free_pages = sqlite_space.release_free_pages(db)
        with self.lock_connection() as db:
            sqlite_space.truncate_write_ahead_log(db)
