"""Checks of a table of runs: which rows are not runs, and which runs are not what they seem."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from google.protobuf.struct_pb2 import Value

from steelyard.errors import InvalidArgumentError
from steelyard.formatting import format_exact
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Table
from steelyard_store.columns import decode_value
from steelyard_store.evaluations.results import describe_differences
from steelyard_store.evaluations.run_rows import RunRow, RunTable
from steelyard_store.evaluations.screening import get_input_key
from steelyard_store.specs import row_screening
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.markers import describe_marker, find_markers
from steelyard_store.specs.replicates import is_replicate_header


@dataclass(frozen=True)
class RoundingConfig:
    """How far a recorded input may be from the exported one, beyond rounding its last digit.

    The tolerance is a fraction of a variable's range, or of the value if there is no range.
    """

    tolerance: float = 0.05


ROUNDING = RoundingConfig()


def find_skipped_rows(table: Table, run_table: RunTable, rows: Sequence[RunRow]) -> dict[int, str]:
    """Return, by row index, why each row that is not a run is set aside, and how to keep it."""
    spec = run_table.compiled_spec.spec
    reasons = {
        index: f"{reason}. If it is a run, move it to the top"
        for index, reason in row_screening.find_summary_rows(table).items()
        if not rows[index].run_id
    }
    for index, reason in row_screening.find_hidden_rows(table).items():
        reasons[index] = f"{reason}. If it is a run, unhide it"
    for index, row in enumerate(rows):
        if row.is_predicted:
            reasons[index] = "it holds predictions. The export of runs has the simulated values"
    variables = {variable.name: variable for variable in spec.variables}
    choices_by_name = run_table.compiled_spec.get_choices_by_name()
    for name, values in run_table.inputs.items():
        if name not in choices_by_name:
            is_marker = find_markers(values, spec.keep_values)
            if name in variables:
                is_marker &= (values < variables[name].low) | (values > variables[name].high)
            for index in np.flatnonzero(is_marker).tolist():
                advice = "If it is real, add it to `keep_values` in the spec"
                reasons[index] = f"{describe_marker(name, values[index])}. {advice}"
    return reasons


def suggest_conditions(run_table: RunTable) -> dict[str, str]:
    """Return an `active_if` for each variable whose cells are empty for some choices of another."""
    compiled_spec = run_table.compiled_spec
    names = [name for name in compiled_spec.variable_names if name in run_table.inputs]
    is_filled = {
        name: np.array([cell == cell and cell != "" for cell in run_table.inputs[name].tolist()])
        for name in names
    }
    parents = [name for name in names if name in compiled_spec.get_choices_by_name()]
    conditions: dict[str, str] = {}
    for name in (name for name in names if name not in compiled_spec.activation_conditions):
        for parent in (other for other in parents if is_filled[other].all()):
            cells = run_table.inputs[parent]
            active, inactive = set(cells[is_filled[name]]), set(cells[~is_filled[name]])
            if active and inactive and active.isdisjoint(inactive):
                reference = parent if parent.isidentifier() else f"`{parent}`"
                literals = sorted(
                    json.dumps(cell, ensure_ascii=False)
                    if isinstance(cell, str)
                    else format_exact(cell)
                    for cell in active
                )
                conditions.setdefault(name, " or ".join(f"{reference} == {x}" for x in literals))
    return conditions


def require_similar_inputs(
    compiled_spec: CompiledSpec, session_id: str, run: Evaluation, row: RunRow
) -> None:
    """Run ids repeat across sessions, so the row's inputs must be the run's, up to rounding."""
    ranges = {
        variable.name: variable.high - variable.low for variable in compiled_spec.spec.variables
    }
    for name, value in run.inputs.items():
        actual, expected = decode_value(row.run.inputs.get(name, value)), decode_value(value)
        if isinstance(actual, str) or isinstance(expected, str):
            is_similar = actual == expected
        else:
            decimals = len(format_exact(actual).partition(".")[2])
            tolerance = ROUNDING.tolerance * (ranges.get(name) or abs(expected))
            is_similar = round(expected, decimals) == actual or abs(actual - expected) <= tolerance
        if not is_similar:
            [difference] = describe_differences(run.inputs, {name: row.run.inputs[name]})
            raise InvalidArgumentError(
                f'Row {row.number}: session {session_id} has no evaluation "{run.id}" with these '
                f"inputs: the row changes {difference}. If the run was made with the row's inputs, "
                f"add a column `session` that holds {session_id} in every row. If the file is from "
                "another session, delete its `evaluation` column."
            )


def require_distinct_designs(run_table: RunTable, rows: Sequence[RunRow]) -> None:
    """Reject apparent replicates that differ in a setting for which the spec has no variable."""
    output_names = run_table.compiled_spec.output_names
    groups = defaultdict(list)
    for row in rows:
        if not row.run.failure and all(name in row.run.outputs for name in output_names):
            groups[get_input_key(row.run.inputs)].append(row)
    replicates = [
        group for group in groups.values() if any(_count_values(group, x) > 1 for x in output_names)
    ]
    for header, cells in run_table.extra_outputs.items():
        # A setting takes a few values, each of them repeatedly. An id or another result does not.
        is_setting = 2 * len(np.unique(cells)) <= len(cells)
        if not replicates or not is_setting or is_replicate_header(header):
            continue
        if all(_count_values(group, header) > 1 for group in replicates):
            row_numbers = ", ".join(str(row.number) for row in replicates[0][:5])
            raise InvalidArgumentError(
                f'Rows {row_numbers} have the same inputs, but differ in "{header:.80}" and in '
                f'their results. If they are different designs, add "{header:.80}" to the spec\'s '
                "variables. If they are replicates, delete that column."
            )


def _count_values(rows: Sequence[RunRow], output_name: str) -> int:
    return len({row.run.outputs.get(output_name, Value()).SerializeToString() for row in rows})
