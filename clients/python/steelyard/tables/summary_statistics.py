"""Test whether the numbers in a row are summary statistics of the preceding rows."""

import math
import re
import statistics
from collections.abc import Callable, Iterator, Sequence

from steelyard.tables.cells import Row, format_cell
from steelyard.tables.numbers import is_number, parse_numbers

Statistic = Callable[[list[float]], float]


def compute_mean(numbers: list[float]) -> float:
    """Return the arithmetic mean. Unlike `statistics.fmean`, it does not raise on overflow."""
    return sum(numbers) / len(numbers)


_STATISTICS_BY_LABEL: dict[str, tuple[Statistic, ...]] = {
    r"averages?|avg|mean|mittelwert|moyenne": (compute_mean,),
    r"median": (statistics.median,),
    r"min|minimum": (min,),
    r"max|maximum": (max,),
    r"count": (len,),
    r"sd|std|st(?:d|andard)?\.? ?dev(?:iation)?": (statistics.stdev, statistics.pstdev),
}
ALL_STATISTICS: list[Statistic] = [
    sum,
    *(statistic for group in _STATISTICS_BY_LABEL.values() for statistic in group),
]
_SAMPLE_ROW_COUNT = 20
# With fewer distinct values, round numbers match a sum by chance: 100, 200, 300, 600.
_MIN_DISTINCT_VALUES = 5


def get_statistics_for_label(label: str) -> tuple[Statistic, ...]:
    """Return the statistics that a row label such as "Average" can denote, if any."""
    for pattern, candidates in _STATISTICS_BY_LABEL.items():
        if re.fullmatch(pattern, label.rstrip(":."), re.IGNORECASE):
            return candidates
    return ()


def is_summary_row(
    row: Row,
    preceding: Sequence[Row],
    columns: list[int],
    candidates: Sequence[Statistic],
    min_count: int = 2,
) -> bool:
    """Return whether every number of `row` in `columns` matches a statistic in `candidates`.

    The label alone is not sufficient, because a design may be named "Max".
    """
    if not candidates:
        return False
    return set(_match_statistics(row, preceding, columns, candidates, min_count)) == {True}


def has_column_sum(row: Row, preceding: Sequence[Row], columns: list[int]) -> bool:
    """Return whether any number of `row` in `columns` is the sum of its column in `preceding`."""
    return any(_match_statistics(row, preceding, columns, (sum,), min_count=2))


def find_outlier_columns(row: Row, preceding: Sequence[Row], columns: list[int]) -> list[int]:
    """Return the `columns` in which `row` has the magnitude of a sum, estimated from a sample."""
    sample = preceding[:: -1 - len(preceding) // _SAMPLE_ROW_COUNT]
    return [
        column
        for column in columns
        if any(
            len(set(numbers) - {0}) >= _MIN_DISTINCT_VALUES
            and abs(value) > max(*map(abs, numbers), sum(map(abs, numbers)) / 2)
            for value, numbers in _parse_column(row, sample, column)
        )
    ]


def _match_statistics(
    row: Row,
    preceding: Sequence[Row],
    columns: list[int],
    candidates: Sequence[Statistic],
    min_count: int,
) -> Iterator[bool]:
    """Yield, for each nonzero number, whether it equals a candidate to its displayed precision."""
    for column in columns:
        text = format_cell(row.get_cell(column))
        if not is_number(text) or not re.search("[1-9]", text):
            continue
        decimals = re.search(r"[.,](\d+)\D*$", text)
        tolerance = 0.5 * 10.0 ** -(len(decimals[1]) if decimals else 0)
        yield any(
            len(numbers) >= min_count
            and math.isclose(statistic(numbers), value, rel_tol=1e-4, abs_tol=tolerance)
            for value, numbers in _parse_column(row, preceding, column)
            for statistic in candidates
        )


def _parse_column(
    row: Row, preceding: Sequence[Row], column: int
) -> Iterator[tuple[float, list[float]]]:
    """Yield the number in `row` and the numbers in `preceding`, for each valid decimal mark."""
    parsed = parse_numbers([other_row.get_cell(column) for other_row in (*preceding, row)])
    for mark in parsed.valid_marks:
        *numbers, value = parsed.results_by_mark[mark].numbers
        yield value, [number for number in numbers if not math.isnan(number)]
