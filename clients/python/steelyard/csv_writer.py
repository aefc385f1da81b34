"""Writing CSV that is safe against formula injection in spreadsheets."""

import csv
import math
from collections.abc import Mapping, Sequence
from typing import TextIO

from steelyard.formatting import format_exact, rows_to_columns

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_csv(file: TextIO, rows: Sequence[Mapping[str, object]]) -> None:
    """Write a header and the rows. A key that a row lacks gives an empty cell."""
    columns = rows_to_columns(rows)
    writer = csv.writer(file)
    writer.writerow(map(_encode_cell, columns))
    writer.writerows(map(_encode_cell, row) for row in zip(*columns.values(), strict=True))


def unescape_cell(text: str) -> str:
    """Return `text` without the apostrophe that `write_csv` puts before a formula prefix."""
    is_escaped = text.startswith("'") and text[1:].lstrip(" ").startswith(FORMULA_PREFIXES)
    return text[1:] if is_escaped else text


def _encode_cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else format_exact(value)
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_PREFIXES):
        # A leading apostrophe makes a spreadsheet treat the cell as text.
        return f"'{value}"
    return value
