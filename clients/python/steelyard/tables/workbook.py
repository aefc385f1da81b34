"""Read the rows of an xlsx workbook."""

import io
import re
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from steelyard.errors import InvalidArgumentError
from steelyard.names import find_matching_indices, format_name_list, format_unknown_name_error
from steelyard.tables.cells import (
    UNCALCULATED_FORMULA,
    Cell,
    Percentage,
    Row,
    collect_rows,
    convert_to_cell,
)
from steelyard.tables.header import find_header, has_numbers
from steelyard.tables.limits import (
    HEADER_SEARCH_ROWS,
    MAX_BYTES,
    MAX_CELLS,
    MAX_COLUMNS,
    check_limit,
)
from steelyard.tables.sheet_markup import (
    Position,
    SheetMarkup,
    parse_column_letters,
    read_sheet_markup,
)

# The opening tag of a non-empty cell. The groups are its column letters and its row number.
_CELL_TAG = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)??r\s*=\s*["']([A-Za-z]+)(\d+)[^<>]*(?<!/)>""")
_MAX_SPARSE_AREA = 2_000_000
_READ_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    EOFError,
    KeyError,
    RuntimeError,
    ValueError,
)


def read_workbook(
    content: bytes, requested_names: Sequence[str], sheet_name: str | None
) -> list[Row]:
    """Return the rows of the sheet `sheet_name`, or of the only sheet with `requested_names`."""
    try:
        _check_archive(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            if sheet_name is None:
                sheet = _select_sheet(workbook, requested_names)
            else:
                sheet = _find_sheet(workbook, sheet_name)
            rows = collect_rows(_iterate_records(sheet))
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            rows = _apply_markup(rows, read_sheet_markup(archive, sheet.name))
        _fill_merged_cells(rows, sheet.merged_cell_ranges or [])
        return rows
    except _READ_ERRORS as error:
        raise InvalidArgumentError(
            f"The workbook cannot be read ({error}). Save it again as xlsx or CSV."
        ) from error


def list_sheet_names(content: bytes) -> list[str]:
    """Return the names of the sheets of cells, or none if `content` is not a readable workbook."""
    try:
        _check_archive(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            return [x.name for x in workbook.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
    except _READ_ERRORS:
        return []


def _apply_markup(rows: list[Row], markup: SheetMarkup) -> list[Row]:
    """Return `rows` with percentages, uncalculated formulas and hidden rows marked as such."""
    cells_by_row = {row.number - 1: list(row.cells) for row in rows}
    for row_index, column in markup.percent_cells:
        cells = cells_by_row.get(row_index, [])
        if column < len(cells) and isinstance(fraction := cells[column], float):
            cells[column] = Percentage(f"{fraction * 100:.15g}")
    for row_index, column in markup.uncalculated_cells:
        if row_index in cells_by_row and column < MAX_COLUMNS:
            cells = cells_by_row[row_index]
            cells += [""] * (column + 1 - len(cells))
            cells[column] = UNCALCULATED_FORMULA
    return [
        Row(index + 1, cells, index + 1 in markup.hidden_rows)
        for index, cells in cells_by_row.items()
    ]


def _fill_merged_cells(rows: list[Row], ranges: Sequence[tuple[Position, Position]]) -> None:
    """Copy the value of each merged range to its cells. A title or a note stays in one column."""
    row_numbers = [row.number for row in rows]
    filled_count = 0
    for (top, left), (bottom, right) in ranges:
        start, end = bisect_right(row_numbers, top), bisect_right(row_numbers, bottom + 1)
        if start >= end or row_numbers[start] != top + 1:
            continue
        is_title = len(rows[start].nonblank_cells) == 1
        columns = slice(left, (left if is_title else right) + 1)
        value = rows[start].get_cell(left)
        for index in range(start, end):
            cells = list(rows[index].cells)
            filled_count += len(cells)
            cells[columns] = [value] * len(cells[columns])
            rows[index] = rows[index]._replace(cells=cells)
        check_limit(filled_count, MAX_CELLS, "cells in rows with merged ranges")


def _check_archive(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise zipfile.BadZipFile("it is not in xlsx format")
        members = archive.infolist()
        check_limit(sum(member.file_size for member in members), MAX_BYTES, "bytes when unpacked")
        for member in members:
            with archive.open(member) as file:
                _check_sheet_area(file.read(member.file_size))


def _check_sheet_area(xml: bytes) -> None:
    """Reject a large, sparse sheet: Calamine allocates its bounding box, and aborts on failure."""
    columns: set[bytes] = set()
    rows: set[bytes] = set()
    cell_count = 0
    for match in _CELL_TAG.finditer(xml):
        columns.add(match[1])
        rows.add(match[2])
        cell_count += 1
    if not cell_count:
        return
    last_column = max(columns, key=lambda letters: (len(letters), letters.upper())).decode()
    row_count = max(map(int, rows))
    column_count = parse_column_letters(last_column)
    if row_count * column_count > min(MAX_CELLS, max(_MAX_SPARSE_AREA, 20 * cell_count)):
        raise InvalidArgumentError(
            f"A sheet reaches column {last_column[:9]} and row {row_count:,}, which is too large "
            "an area. Delete any stray cells far from the table, or save the table's sheet as CSV."
        )


def _find_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    indices = find_matching_indices(name, workbook.sheet_names)
    if len(indices) != 1:
        raise InvalidArgumentError(format_unknown_name_error(name, workbook.sheet_names, "sheet"))
    return _load_sheet(workbook, workbook.sheet_names[indices[0]])


def _select_sheet(workbook: CalamineWorkbook, requested_names: Sequence[str]) -> CalamineSheet:
    """Return the best-scoring worksheet, preferring visible ones. Raise on a tie."""
    tied_names: list[str] = []
    best_sheet, best_score = None, (-1, False, False)
    for metadata in workbook.sheets_metadata:
        if metadata.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = _load_sheet(workbook, metadata.name)
        is_visible = metadata.visible == SheetVisibleEnum.Visible
        score = (*_score_sheet(sheet, requested_names), is_visible)
        if best_sheet is None or score > best_score:
            best_sheet, best_score, tied_names = sheet, score, []
        if score == best_score:
            tied_names.append(metadata.name)
    if best_sheet is None:
        raise InvalidArgumentError("The workbook has no sheet of cells.")
    match_count = best_score[0]
    if len(tied_names) > 1 and match_count >= 0:
        problem = "could each be the table"
        if match_count < len(requested_names):
            problem = f"each lack some of the columns {format_name_list(requested_names)}"
        raise InvalidArgumentError(
            f"The sheets {format_name_list(tied_names)} {problem}. "
            "Choose one with sheet= (--sheet on the command line)."
        )
    return best_sheet


def _score_sheet(sheet: CalamineSheet, requested_names: Sequence[str]) -> tuple[int, bool]:
    """Return a sort key: matched names (-1 if empty), and whether numbers follow the header."""
    records = (cells for cells in _iterate_records(sheet) if any(cell != "" for cell in cells))
    rows = collect_rows(cells[:MAX_COLUMNS] for cells in islice(records, HEADER_SEARCH_ROWS))
    if not rows:
        return -1, False
    header = find_header(rows, requested_names)
    return header.match_count, any(map(has_numbers, rows[header.row_index + 1 :]))


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(name, load_merged_cells=True)


def _iterate_records(sheet: CalamineSheet) -> Iterator[list[Cell]]:
    """Yield rows from cell A1. `iter_rows` starts at row 1, but at the first used column."""
    if sheet.start is not None:
        padding: list[Cell] = [""] * sheet.start[1]
        for values in sheet.iter_rows():
            yield padding + list(map(convert_to_cell, values))
