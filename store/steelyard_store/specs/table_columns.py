"""Finding the columns of a table by name, and converting their cells to the spec's types."""

import math
from collections.abc import Collection, Iterable

import numpy as np

from steelyard.errors import InvalidArgumentError
from steelyard.formatting import format_exact
from steelyard.names import find_column_index, format_unknown_name_error, get_name_key
from steelyard.tables.cells import UNCALCULATED_FORMULA
from steelyard.tables.numbers import is_missing, parse_numbers
from steelyard.v1.session_pb2 import Column
from steelyard_store.columns import Array, is_text

BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def find_columns(
    names: Iterable[str], columns: Iterable[Column], optional_names: Collection[str]
) -> dict[str, Column]:
    """Return the column that each name matches. Only `optional_names` may match none."""
    column_by_header = {column.name: column for column in columns}
    headers = list(column_by_header)
    matches = {}
    for name in names:
        index = find_column_index(name, headers)
        if index is not None:
            matches[name] = column_by_header[headers[index]]
        elif name not in optional_names:
            raise InvalidArgumentError(format_unknown_name_error(name, headers))
    return matches


def match_choices(cells: Array, choices: Array) -> Array:
    """Return `cells` with each one that denotes a choice as that choice: TRUE as 1, 10 as "10".

    Any other cell of a column of numeric choices keeps its type, so the result may be mixed.
    """
    if not is_text(cells) and not is_text(choices):
        return cells
    levels, level_indices = np.unique(cells, return_inverse=True)
    if is_text(choices):
        choices_by_key: dict[float | str | None, list[str]] = {}
        for choice in dict.fromkeys(choices):
            choices_by_key.setdefault(_get_comparison_key(choice), []).append(choice)
        values: list[float | str] = [_match_text(cell, choices_by_key) for cell in levels.tolist()]
    else:
        keys = ((cell, _get_comparison_key(cell)) for cell in levels.tolist())
        values = [
            cell if isinstance(key, str) else math.nan if key is None else key for cell, key in keys
        ]
    has_text = any(isinstance(value, str) for value in values)
    return np.array(values, dtype=object if has_text else np.float64)[level_indices]


def create_text_cell_error(name: str, cells: Array, row_numbers: Array) -> InvalidArgumentError:
    """Return the error for a column that must be numeric, naming the cell that makes it text."""
    for row_number, text in zip(row_numbers, cells, strict=True):
        if not parse_numbers([text]).valid_marks:
            fix = "Correct the cell, empty it, or delete the row."
            if text == UNCALCULATED_FORMULA:
                fix = "Open the workbook in a spreadsheet program and save it."
            message = f'Row {row_number}: "{name}" holds "{text:.80}", not a number. {fix}'
            return InvalidArgumentError(message)
    example = max(cells, key=len)
    return InvalidArgumentError(
        f'Column "{name}" must hold plain numbers, but holds cells such as "{example:.80}". Remove '
        "units and leading zeros, and use one decimal mark. If that is ambiguous, give --decimal."
    )


def _match_text(cell: float | str, choices_by_key: dict[float | str | None, list[str]]) -> str:
    matches = choices_by_key.get(_get_comparison_key(cell), [])
    if len(matches) == 1 and cell != "":
        return matches[0]
    if isinstance(cell, str):
        return cell
    return "" if math.isnan(cell) else format_exact(cell)


def _get_comparison_key(cell: float | str) -> float | str | None:
    """Return the number that `cell` denotes, None if it is missing, or else its caseless text."""
    if not isinstance(cell, str):
        return None if math.isnan(cell) else cell
    if is_missing(cell):
        return None
    parsed = parse_numbers([cell])
    if "." in parsed.valid_marks and parsed.unit_indices.keys() <= {"", "%"}:
        return parsed.results_by_mark["."].numbers[0]
    return BOOLEAN_WORDS.get(get_name_key(cell), get_name_key(cell))
