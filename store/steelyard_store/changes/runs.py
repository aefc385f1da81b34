"""Excluding, including, correcting, retrying, enqueuing and canceling slow runs."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence

from google.protobuf.struct_pb2 import Value

from steelyard.errors import FailedPreconditionError, NotFoundError
from steelyard.v1 import changes_pb2 as pb
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard_store import limits
from steelyard_store.changes.descriptions import describe_run_ids
from steelyard_store.columns import (
    decode_value,
    encode_row,
    encode_values,
    stack_rows,
    validate_values,
)
from steelyard_store.evaluations import results, run_queue, screening
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.event_log.run_events import RESULT_RUN_STATES
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.sessions.policies import get_policy
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.designs import resolve_designs
from steelyard_store.specs.run_conflicts import find_run_conflict
from steelyard_store.specs.scenarios import sample_uncertainties
from steelyard_store.specs.validation import require_condition, require_known_names, require_value
from steelyard_store.v1.log_pb2 import Event, RunsChanged

ENQUEUED_RUN_PREFIX = "enqueued-"
# An uncertainty that the caller leaves open is drawn from this many equally likely levels.
SAMPLE_SIZE = limits.MAX_PREDICTED_DESIGNS

RunsRequest = (
    pb.ExcludeRunsRequest
    | pb.IncludeRunsRequest
    | pb.CorrectRunRequest
    | pb.RetryRunsRequest
    | pb.EnqueueRunsRequest
    | pb.CancelRunsRequest
)


def exclude_runs(journal: Journal, request: pb.ExcludeRunsRequest) -> pb.RunsChange:
    """Leave runs out of the surrogate and the menus."""
    require_condition(request.run_ids, "run_ids", "is empty. Name the runs to exclude")
    limits.check_request_limit(
        len(request.reason), limits.MAX_REASON_LENGTH, "characters", "reason"
    )

    def build_change(state: SessionState) -> Change:
        runs = _copy_runs(state, request.run_ids, RESULT_RUN_STATES, "has no result to exclude")
        for run in runs:
            run.excluded, run.exclusion_reason = True, request.reason
        ending = f": {request.reason}" if request.reason else "."
        return _build_result_change(state, runs, f"Excluded {describe_run_ids(runs)}{ending}")

    return _commit_request(journal, request, build_change)


def include_runs(journal: Journal, request: pb.IncludeRunsRequest) -> pb.RunsChange:
    """Use excluded runs again, even those with another model tag."""
    require_condition(request.run_ids, "run_ids", "is empty. Name the runs to include")

    def build_change(state: SessionState) -> Change:
        runs = _copy_runs(state, request.run_ids, RESULT_RUN_STATES, "has no result to include")
        for run in runs:
            _require_fit(state, run, "include")
            run.excluded, run.exclusion_reason = False, ""
        change = _build_result_change(state, runs, f"Included {describe_run_ids(runs)}.")
        change.events[0].runs_changed.action = RunsChanged.ACTION_INCLUDE
        return change

    return _commit_request(journal, request, build_change)


def correct_run(journal: Journal, request: pb.CorrectRunRequest) -> pb.RunsChange:
    """Replace values of a run that has a result. Valid outputs turn a failure into a success."""
    message = "and inputs are both empty. Give the values to replace"
    require_condition(request.inputs or request.outputs, "outputs", message)

    def build_change(state: SessionState) -> Change:
        [run] = _copy_runs(state, [request.run_id], RESULT_RUN_STATES, "has no result to correct")
        old_values = {**run.outputs, **run.inputs}
        _validate_correction(state, request)
        new_inputs, new_outputs = map(_normalize_values, (request.inputs, request.outputs))
        run.MergeFrom(Evaluation(inputs=new_inputs, outputs=new_outputs))
        new_values = new_outputs | new_inputs
        phrases = results.describe_differences(old_values, new_values)
        phrases += [
            f'"{name}", which was missing' for name in sorted(new_values.keys() - old_values)
        ]
        differences = ", ".join(phrases) or "no value"
        if request.outputs:  # The correction decides between the first result and a second one.
            prefix = screening.SECOND_RESULT_PREFIX
            run.notes[:] = [note for note in run.notes if not note.startswith(prefix)]
        run = screening.copy_run(run, [f"Corrected {differences}."])
        if request.outputs or run.state != Evaluation.STATE_FAILED:
            run = _reassess_run(CompiledSpec.from_spec(state.spec), run)
        screened_runs = {other.id: other for other in screening.screen_runs(state, [run])}
        run = screened_runs.pop(run.id, run)
        description = f"Corrected {run.id}: {differences}."
        return _build_result_change(state, [run, *screened_runs.values()], description)

    return _commit_request(journal, request, build_change)


def retry_runs(journal: Journal, request: pb.RetryRunsRequest) -> pb.RunsChange:
    """Queue failed runs again: by default all that are not excluded. Each keeps its budget slot."""

    def build_change(state: SessionState) -> Change:
        failed_state = Evaluation.STATE_FAILED
        run_ids = request.run_ids or [
            run.id for run in state.usable_runs if run.state == failed_state
        ]
        failed_runs = _copy_runs(state, run_ids, [failed_state], "has not failed")
        for run in failed_runs:
            _require_fit(state, run, "retry")
        runs = [run_queue.reopen_run(state, run) for run in failed_runs]
        description = f"Queued {describe_run_ids(runs)} again." if runs else ""
        return run_queue.build_enqueue_change(state.id, runs, description)

    return _commit_request(journal, request, build_change)


def enqueue_runs(journal: Journal, request: pb.EnqueueRunsRequest) -> pb.RunsChange:
    """Queue runs of the caller's designs. They extend the budget if it has no room for them."""

    def build_change(state: SessionState) -> Change:
        compiled_spec = CompiledSpec.from_spec(state.spec)
        designs = resolve_designs(compiled_spec, request.designs, SAMPLE_SIZE)
        run_count = len(state.evaluations) + len(designs)
        limits.check_session_limit(run_count, limits.MAX_TOTAL_RUNS, "runs in all")
        earlier_count = sum(run_id.startswith(ENQUEUED_RUN_PREFIX) for run_id in state.evaluations)
        names = compiled_spec.uncertainty_names
        scenarios = sample_uncertainties(compiled_spec, names, SAMPLE_SIZE, state.spec.seed)
        runs = [
            Evaluation(
                id=f"{ENQUEUED_RUN_PREFIX}{index + 1:04}",
                state=Evaluation.STATE_OPEN,
                inputs=encode_row(scenarios, index % SAMPLE_SIZE) | dict(design.inputs),
            )
            for index, design in enumerate(designs, earlier_count)
        ]
        return run_queue.build_enqueue_change(state.id, runs, f"Queued {describe_run_ids(runs)}.")

    return _commit_request(journal, request, build_change)


