"""The job that selects the next runs of a slow simulator.

A point is a row of d + r values: the inputs of a run, followed by its conditions.
"""

import torch
from torch import Tensor

from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard_engine import acquisition
from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_store.evaluations.leases import get_requested_count
from steelyard_store.event_log.journal import Change
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import REQUESTED_COUNT_BLOB_NAME
from steelyard_store.jobs.keys import ProposalKey
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.specs.registry import validate_registry_names
from steelyard_store.v1.log_pb2 import Confirming, Event, Proposed
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.registry import build_registry_record
from steelyard_worker.conversion.spec import SpecEncoder
from steelyard_worker.jobs.posteriors import load_posteriors
from steelyard_worker.metrics import measure_phase
from steelyard_worker.sources.run_dataset import RunDataset, match_rows
from steelyard_worker.sources.runs import RunSource
from steelyard_worker.sources.study_message import build_study_message, is_study_outdated

RUN_ID_PREFIX = "run-"


def propose_runs(context: JobContext, key: ProposalKey) -> None:
    """Enqueue the runs that confirm a menu or, otherwise, as many as simulators have requested."""
    state = context.state
    validate_registry_names(state.spec, build_registry_record())
    dataset = RunSource(context).load_dataset()
    encoder = dataset.encoder
    open_runs = [run for run in state.evaluations.values() if run.state == run.STATE_OPEN]
    pending_points = RunDataset(encoder, open_runs, torch.device("cpu")).runs.points
    existing_points = torch.cat([dataset.runs.points.cpu(), pending_points])

    if state.pending_confirmations:
        points = _get_confirming_points(dataset, state.pending_confirmations[0], existing_points)
        _commit_proposal(context, dataset, points, Proposed(confirming=True))
        return

    run_count = min(get_requested_count(context.journal, state.id), state.remaining_run_budget)
    points, proposal = existing_points[:0], Proposed(exhausted=state.is_space_exhausted)
    if run_count:
        # The baseline runs first, because every query and menu is shown next to it.
        existing_inputs = existing_points[:, : encoder.problem.space.variable_count]
        baseline_inputs = remove_duplicate_rows(encoder.baseline_inputs, existing_inputs)
        points = _combine_with_scenarios(encoder, baseline_inputs, scenario_count=1)
        if len(points) < run_count:
            pending_points = torch.cat([pending_points, points])
            new_points = _select_points(context, dataset, pending_points, run_count - len(points))
            points = torch.cat([points, new_points])
        proposal.exhausted = len(points) < run_count
    if is_study_outdated(dataset, state, are_runs_pending=len(points) > 0):
        proposal.study.CopyFrom(build_study_message(dataset, state))
    elif not run_count:
        return
    _commit_proposal(context, dataset, points, proposal)


def _get_confirming_points(
    dataset: RunDataset, request: Confirming, existing_points: Tensor
) -> Tensor:
    """Return the points that give each design of `request` its `scenario_count` runs."""
    encoder = dataset.encoder
    inputs = encoder.encode_designs([design.inputs for design in request.designs])
    # The spec may have changed since the request.
    inputs = remove_duplicate_rows(inputs[encoder.variable_encoder.is_decodable(inputs)])
    if encoder.spec.uncertainties or not dataset.noisy_output_names:
        points = _combine_with_scenarios(encoder, inputs, request.scenario_count)
        return remove_duplicate_rows(points, existing_points)
    # Without uncertainties, `scenario_count` is the number of replicates.
    run_counts = [int(match_rows(existing_points, design).sum()) for design in inputs]
    missing_counts = request.scenario_count - torch.tensor(run_counts, dtype=torch.long)
    return inputs.repeat_interleave(missing_counts.clamp(min=0), 0)


def _select_points(
    context: JobContext, dataset: RunDataset, pending_points: Tensor, run_count: int
) -> Tensor:
    """Return up to `run_count` new points that maximize the acquisition function."""
    state = context.state
    surrogate = dataset.surrogate  # Fitted here, so that the fit is not timed as acquisition.
    acquisition_name = dataset.select_acquisition(state)
    with measure_phase("acquisition", dataset.runs.inputs.device):
        posteriors = []
        if acquisition.list_acquisitions()[acquisition_name].needs_utility:
            posteriors = load_posteriors(context, state.respondents)
        inputs, conditions = acquisition.propose_runs(
            dataset.encoder.problem,
            dataset.runs,
            pending_points,
            run_count,
            acquisition=acquisition_name,
            surrogate=surrogate,
            utility_posteriors=posteriors,
            risk_level=state.spec.preferences.risk_level or None,
        )
    return torch.cat([inputs, conditions], -1).cpu()


def _combine_with_scenarios(encoder: SpecEncoder, inputs: Tensor, scenario_count: int) -> Tensor:
    """Return the points (N × S, d + r) of each design in each scenario."""
    scenarios, _ = encoder.get_scenarios(scenario_count)
    repeated_inputs = inputs.repeat_interleave(len(scenarios), 0)
    return torch.cat([repeated_inputs, scenarios.repeat(len(inputs), 1)], -1)


def _commit_proposal(
    context: JobContext, dataset: RunDataset, points: Tensor, proposal: Proposed
) -> None:
    """Log `proposal` with one open run for each point, and enqueue the runs for simulators."""
    values = dataset.encoder.decode_points(points)

    def build_change(state: SessionState) -> Change:
        if _is_proposal_stale(context.state, state, dataset):
            return Change(enqueued_jobs=[context.job])
        event = Event(proposed=proposal)
        # Runs that were enqueued or retried meanwhile have used some of the budget.
        run_count = len(points) if proposal.confirming else state.remaining_run_budget
        # A fork has gaps in its numbers, where it omits the open runs of its source.
        numbers = (int(run_id.removeprefix(RUN_ID_PREFIX)) for run_id in state.proposal_revisions)
        first_number = max(numbers, default=0) + 1
        jobs = []
        for index in range(min(run_count, len(points))):
            run_id = f"{RUN_ID_PREFIX}{first_number + index}"
            inputs = dataset.encoder.build_input_map(values, index)
            event.proposed.evaluations.add(id=run_id, state=Evaluation.STATE_OPEN, inputs=inputs)
            jobs.append(create_evaluation_job(state.id, run_id))
        if state.pending_confirmations:
            jobs.append(context.job)
        return Change([event], {REQUESTED_COUNT_BLOB_NAME: None} if len(points) else {}, jobs)

    context.commit_change(build_change)


def _is_proposal_stale(
    initial_state: SessionState, latest_state: SessionState, dataset: RunDataset
) -> bool:
    """Return whether the spec or a run of `dataset` has changed. New runs do not count."""
    if latest_state.spec_revision != initial_state.spec_revision:
        return True
    return latest_state.run_revision != initial_state.run_revision and any(
        latest_state.evaluations[run.id] != run for run in dataset.evaluations
    )
