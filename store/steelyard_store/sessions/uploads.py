"""Uploaded tables, which are stored by content digest until a session uses them.

An upload by a token that is restricted to sessions is a blob of the first of them. It therefore
counts against that session's quota, and is deleted with it.
"""

from collections.abc import Iterable

from steelyard.errors import (
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    QuotaExceededError,
)
from steelyard.tables.limits import MAX_BYTES, MAX_ROWS, check_limit, check_table_size
from steelyard.v1.operations_pb2 import Token
from steelyard.v1.session_pb2 import Column, Table
from steelyard_store.auth.tokens import can_access_session
from steelyard_store.backends.contract import Blob
from steelyard_store.columns import count_rows
from steelyard_store.event_log.journal import QUOTA_VARIABLE, Change, Journal, compute_digest
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import TABLE_BLOB_NAME

# Used in place of a session id for uploads and deletion receipts. No session can have it.
UPLOAD_NAMESPACE = "lobby"
UPLOAD_TTL_SECONDS = 3600
# Uploads cannot use the rest of a session's quota, which is kept for its answers and runs.
MAX_UPLOAD_QUOTA_FRACTION = 0.75
_DIGEST_LENGTH = 32
_REFERENCE_PREFIX = "upload/"
_SESSION_UPLOAD_PREFIX = "uploaded/"


def store_upload(journal: Journal, chunks: Iterable[Table], token: Token | None = None) -> str:
    """Store the table whose rows are those of `chunks`, and return its id.

    The id is the table's digest, followed by the id of the session that holds it, if one does.
    """
    session_id = _select_session(journal, token) if token and token.session_ids else None
    data = _concatenate_chunks(chunks)
    digest, blob = _compute_table_id(data), Blob(data, UPLOAD_TTL_SECONDS)
    journal.store.check_free_space(len(data))
    if session_id is None:
        journal.store.write_blobs(UPLOAD_NAMESPACE, {digest: blob})
        return digest

    def build_change(state: SessionState) -> Change:
        max_bytes = int(journal.quota_bytes * MAX_UPLOAD_QUOTA_FRACTION)
        if journal.store.get_session_size(state.id) + len(data) > max_bytes:
            raise QuotaExceededError(
                f"With this upload, session {state.id} would hold more than {max_bytes >> 20:,} "
                f"MiB. Uploads expire after an hour, or the operator can raise {QUOTA_VARIABLE}."
            )
        return Change(blobs={_SESSION_UPLOAD_PREFIX + digest: blob})

    journal.commit_change(session_id, build_change)
    return digest + session_id


def load_upload(journal: Journal, table_id: str) -> Table:
    """Return an uploaded table. It stays stored, so that the caller's request can be retried."""
    digest, session_id = table_id[:_DIGEST_LENGTH], table_id[_DIGEST_LENGTH:]
    namespace, prefix = (
        (session_id, _SESSION_UPLOAD_PREFIX) if session_id else (UPLOAD_NAMESPACE, "")
    )
    table = journal.read_message(namespace, prefix + digest, Table) if table_id.isalnum() else None
    if table is None:
        raise NotFoundError(
            f'There is no upload "{table_id:.80}", or it is over an hour old. Upload it again.',
            field="table_id",
        )
    return table


def build_upload_reference(table_id: str) -> dict[str, Blob | None]:
    """Return the session blob by which `delete_uploads` finds an upload that the session used."""
    return {_REFERENCE_PREFIX + table_id: Blob(b"", UPLOAD_TTL_SECONDS)}


def delete_uploads(journal: Journal, session_id: str) -> None:
    """Delete the uploads of the session's table and of its imported runs."""
    table_ids = journal.store.list_blob_suffixes(session_id, _REFERENCE_PREFIX)
    if data := journal.store.read_blob(session_id, TABLE_BLOB_NAME):
        table_ids.append(_compute_table_id(data))
    journal.store.write_blobs(UPLOAD_NAMESPACE, dict.fromkeys(table_ids))


def _select_session(journal: Journal, token: Token) -> str:
    for session_id in token.session_ids:
        if can_access_session(journal, token, session_id):
            return session_id
    raise PermissionDeniedError("The sessions of this token have been deleted.")


def _compute_table_id(serialized_table: bytes) -> str:
    return compute_digest(serialized_table)[:_DIGEST_LENGTH]


def _concatenate_chunks(chunks: Iterable[Table]) -> bytes:
    """Return the serialized table, using that protobuf merges concatenated messages.

    Cells are buffered as bytes, because parsed cells can take 20 times as much memory.
    """
    column_buffers: dict[str, bytearray] = {}
    row_numbers = Table()
    byte_count = row_count = 0
    for chunk in chunks:
        byte_count += chunk.ByteSize()
        row_count += count_rows(chunk)
        check_limit(byte_count, MAX_BYTES, "bytes")
        check_table_size(row_count, len(chunk.columns))
        names = [column.name for column in chunk.columns]
        if not column_buffers:
            column_buffers = {name: bytearray() for name in names}
        if names != list(column_buffers):
            raise InvalidArgumentError(
                f"Every piece of a table must have the same columns {list(column_buffers)!r:.200}, "
                f"got {names!r:.200}."
            )
        row_numbers.rows.extend(chunk.rows)
        row_numbers.hidden_rows.extend(chunk.hidden_rows)
        check_limit(len(row_numbers.hidden_rows), MAX_ROWS, "hidden rows")
        for column in chunk.columns:
            column_buffers[column.name] += column.SerializeToString()
    if row_count == 0 or not column_buffers:
        raise InvalidArgumentError("The table has no rows.")
    serialized_parts = []
    for name in list(column_buffers):
        single_column = Table(columns=[Column.FromString(bytes(column_buffers.pop(name)))])
        serialized_parts.append(single_column.SerializeToString())
        single_column.MergeFrom(row_numbers)
        count_rows(single_column)  # Chunks that are each valid may still be inconsistent.
    return b"".join([*serialized_parts, row_numbers.SerializeToString()])
