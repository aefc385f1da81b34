"""Binding a table to a spec: which columns the spec names, and which rows are designs."""

import numpy as np

from steelyard.errors import InvalidArgumentError
from steelyard.formulas.operations import COMPARISONS
from steelyard.v1.session_pb2 import Column, Design, Table, TableSummary
from steelyard.v1.spec_pb2 import Scenario, Spec
from steelyard_store import limits
from steelyard_store.columns import (
    Array,
    Arrays,
    column_to_array,
    encode_values,
    get_cell,
    is_text,
    values_to_array,
)
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.scenario_pivot import ScenarioPivot
from steelyard_store.specs.table_columns import find_columns, match_choices
from steelyard_store.specs.table_rows import KEEP_ADVICE, TableRows
from steelyard_store.specs.validation import require_condition

MAX_LISTED_SCENARIOS = 100


class BoundTable:
    """The complete rows of a table, arranged as designs by scenarios.

    Attributes:
        columns: The column of each name that the spec reads.
        values: Their cells, each (design_count, scenario_count). There is one scenario if no
            uncertainty is a column.
        first_row_indices: The index in the table of each design's first row, (design_count,).
        scenario_weights: The probability of each scenario, (scenario_count,).
        column_uncertainty_names: The uncertainties that are columns.
        sampled_uncertainty_names: The other uncertainties, which are sampled as the spec declares.
        baseline_index: The index of the baseline among the designs, if the spec has one.
        skip_reasons: Why each row is set aside, by row index. With `screen_rows`, these include
            the complete rows that do not look like designs.
    """

    def __init__(self, spec: Spec, table: Table, screen_rows: bool = True) -> None:
        self.table = table
        self.compiled_spec = CompiledSpec.from_spec(spec)
        rows = TableRows(self.compiled_spec, table, screen_rows)
        self.columns, self.row_numbers = rows.columns, rows.row_numbers
        self._inferred_headers: list[str] = []
        names = self.compiled_spec.uncertainty_names
        self.column_uncertainty_names = [name for name in names if name in self.columns]
        self.sampled_uncertainty_names = [name for name in names if name not in self.columns]
        if self.column_uncertainty_names:
            self.values, self.first_row_indices = self._pivot_by_scenario(rows)
        else:
            self.first_row_indices = indices = rows.complete_indices
            self.values = {name: array[indices, None] for name, array in rows.arrays.items()}
        self.skip_reasons = rows.skip_reasons
        self.scenario_weights = self._compute_scenario_weights()
        self.baseline_index = self._find_baseline_index() if spec.baseline else None

    def get_out_of_bounds_mask(self) -> Array:
        """Return which designs are outside their variables' ranges or choices, (design_count,)."""
        mask = np.zeros(len(self.first_row_indices), dtype=bool)
        choices_by_name = self.compiled_spec.get_choices_by_name()
        active_masks = self.compiled_spec.compute_active_masks(self.values)
        for variable in self.compiled_spec.spec.variables:
            values = self.values[variable.name]
            is_outside = np.zeros(values.shape, dtype=bool)
            if variable.choices:
                is_outside |= ~np.isin(values, choices_by_name[variable.name])
            if variable.HasField("low"):
                is_outside |= COMPARISONS["<"](values, np.asarray(variable.low))
            if variable.HasField("high"):
                is_outside |= COMPARISONS[">"](values, np.asarray(variable.high))
            mask |= (is_outside & active_masks.get(variable.name, True))[:, 0]
        return mask

    def build_design(self, design_index: int) -> Design:
        """Return the inputs, details and row number of a design, without its outcomes."""
        row_index = int(self.first_row_indices[design_index])
        inputs, details = (
            encode_values((name, get_cell(column, row_index)) for name, column in columns.items())
            for columns in self.get_design_columns()
        )
        inputs = self.compiled_spec.remove_inactive_inputs(inputs)
        return Design(inputs=inputs, details=details, row=int(self.row_numbers[row_index]))

    def get_design_columns(self) -> tuple[dict[str, Column], dict[str, Column]]:
        """Return the columns of `Design.inputs` and those of `Design.details`, by name."""
        compiled_spec = self.compiled_spec
        has_scenarios = bool(self.column_uncertainty_names)
        names = compiled_spec.input_names + (
            compiled_spec.output_names if has_scenarios else compiled_spec.objective_names
        )
        used_headers = {self.columns[name].name for name in names if name in self.columns}
        other_columns = {
            column.name: column for column in self.table.columns if column.name not in used_headers
        }
        if not compiled_spec.variable_names:
            return other_columns, {}
        input_columns = {name: self.columns[name] for name in compiled_spec.variable_names}
        input_columns |= {header: other_columns[header] for header in self._inferred_headers}
        # With scenarios, the other columns describe one scenario and not the design.
        return input_columns, {} if has_scenarios else other_columns

    def build_summary(self) -> TableSummary:
        """Return the table's summary, or raise `InvalidArgumentError` if no design is feasible."""
        is_excluded = np.zeros(len(self.first_row_indices), dtype=bool)
        if not self.compiled_spec.uncertainty_names:
            _, violation = self.compiled_spec.compute_outcomes(self.values)
            is_excluded = self.get_out_of_bounds_mask() | (violation[:, 0] > 0)
        if is_excluded.all():
            raise InvalidArgumentError(
                f"None of the {len(is_excluded):,} complete rows is within the bounds and meets "
                f"{' and '.join(self.compiled_spec.spec.constraints) or 'them'}. Loosen a limit.",
                field="constraints",
            )
        return TableSummary(
            columns=[Column(name=column.name, unit=column.unit) for column in self.table.columns],
            row_count=len(self.row_numbers),
            set_aside_count=len(self.skip_reasons),
            set_aside=[
                TableSummary.SetAside(row=self.row_numbers[index], reason=reason)
                for index, reason in sorted(self.skip_reasons.items())[: limits.MAX_LISTED_ROWS]
            ],
            excluded_count=int(is_excluded.sum()),
            scenarios=self._list_scenarios(),
        )

    def _list_scenarios(self) -> list[Scenario]:
        names = self.column_uncertainty_names
        columns = (self.values[name][0, :MAX_LISTED_SCENARIOS].tolist() for name in names)
        return [
            Scenario(values=encode_values(zip(names, cells, strict=True)))
            for cells in zip(*columns, strict=True)
        ]

    def _pivot_by_scenario(self, rows: TableRows) -> tuple[Arrays, Array]:
        """Return `values` and `first_row_indices` of the designs that have every scenario.

        Replicates, which are rows of the same design and scenario, are averaged.
        """
        arrays, row_indices = rows.arrays, rows.complete_indices
        input_columns, _ = self.get_design_columns()
        bound_headers = {column.name for column in self.columns.values()}
        pivot = ScenarioPivot(
            (column_to_array(column)[row_indices] for column in input_columns.values()),
            [arrays[name][row_indices] for name in self.column_uncertainty_names],
            {
                column.name: column_to_array(column)[row_indices]
                for column in self.table.columns
                if column.name not in bound_headers
            },
        )
        self._inferred_headers = pivot.inferred_headers
        is_used = pivot.find_complete_rows(pivot.design_ids)
        if not is_used.any():
            raise InvalidArgumentError(
                f"No design has a row for each of the {pivot.scenario_count:,} scenarios. Under "
                "`variables`, name just the columns that identify a design.",
                field="variables",
            )
        rows.skip_rows(row_indices[~is_used], "its design lacks a row for some scenario")
        averaged_names = [
            name
            for name, array in arrays.items()
            if not is_text(array) and name not in self.compiled_spec.input_names
        ]
        for name in averaged_names:
            is_conflicting = pivot.find_conflicting_rows(arrays[name][row_indices])
            is_conflicting &= ~np.isin(
                pivot.design_ids, pivot.design_ids[rows.is_kept[row_indices]]
            )
            is_suspect = np.isin(pivot.design_ids, pivot.design_ids[is_conflicting])
            reason = (
                f'its design has results for "{name}" in one scenario that differ a thousandfold'
            )
            rows.skip_rows(row_indices[is_suspect], f"{reason}; {KEEP_ADVICE}")
            is_used &= ~is_suspect
        rows.require_rows(row_indices[is_used])
        values = {
            name: pivot.arrange_values(array[row_indices], is_used, average=name in averaged_names)
            for name, array in arrays.items()
        }
        return values, pivot.arrange_values(row_indices, is_used, average=False).min(1)

    def _find_baseline_index(self) -> int:
        baseline = self.compiled_spec.spec.baseline
        columns = find_columns(baseline, self.table.columns, optional_names=["row"])
        is_match = np.ones(len(self.first_row_indices), dtype=bool)
        for name, value in baseline.items():
            cells = column_to_array(columns[name]) if name in columns else self.row_numbers
            cells, choices = cells[self.first_row_indices], values_to_array([value])
            if not (cells == choices[0]).any():
                cells = match_choices(cells, choices)
            is_match &= cells == choices[0]
        require_condition(
            is_match.sum() == 1,
            "baseline",
            f"must identify one complete design, but fits {is_match.sum():,}. Give its `row` "
            "number, or values of more columns",
        )
        return int(is_match.argmax())

    def _compute_scenario_weights(self) -> Array:
        """Return uniform weights, unless the spec has weights for its scenarios or choices."""
        choices_by_name = self.compiled_spec.get_choices_by_name()
        weights = np.ones(next(iter(self.values.values())).shape[1])
        groups = _get_weighted_groups(self.compiled_spec.spec, self.column_uncertainty_names)
        for names, declared_weights in groups:
            # The shape is (scenario_count, len(declared_weights)).
            is_match = np.all(
                [self.values[name][0][:, None] == choices_by_name[name] for name in names], axis=0
            )
            require_condition(
                is_match.any(0).all() and is_match.any(1).all(),
                "uncertainties",
                f"must list exactly the table's values of {', '.join(names)}",
            )
            weights *= is_match @ declared_weights
        return np.asarray(weights / weights.sum())


def _get_weighted_groups(spec: Spec, names: list[str]) -> list[tuple[list[str], list[float]]]:
    """Return each group of jointly weighted uncertainties among `names`, with its weights."""
    if spec.scenarios and names:
        return [(names, [scenario.weight or 1.0 for scenario in spec.scenarios])]
    return [
        ([uncertainty.name], list(uncertainty.weights))
        for uncertainty in spec.uncertainties
        if uncertainty.weights and uncertainty.name in names
    ]
