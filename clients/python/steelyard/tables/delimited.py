"""Read the rows of a delimited text file (CSV, TSV or space-separated)."""

import csv
import io
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from charset_normalizer import from_bytes

from steelyard.errors import InvalidArgumentError
from steelyard.tables.cells import Row, collect_rows
from steelyard.tables.header import find_header, has_numbers
from steelyard.tables.limits import HEADER_SEARCH_ROWS, check_limit
from steelyard.tables.numbers import parse_numbers

# In order of preference: a comma is the most likely to occur inside the cells of another format.
_SEPARATORS = "\t;|,"
# A table has too little text to distinguish code pages, so only Windows-1252 is detected.
_DETECTED_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SEPARATOR_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_BRACKETED_UNIT = re.compile(r"\[[^\]]*\]|\([^)\d][^)]*\)")
_NAME_END = re.compile(r"[^\W\d]\d*$")
_MAX_LINE_LENGTH = 1_000_000
SPACE = " "


def read_delimited(
    content: bytes, requested_names: Sequence[str], encoding: str | None
) -> tuple[list[Row], str]:
    """Return the non-blank rows of the file, and its declared or detected separator."""
    text = _decode_text(content, encoding).replace("\0", "")
    if declaration := _SEPARATOR_DECLARATION.match(text):
        text, separator = text[declaration.end() :], declaration[1]
    else:
        sample = text[: 2 * _MAX_LINE_LENGTH]
        separator = max(_SEPARATORS, key=lambda sep: _score_separator(sample, sep, requested_names))
        if _is_space_separated(sample, separator, requested_names):
            return _read_space_separated(text), SPACE
    return collect_rows(_iterate_records(text, separator)), separator


def _is_space_separated(text: str, separator: str, requested_names: Sequence[str]) -> bool:
    """Return whether spaces separate the cells, rather than `separator`, the best alternative."""
    match_count, has_columns, _ = _score_separator(text, separator, requested_names)
    lines = [line for line in islice(_iterate_lines(text), HEADER_SEARCH_ROWS) if line.strip()]
    data_lines = [line.strip() for line in lines if has_numbers(Row(0, line.split()))]
    if match_count > 0 or not any(len(line.split()) > 1 for line in data_lines):
        return False
    if has_columns:
        # The separator may be a decimal comma or padding, if no line of names contains it.
        name_lines = [line for line in lines if line.strip() not in data_lines]
        return bool(name_lines) and not any(separator in line for line in name_lines)
    # A single column may hold "1 200" or "12 kg".
    return bool(requested_names) or not parse_numbers(data_lines).valid_marks


def _read_space_separated(text: str) -> list[Row]:
    """Return the rows of a file whose cells are separated by runs of whitespace."""
    text = "".join(line.strip().replace("\t", SPACE) + "\n" for line in _iterate_lines(text))
    rows = collect_rows(map(_join_units, _iterate_records(text, SPACE)))
    column_count = statistics.mode([len(row.cells) for row in rows if has_numbers(row)] or [0])
    return [_parse_comment(row, column_count) for row in rows]


def _join_units(cells: list[str]) -> list[str]:
    """Append a unit in brackets to the name before it, unless the row holds only units."""
    joined_cells = cells[:1]
    for cell in cells[1:]:
        if _BRACKETED_UNIT.fullmatch(cell) and _NAME_END.search(joined_cells[-1]):
            joined_cells[-1] += SPACE + cell
        else:
            joined_cells.append(cell)
    return joined_cells


def _parse_comment(row: Row, column_count: int) -> Row:
    """Convert a line that starts with # or % to a "# " comment, which may be the header."""
    first_cell, *other_cells = map(str, row.cells)
    if not first_cell.startswith(("#", "%")) or first_cell[1:2].isdigit():
        return row
    words = list(filter(None, [first_cell.lstrip("#%"), *other_cells]))
    if len(words) != column_count:
        words = [SPACE.join(words)]
    return Row(row.number, [f"# {words[0]}", *words[1:]])


def _decode_text(content: bytes, encoding: str | None) -> str:
    encodings = [encoding] if encoding else _DETECTED_ENCODINGS
    matches = from_bytes(
        content, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise InvalidArgumentError(
            f"The file is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Save it as xlsx, or as CSV in UTF-8."
        )
    # Prefer valid Unicode: the library's ranking mistakes short UTF-8 tables for Windows-1252.
    return str(min(matches, key=lambda match: match.encoding == "cp1252"))


def _score_separator(
    text: str, separator: str, requested_names: Sequence[str]
) -> tuple[int, bool, float]:
    """Return a sort key: matched names, multiple columns, and the fraction of equal-length rows."""
    records = csv.reader(_iterate_lines(text), delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    with suppress(csv.Error):
        for row_number, cells in enumerate(islice(filter(None, records), HEADER_SEARCH_ROWS)):
            rows.append(Row(row_number, cells[:2000]))
    if not rows:
        return 0, False, 0.0
    header = find_header(rows, requested_names)
    column_count = len(rows[header.row_index].cells)
    consistent_count = sum(len(row.cells) == column_count for row in rows[header.row_index :])
    return header.match_count, column_count > 1, consistent_count / len(rows)


def _iterate_records(text: str, separator: str) -> Iterator[list[str]]:
    # Strict mode detects an unclosed quote, but rejects spaces after a closing quote.
    if separator != SPACE and '" ' in text:
        quoted_cell = rf'(?<![^{re.escape(separator)}\r\n]) *+("[^"]*+(?:""[^"]*+)*+") *'
        text = re.sub(quoted_cell, r"\1", text)
    lines = _iterate_lines(text)
    row_number = 1
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            yield cells
            row_number += 1
    except csv.Error as error:
        raise InvalidArgumentError(
            f"Row {row_number} has an unmatched quote or an overlong cell ({error}). "
            'Put the whole cell in quotes, and write each quote inside it as "".'
        ) from error


def _iterate_lines(text: str) -> Iterator[str]:
    for line in io.StringIO(text, newline=None):
        check_limit(len(line), _MAX_LINE_LENGTH, "characters in one row")
        yield line
