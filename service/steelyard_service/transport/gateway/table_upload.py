"""`POST /v1/tables`: a table file, parsed by the SDK's reader and passed to `UploadTable`."""

import codecs
import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.responses import JSONResponse, Response

from steelyard.errors import InvalidArgumentError
from steelyard.tables import Column, Table, read_table
from steelyard.tables.limits import HEADER_SEARCH_ROWS, MAX_BYTES, MAX_CELLS, MAX_ROWS, check_limit
from steelyard.tables.workbook import list_sheet_names
from steelyard.v1 import session_pb2
from steelyard.v1.service_pb2 import UploadTableRequest
from steelyard_service.transport.gateway.http_call import HttpCall, create_error_response

MAX_EXAMPLE_LENGTH = 60
MAX_SCANNED_LINE_LENGTH = 2**20
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# The comma is last, because it is also a decimal mark.
SEPARATORS = "\t;|,"
BLANK_ROW_CHARACTERS = SEPARATORS + ' "\n\0'


def upload_table_file(http_call: HttpCall) -> Response:
    """Store the table, and return its id with a summary of its rows and columns."""
    summary: dict[str, object] = {}
    sheet_names: list[str] = []

    def generate_requests() -> Iterator[UploadTableRequest]:
        # As a generator, this reads and parses nothing before the token has been verified.
        table = _read_table_file(http_call, sheet_names)
        summary["rowCount"] = len(table.rows)
        summary["skippedRows"] = table.skipped_rows
        summary["hiddenRows"] = table.hidden_rows
        summary["columns"] = [_summarize_column(column) for column in table.columns]
        columns = [session_pb2.Column(**vars(column)) for column in table.columns]
        piece = session_pb2.Table(columns=columns, rows=table.rows, hidden_rows=table.hidden_rows)
        yield UploadTableRequest(piece=piece)

    try:
        response = http_call.dispatch_call("UploadTable", generate_requests())
    except InvalidArgumentError as error:
        return create_error_response(error, sheetNames=sheet_names)
    return JSONResponse({"tableId": response.table_id, "sheetNames": sheet_names, **summary})


def _read_table_file(http_call: HttpCall, sheet_names: list[str]) -> Table:
    """Parse the body. A workbook's sheets are appended to `sheet_names`, even if that fails."""
    query = http_call.request.query_params
    numeric_names, row_texts = query.getlist("numeric"), query.getlist("keep_row")
    if not all(text.isdecimal() and len(text) <= len(str(MAX_CELLS)) for text in row_texts):
        raise InvalidArgumentError(f"keep_row must be row numbers, got {row_texts!r:.80}.")
    sheet, decimal, encoding = (
        query.get(name) or None for name in ("sheet", "decimal", "encoding")
    )
    with TemporaryDirectory(prefix="steelyard-") as directory:
        path = Path(directory, "table")
        with path.open("wb") as file:
            file.writelines(http_call.iterate_body("application/octet-stream", MAX_BYTES))
        with path.open("rb") as binary_file:
            signature = binary_file.read(4)
        if signature in WORKBOOK_SIGNATURES:
            sheet_names.extend(list_sheet_names(path.read_bytes()))
        else:
            _check_text_size(path, signature)
        try:
            return read_table(
                path,
                numeric_names,
                sheet=sheet,
                decimal=decimal,
                encoding=encoding,
                keep_rows=[int(text) for text in row_texts],
            )
        except InvalidArgumentError as error:
            raise InvalidArgumentError(str(error).replace(str(path), "The file")) from None


def _check_text_size(path: Path, signature: bytes) -> None:
    """Reject a text file whose rows or cells clearly exceed the limits, in constant memory.

    The reader counts exactly, but by then it holds many times the file's size in memory.
    """
    is_utf16 = signature.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    row_count = cell_count = 0
    is_in_quotes = False
    with path.open(encoding="utf-16" if is_utf16 else "latin-1", errors="replace") as file:
        while line := file.readline(MAX_SCANNED_LINE_LENGTH):
            if not is_in_quotes and line.strip(BLANK_ROW_CHARACTERS):
                row_count += 1
                unquoted_text = "".join(line.split('"')[::2])
                cell_count += next(filter(None, map(unquoted_text.count, SEPARATORS)), 0)
            is_in_quotes ^= line.count('"') % 2 == 1
    check_limit(row_count - HEADER_SEARCH_ROWS, MAX_ROWS, "rows")
    check_limit(cell_count, MAX_CELLS, "cells")


def _summarize_column(column: Column) -> dict[str, object]:
    """Return the name and unit, with the range of a numeric column or an example of any other."""
    summary: dict[str, object] = {"name": column.name, "unit": column.unit}
    if numbers := [number for number in column.numbers or () if math.isfinite(number)]:
        return summary | {"low": min(numbers), "high": max(numbers)}
    example = next((text for text in column.texts or () if text), "")
    return summary | {"example": example[:MAX_EXAMPLE_LENGTH]}
