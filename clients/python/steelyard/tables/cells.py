"""Cells and rows: the intermediate representation that all file formats are read into."""

import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from steelyard.formatting import format_exact
from steelyard.tables.limits import HEADER_SEARCH_ROWS, check_limit, check_table_size

_MAX_SHEET_ROWS = 2**20

Cell = str | float

# Stands for a workbook's formula that was never calculated.
UNCALCULATED_FORMULA = "formula with no stored result"


class Percentage(float):
    """The displayed number of a workbook cell with a percent format: 45 for 0.45."""


class Row(NamedTuple):
    """A non-blank row, with its 1-based row number in the file."""

    number: int
    cells: Sequence[Cell]
    is_hidden: bool = False

    def get_cell(self, column_index: int) -> Cell:
        """Return the cell at `column_index`, or "" if the row is shorter."""
        return self.cells[column_index] if column_index < len(self.cells) else ""

    @property
    def nonblank_cells(self) -> list[Cell]:
        return [cell for cell in self.cells if not is_blank(cell)]


def is_blank(cell: Cell) -> bool:
    """Return whether `cell` is empty or only whitespace."""
    return isinstance(cell, str) and not cell.strip()


def convert_to_cell(value: object) -> Cell:
    """Return `value` as a cell. Booleans, dates and integers above 2**53 become text."""
    if isinstance(value, float | str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and abs(value) <= 2**53:
        return float(value)
    if isinstance(value, Decimal) and value.is_finite():
        return float(value)
    return "" if value is None else str(value)


def format_cell(cell: Cell) -> str:
    """Return `cell` as NFC-normalized text, so that visually identical cells compare equal."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").strip()
    return format_exact(cell) + ("%" if isinstance(cell, Percentage) else "")


def collect_rows(records: Iterable[Sequence[Cell]]) -> list[Row]:
    """Return the non-blank records as numbered rows, raising as soon as a limit is exceeded."""
    rows: list[Row] = []
    column_count = 0
    for row_number, cells in enumerate(records, 1):
        if not all(map(is_blank, cells)):
            rows.append(Row(row_number, cells))
        if len(cells) > column_count or row_number % 1024 == 0:
            column_count = max(column_count, len(cells))
            check_table_size(len(rows) - HEADER_SEARCH_ROWS, column_count)
            check_limit(row_number, _MAX_SHEET_ROWS, "rows, blank ones included")
    return rows
