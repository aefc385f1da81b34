"""Detect the header row among titles, notes and group names, and the units row below it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from steelyard.names import get_lookup_keys, get_name_key, normalize_name
from steelyard.tables.cells import Row, format_cell, is_blank
from steelyard.tables.limits import HEADER_SEARCH_ROWS, MAX_CELL_LENGTH
from steelyard.tables.numbers import is_missing, is_number

_UNIT_PLACEHOLDERS = ("", "-", "unit", "units")
_TYPE_NAME = re.compile(
    r"(?:u?int|float)\d*|integer|double|dbl|real|decimal|num(?:ber|eric(?:al)?)?|str(?:ing)?|text"
    r"|chr|char(?:acter)?|object|bool(?:ean)?|lgl|logical|categor(?:y|ical)|factor|fct|nominal"
    r"|ordinal|continuous|discrete|date(?:time)?|data|d?types?|meta|id|name|input|output|variable"
    r"|parameter|objective|response|constraint|(?:min|max)(?:imi[sz]e)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class HeaderMatch:
    """The index of the header among the rows, and how many requested names it contains."""

    row_index: int
    match_count: int


def find_header(rows: Sequence[Row], requested_names: Sequence[str]) -> HeaderMatch:
    """Return the best-scoring row above the data among those with the most `requested_names`."""
    rows = rows[:HEADER_SEARCH_ROWS]
    match_counts = _count_matching_names(rows, requested_names)
    max_count = max(match_counts)
    candidates = [index for index, count in enumerate(match_counts) if count == max_count]
    cell_counts = [len(row.nonblank_cells) for row in rows]
    typical_count = sorted(cell_counts)[len(rows) * 3 // 4]
    # Titles and notes fill few cells.
    candidates = [i for i in candidates if cell_counts[i] > typical_count / 2] or candidates
    full_rows = (i for i in range(candidates[0], len(rows)) if cell_counts[i] >= typical_count)
    data_start = next((i for i in full_rows if has_numbers(rows[i])), candidates[0])
    above_data = [i for i in candidates if i < data_start and not has_numbers(rows[i])]
    row_index = max(above_data or candidates[:1], key=lambda index: _score_header(rows[index]))
    return HeaderMatch(row_index, max_count)


def read_column_names(rows: Sequence[Row], header_index: int) -> list[str]:
    """Return the names in the header. A blank cell takes the name above it (merged cells)."""
    names = _normalize_cells(rows[header_index])
    names[0] = names[0].removeprefix("# ")
    if header_index > 0:
        previous = rows[header_index - 1]
        if previous.number + 1 == rows[header_index].number and len(previous.nonblank_cells) > 1:
            for index, name in enumerate(_normalize_cells(previous)[: len(names)]):
                names[index] = names[index] or name
    return names


def is_type_row(row: Row) -> bool:
    """Return whether `row` names the columns' types or roles, such as "float" or "output"."""
    words = [format_cell(cell).strip("<>") for cell in row.nonblank_cells]
    if has_numbers(row) or not words:
        return False
    # The first cell may be the row's own label. On its own, "min" may be the unit of time.
    type_names = words if _TYPE_NAME.fullmatch(words[0]) else words[1:]
    return all(map(_TYPE_NAME.fullmatch, type_names)) and bool(set(type_names) - {"min"})


def read_units(header: Row, body: Sequence[Row]) -> list[str] | None:
    """Return the units in the first row of `body`, or None if it is not a units row.

    A units row has text above numeric columns, and at most a placeholder above text columns.
    """
    if len(body) < 2 or has_numbers(body[0]) or is_type_row(body[0]):
        return None
    # A header cell that is merged with the cell below it occurs in both rows.
    names = dict(enumerate(_normalize_cells(header)))
    units = [
        "" if names.get(i) == unit else unit for i, unit in enumerate(_normalize_cells(body[0]))
    ]
    if all(map(is_missing, units)) or any(map(_is_number_with_unit, units)):
        return None
    if len(units) == 1 and units[0] == _strip_brackets(units[0]):
        return None
    sample = body[1:HEADER_SEARCH_ROWS]
    for index, unit in enumerate(units):
        if _strip_brackets(unit).lower() in _UNIT_PLACEHOLDERS:
            units[index] = ""
        elif not any(is_number(row.get_cell(index)) for row in sample):
            return None
    return list(map(_strip_brackets, units))


def has_numbers(row: Row) -> bool:
    """Return whether any cell of `row` is a number."""
    return any(map(is_number, row.cells))


def is_comment(row: Row) -> bool:
    """Return whether `row` starts with "# " and contains no number."""
    first_cell = row.cells[0]
    return isinstance(first_cell, str) and first_cell.startswith("# ") and not has_numbers(row)


def _normalize_cells(row: Row) -> list[str]:
    return [normalize_name(format_cell(cell)[:MAX_CELL_LENGTH]) for cell in row.cells]


def _count_matching_names(rows: Sequence[Row], requested_names: Sequence[str]) -> list[int]:
    """Return, for each row, how many of `requested_names` it contains."""
    # The suffix of a duplicate name, as in "cost #2", is not in the file.
    requested_keys = [
        {get_name_key(name), get_name_key(re.sub(r" #\d+", "", name))} for name in requested_names
    ]
    counts = []
    for row in rows:
        names = _normalize_cells(row) if requested_names else []
        row_keys = {key for name in names for key in get_lookup_keys(name.removeprefix("# "))}
        counts.append(sum(not row_keys.isdisjoint(keys) for keys in requested_keys))
    return counts


def _score_header(row: Row) -> tuple[int, bool, bool]:
    """Return a sort key. Titles and group names have fewer distinct cells, and end earlier."""
    return len(set(row.nonblank_cells)), not is_comment(row), not is_blank(row.cells[-1])


def _is_number_with_unit(text: str) -> bool:
    """Return whether `text` starts with a digit, except for units such as 1/s and 1000 EUR."""
    return re.match(r"[-+]?\d(?!/|000 )", text) is not None


def _strip_brackets(unit: str) -> str:
    return unit[1:-1].strip() if unit[:1] + unit[-1:] in ("[]", "()") else unit
