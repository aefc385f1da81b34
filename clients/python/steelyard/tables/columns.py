"""Give columns unique names, and infer whether each is numeric or text."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from steelyard.csv_writer import unescape_cell
from steelyard.errors import InvalidArgumentError
from steelyard.names import find_column_index, format_unknown_name_error, split_header
from steelyard.tables.cells import UNCALCULATED_FORMULA, Cell, format_cell, is_blank
from steelyard.tables.limits import MAX_CELL_LENGTH
from steelyard.tables.numbers import DECIMAL_MARKS, ParsedColumn, is_symbol_unit, parse_numbers
from steelyard.tables.table import Column

# Codes with a leading zero, such as 007, and serial numbers that a float would round.
_IDENTIFIER = re.compile(r"\n(?:0[0-9]|[0-9]{16,}\n)")
_BOOLEAN_VALUES: dict[str, Cell] = {"true": 1.0, "false": 0.0}
_DECIMAL_OPTION = 'decimal="." or decimal="," (--decimal on the command line)'


@dataclass(frozen=True)
class RawColumn:
    """A named column before type inference, with the row number of each cell."""

    name: str
    unit: str
    cells: Sequence[Cell]
    row_numbers: list[int]

    @cached_property
    def parsed(self) -> ParsedColumn:
        return parse_numbers(self.cells)

    @cached_property
    def is_text(self) -> bool:
        """Whether any cell is a word, or an identifier such as 007 or 2B."""
        units = set(self.parsed.unit_indices) - {self.unit}
        if not self.parsed.valid_marks or not all(map(is_symbol_unit, units)):
            return True
        return _IDENTIFIER.search(self.parsed.source_text.replace(" ", "")) is not None

    def create_cell_error(self, index: int, problem: str) -> InvalidArgumentError:
        """Return an error that names the row, the column and the value of the cell at `index`."""
        value = format_cell(self.cells[index])
        value = value if len(value) <= 60 else value[:60] + "..."
        return InvalidArgumentError(
            f'Row {self.row_numbers[index]}, column "{self.name}": "{value}" {problem}'
        )


def build_raw_columns(
    headers: Sequence[str],
    units: Sequence[str],
    cells_by_column: Sequence[Sequence[Cell]],
    row_numbers: list[int],
) -> list[RawColumn]:
    """Return uniquely named columns, omitting exact duplicates and unnamed empty columns."""
    columns: list[RawColumn] = []
    for index, (header, unit, cells) in enumerate(
        zip(headers, units, cells_by_column, strict=True)
    ):
        is_duplicate = any(other.name == header and other.cells == cells for other in columns)
        if not is_duplicate and (header or not all(map(is_blank, cells))):
            name = unescape_cell(header) or f"column {_format_column_letters(index)}"
            columns.append(RawColumn(name, split_header(header)[1] or unit, cells, row_numbers))
    names = _deduplicate_names([column.name for column in columns])
    return [replace(column, name=name) for name, column in zip(names, columns, strict=True)]


def convert_columns(
    columns: list[RawColumn], numeric_names: Sequence[str], decimal: str | None, is_csv: bool
) -> list[Column]:
    """Return typed columns: numeric if in `numeric_names` or unambiguous, and otherwise text.

    `is_csv` means that the separator is a comma, which is evidence for a decimal point.
    """
    names = [column.name for column in columns]
    required_indices = {_require_column_index(name, names) for name in numeric_names}
    table_mark = _infer_table_mark([column for column in columns if not column.is_text], is_csv)
    return [
        _convert_to_numbers(_replace_booleans(column), decimal, table_mark)
        if index in required_indices
        else _convert_to_inferred_type(column, decimal, table_mark)
        for index, column in enumerate(columns)
    ]


def _format_column_letters(index: int) -> str:
    """Return the spreadsheet name of the column at `index`: A, B, ..., AA."""
    quotient, remainder = divmod(index, 26)
    return (_format_column_letters(quotient - 1) if quotient else "") + chr(ord("A") + remainder)


def _deduplicate_names(names: list[str]) -> list[str]:
    """Number every duplicate (`cost #1`, `cost #2`), so that `cost` matches neither silently."""
    counts = Counter(names)
    used_names = set(names)
    unique_names = []
    for name in names:
        label, unit = split_header(name)
        suffix, candidate = 0, name
        while counts[name] > 1 and candidate in used_names:
            suffix += 1
            label_end = name.rindex(label, 0, len(name) - len(unit)) + len(label)
            candidate = f"{name[:label_end]} #{suffix}{name[label_end:]}"
        used_names.add(candidate)
        unique_names.append(candidate)
    return unique_names


def _require_column_index(name: str, names: list[str]) -> int:
    index = find_column_index(name, names)
    if index is None:
        raise InvalidArgumentError(format_unknown_name_error(name, names))
    return index


def _infer_table_mark(columns: list[RawColumn], is_csv: bool) -> str | None:
    """Return the decimal mark on which all unambiguous columns agree, or None."""
    parsed_columns = [column.parsed for column in columns]
    marks = {parsed.valid_marks[0] for parsed in parsed_columns if len(parsed.valid_marks) == 1}
    if is_csv and (marks or not any("," in parsed.source_text for parsed in parsed_columns)):
        marks.add(".")
    return marks.pop() if len(marks) == 1 else None


def _convert_to_inferred_type(
    column: RawColumn, decimal: str | None, table_mark: str | None
) -> Column:
    if not column.is_text:
        with suppress(InvalidArgumentError):
            return _convert_to_numbers(column, decimal, table_mark)
    texts = [unescape_cell(format_cell(cell)) for cell in column.cells]
    longest_text = max(texts, key=len)
    if len(longest_text) > MAX_CELL_LENGTH:
        problem = f"is longer than {MAX_CELL_LENGTH:,} characters. Shorten it."
        raise column.create_cell_error(texts.index(longest_text), problem)
    return Column(column.name, column.unit, texts=texts)


def _replace_booleans(column: RawColumn) -> RawColumn:
    """Return `column` with TRUE and FALSE as 1 and 0, if it contains no other text."""
    if not column.parsed.valid_marks:
        cells = [_BOOLEAN_VALUES.get(format_cell(cell).lower(), cell) for cell in column.cells]
        if all(isinstance(cell, float) or is_blank(cell) for cell in cells):
            return replace(column, cells=cells)
    return column


def _convert_to_numbers(column: RawColumn, decimal: str | None, table_mark: str | None) -> Column:
    mark = decimal or _infer_column_mark(column, table_mark)
    result = column.parsed.results_by_mark[mark]
    if result.error_index is not None:
        raise _create_parse_error(column, result.error_index, mark)
    if all(map(math.isnan, result.numbers)):
        raise InvalidArgumentError(f'Column "{column.name}" holds no numbers.')
    return Column(column.name, _get_cell_unit(column) or column.unit, numbers=result.numbers)


def _infer_column_mark(column: RawColumn, table_mark: str | None) -> str:
    """Return the decimal mark that the column implies, falling back to `table_mark`."""
    results, valid_marks = column.parsed.results_by_mark, column.parsed.valid_marks
    if not valid_marks:
        # The mark that parses the most cells gives the most useful error.
        return max(DECIMAL_MARKS, key=lambda mark: results[mark].error_index or 0)
    if len(valid_marks) == 1 or results["."] is results[","]:
        return valid_marks[0]
    if table_mark:
        return table_mark
    pairs = zip(results["."].numbers, results[","].numbers, strict=True)
    for index, (point_value, comma_value) in enumerate(pairs):
        if point_value != comma_value and not math.isnan(point_value):
            values = f"{format_cell(point_value)} or {format_cell(comma_value)}"
            raise column.create_cell_error(index, f"could mean {values}. Give {_DECIMAL_OPTION}.")
    return "."


def _create_parse_error(column: RawColumn, index: int, mark: str) -> InvalidArgumentError:
    if column.cells[index] == UNCALCULATED_FORMULA:
        return InvalidArgumentError(
            f'Row {column.row_numbers[index]}, column "{column.name}" is a {UNCALCULATED_FORMULA}. '
            "Open the workbook in a spreadsheet program and save it."
        )
    if parse_numbers([column.cells[index]]).valid_marks:
        problem = f'does not fit the decimal mark "{mark}". Use one mark throughout the column'
        return column.create_cell_error(index, f"{problem}, or give {_DECIMAL_OPTION}.")
    problem = "is not a number. Correct it, empty it to set the row aside, or delete the row."
    return column.create_cell_error(index, problem)


def _get_cell_unit(column: RawColumn) -> str:
    """Return the single unit in the cells. Cells may omit a currency or the header's unit."""
    unit_indices = dict(column.parsed.unit_indices)
    if all(
        unit == column.unit or (is_symbol_unit(unit) and unit not in ("%", "‰"))
        for unit in unit_indices
    ):
        unit_indices.pop("", None)
    if len(unit_indices) > 1:
        first_index, second_index, *_ = sorted(unit_indices.values())
        value, row_number = format_cell(column.cells[first_index]), column.row_numbers[first_index]
        problem = f'is not in the same unit as "{value}" in row {row_number}. Use one unit.'
        raise column.create_cell_error(second_index, problem)
    return next(iter(unit_indices), "")
