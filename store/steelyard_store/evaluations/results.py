"""Recording simulator results. The first success counts, and an invalid result is a failure."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from google.protobuf.struct_pb2 import Value

from steelyard.errors import NotFoundError
from steelyard.formatting import format_exact
from steelyard.limits import MAX_FAILURE_LENGTH, MAX_OUTPUT_COUNT
from steelyard.result_validation import get_result_error
from steelyard.v1.evaluation_pb2 import Evaluation, RunMetadata
from steelyard.v1.session_pb2 import Table
from steelyard_store import limits
from steelyard_store.backends.contract import Job
from steelyard_store.columns import (
    Arrays,
    arrays_to_table,
    count_rows,
    decode_value,
    encode_row,
    stack_rows,
    table_to_arrays,
)
from steelyard_store.evaluations import screening
from steelyard_store.event_log.journal import Change, Journal, serialize_blob
from steelyard_store.event_log.run_events import RESULT_RUN_STATES
from steelyard_store.event_log.state import FINISHED_RUN_STATES, SessionState
from steelyard_store.jobs.blobs import BATCH_TTL_SECONDS, get_batch_blob_name, get_result_blob_name
from steelyard_store.jobs.keys import CacheWarmupKey, ProposalKey, create_job
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.sessions.policies import get_policy
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.validation import require_condition
from steelyard_store.v1.log_pb2 import Batch, BatchEvaluated, Event

MAX_METADATA_LENGTH = 1_000
# Numbers that differ by this fraction at most are one number, as a spreadsheet stores it.
STORAGE_TOLERANCE = 1e-12


def report_evaluation(
    journal: Journal,
    session_id: str,
    evaluation_id: str,
    outputs: Table,
    failures: Mapping[int, str],
    metadata: RunMetadata | None = None,
    notes: Sequence[str] = (),
) -> SessionState:
    """Record the result of a run or batch, and return the resulting state.

    `outputs` has a row for each row of the lease's inputs. `failures` has reasons by row index.
    A run's second result is recorded as a note, unless it is a success that follows a failure.
    """
    limits.check_request_limit(len(outputs.columns), MAX_OUTPUT_COUNT, "outputs", "outputs")
    job = create_evaluation_job(session_id, evaluation_id)

    def build_change(state: SessionState) -> Change | None:
        if not get_policy(state).evaluates_batches:
            return _build_run_change(
                state, job, outputs, failures, metadata or RunMetadata(), notes
            )
        batch = journal.read_message(session_id, get_batch_blob_name(evaluation_id), Batch)
        return None if batch is None else _build_batch_change(state, job, batch, outputs, failures)

    return journal.commit_change(session_id, build_change)


def build_finished_run(
    compiled_spec: CompiledSpec, run: Evaluation, outputs: Arrays, failure: str | None
) -> Evaluation:
    """Return `run` with one row of `outputs`, as failed if they are invalid or `failure` is set."""
    if failure is None:
        inputs = stack_rows([run.inputs], compiled_spec.input_names)
        failure = _find_invalid_rows(compiled_spec, inputs, outputs).get(0)
    finished_run = screening.copy_run(run)
    finished_run.ClearField("outputs")
    finished_run.MergeFrom(Evaluation(outputs=encode_row(outputs, 0)))
    finished_run.state = Evaluation.STATE_SUCCEEDED if failure is None else Evaluation.STATE_FAILED
    finished_run.failure = (failure or "")[-MAX_FAILURE_LENGTH:]
    return finished_run


def describe_differences(old: Mapping[str, Value], new: Mapping[str, Value]) -> list[str]:
    """Return a phrase such as '"fuel" from 50 to 5' for each name in both whose value differs."""
    phrases = []
    for name in sorted(old.keys() & new.keys()):
        values = decode_value(old[name]), decode_value(new[name])
        numbers = [value for value in values if isinstance(value, float)]
        is_close = len(numbers) == 2 and math.isclose(*numbers, rel_tol=STORAGE_TOLERANCE)
        if not is_close and values[0] != values[1]:
            texts = [f'"{x:.80}"' if isinstance(x, str) else format_exact(x) for x in values]
            phrases.append(f'"{name}" from {texts[0]} to {texts[1]}')
    return phrases


def bound_metadata(metadata: RunMetadata) -> RunMetadata:
    """Return a copy of `metadata` whose texts have at most `MAX_METADATA_LENGTH` characters."""
    bounded = RunMetadata()
    bounded.CopyFrom(metadata)
    for name in ("host", "output_directory", "model_tag"):
        setattr(bounded, name, getattr(metadata, name)[:MAX_METADATA_LENGTH])
    return bounded


def get_post_run_jobs(session_id: str) -> list[Job]:
    """Return the jobs that refresh the study report and the archive once runs stop arriving."""
    return [create_job(session_id, ProposalKey()), create_job(session_id, CacheWarmupKey())]


def _build_run_change(
    state: SessionState,
    job: Job,
    outputs: Table,
    failures: Mapping[int, str],
    metadata: RunMetadata,
    notes: Sequence[str],
) -> Change | None:
    run = state.evaluations.get(job.name)
    if run is None:
        message = f'Session {state.id} has no evaluation "{job.name:.80}".'
        raise NotFoundError(message, field="evaluation_id")
    compiled_spec = CompiledSpec.from_spec(state.spec)
    arrays = _decode_outputs(outputs, failures, row_count=1)
    reported_run = screening.copy_run(
        build_finished_run(compiled_spec, run, arrays, failures.get(0)), notes
    )
    if metadata.ListFields():
        reported_run.metadata.CopyFrom(bound_metadata(metadata))
        reported_run.metadata.attempt = max(metadata.attempt, run.metadata.attempt)
    is_failure = reported_run.state == Evaluation.STATE_FAILED
    # Only a success may replace the outputs of an incomplete run.
    final_states = RESULT_RUN_STATES if is_failure else FINISHED_RUN_STATES
    if run.state in final_states or run.imported:
        reported_run = _resolve_second_result(compiled_spec, run, reported_run)
    elif is_failure and 0 < metadata.attempt <= run.metadata.attempt:
        return None  # A late duplicate of the failure after which the run was retried.
    runs = screening.screen_runs(state, [reported_run])
    if not runs:
        return None
    change = Change([Event(evaluated=item) for item in runs], completed_jobs=[job])
    if state.progress.open <= 1 and state.progress.finished + 1 >= state.progress.budget:
        change.enqueued_jobs = get_post_run_jobs(state.id)
    return change


def _resolve_second_result(
    compiled_spec: CompiledSpec, run: Evaluation, reported_run: Evaluation
) -> Evaluation:
    """Return the result that counts, with a note on the other if the two differ."""
    outputs = reported_run.outputs
    result = {name: outputs[name] for name in compiled_spec.output_names if name in outputs}
    differences = describe_differences(run.outputs, result)
    if reported_run.state == Evaluation.STATE_FAILED:
        if run.state == Evaluation.STATE_FAILED:
            return run
        note = f"A second report was a failure, and is not used: {reported_run.failure[-200:]}"
        return screening.copy_run(run, [note])
    if run.state == Evaluation.STATE_FAILED and (differences or not screening.has_marker(run)):
        note = f"This result replaced an earlier failure: {run.failure[-200:]}"
        return screening.copy_run(reported_run, [note])
    if not differences:
        return run
    note = f"{screening.SECOND_RESULT_PREFIX}. It would change {', '.join(differences)}."
    return screening.copy_run(run, [f"{note} If it is the right one, correct the run."])


def _build_batch_change(
    state: SessionState, job: Job, batch: Batch, outputs: Table, failures: Mapping[int, str]
) -> Change:
    """Store the required outputs, with NaN in failed rows, and enqueue the suspended job."""
    compiled_spec, row_count = CompiledSpec.from_spec(state.spec), count_rows(batch.inputs)
    arrays = _decode_outputs(outputs, failures, row_count)
    errors = _find_invalid_rows(compiled_spec, table_to_arrays(batch.inputs), arrays)
    errors.update(failures)
    result = {name: np.full(row_count, np.nan) for name in compiled_spec.output_names}
    if valid_indices := [index for index in range(row_count) if index not in errors]:
        for name, array in result.items():
            array[valid_indices] = arrays[name][valid_indices]
    for index, error in screening.find_marker_failures(compiled_spec, result).items():
        errors[index] = error
        for array in result.values():
            array[index] = np.nan
    summary = BatchEvaluated(count=row_count, failed=len(errors))
    if errors:
        summary.last_failure = errors[max(errors)][-MAX_FAILURE_LENGTH:]
    return Change(
        [Event(batch_evaluated=summary)],
        blobs={
            get_batch_blob_name(job.name): None,
            get_result_blob_name(job): serialize_blob(arrays_to_table(result), BATCH_TTL_SECONDS),
        },
        enqueued_jobs=[Job(batch.queue, state.id, batch.job)],
        completed_jobs=[job],
    )


def _decode_outputs(outputs: Table, failures: Mapping[int, str], row_count: int) -> Arrays:
    if outputs.columns:
        actual_count = count_rows(outputs)
        message = f"must have one row for each of the lease's {row_count:,}, got {actual_count:,}"
        require_condition(actual_count == row_count, "outputs", message)
    last_index = max(failures, default=0)
    message = f"must have failures only at row indices below {row_count:,}, got {last_index:,}"
    require_condition(last_index < row_count, "outputs", message)
    return table_to_arrays(outputs)


def _find_invalid_rows(
    compiled_spec: CompiledSpec, inputs: Arrays, outputs: Arrays
) -> dict[int, str]:
    """Return, by row index, why a result is invalid although the simulator reported no failure."""
    row_count = len(next(iter(inputs.values())))
    columns = {name: array.tolist() for name, array in outputs.items()}
    errors = {}
    for index in range(row_count):
        row = {name: cells[index] for name, cells in columns.items()}
        if error := get_result_error(row, compiled_spec.output_names):
            errors[index] = error
    if len(errors) == row_count:  # An output may be missing, so formulas cannot be evaluated.
        return errors
    for name in compiled_spec.constant_names:
        if name in outputs:
            error = f"Formulas read {name} as the constant. For the output, write `{name}`."
            return dict.fromkeys(range(row_count), error)
    values = {name: outputs[name] for name in compiled_spec.output_names} | inputs
    for index, reason in compiled_spec.find_undefined_rows(values).items():
        errors.setdefault(index, f"For this result, {reason}.")
    return errors
