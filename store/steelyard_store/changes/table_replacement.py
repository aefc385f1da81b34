"""Adapting the parts of a spec that refer to one table, when another table replaces it."""

import copy
import math

import numpy as np

from steelyard.names import find_column_index
from steelyard.v1.session_pb2 import Table
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.columns import count_rows, get_cell
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.row_matching import RowMatcher
from steelyard_store.specs.row_screening import get_row_numbers
from steelyard_store.specs.table_columns import find_columns
from steelyard_store.specs.validation import require_condition


def adapt_spec_to_table(raw_spec: Spec, old_spec: Spec, old_table: Table, table: Table) -> Spec:
    """Return `raw_spec` with the units and row numbers of `table` for those of `old_table`.

    Row numbers that differ from those of `old_spec` already refer to the new table.
    """
    spec = copy.deepcopy(raw_spec)
    for group in (spec.variables, spec.uncertainties, spec.objectives):
        for item in group:
            if _get_unit(table, item.name) and item.unit == _get_unit(old_table, item.name):
                item.unit = ""

    compiled_spec = CompiledSpec.from_spec(old_spec)
    old_row_numbers, row_numbers = get_row_numbers(old_table), get_row_numbers(table)
    matcher = RowMatcher(table, np.arange(count_rows(table)))

    def get_headers(names: list[str]) -> list[str]:
        return [column.name for column in find_columns(names, old_table.columns, names).values()]

    def find_row_number(old_number: int) -> int | None:
        for old_index in np.flatnonzero(old_row_numbers == old_number).tolist():
            cells = {column.name: get_cell(column, old_index) for column in old_table.columns}
            index = matcher.find_row(
                {
                    name: cell
                    for name, cell in cells.items()
                    if isinstance(cell, str) or math.isfinite(cell)
                },
                old_number,
                get_headers(compiled_spec.input_names),
                get_headers(compiled_spec.output_names),
            )
            return None if index is None else int(row_numbers[index])
        return None

    if spec.keep_rows == old_spec.keep_rows:
        spec.keep_rows[:] = list(filter(None, map(find_row_number, old_spec.keep_rows)))
    has_row_column = (
        find_column_index("row", [column.name for column in old_table.columns]) is not None
    )
    if "row" in spec.baseline and spec.baseline == old_spec.baseline and not has_row_column:
        old_number = int(spec.baseline["row"].number_value)
        row_number = find_row_number(old_number)
        message = f"is row {old_number} of the old table, which the new one lacks. Name another"
        require_condition(row_number, "baseline", message)
        spec.baseline["row"].number_value = row_number or 0
    return spec


def _get_unit(table: Table, name: str) -> str:
    column = find_columns([name], table.columns, [name]).get(name)
    return "" if column is None else column.unit
