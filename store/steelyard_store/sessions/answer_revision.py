"""Carrying answers over to a new spec or table, for updates, forks and `answers_from`.

An answer about designs holds for their new outcomes. An outcome whose definition is unchanged
stays as it was shown, unless the table has changed.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from google.protobuf.struct_pb2 import Value

from steelyard.errors import InvalidArgumentError
from steelyard.names import find_column_index
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Design, Interval, Table
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.columns import Array, Arrays, decode_value, encode_values, stack_rows
from steelyard_store.specs.bound_table import BoundTable
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.row_matching import RowMatcher
from steelyard_store.specs.scenarios import sample_uncertainties

# A multiple of every number up to 8, so that a few equally likely choices get their exact weights.
SCENARIO_COUNT = 840


class RevisedOptions(NamedTuple):
    """The options of an answer under a new spec.

    `missing_names` are the objectives or variables that some option has no value for; if there
    are any, the answer does not apply. `has_unmatched_row` is set if the table lacks an option.
    """

    options: list[Design]
    missing_names: list[str]
    has_unmatched_row: bool


class OptionReviser:
    """Recomputes the options of answers under `spec`, from its `table` or `runs`, or their own."""

    def __init__(
        self, spec: Spec, table: Table | None = None, runs: Sequence[Evaluation] = ()
    ) -> None:
        self._compiled_spec = CompiledSpec.from_spec(spec)
        self._table = None if table is None else BoundTable(spec, table)
        self._runs = runs

    def revise_options(
        self, options: Sequence[Design], old_spec: Spec, is_table_new: bool
    ) -> RevisedOptions:
        """Return `options`, which were valid under `old_spec`, as they apply now."""
        old_compiled_spec = CompiledSpec.from_spec(old_spec)
        stale_names = _find_redefined_objectives(old_compiled_spec, self._compiled_spec)
        spec = self._compiled_spec.spec
        # The weights of a table's scenarios enter the mean of every column.
        has_new_means = is_table_new or any(
            getattr(spec, field) != getattr(old_spec, field)
            for field in ("uncertainties", "scenarios")
        )
        revised_options, has_unmatched_row = [], False
        for option in options:
            cells = _get_cells(option, old_compiled_spec)
            index = self._find_design_index(option, cells, old_compiled_spec)
            if self._table is not None and index is not None:
                design = self._table.build_design(index)
                names = self._compiled_spec.objective_names if has_new_means else stale_names
                values = {name: array[index, :, None] for name, array in self._table.values.items()}
                self._set_outcomes(design, option, names, values, self._table.scenario_weights)
            else:
                has_unmatched_row |= self._table is not None and option.HasField("row")
                design = self._revise_design(option, cells, old_compiled_spec, stale_names)
            revised_options.append(design)
        missing_names = [name for item in revised_options for name in self._find_missing(item)]
        return RevisedOptions(revised_options, sorted(set(missing_names)), has_unmatched_row)

    def _find_design_index(
        self, option: Design, cells: Mapping[str, Value], old_compiled_spec: CompiledSpec
    ) -> int | None:
        if self._table is None or not option.HasField("row"):
            return None
        # Under uncertainty an outcome is a mean, which no cell holds.
        means = old_compiled_spec.objective_names if old_compiled_spec.uncertainty_names else ()
        return self._matcher.find_row(
            {name: decode_value(cell) for name, cell in cells.items() if name not in means},
            option.row,
            old_compiled_spec.variable_names,
            old_compiled_spec.output_names,
        )

    def _revise_design(
        self,
        option: Design,
        cells: dict[str, Value],
        old_compiled_spec: CompiledSpec,
        stale_names: Sequence[str],
    ) -> Design:
        """Revise an option from its own values and those of its runs."""
        compiled_spec = self._compiled_spec
        design = Design(
            inputs=self._revise_inputs(option, old_compiled_spec),
            row=option.row if option.HasField("row") else None,
            predicted=option.predicted,
            run_count=option.run_count,
        )
        # An output that is no longer an objective stays as a detail, in case it becomes one again.
        for name in cells.keys() - {*option.inputs, *compiled_spec.objective_names}:
            design.details[name].CopyFrom(cells[name])
        cells = self._mean_outputs.get(self._get_design_key(design.inputs), {}) | cells
        cells |= design.inputs
        if not option.inputs or option.HasField("row"):
            # No source can convert these numbers to a new unit.
            converted_names = _find_converted_objectives(old_compiled_spec.spec, compiled_spec.spec)
            stale_names = [*stale_names, *converted_names]
            cells = {name: cell for name, cell in cells.items() if name not in converted_names}
        if not option.inputs and not option.HasField("row"):
            # The caller stated these outcomes, so they hold whatever their formulas are.
            stated_names = option.outcomes.keys() - converted_names
            stale_names = [name for name in stale_names if name not in stated_names]
            cells |= encode_values((name, option.outcomes[name]) for name in stated_names)
            compiled_spec = _compile_objectives(compiled_spec.spec, stated_names)
        headers = list(cells)
        for name in compiled_spec.output_names:
            if (index := find_column_index(name, headers)) is not None and option.HasField("row"):
                cells[name] = cells[headers[index]]
        values = stack_rows([cells], compiled_spec.variable_names + compiled_spec.output_names)
        self._set_outcomes(design, option, stale_names, values, np.ones(1), compiled_spec)
        return design

    def _revise_inputs(self, option: Design, old_compiled_spec: CompiledSpec) -> dict[str, Value]:
        if not option.inputs:
            return {}
        compiled_spec = self._compiled_spec
        removed_names = set(old_compiled_spec.variable_names) - set(compiled_spec.variable_names)
        inputs = {name: cell for name, cell in option.inputs.items() if name not in removed_names}
        for variable in compiled_spec.spec.variables:
            if variable.name not in inputs and variable.HasField("previous_value"):
                inputs |= encode_values([(variable.name, decode_value(variable.previous_value))])
        return compiled_spec.remove_inactive_inputs(inputs)

    def _set_outcomes(
        self,
        design: Design,
        option: Design,
        stale_names: Sequence[str],
        values: Arrays,
        weights: Array,
        compiled_spec: CompiledSpec | None = None,
    ) -> None:
        """Give `design` the outcomes of `option`, and compute those of `stale_names` anew.

        Each array of `values` is (T, 1) for the T scenario `weights` of a table, or else (1,).
        """
        compiled_spec = compiled_spec or self._compiled_spec
        names = compiled_spec.objective_names
        for name in option.outcomes.keys() & set(names) - set(stale_names):
            design.outcomes[name] = option.outcomes[name]
            if name in option.ranges:
                design.ranges[name].CopyFrom(option.ranges[name])
            if name in option.intervals:
                design.intervals[name].CopyFrom(option.intervals[name])
        design.predicted_objectives.extend(
            name for name in option.predicted_objectives if name in names
        )
        if not stale_names:
            return
        try:
            outcomes, _ = _compile_objectives(compiled_spec.spec).compute_outcomes(
                self._scenarios | values
            )
        except InvalidArgumentError:  # A formula compares a missing value with a text.
            return
        outcomes = outcomes.reshape(len(weights), -1, len(names))
        mean_names = {name for name in compiled_spec.output_names if values[name].ndim == 1}
        for name in stale_names:
            samples = outcomes[..., names.index(name)]
            low, high = samples.min(), samples.max()
            if math.isfinite(low):
                design.outcomes[name] = low if low == high else weights @ samples.mean(1)
                # A range that is computed from the mean of an output would be too narrow.
                reads_mean = mean_names & compiled_spec.find_dependencies([name])
                if compiled_spec.uncertainty_names and not reads_mean:
                    design.ranges[name].CopyFrom(Interval(low=low, high=high))

    def _find_missing(self, design: Design) -> list[str]:
        """Return the arguments of the utility function for which `design` has no value."""
        compiled_spec = self._compiled_spec
        if compiled_spec.has_utility_over_decisions:
            names = compiled_spec.get_active_names(design.inputs)
            return [name for name in names if name not in design.inputs]
        return [name for name in compiled_spec.objective_names if name not in design.outcomes]

    def _get_design_key(self, inputs: Mapping[str, Value]) -> tuple[str, ...]:
        names = self._compiled_spec.get_active_names(inputs)
        cells = (decode_value(inputs.get(name, Value())) for name in names)
        return tuple(cell if isinstance(cell, str) else f"{cell:.9g}" for cell in cells)

    @cached_property
    def _matcher(self) -> RowMatcher:
        assert self._table is not None
        return RowMatcher(self._table.table, self._table.first_row_indices)

    @cached_property
    def _scenarios(self) -> Arrays:
        """The sampled uncertainties, each (SCENARIO_COUNT,)."""
        compiled_spec = self._compiled_spec
        names, seed = compiled_spec.declared_uncertainty_names, compiled_spec.spec.seed
        if self._table is not None:
            names = self._table.sampled_uncertainty_names
        return sample_uncertainties(compiled_spec, names, SCENARIO_COUNT, seed)

    @cached_property
    def _mean_outputs(self) -> dict[tuple[str, ...], dict[str, Value]]:
        """The mean of each numeric output over the runs of each design."""
        samples: dict[tuple[str, ...], dict[str, list[float]]] = {}
        for run in self._runs:
            if run.state != Evaluation.STATE_FAILED:
                lists = samples.setdefault(self._get_design_key(run.inputs), defaultdict(list))
                for name in self._compiled_spec.output_names:
                    if run.outputs.get(name, Value()).HasField("number_value"):
                        lists[name].append(run.outputs[name].number_value)
        return {
            key: encode_values((name, float(np.mean(numbers))) for name, numbers in lists.items())
            for key, lists in samples.items()
        }


def _get_cells(option: Design, compiled_spec: CompiledSpec) -> dict[str, Value]:
    """Return the raw values of an option: its inputs, and its outputs or other columns."""
    outputs = (item for item in option.outcomes.items() if item[0] not in compiled_spec.formulas)
    return {**option.details, **encode_values(outputs), **option.inputs}


def _compile_objectives(spec: Spec, given_names: Collection[str] = ()) -> CompiledSpec:
    """Return `spec` without constraints, and without the formulas of `given_names`."""
    spec = copy.deepcopy(spec)
    del spec.constraints[:]
    for objective in spec.objectives:
        if objective.name in given_names:
            objective.formula = ""
    return CompiledSpec.from_spec(spec)


def _find_redefined_objectives(old: CompiledSpec, new: CompiledSpec) -> list[str]:
    """Return the objectives of `new` whose value for a design may differ from that under `old`."""

    def get_definitions(spec: Spec) -> dict[str, object]:
        return {
            **{objective.name: objective.formula for objective in spec.objectives},
            **{variable.name: ["variable", variable.active_if] for variable in spec.variables},
            **{item.name: [item, list(spec.scenarios)] for item in spec.uncertainties},
        }

    old_definitions, new_definitions = get_definitions(old.spec), get_definitions(new.spec)
    changed_names = {
        name
        for name in old_definitions | new_definitions
        if old_definitions.get(name, "") != new_definitions.get(name, "")
    }
    return [
        name
        for name in new.objective_names
        if name not in old.objective_names or changed_names & new.find_dependencies([name])
    ]


def _find_converted_objectives(old_spec: Spec, new_spec: Spec) -> set[str]:
    """Return the objectives that have one unit in `old_spec` and another in `new_spec`."""
    old_units = {objective.name: objective.unit for objective in old_spec.objectives}
    return {
        objective.name
        for objective in new_spec.objectives
        if objective.unit and old_units.get(objective.name, "") not in ("", objective.unit)
    }
