"""Parse formatted numbers: signs, units, digit grouping, and a decimal point or comma."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from steelyard.tables.cells import Cell, Percentage

DECIMAL_MARKS = (".", ",")

# Replaces a cell that is not a number. `float` rejects it, which locates the error.
_INVALID_LITERAL = "text"
_MAX_NUMBER_LENGTH = 100
_MISSING_VALUE = re.compile(
    r"|[-–—−?.]+|n[./]?[ad]\.?|<na>|[-+]?nan|nat|null|none|nil|missing|unknown|tbd|failed|error"
    r"|k\.a\.|[-+−]?(?:inf|infinity|∞)|#[^\W\d][\w/ ¡¿]*[!?]|#n/?[advb]|##+|err:\d+",
    re.IGNORECASE,
)
_CURRENCY = (
    r"[A-Z]{0,2}[$¢£¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|kr\.?|zł"
)
_FORMATTED_NUMBER = re.compile(
    rf"""(?P<leading_sign>[-+]?)\ ?(?P<prefix>{_CURRENCY}|)\ ?(?P<inner_sign>[-+]?)
    (?P<digits>[0-9]{{1,3}}(?:[ '][0-9]{{3}})+(?:[.,][0-9]*)?|[.,]?[0-9][0-9.,]*)
    (?P<exponent>[eE][-+]?[0-9]+|)\ ?(?P<suffix>{_CURRENCY}|[%‰]|(?:[^\W\d_]|[/°·]|(?<=m)[23])*)
    (?P<trailing_sign>-?)""",
    re.VERBOSE,
)
_ACCOUNTING_NEGATIVE = re.compile(r"([^(0-9]*)\(([^()]+)\)([^0-9]*)")
_SYMBOL_UNIT = re.compile(rf"{_CURRENCY}|[%‰]|")
_NUMERIC_CHARACTERS = re.compile(r"[-+0-9.,eE\n]*")
# Groups of three digits, or Indian grouping (12,34,567). {0} separates groups; {1} is the mark.
_GROUPED_NUMBER = r"[-+]?[1-9]\d?\d?(?:(?:[{0}]\d\d)*|(?:[{0}]\d\d\d)*)[{0}]\d\d\d(?:[{1}]\d*)?"
_ASCII_TRANSLATION = str.maketrans("−–‐‑’", "----'", "\u200b\u200e\u200f\ufeff") | {
    full_width: full_width - 0xFEE0 for full_width in range(0xFF01, 0xFF5F)
}


@dataclass(frozen=True)
class ParseResult:
    """A column parsed with one decimal mark: its numbers, or the index of the first bad cell."""

    numbers: list[float]
    error_index: int | None = None


@dataclass(frozen=True)
class ParsedColumn:
    """A column parsed with each decimal mark.

    `unit_indices` maps each unit found in a cell ("" for none) to the index of its first cell.
    `source_text` holds the text cells, each enclosed in newlines.
    """

    results_by_mark: dict[str, ParseResult]
    unit_indices: dict[str, int]
    source_text: str

    @property
    def valid_marks(self) -> list[str]:
        """The decimal marks with which every cell is a number or a missing value."""
        return [mark for mark, result in self.results_by_mark.items() if result.error_index is None]


def is_missing(text: str) -> bool:
    """Return whether `text` denotes a missing value, such as "", "N/A" or "#DIV/0!"."""
    return _MISSING_VALUE.fullmatch(text.strip()) is not None


def is_symbol_unit(unit: str) -> bool:
    """Return whether `unit` is empty, a currency or a percent sign, unlike the B of code 2B."""
    return _SYMBOL_UNIT.fullmatch(unit) is not None


def is_number(cell: Cell) -> bool:
    """Return whether `cell` is a number, with at most a currency or a percent sign."""
    if not isinstance(cell, str):
        return True
    literal, unit = _split_unit(cell.strip())
    return literal[-1:].isdigit() and is_symbol_unit(unit) and _is_unformatted(literal)


def parse_numbers(cells: Sequence[Cell]) -> ParsedColumn:
    """Return the column `cells` parsed with a decimal point and with a decimal comma."""
    text_indices, texts, source_text = _select_text_cells(cells)
    joined_text = source_text
    unit_indices: dict[str, int] = {}
    # One match over the whole column avoids per-cell parsing when no cell is formatted.
    if not _is_unformatted(source_text) or "-\n" in source_text:
        texts, unit_indices = _split_units(texts, text_indices)
        joined_text = "".join(texts)
    elif Percentage in set(map(type, cells)):
        _, unit_indices = _split_units(texts, text_indices)
    if len(text_indices) < len(cells):
        cell_types = list(map(type, cells))
        for cell_type in set(cell_types):
            if issubclass(cell_type, float):
                unit = "%" if cell_type is Percentage else ""
                unit_indices.setdefault(unit, cell_types.index(cell_type))
    has_mark = any(mark in joined_text for mark in DECIMAL_MARKS)
    results = [
        _merge_with_float_cells(cells, text_indices, _parse_literals(texts, joined_text, mark))
        for mark in (DECIMAL_MARKS if has_mark else DECIMAL_MARKS[:1])
    ]
    return ParsedColumn({".": results[0], ",": results[-1]}, unit_indices, source_text)


def _is_unformatted(text: str) -> bool:
    return _NUMERIC_CHARACTERS.fullmatch(text) is not None


def _select_text_cells(cells: Sequence[Cell]) -> tuple[Sequence[int], Sequence[str], str]:
    """Return the indices of the text cells, those cells, and their newline-delimited text."""
    indices: Sequence[int] = range(len(cells))
    texts = cast(Sequence[str], cells)
    try:
        lines = "\n".join(texts)
    except TypeError:
        indices = [index for index in indices if isinstance(cells[index], str)]
        texts = [texts[index] for index in indices]
        lines = "\n".join(texts)
    return indices, texts, f"\n{lines}\n"


def _split_units(texts: Sequence[str], indices: Sequence[int]) -> tuple[list[str], dict[str, int]]:
    """Return the literals up to the first invalid one, and the first index of each unit."""
    literals: list[str] = []
    unit_indices: dict[str, int] = {}
    for index, text in zip(indices, texts, strict=True):
        literal, unit = _split_unit(text.strip())
        literals.append(literal)
        if literal == _INVALID_LITERAL:
            break
        if literal:
            unit_indices.setdefault(unit, index)
    return literals, unit_indices


def _split_unit(text: str) -> tuple[str, str]:
    """Return the signed numeric literal and the unit. The literal of a missing value is ""."""
    if text[-1:].isdigit() and _NUMERIC_CHARACTERS.fullmatch(text):
        return text, ""
    if len(text) > _MAX_NUMBER_LENGTH:
        return _INVALID_LITERAL, ""
    if is_missing(text):
        return "", ""
    text = " ".join(text.translate(_ASCII_TRANSLATION).split()).removeprefix("'")
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = "-" + "".join(negative.groups())
    match = _FORMATTED_NUMBER.fullmatch(text)
    if match is None:
        return _INVALID_LITERAL, ""
    sign = match["leading_sign"] + match["inner_sign"] + match["trailing_sign"]
    digits = match["digits"].replace(" ", "").replace("'", "")
    return sign + digits + match["exponent"], match["prefix"] + match["suffix"]


def _parse_literals(literals: Sequence[str], joined_text: str, mark: str) -> ParseResult:
    group_separator = "," if mark == "." else "."
    if group_separator not in joined_text:
        try:
            normalized = literals if mark == "." else [text.replace(",", ".") for text in literals]
            return ParseResult(list(map(float, normalized)))
        except ValueError:
            pass  # The loop below handles missing values and locates the error.
    grouped_number = re.compile(_GROUPED_NUMBER.format(group_separator, mark))
    numbers: list[float] = []
    for text in literals:
        if group_separator in text and not grouped_number.fullmatch(text) and not is_missing(text):
            return ParseResult([], error_index=len(numbers))
        try:
            numbers.append(float(text.replace(group_separator, "").replace(",", ".") or "nan"))
        except ValueError:
            if not is_missing(text):
                return ParseResult([], error_index=len(numbers))
            numbers.append(math.nan)
    return ParseResult(numbers)


def _merge_with_float_cells(
    cells: Sequence[Cell], text_indices: Sequence[int], text_result: ParseResult
) -> ParseResult:
    """Return the result for all `cells`, given that for the text cells. Infinity becomes NaN."""
    if text_result.error_index is not None:
        return ParseResult([], text_indices[text_result.error_index])
    numbers = text_result.numbers
    if len(text_indices) < len(cells):
        parsed_numbers = iter(numbers)
        numbers = [next(parsed_numbers) if isinstance(cell, str) else float(cell) for cell in cells]
    if any(map(math.isinf, numbers)):
        numbers = [math.nan if math.isinf(number) else number for number in numbers]
    return ParseResult(numbers)
