"""Screening each run's result against the others, for markers and for conflicting replicates."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress

import numpy as np
from google.protobuf.struct_pb2 import Value

from steelyard.formatting import format_exact
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard_store.columns import Array, decode_value
from steelyard_store.event_log.state import SessionState
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.markers import describe_marker, find_markers
from steelyard_store.specs.replicates import can_conflict, find_conflicting_groups
from steelyard_store.specs.run_conflicts import find_run_conflict

MAX_NOTE_COUNT = 20
MAX_NOTE_LENGTH = 1_000
MAX_DESCRIBED_RUNS = 5
# Stored runs are recognized by these two texts, which end a failure or a note.
_MARKER_ADVICE = "If the value is real, add it to `keep_values` in the spec."
_CONFLICT_ADVICE = "Check the unit and the decimal mark, then correct or include the run."
SECOND_RESULT_PREFIX = "A second result was reported and not used"
_SCREENED_STATES = (Evaluation.STATE_SUCCEEDED, Evaluation.STATE_INCOMPLETE)

InputKey = tuple[tuple[str, str], ...]


def screen_runs(state: SessionState, changed_runs: Iterable[Evaluation] = ()) -> list[Evaluation]:
    """Return the runs to log: `changed_runs`, and each run whose classification changes.

    Markers and conflicts depend on the other results, so a later run or a correction can fail,
    exclude or restore an earlier run.
    """
    compiled_spec = CompiledSpec.from_spec(state.spec)
    runs = state.evaluations | {run.id: run for run in changed_runs}
    runs |= {run.id: run for run in _classify_runs(compiled_spec, runs.values())}
    runs |= {run.id: run for run in _restore_conflicting_runs(compiled_spec, runs.values())}
    for name in compiled_spec.output_names:
        runs |= {run.id: run for run in _exclude_conflicts(name, runs.values())}
    stored_runs = state.evaluations
    return [
        run
        for run_id, run in runs.items()
        if run is not stored_runs.get(run_id) and run != stored_runs.get(run_id)
    ]


def describe_flagged_runs(state: SessionState) -> list[str]:
    """Return a sentence for each of the latest runs that has a marker or a conflicting result."""
    sentences = [text for run in state.evaluations.values() for text in describe_flags(run)]
    omitted_count = len(sentences) - MAX_DESCRIBED_RUNS
    remainder = [f"The list of runs has {omitted_count:,} more such notes."]
    return sentences[-MAX_DESCRIBED_RUNS:] + (remainder if omitted_count > 0 else [])


def describe_flags(run: Evaluation) -> Iterator[str]:
    """Yield a sentence for each finding of the screening that still applies to `run`."""
    if has_marker(run):
        yield f"{run.id}: {run.failure}"
    if _has_conflict(run):
        yield f"{run.id} is excluded. {run.exclusion_reason}"
    yield from (f"{run.id}: {note}" for note in run.notes if note.startswith(SECOND_RESULT_PREFIX))


def has_marker(run: Evaluation) -> bool:
    """Return whether `run` failed because of a marker among its outputs."""
    return run.state == Evaluation.STATE_FAILED and run.failure.endswith(_MARKER_ADVICE)


def find_marker_failures(
    compiled_spec: CompiledSpec, outputs: Mapping[str, Array]
) -> dict[int, str]:
    """Return the failure, by row index, of each row of `outputs` that holds a marker."""
    failures: dict[int, str] = {}
    for name, values in outputs.items():
        for index in np.flatnonzero(find_markers(values, compiled_spec.spec.keep_values)).tolist():
            reason = describe_marker(name, values[index])
            failures.setdefault(index, f"The run counts as failed: {reason}. {_MARKER_ADVICE}")
    return failures


def copy_run(run: Evaluation, notes: Iterable[str] = ()) -> Evaluation:
    """Return a copy of `run`, with those `notes` that it lacks. The latest notes are kept."""
    all_notes = list(dict.fromkeys([*run.notes, *(note[:MAX_NOTE_LENGTH] for note in notes)]))
    run_copy = Evaluation()
    run_copy.CopyFrom(run)
    run_copy.notes[:] = all_notes[-MAX_NOTE_COUNT:]
    return run_copy


def get_input_key(inputs: Mapping[str, Value]) -> InputKey:
    """Return a key that is equal for the same inputs, even after a spreadsheet has stored them."""
    return tuple(
        (name, value.string_value or f"{decode_value(value):z.12}")
        for name, value in sorted(inputs.items())
    )


def is_complete(compiled_spec: CompiledSpec, run: Evaluation) -> bool:
    """Return whether `run` has every active input and every output that the spec reads."""
    return all(name in run.outputs for name in compiled_spec.output_names) and not (
        find_missing_inputs(compiled_spec, run.inputs)
    )


def find_missing_inputs(compiled_spec: CompiledSpec, inputs: Mapping[str, Value]) -> list[str]:
    """Return the active variables and the uncertainties that `inputs` lacks."""
    names = compiled_spec.get_active_names(inputs) + compiled_spec.uncertainty_names
    return [name for name in names if name not in inputs]


def _classify_runs(compiled_spec: CompiledSpec, runs: Iterable[Evaluation]) -> Iterator[Evaluation]:
    """Yield the runs that gain or lose a marker, and those that become complete or incomplete."""
    runs = [run for run in runs if run.state in _SCREENED_STATES or has_marker(run)]
    outputs = {name: _get_output_values(name, runs) for name in compiled_spec.output_names}
    failures = find_marker_failures(compiled_spec, outputs)
    for index, run in enumerate(runs):
        run_state = Evaluation.STATE_SUCCEEDED
        if index in failures:
            run_state = Evaluation.STATE_FAILED
        elif not all(name in run.outputs for name in outputs) or (
            run.state != run_state and find_missing_inputs(compiled_spec, run.inputs)
        ):
            run_state = Evaluation.STATE_INCOMPLETE
        if run_state != run.state:
            classified_run = copy_run(run)
            classified_run.state, classified_run.failure = run_state, failures.get(index, "")
            yield classified_run


def _has_conflict(run: Evaluation) -> bool:
    return run.excluded and run.exclusion_reason.endswith(_CONFLICT_ADVICE)


def _restore_conflicting_runs(
    compiled_spec: CompiledSpec, runs: Iterable[Evaluation]
) -> Iterator[Evaluation]:
    """Yield, as included, the runs that a conflict excluded, so that they are screened again."""
    for run in filter(_has_conflict, runs):
        # Updates do not check excluded runs, so this one may no longer fit the spec.
        if find_run_conflict(compiled_spec, run) or find_missing_inputs(compiled_spec, run.inputs):
            continue
        restored_run = copy_run(run)
        restored_run.excluded, restored_run.exclusion_reason = False, ""
        restored_run.notes[:] = [note for note in run.notes if note != run.exclusion_reason]
        yield restored_run


def _exclude_conflicts(name: str, runs: Iterable[Evaluation]) -> Iterator[Evaluation]:
    """Yield, as excluded, the less typical replicates whose output `name` is in conflict."""
    runs = [run for run in runs if run.state in _SCREENED_STATES and not run.excluded]
    values = _get_output_values(name, runs)
    runs, values = list(compress(runs, np.isfinite(values))), values[np.isfinite(values)]
    if not can_conflict(values):
        return
    ids_by_key: dict[InputKey, int] = {}
    keys = (get_input_key(run.inputs) for run in runs)
    group_ids = np.array([ids_by_key.setdefault(key, len(ids_by_key)) for key in keys])
    for group_id in find_conflicting_groups(group_ids, values):
        indices = np.flatnonzero((group_ids == group_id) & (values != 0)).tolist()
        suspect_indices = _find_suspects(values, indices)
        for index in suspect_indices:
            trusted_index = next(other for other in indices if other not in suspect_indices)
            # A run that was excluded before has since been included on purpose.
            if not any(note.endswith(_CONFLICT_ADVICE) for note in runs[index].notes):
                reason = (
                    f'Its "{name:.200}" is {format_exact(values[index])}, but '
                    f"{runs[trusted_index].id} gave {format_exact(values[trusted_index])} for the "
                    f"same inputs. {_CONFLICT_ADVICE}"
                )
                run = copy_run(runs[index], [reason])
                run.excluded, run.exclusion_reason = True, reason
                yield run


def _find_suspects(values: Array, indices: list[int]) -> list[int]:
    """Return the replicates on the side of a conflict that is farther from the other designs."""
    replicates, others = values[indices], np.delete(values, indices)
    others = others[others != 0]
    log_values = np.log(np.abs(replicates))
    midpoint = (log_values.min() + log_values.max()) / 2
    typical = np.median(np.log(np.abs(others))) if len(others) else log_values[0]
    is_suspect = (log_values > midpoint) != (typical > midpoint)
    return [index for index, flag in zip(indices, is_suspect, strict=True) if flag]


def _get_output_values(name: str, runs: Iterable[Evaluation]) -> Array:
    """Return each run's output `name`, with NaN where it is missing or text."""
    cells = (decode_value(run.outputs.get(name, Value())) for run in runs)
    return np.array([math.nan if isinstance(cell, str) else cell for cell in cells])