def cancel_runs(journal: Journal, request: pb.CancelRunsRequest) -> pb.RunsChange:
    """Withdraw queued or abandoned runs, by default all. A late result is still accepted."""

    def build_change(state: SessionState) -> Change:
        statuses = run_queue.load_job_statuses(journal, state.id)
        running_ids = {run_id for run_id, status in statuses.items() if status.is_leased}
        for run_id in running_ids.intersection(request.run_ids):
            raise FailedPreconditionError(
                f"{run_id} is running. Stop its simulator first, or exclude its result later."
            )
        open_ids = [run.id for run in run_queue.get_open_runs(state) if run.id not in running_ids]
        open_runs = _copy_runs(
            state, request.run_ids or open_ids, [Evaluation.STATE_OPEN], "is not queued"
        )
        runs = list(map(run_queue.withdraw_run, open_runs))
        description = f"Canceled {describe_run_ids(runs)}." if runs else ""
        return Change(
            [Event(runs_changed=RunsChanged(runs=runs), description=description)],
            completed_jobs=[create_evaluation_job(state.id, run.id) for run in runs],
        )

    return _commit_request(journal, request, build_change)


def _commit_request(
    journal: Journal, request: RunsRequest, build_change: Callable[[SessionState], Change]
) -> pb.RunsChange:
    def check_and_build(state: SessionState) -> Change:
        policy = get_policy(state)
        if not policy.has_individual_runs:
            raise FailedPreconditionError(
                f"Session {state.id} has {policy.description}. Only a slow simulator has runs."
            )
        return build_change(state)

    return journal.commit_idempotent(request.session_id, request, check_and_build, pb.RunsChange)


