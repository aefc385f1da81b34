"""The disk space of the SQLite store: returning free pages, and a reserve for a full disk."""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

RESERVE_FILE_NAME = "reserve"
MAX_RESERVE_FILE_BYTES = 4 * 2**20
RESERVE_FILE_DISK_FRACTION = 1 / 8
INCREMENTAL_AUTO_VACUUM = 2
# A vacuum step passes through the write-ahead log, so it has to fit into the reserve file's space.
VACUUM_STEP_PAGES = 256


def create_reserve_file(directory: Path) -> None:
    """Occupy disk space, as far as there is any, that `delete_reserve_file` can free.

    Even a deletion writes to the write-ahead log first, so a full disk would prevent it.
    """
    disk_bytes = shutil.disk_usage(directory).total
    byte_count = min(MAX_RESERVE_FILE_BYTES, int(disk_bytes * RESERVE_FILE_DISK_FRACTION))
    with suppress(OSError), (directory / RESERVE_FILE_NAME).open("ab", buffering=0) as file:
        # Random bytes occupy their size on a compressing file system too.
        file.write(os.urandom(max(byte_count - file.tell(), 0)))


def delete_reserve_file(directory: Path) -> None:
    """Free the space that `create_reserve_file` occupied."""
    with suppress(OSError):
        (directory / RESERVE_FILE_NAME).unlink()


def enable_incremental_vacuum(db: sqlite3.Connection) -> None:
    """Convert a file that was created without `auto_vacuum`, if the disk has room for a copy."""
    if db.execute("PRAGMA auto_vacuum").fetchone()[0] != INCREMENTAL_AUTO_VACUUM:
        with suppress(sqlite3.OperationalError):
            db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        truncate_write_ahead_log(db)


def release_free_pages(db: sqlite3.Connection) -> bool:
    """Shrink the file by one step, and return whether another step would shrink it further."""
    free_page_count = _count_free_pages(db)
    db.executescript(
        f"PRAGMA incremental_vacuum({VACUUM_STEP_PAGES}); PRAGMA wal_checkpoint(PASSIVE)"
    )
    return 0 < _count_free_pages(db) < free_page_count


def truncate_write_ahead_log(db: sqlite3.Connection) -> None:
    """Empty the log, which holds old versions of pages, unless the disk is too full for that."""
    with suppress(sqlite3.OperationalError):
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _count_free_pages(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA freelist_count").fetchone()[0])
