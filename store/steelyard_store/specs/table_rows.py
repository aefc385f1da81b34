"""Matching the columns of a table to a spec, and finding the rows that are complete designs."""

import numpy as np

from steelyard.errors import InvalidArgumentError
from steelyard.tables.cells import UNCALCULATED_FORMULA
from steelyard.tables.numbers import is_number
from steelyard.v1.session_pb2 import Column, Table
from steelyard_store import limits
from steelyard_store.columns import (
    Array,
    Arrays,
    arrays_to_table,
    column_to_array,
    is_text,
)
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.markers import describe_marker, find_markers
from steelyard_store.specs.row_screening import find_hidden_rows, find_summary_rows, get_row_numbers
from steelyard_store.specs.table_columns import create_text_cell_error, find_columns, match_choices
from steelyard_store.specs.validation import require_condition

KEEP_ADVICE = "if it is real, add it to keep_rows (--keep-row)"


class TableRows:
    """The rows of a table, of which those that a spec cannot use are set aside.

    Attributes:
        columns: The column of each name that the spec reads, in the type of its choices.
        arrays: Their cells, each (row_count,). An inactive variable has a placeholder value.
        is_kept: Which rows count as designs however they look, (row_count,).
        skip_reasons: Why each row is set aside, by row index.
        complete_indices: The indices of the other rows.
    """

    def __init__(self, compiled_spec: CompiledSpec, table: Table, screen_rows: bool) -> None:
        self.table, self.compiled_spec = table, compiled_spec
        self.row_numbers = get_row_numbers(table)
        self.skip_reasons: dict[int, str] = {}
        self.columns = self._bind_columns()
        arrays = self._convert_columns()
        self._validate_column_types(arrays)
        self.is_kept = self._get_kept_mask() | (not screen_rows)
        self.arrays = self._fill_inactive_cells(arrays)
        self._screen_rows(self.arrays)
        self.complete_indices = self._find_complete_rows(self.arrays)

    def _bind_columns(self) -> dict[str, Column]:
        compiled_spec = self.compiled_spec
        names = (
            compiled_spec.input_names + compiled_spec.output_names + compiled_spec.constant_names
        )
        optional_names = {*compiled_spec.declared_uncertainty_names, *compiled_spec.constant_names}
        # `validate_formulas` reports a name that only formulas read, and points at its position.
        optional_names |= set(compiled_spec.output_names) - set(compiled_spec.objective_names)
        columns = find_columns(names, self.table.columns, optional_names)
        headers = [
            columns[name].name
            for name in compiled_spec.objective_names
            if name not in compiled_spec.formulas
        ]
        for header in headers:
            message = f'must name different columns, got "{header}" twice'
            require_condition(headers.count(header) == 1, "objectives", message)
        unbound_names = [name for name in compiled_spec.uncertainty_names if name not in columns]
        if compiled_spec.spec.scenarios and unbound_names:
            message = (
                f'need a column for every uncertainty or none, but "{unbound_names[0]}" has none'
            )
            require_condition(
                unbound_names == compiled_spec.uncertainty_names, "scenarios", message
            )
        return columns

    def _convert_columns(self) -> Arrays:
        """Return the cells of `columns`, and give those with choices the type of their choices."""
        arrays = {name: column_to_array(column) for name, column in self.columns.items()}
        for name, choices in self.compiled_spec.get_choices_by_name().items():
            if name not in arrays:
                continue
            cells = match_choices(arrays[name], choices)
            if is_text(cells) and not is_text(choices):
                is_unknown = np.array([isinstance(cell, str) for cell in cells])
                self.skip_rows(np.flatnonzero(is_unknown), f'its "{name}" is not a choice')
                cells = np.where(is_unknown, np.nan, cells).astype(np.float64)
            arrays[name] = cells
            self._replace_cells(name, cells)
        return arrays

    def _replace_cells(self, name: str, cells: Array) -> None:
        [column] = arrays_to_table({self.columns[name].name: cells}).columns
        column.unit = self.columns[name].unit
        self.columns[name] = column

    def _fill_inactive_cells(self, arrays: Arrays) -> Arrays:
        """Empty the inactive cells of `columns`. Return `arrays` with an active value in each.

        Formulas ignore that value. It keeps the row complete, and its encoding finite.
        """
        filled_arrays = dict(arrays)
        for name, is_active in self.compiled_spec.compute_active_masks(arrays).items():
            cells = arrays[name]
            is_filled = cells != "" if is_text(cells) else np.isfinite(cells)
            self.skip_rows(np.flatnonzero(is_active & ~is_filled), f'it has no "{name}"')
            blank, default = ("", "") if is_text(cells) else (np.nan, 0.0)
            self._replace_cells(name, np.where(is_active, cells, blank))
            placeholder = next(iter(cells[is_active & is_filled]), default)
            filled_arrays[name] = np.where(is_active, cells, placeholder)
        return filled_arrays

    def _get_kept_mask(self) -> Array:
        """Return which rows the spec declares real: those of `keep_rows`, and the baseline."""
        spec = self.compiled_spec.spec
        unknown_rows = sorted(set(spec.keep_rows).difference(self.row_numbers.tolist()))
        message = f"must hold row numbers of the table's designs, got {unknown_rows[:5]}"
        require_condition(not unknown_rows, "keep_rows", message)
        baseline_rows = [spec.baseline["row"].number_value] if "row" in spec.baseline else []
        return np.isin(self.row_numbers, [*spec.keep_rows, *baseline_rows])

    def _screen_rows(self, arrays: Arrays) -> None:
        """Set aside the hidden rows, the summary rows, and the rows with a marker."""
        spec = self.compiled_spec.spec
        reasons = find_summary_rows(self.table) | find_hidden_rows(self.table)
        # The spec's own values are real: choices, and those within a variable's bounds.
        declared_names = set(self.compiled_spec.get_choices_by_name())
        declared_names.update(
            x.name for x in spec.variables if x.HasField("low") and x.HasField("high")
        )
        for name, cells in arrays.items():
            if not is_text(cells) and name not in declared_names and (cells != cells[0]).any():
                for index in np.flatnonzero(find_markers(cells, spec.keep_values)).tolist():
                    reasons.setdefault(
                        index, describe_marker(self.columns[name].name, cells[index])
                    )
        for index, reason in reasons.items():
            if not self.is_kept[index]:
                self.skip_reasons.setdefault(index, f"{reason}; {KEEP_ADVICE}")

    def _validate_column_types(self, arrays: Arrays) -> None:
        categories = {name: sorted(set(array)) for name, array in arrays.items() if is_text(array)}
        for formula in [*self.compiled_spec.formulas.values(), *self.compiled_spec.constraints]:
            for name in categories.keys() & set(formula.numeric_names):
                if any(
                    is_number(text) or text == UNCALCULATED_FORMULA for text in categories[name]
                ):
                    raise create_text_cell_error(name, arrays[name], self.row_numbers)
        names = [*(column.name for column in self.table.columns), *arrays]
        self.compiled_spec.validate_formulas({name: categories.get(name) for name in names})
        for index, variable in enumerate(self.compiled_spec.spec.variables):
            if variable.name not in categories:
                continue
            field, choice_count = f"variables[{index}]", len(categories[variable.name])
            if self.compiled_spec.has_utility_over_decisions:
                limits.check_request_limit(choice_count, limits.MAX_CHOICES, "choices", field)
            has_range = variable.HasField("low") or variable.HasField("high")
            message = f'must have no low or high, because the column "{variable.name}" holds text'
            require_condition(not has_range, field, message)

    def _find_complete_rows(self, arrays: Arrays) -> Array:
        """Return the indices of the rows whose values are all present and formulas all defined."""
        for name, array in arrays.items():
            if not is_text(array):
                reason = f'it has no "{self.columns[name].name}"'
                self.skip_rows(np.flatnonzero(~np.isfinite(array)), reason)
        if arrays.keys() >= set(self.compiled_spec.uncertainty_names):
            self.skip_reasons = self.compiled_spec.find_undefined_rows(arrays) | self.skip_reasons
        row_indices = np.delete(np.arange(len(self.row_numbers)), list(self.skip_reasons))
        self.require_rows(row_indices)
        return row_indices

    def require_rows(self, row_indices: Array) -> None:
        """Raise `InvalidArgumentError` if `row_indices`, the rows that remain, is empty."""
        if len(row_indices) == 0:
            message = "The table has no complete row"
            if self.skip_reasons:
                message += f"; for instance, row {self.row_numbers[0]}: {self.skip_reasons[0]}"
            raise InvalidArgumentError(f"{message}.")

    def skip_rows(self, row_indices: Array, reason: str) -> None:
        """Set the rows aside. A row keeps its first reason."""
        for row_index in row_indices.tolist():
            self.skip_reasons.setdefault(row_index, reason)
