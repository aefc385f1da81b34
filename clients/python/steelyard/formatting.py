"""Formatting numbers and user-supplied text for display."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeVar

ValueT = TypeVar("ValueT")

MIN_SIGNIFICANT_DIGITS = 4
MAX_SIGNIFICANT_DIGITS = 15
# The relative error that a precision shared with larger numbers may cause.
MAX_ROUNDING_ERROR = 0.05


def sanitize_text(text: str, keep_newlines: bool = False) -> str:
    """Replace control characters with spaces, so that text cannot inject terminal escapes."""
    if keep_newlines:
        return "\n".join(map(sanitize_text, text.split("\n")))
    return "".join(" " if unicodedata.category(char) == "Cc" else char for char in text)


def format_values(values: Sequence[object], max_digits: int = MAX_SIGNIFICANT_DIGITS) -> list[str]:
    """Return the values as text, with the lowest common precision that keeps floats distinct."""
    numbers = {value for value in values if isinstance(value, float)}
    distinct_count = len(set(map(format_exact, numbers)))
    for digit_count in range(MIN_SIGNIFICANT_DIGITS, max_digits + 1):
        format_spec = _choose_format_spec(numbers, digit_count)
        texts = {number: _format_float(number, format_spec, digit_count) for number in numbers}
        if len(set(texts.values())) >= distinct_count:
            break
    return [
        texts[value] if isinstance(value, float) else sanitize_text(str(value)) for value in values
    ]


def format_exact(value: float) -> str:
    """Return `value` with all its digits, except the noise of arithmetic on short decimals."""
    short_value = float(f"{value:.11g}")
    has_noise = math.isclose(short_value, value, rel_tol=1e-15)
    return repr(short_value if has_noise else float(value)).removesuffix(".0")


def format_number(value: float) -> str:
    """Return `value` with four significant digits, without rounding its integer part."""
    return format_values([value])[0]


def format_interval(bounds: Sequence[float]) -> str | None:
    """Return "LOW to HIGH", or None if both bounds round to the same text."""
    low, high = bounds
    if format_number(low) == format_number(high):
        return None
    return " to ".join(format_values(bounds))


def format_count(count: int, noun: str) -> str:
    """Return the count with its noun, pluralized as needed: "1 run", "1,200 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_rows(rows: Sequence[Mapping[str, object]]) -> tuple[list[str], list[tuple[str, ...]]]:
    """Return the column names, and the rows as text with one number format per column."""
    columns = rows_to_columns(rows)
    if not columns:
        return [], [()] * len(rows)
    texts = (format_values(column, MIN_SIGNIFICANT_DIGITS) for column in columns.values())
    return list(columns), list(zip(*texts, strict=True))


def rows_to_columns(rows: Sequence[Mapping[str, ValueT]]) -> dict[str, list[ValueT | str]]:
    """Return the values by column, in order of first appearance. A missing value becomes ""."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name, "") for row in rows] for name in names}


def _choose_format_spec(numbers: set[float], digit_count: int) -> str:
    numbers = set(filter(math.isfinite, numbers))
    magnitude = max(map(abs, numbers), default=0) or 1
    if not 1e-4 <= magnitude < 1e15:
        return f".{digit_count}g"
    decimals = max(0, digit_count - 1 - math.floor(math.log10(magnitude)))
    while decimals and all(round(x, decimals - 1) == round(x, decimals) for x in numbers):
        decimals -= 1
    return f"z,.{decimals}f"


def _format_float(number: float, format_spec: str, digit_count: int) -> str:
    """Use `format_spec`, unless `number` is too small for it and needs digits of its own."""
    text = format(number, format_spec)
    if math.isclose(float(text.replace(",", "")), number, rel_tol=MAX_ROUNDING_ERROR):
        return text
    return format(number, f".{digit_count}g")