def _copy_runs(
    state: SessionState, run_ids: Sequence[str], allowed_states: Collection[int], problem: str
) -> list[Evaluation]:
    """Return a copy of each distinct run. `problem` describes one in another state."""
    runs = []
    for run_id in dict.fromkeys(run_ids):
        run = state.evaluations.get(run_id)
        if run is None:
            raise NotFoundError(f'Session {state.id} has no run "{run_id:.80}".', field="run_ids")
        if run.state not in allowed_states:
            state_name = Evaluation.State.Name(run.state).removeprefix("STATE_").lower()
            raise FailedPreconditionError(f'{run_id} {problem}: its state is "{state_name}".')
        runs.append(screening.copy_run(run))
    return runs


def _require_fit(state: SessionState, run: Evaluation, verb: str) -> None:
    """Updates do not check excluded runs, so one may lack an input or have a removed choice."""
    compiled_spec = CompiledSpec.from_spec(state.spec)
    problem = find_run_conflict(compiled_spec, run)
    missing_names = screening.find_missing_inputs(compiled_spec, run.inputs)
    if missing_names and run.state != Evaluation.STATE_INCOMPLETE:
        problem = f'It has no value for "{missing_names[0]}". Correct its inputs first.'
    if problem:
        raise FailedPreconditionError(f"Cannot {verb} {run.id}. {problem}")


def _build_result_change(
    state: SessionState, runs: Sequence[Evaluation], description: str
) -> Change:
    event = Event(runs_changed=RunsChanged(runs=runs), description=description)
    return Change([event], enqueued_jobs=results.get_post_run_jobs(state.id))


def _validate_correction(state: SessionState, request: pb.CorrectRunRequest) -> None:
    compiled_spec = CompiledSpec.from_spec(state.spec)
    require_known_names(request.inputs, compiled_spec.input_names, "variable", "inputs")
    validate_values(request.inputs, request.inputs, compiled_spec.get_choices_by_name(), "inputs")
    reported_names = {name for run in state.evaluations.values() for name in run.outputs}
    known_names = sorted(reported_names.union(compiled_spec.output_names))
    require_known_names(request.outputs, known_names, "output", "outputs")
    for name, cell in request.outputs.items():
        value = decode_value(cell)
        is_required = name in compiled_spec.output_names
        is_valid = not is_required if isinstance(value, str) else math.isfinite(value)
        require_value(is_valid, "outputs", "finite numbers", f'{value!r:.80} for "{name}"')


def _normalize_values(values: Mapping[str, Value]) -> dict[str, Value]:
    return encode_values((name, decode_value(value)) for name, value in values.items())


def _reassess_run(compiled_spec: CompiledSpec, run: Evaluation) -> Evaluation:
    """Return the corrected run as a success, or raise an error if its result is invalid."""
    if run.state == Evaluation.STATE_INCOMPLETE and not screening.is_complete(compiled_spec, run):
        return run
    for name in screening.find_missing_inputs(compiled_spec, run.inputs):
        raise FailedPreconditionError(f'The correction leaves {run.id} without the input "{name}".')
    outputs = stack_rows([run.outputs], run.outputs)
    finished_run = results.build_finished_run(compiled_spec, run, outputs, None)
    if finished_run.state == Evaluation.STATE_FAILED:
        raise FailedPreconditionError(
            f"The correction leaves {run.id} without a valid result. {finished_run.failure}"
        )
    return finished_run
