"""Carrying runs, and the archive of a search, over to a new spec."""

from collections.abc import Sequence

import numpy as np
from google.protobuf.struct_pb2 import Value

from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Table
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.columns import (
    arrays_to_table,
    count_rows,
    decode_value,
    encode_values,
    table_to_arrays,
    values_to_array,
)
from steelyard_store.evaluations.screening import copy_run, find_missing_inputs
from steelyard_store.event_log.state import SessionState
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.run_conflicts import CONFLICT_PREFIX, find_run_conflict
from steelyard_store.specs.validation import require_condition


def revise_runs(state: SessionState, spec: Spec) -> list[Evaluation]:
    """Return the runs that change under `spec`, or raise an error if it would misread the runs."""
    old, new = CompiledSpec.from_spec(state.spec), CompiledSpec.from_spec(spec)
    runs = [_revise_run(new, run) for run in state.evaluations.values()]
    used_runs = [run for run in runs if not run.excluded and run.state != run.STATE_WITHDRAWN]
    _validate_inputs(old, new, used_runs)
    # A new model may report outputs that the old one did not.
    if spec.simulator.model_tag in ("", state.model_tag):
        _validate_outputs(old, new, state.usable_runs)
    return [run for run in runs if run != state.evaluations[run.id]]


def has_same_simulator_inputs(old_spec: Spec, spec: Spec) -> bool:
    """Return whether the same evaluation request means the same under both specs."""
    return _get_input_signature(old_spec) == _get_input_signature(spec)


def revise_archive(state: SessionState, spec: Spec) -> Table | None:
    """Return the designs of a search that remain valid under `spec`, or None if all do as they are.

    They remain valid if the spec only adds variables, each with its `previous_value`.
    """
    if state.explored is None or has_same_simulator_inputs(state.spec, spec):
        return None
    added_signature = _get_input_signature(spec).items() - _get_input_signature(state.spec).items()
    added_variables = [item for item in spec.variables if item.name in dict(added_signature)]
    only_adds_variables = (
        _get_input_signature(state.spec).items() <= _get_input_signature(spec).items()
        and len(added_variables) == len(added_signature)
        and all(variable.HasField("previous_value") for variable in added_variables)
    )
    tables = [
        table for table in (state.explored.designs, *state.added_designs.values()) if table.columns
    ]
    if not only_adds_variables or not tables:
        return Table()
    parts = list(map(table_to_arrays, tables))
    shared_names = [name for name in parts[0] if all(name in part for part in parts)]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in shared_names}
    row_count = sum(map(count_rows, tables))
    for variable in added_variables:
        arrays[f"input:{variable.name}"] = values_to_array([variable.previous_value]).repeat(
            row_count
        )
    return arrays_to_table(arrays)


def _get_input_signature(spec: Spec) -> dict[str, tuple[object, ...]]:
    """Return the role and type of each input by name, and the model tag under the empty name."""
    return {
        "": (spec.simulator.model_tag,),
        **{item.name: ("uncertainty",) for item in spec.uncertainties},
        **{
            item.name: (item.active_if, any(cell.HasField("string_value") for cell in item.choices))
            for item in spec.variables
        },
    }


def _revise_run(compiled_spec: CompiledSpec, logged_run: Evaluation) -> Evaluation:
    run, spec = copy_run(logged_run), compiled_spec.spec
    previous_values = encode_values(
        (item.name, decode_value(item.previous_value))
        for group in (spec.variables, spec.uncertainties)
        for item in group
        if item.name not in run.inputs
    )
    active_inputs = compiled_spec.remove_inactive_inputs({**run.inputs, **previous_values})
    run.MergeFrom(Evaluation(inputs=active_inputs))
    if not run.excluded or run.exclusion_reason.startswith(CONFLICT_PREFIX):
        run.exclusion_reason = find_run_conflict(compiled_spec, run) or ""
        run.excluded = bool(run.exclusion_reason)
    return run


def _validate_inputs(old: CompiledSpec, new: CompiledSpec, runs: Sequence[Evaluation]) -> None:
    for run in runs:
        known_gaps = find_missing_inputs(old, run.inputs)
        for name in find_missing_inputs(new, run.inputs):
            require_condition(
                name in known_gaps,
                _get_group(new, name),
                f'must give "{name}" a previous_value, because {run.id} has no value for it. That '
                "is the value that the simulator has used so far",
            )
    for name in old.input_names:
        values = {decode_value(run.inputs[name]) for run in runs if name in run.inputs}
        require_condition(
            name in new.input_names or len(values) <= 1,
            _get_group(old, name),
            f'must keep "{name}", because the runs differ in it. To stop varying it, give it a '
            "single choice, or equal bounds",
        )


def _validate_outputs(old: CompiledSpec, new: CompiledSpec, runs: Sequence[Evaluation]) -> None:
    runs = [run for run in runs if run.state in (run.STATE_SUCCEEDED, run.STATE_INCOMPLETE)]
    for name in new.output_names:
        if runs and name not in old.output_names:
            is_objective = name in new.find_dependencies(new.objective_names)
            require_condition(
                any(run.outputs.get(name, Value()).HasField("number_value") for run in runs),
                "objectives" if is_objective else "constraints",
                f'must read only known outputs, but {runs[0].id} did not report a number "{name}", '
                "nor did any other run. Check the spelling, or first let the simulator report it",
            )


def _get_group(compiled_spec: CompiledSpec, input_name: str) -> str:
    return "variables" if input_name in compiled_spec.variable_names else "uncertainties"
