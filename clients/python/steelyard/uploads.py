"""Uploading a table as a stream of chunks."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from steelyard.connection import Connection, logger
from steelyard.specs import get_measured_objectives
from steelyard.v1 import session_pb2
from steelyard.v1.service_pb2 import UploadTableRequest, UploadTableResponse
from steelyard.v1.spec_pb2 import Spec

if TYPE_CHECKING:
    from steelyard.tables import DataFrame, Table
    from steelyard.types import FilePath

TableSource: TypeAlias = "FilePath | DataFrame | Table"

# Half of gRPC's 4 MiB message limit.
MAX_CHUNK_BYTES = 2 * 2**20
ESTIMATED_CELL_BYTES = 16


def upload_design_table(connection: Connection, source: "TableSource | None", spec: Spec) -> str:
    """Upload the designs of a session with this `spec`. Return the table's id, or "" for None."""
    if source is None:
        return ""
    return upload_table(connection, source, get_measured_objectives(spec), spec.keep_rows)


def upload_table(
    connection: Connection,
    source: TableSource,
    numeric_columns: Sequence[str],
    keep_rows: Sequence[int] = (),
) -> str:
    """Upload a table, and return its id. `numeric_columns` must parse as numbers.

    The rows numbered `keep_rows` are uploaded even if they look like totals or notes.
    """
    # Imported lazily, because the table reader loads NumPy.
    from steelyard.tables import Table, read_table

    table = (
        source
        if isinstance(source, Table)
        else read_table(source, numeric_columns, keep_rows=keep_rows)
    )
    if table.skipped_rows:
        rows = ", ".join(map(str, table.skipped_rows[:20]))
        logger.warning("These rows are totals, notes, types or headers, and are left out: %s", rows)
    response: UploadTableResponse = connection.call_rpc(
        "UploadTable", lambda: _iterate_chunks(table)
    )
    return response.table_id


def _iterate_chunks(table: "Table") -> Iterator[UploadTableRequest]:
    start, row_count = 0, max(1, MAX_CHUNK_BYTES // (ESTIMATED_CELL_BYTES * len(table.columns)))
    while start < len(table.rows):
        rows = slice(start, start + row_count)
        chunk = session_pb2.Table(
            rows=table.rows[rows], hidden_rows=() if start else table.hidden_rows
        )
        for column in table.columns:
            numbers, texts = (column.numbers or [])[rows], (column.texts or [])[rows]
            chunk.columns.add(name=column.name, unit=column.unit, numbers=numbers, texts=texts)
        if chunk.ByteSize() > MAX_CHUNK_BYTES and row_count > 1:
            row_count //= 2
        else:
            start += row_count
            yield UploadTableRequest(piece=chunk)
