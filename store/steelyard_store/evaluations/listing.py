"""Presenting logged runs under the current spec."""

import math
from collections.abc import Iterable

from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard_store.columns import stack_rows
from steelyard_store.evaluations.screening import copy_run
from steelyard_store.event_log.state import SessionState
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.run_conflicts import find_run_conflict


def build_run_messages(state: SessionState, logged_runs: Iterable[Evaluation]) -> list[Evaluation]:
    """Return copies of the runs without inactive inputs, the successful ones with outcomes."""
    compiled_spec = CompiledSpec.from_spec(state.spec)
    runs = list(map(copy_run, logged_runs))
    for run in runs:
        for name in run.inputs.keys() - compiled_spec.remove_inactive_inputs(run.inputs):
            del run.inputs[name]
    successful_runs = [
        run
        for run in runs
        if run.state == Evaluation.STATE_SUCCEEDED and not find_run_conflict(compiled_spec, run)
    ]
    if successful_runs:
        values = stack_rows([run.inputs for run in successful_runs], compiled_spec.input_names)
        values |= stack_rows([run.outputs for run in successful_runs], compiled_spec.output_names)
        outcomes, _ = compiled_spec.compute_outcomes(values)
        for run, row in zip(successful_runs, outcomes.tolist(), strict=True):
            pairs = zip(compiled_spec.objective_names, row, strict=True)
            run.outcomes.update({name: value for name, value in pairs if math.isfinite(value)})
    return runs
