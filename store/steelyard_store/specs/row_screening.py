"""Finding the rows of a table that are not designs: hidden rows, averages and totals."""

from dataclasses import dataclass

import numpy as np

from steelyard.formatting import format_exact
from steelyard.tables.body import TOTAL_LABEL
from steelyard.tables.summary_statistics import compute_mean, get_statistics_for_label
from steelyard.v1.session_pb2 import Table
from steelyard_store.columns import Array, count_rows, get_cell


@dataclass(frozen=True)
class ScreeningConfig:
    """The thresholds for a row of averages.

    Attributes:
        min_averaged_rows: The fewest rows that an unlabeled row can be the average of.
        max_coincidence: The largest probability that an unlabeled row is the average by chance.
        exact_coincidence: That probability for one column whose mean is met without rounding.
    """

    min_averaged_rows: int = 3
    max_coincidence: float = 1e-3
    exact_coincidence: float = 0.02


CONFIG = ScreeningConfig()


def get_row_numbers(table: Table) -> Array:
    """Return each row's number in the user's file, shape (row_count,)."""
    return np.array(table.rows) if table.rows else np.arange(1, count_rows(table) + 1)


def find_hidden_rows(table: Table) -> dict[int, str]:
    """Return the reason, by row index, for each row that its workbook hides."""
    indices = np.flatnonzero(np.isin(get_row_numbers(table), table.hidden_rows))
    return dict.fromkeys(indices.tolist(), "it is hidden in the workbook")


def find_summary_rows(table: Table) -> dict[int, str]:
    """Return the reason, by row index, for each last row of averages or of totals."""
    row_count = count_rows(table)
    reasons = {}
    # The last two rows may be a total and an average, in either order.
    for design_count in range(max(row_count - 2, 2), row_count):
        for index in range(design_count, row_count):
            if not (reason := _describe_summary_row(table, index, design_count)):
                break
            reasons[index] = reason
        else:
            return reasons
        reasons.clear()
    return reasons


def _describe_summary_row(table: Table, row_index: int, design_count: int) -> str | None:
    texts = [cell for column in table.columns if column.texts and (cell := column.texts[row_index])]
    label = texts[0] if texts else ""
    is_total = TOTAL_LABEL.fullmatch(label) is not None
    if label and not is_total and compute_mean not in get_statistics_for_label(label):
        return None
    if not label and design_count < CONFIG.min_averaged_rows:
        return None
    coincidence = 1.0
    for column in table.columns:
        if column.texts or np.isnan(value := float(get_cell(column, row_index))):
            continue
        numbers = np.array(column.numbers)[:design_count]
        numbers = numbers[np.isfinite(numbers)]
        if not len(numbers):
            return None
        error = abs(value - (numbers.sum() if is_total else numbers.mean()))
        rounding_step = 10.0 ** -len(format_exact(value).partition(".")[2].partition("e")[0])
        is_exact = error <= 1e-9 * abs(value)
        if not is_exact and error > min(rounding_step / 2 * (1 + 1e-9), abs(value) / 10):
            return None
        # The mean of a two-level factor is also the center point of a factorial design.
        is_two_level_factor = not label and len(np.unique(numbers)) == 2
        if (value_range := np.ptp(numbers)) and not is_two_level_factor:
            chance = min(1, rounding_step / value_range)
            coincidence *= min(chance, CONFIG.exact_coincidence) if is_exact else chance
    if coincidence > CONFIG.max_coincidence and not (label and coincidence < 1):
        return None
    return f"it holds the {'totals' if is_total else 'averages'} of the rows above"
