"""The entry point of the table reader: detect the format, then split and convert the columns."""

from collections.abc import Collection, Sequence
from itertools import islice, takewhile, zip_longest
from os import PathLike
from pathlib import Path

from steelyard.errors import InvalidArgumentError
from steelyard.tables.body import check_equal_row_lengths, check_row_lengths, select_design_rows
from steelyard.tables.cells import Cell, Row
from steelyard.tables.columns import RawColumn, build_raw_columns, convert_columns
from steelyard.tables.dataframes import DataFrame, read_dataframe
from steelyard.tables.header import (
    find_header,
    has_numbers,
    is_type_row,
    read_column_names,
    read_units,
)
from steelyard.tables.limits import HEADER_SEARCH_ROWS, MAX_BYTES, check_limit, check_table_size
from steelyard.tables.numbers import DECIMAL_MARKS, is_number
from steelyard.tables.table import Table

_ZIP_SIGNATURE = b"PK\x03\x04"
# Both xls files and encrypted xlsx files are OLE compound files.
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def read_table(
    source: str | PathLike[str] | DataFrame,
    numeric: Sequence[str] = (),
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    keep_rows: Collection[int] = (),
) -> Table:
    """Return the designs, one per row, of a delimited text file, an xlsx file or a DataFrame.

    `numeric` names the columns that must be numbers; they also identify the header row and the
    sheet. `sheet`, `decimal` ("." or ",") and `encoding` (such as "cp1251") override detection.
    The rows numbered `keep_rows` are designs even if they look like totals or notes.
    Invalid or ambiguous input raises `InvalidArgumentError`.
    """
    if decimal is not None and decimal not in DECIMAL_MARKS:
        raise InvalidArgumentError(f'The decimal mark must be "." or ",", not "{decimal}".')
    separator = None
    rows: list[Row] = []
    if isinstance(source, str | PathLike):
        rows, separator = _read_rows(Path(source), numeric, sheet, encoding)
        raw_columns, skipped_rows = _split_into_columns(rows, numeric, set(keep_rows), separator)
    else:
        raw_columns, skipped_rows = _split_dataframe(source)
    if not raw_columns or not raw_columns[0].row_numbers:
        raise InvalidArgumentError("The table has no rows below its header.")
    columns = convert_columns(raw_columns, numeric, decimal, is_csv=separator == ",")
    row_numbers = raw_columns[0].row_numbers
    hidden_rows = sorted({row.number for row in rows if row.is_hidden}.intersection(row_numbers))
    return Table(columns, row_numbers, skipped_rows, hidden_rows)


def _read_rows(
    path: Path, requested_names: Sequence[str], sheet: str | None, encoding: str | None
) -> tuple[list[Row], str | None]:
    """Return the non-blank rows of the file, and its separator (None for a workbook)."""
    # The format libraries are imported lazily, to keep the CLI's startup time low.
    content = _read_bytes(path)
    if content.startswith(_ZIP_SIGNATURE):
        from steelyard.tables.workbook import read_workbook

        return read_workbook(content, requested_names, sheet), None
    if content.startswith(_OLE_SIGNATURE):
        raise InvalidArgumentError(
            f"{path} is an xls file or has a password. Save it as xlsx or CSV, without a password."
        )
    if sheet is not None:
        raise InvalidArgumentError(f'{path} is not an xlsx file, so it has no sheet "{sheet}".')
    from steelyard.tables.delimited import read_delimited

    return read_delimited(content, requested_names, encoding)


def _read_bytes(path: Path) -> bytes:
    try:
        check_limit(path.stat().st_size, MAX_BYTES, "bytes")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidArgumentError(f"Cannot read {path}: {error.strerror}.") from error
    check_limit(len(content), MAX_BYTES, "bytes")  # `stat` reports no size for a pipe.
    return content


def _split_into_columns(
    rows: list[Row], requested_names: Sequence[str], keep_rows: set[int], separator: str | None
) -> tuple[list[RawColumn], list[int]]:
    """Return the columns below the header, and the row numbers of the skipped rows."""
    if not rows:
        raise InvalidArgumentError("The table is empty.")
    match = find_header(rows, requested_names)
    header, body = rows[match.row_index], rows[match.row_index + 1 :]
    if match.match_count == 0 and all(map(is_number, header.nonblank_cells)):
        raise InvalidArgumentError(f"Row {header.number} holds numbers. Add a header above it.")
    names = read_column_names(rows, match.row_index)
    type_rows = _find_type_rows(body[:HEADER_SEARCH_ROWS])
    body = [row for row in body if row.number not in type_rows]
    units = read_units(header, body) or []
    body = body[1:] if units else body
    designs = select_design_rows(header, [row for row in body if row.number not in keep_rows])
    if keep_rows:
        designs = sorted(designs + [row for row in body if row.number in keep_rows])
    check_table_size(len(designs), len(names))
    if separator == " ":
        check_equal_row_lengths(header, designs)
    check_row_lengths(names, designs)
    row_numbers = [row.number for row in designs]
    cells: list[Sequence[Cell]] = list(zip_longest(*(row.cells for row in designs), fillvalue=""))
    cells += [("",) * len(designs)] * (len(names) - len(cells))
    units += [""] * (len(names) - len(units))
    columns = build_raw_columns(names, units[: len(names)], cells[: len(names)], row_numbers)
    return columns, sorted({row.number for row in body}.difference(row_numbers).union(type_rows))


def _find_type_rows(first_rows: Sequence[Row]) -> list[int]:
    """Return the numbers of the rows of types between the header and the first row of numbers."""
    text_rows = list(takewhile(lambda row: not has_numbers(row), first_rows))
    if len(text_rows) == len(first_rows):
        return []
    return [row.number for row in text_rows if is_type_row(row)]


def _split_dataframe(dataframe: DataFrame) -> tuple[list[RawColumn], list[int]]:
    """Return the columns, and the row numbers of the skipped rows of types."""
    if not hasattr(dataframe, "index") or len(getattr(dataframe, "shape", ())) != 2:
        actual = type(dataframe).__name__
        raise InvalidArgumentError(f"A table must be a path or a pandas DataFrame, not {actual}.")
    headers, cells = read_dataframe(dataframe)
    row_numbers = list(range(1, dataframe.shape[0] + 1))
    first_records = islice(zip(*cells, strict=True), HEADER_SEARCH_ROWS)
    type_rows = _find_type_rows([Row(*item) for item in enumerate(first_records, 1)])
    for row_number in reversed(type_rows):
        del row_numbers[row_number - 1]
        for values in cells:
            del values[row_number - 1]
    return build_raw_columns(headers, [""] * len(headers), cells, row_numbers), type_rows
