"""Analyses, predictions and sensitivity indices from formulas or a fast simulator."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from steelyard.errors import FailedPreconditionError
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.session_pb2 import Design
from steelyard_engine import guidance
from steelyard_engine.acquisition.initial_design import (
    get_initial_run_count,
    sample_space_filling_runs,
)
from steelyard_engine.search.simulation import Simulation
from steelyard_engine.surrogate import Runs, can_fit_surrogate, fit_surrogate
from steelyard_store.backends.contract import Blob
from steelyard_store.event_log.journal import compute_digest
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import BATCH_TTL_SECONDS
from steelyard_worker.context import JobContext
from steelyard_worker.conversion import summaries
from steelyard_worker.conversion.spec import SpecEncoder
from steelyard_worker.sources import analysis_grid
from steelyard_worker.sources.analysis_grid import AnalysisGrid
from steelyard_worker.sources.design_groups import group_designs
from steelyard_worker.sources.search_archive import (
    SearchArchive,
    create_estimator,
    get_scenario_count,
)

MAX_ARCHIVE_DESIGNS_IN_ANALYSIS = 256
# The outputs of a larger grid are not stored, because they would fill the session's quota.
MAX_STORED_OUTPUT_COUNT = 2**21
# The evaluations of each design whose outcomes a noisy simulator predicts.
NOISY_PREDICTION_ROW_COUNT = 256
# Sensitivity indices come from a surrogate of this many evaluations if the simulator is noisy, or
# if direct sampling would take more than `MAX_SENSITIVITY_BUDGET_FRACTION` of the remaining budget.
SENSITIVITY_RUN_COUNT = 256
MAX_SENSITIVITY_BUDGET_FRACTION = 0.25


def evaluate_grid(
    context: JobContext, archive: SearchArchive, options: AnalysisOptions
) -> Simulation[AnalysisGrid]:
    """Return the grid of an analysis."""
    encoder = archive.encoder
    known_inputs = archive.split_designs()[0].inputs[:MAX_ARCHIVE_DESIGNS_IN_ANALYSIS]
    if encoder.problem.space.variable_count <= analysis_grid.MAX_SPACE_FILLING_VARIABLES:
        known_inputs = known_inputs[:0]
    evaluate_formulas = None if encoder.output_encoder.names else encoder.compute_grid_outcomes
    inputs = analysis_grid.select_analysis_designs(
        encoder, known_inputs, options, evaluate_formulas
    )
    if evaluate_formulas:
        scenarios, weights = analysis_grid.get_analysis_scenarios(encoder, options)
        results = analysis_grid.evaluate_in_blocks(
            evaluate_formulas, inputs, scenarios, len(encoder.spec.objectives)
        )
        return AnalysisGrid.from_results(encoder, inputs, results, weights, evaluate_formulas)

    scenarios, weights = encoder.get_scenarios(options.scenario_count)
    if archive.is_noisy:
        # Noise is one more uncertainty, whose scenarios are replicates.
        replicate_count = options.scenario_count // len(scenarios)
        scenarios = scenarios.repeat(replicate_count, 1)
        weights = weights.repeat(replicate_count) / replicate_count
    scenario_sets = [scenarios, analysis_grid.encode_conditions(encoder, options)]
    outputs, blobs = yield from _load_or_simulate_outputs(context, encoder, inputs, scenario_sets)
    results = encoder.compute_grid_outcomes(inputs, torch.cat(scenario_sets), outputs)
    grid = AnalysisGrid.from_results(encoder, inputs, results, weights)
    return replace(grid, is_noisy=archive.is_noisy, reusable_blobs=blobs)


def evaluate_designs(
    context: JobContext, archive: SearchArchive, designs: Sequence[Design]
) -> Simulation[dict[int, Design]]:
    """Return the message of each of `designs` by its index, with intervals if there is noise."""
    encoder, messages = archive.encoder, {}
    groups = group_designs(encoder, designs, get_scenario_count(encoder))
    replicate_counts = [
        NOISY_PREDICTION_ROW_COUNT // len(group.scenarios) if archive.is_noisy else 1
        for group in groups
    ]
    row_count = sum(
        len(group.inputs) * len(group.scenarios) * replicate_count
        for group, replicate_count in zip(groups, replicate_counts, strict=True)
    )
    budget = _require_budget(context.state, row_count, "This prediction", "send fewer designs")
    for group, replicate_count in zip(groups, replicate_counts, strict=True):
        estimator = create_estimator(encoder, budget, (group.scenarios, group.weights))
        estimates = yield from estimator.replicate_designs(group.inputs, replicate_count)
        budget = estimator.simulator.remaining_budget
        for row, index in enumerate(group.indices):
            messages[index] = summaries.build_design_message(encoder, estimates, row)
    return messages


def compute_sensitivity_indices(
    context: JobContext, archive: SearchArchive
) -> Simulation[Sequence[Tensor]]:
    """Return the total Sobol indices (d + r, m), with their intervals."""
    encoder, problem, state = archive.encoder, archive.encoder.problem, context.state
    inputs, conditions = guidance.sample_sobol_points(problem, problem.seed)
    max_row_count = MAX_SENSITIVITY_BUDGET_FRACTION * _get_remaining_budget(state)
    if not archive.is_noisy and len(inputs) <= max_row_count:
        runs = yield from _simulate_points(encoder, state, torch.cat([inputs, conditions], -1))
        outcomes, _ = problem.compute_outcomes(inputs, conditions, runs.outputs)
        outcomes = outcomes.masked_fill(~runs.succeeded[:, None], torch.nan)
        return guidance.estimate_sobol_indices(problem, outcomes, problem.seed)

    run_count = int(min(SENSITIVITY_RUN_COUNT, _get_remaining_budget(state)))
    run_count = max(run_count, 2 * get_initial_run_count(problem))
    _require_budget(state, run_count, "A sensitivity analysis")
    no_points = torch.cat([inputs[:0], conditions[:0]], -1)
    points = sample_space_filling_runs(problem, no_points, run_count)
    runs = yield from _simulate_points(encoder, state, points)
    if not can_fit_surrogate(runs):
        raise FailedPreconditionError(
            f"A sensitivity analysis needs evaluations that succeed, but {int(runs.failed.sum())} "
            f"of {len(runs)} failed. Fix the simulator."
        )
    return guidance.compute_surrogate_sobol_indices(fit_surrogate(problem, runs), problem.seed)


def _simulate_points(encoder: SpecEncoder, state: SessionState, points: Tensor) -> Simulation[Runs]:
    """Return the runs at `points` (n, d + r)."""
    estimator = create_estimator(encoder, _get_remaining_budget(state))
    # Each point includes its conditions, so the grid has one scenario without columns.
    outputs = yield from estimator.simulate_grid(points, points.new_zeros(1, 0))
    inputs, conditions = points.tensor_split([encoder.problem.space.variable_count], -1)
    return Runs(inputs, conditions, outputs[:, 0])


def _load_or_simulate_outputs(
    context: JobContext, encoder: SpecEncoder, inputs: Tensor, scenario_sets: Sequence[Tensor]
) -> Simulation[tuple[Tensor, dict[str, Blob | None]]]:
    """Return the outputs (N, S, p) in all `scenario_sets`, and the blobs of the new outputs."""
    state, output_count = context.state, len(encoder.output_encoder.names)
    outputs_by_index, missing_blob_names = {}, {}
    for index, scenarios in enumerate(scenario_sets):
        version = f"{state.search_space_revision} {len(scenarios)}"
        digest = compute_digest(inputs.numpy().tobytes(), scenarios.numpy().tobytes(), version)
        blob_name = f"outputs/{digest}"
        if data := context.journal.store.read_blob(state.id, blob_name):
            values = torch.from_numpy(np.frombuffer(data, "<f8").astype(np.float64))
            outputs_by_index[index] = values.view(len(inputs), len(scenarios), output_count)
        else:
            missing_blob_names[index] = blob_name

    row_count = len(inputs) * sum(len(scenario_sets[index]) for index in missing_blob_names)
    remedy = "lower design_count or scenario_count"
    estimator = create_estimator(
        encoder, _require_budget(state, row_count, "This analysis", remedy)
    )
    blobs: dict[str, Blob | None] = {}
    for index, blob_name in missing_blob_names.items():
        outputs = yield from estimator.simulate_grid(inputs, scenario_sets[index])
        outputs_by_index[index] = outputs
        if outputs.isfinite().any() and outputs.numel() <= MAX_STORED_OUTPUT_COUNT:
            blobs[blob_name] = Blob(outputs.numpy().astype("<f8").tobytes(), BATCH_TTL_SECONDS)
    return torch.cat([outputs_by_index[index] for index in range(len(scenario_sets))], 1), blobs


def _get_remaining_budget(state: SessionState) -> float:
    progress = state.progress
    return max(progress.budget - progress.finished, 0) if progress.HasField("budget") else math.inf


def _require_budget(state: SessionState, row_count: int, subject: str, remedy: str = "") -> float:
    """Return the remaining budget, after checking that it covers `row_count` evaluations."""
    remaining_budget, progress = _get_remaining_budget(state), state.progress
    if row_count > remaining_budget:
        alternative = f", or {remedy}" if remedy else ""
        raise FailedPreconditionError(
            f"{subject} needs {row_count:,} evaluations, but {progress.finished:,} of the budget "
            f"of {progress.budget:,} are spent. Raise simulator.budget{alternative}."
        )
    return remaining_budget
