"""The outcomes of a slow simulator's designs: measured, denoised or predicted."""

from dataclasses import replace

import torch
from torch import Tensor

from steelyard.v1.session_pb2 import Design
from steelyard_engine import guidance
from steelyard_engine.designs import Designs
from steelyard_engine.numerics.duplicates import group_duplicate_rows
from steelyard_engine.risk.verification import needs_verification, verify_chance_constraint
from steelyard_engine.surrogate import Runs, Surrogate
from steelyard_worker.conversion import summaries
from steelyard_worker.conversion.spec import SpecEncoder


def summarize_runs(encoder: SpecEncoder, runs: Runs) -> Designs:
    """Return the mean of each design's successful `runs`, in a study without uncertainties."""
    first_indices, group_indices = group_duplicate_rows(runs.inputs)
    inputs, first_outputs = runs.inputs[first_indices], runs.outputs[first_indices]
    # Averaging the differences from the first run leaves equal results without rounding error.
    differences = runs.outputs - first_outputs[group_indices]
    sums = torch.zeros_like(first_outputs).index_add_(0, group_indices, differences)
    outputs = (first_outputs + sums / group_indices.bincount()[:, None])[:, None]
    results = encoder.compute_grid_outcomes(inputs, runs.conditions.new_zeros(1, 0), outputs)
    return summaries.summarize_scenarios(encoder, inputs, results, outputs, inputs.new_ones(1))


def denoise_summaries(encoder: SpecEncoder, surrogate: Surrogate, measured: Designs) -> Designs:
    """Return the result of `summarize_runs` with posterior means, and their intervals."""
    device = surrogate.runs.inputs.device
    inputs, outputs = measured.inputs, summaries.get_mean_outputs(encoder, measured)
    estimate = guidance.estimate_noisy_designs(
        surrogate, inputs.to(device), outputs.to(device), encoder.spec.seed
    )
    means, lows, highs = estimate.outcomes
    columns = torch.cat([*[means] * len(summaries.STATISTICS), estimate.outputs], -1)
    denoised = Designs(inputs, columns.cpu(), estimate.violation.cpu())
    return summaries.append_interval_columns(encoder, denoised, torch.stack([lows, highs], -1))


def predict_summaries(
    encoder: SpecEncoder, surrogate: Surrogate, inputs: Tensor, scenarios: Tensor, weights: Tensor
) -> tuple[Designs, Tensor]:
    """Return the predicted summaries of `inputs` (N, d), and their outcomes (N, S, m)."""
    outputs = surrogate.predict_mean(inputs, scenarios)
    results = surrogate.compute_outcomes(inputs, scenarios, outputs)
    return summaries.summarize_scenarios(encoder, inputs, results, outputs, weights), results[0]


def verify_summaries(surrogate: Surrogate, designs: Designs, scenario_count: int) -> Designs:
    """Return `designs` with the violation of the chance constraint in fresh scenarios."""
    if not needs_verification(surrogate.problem, scenario_count):
        return designs
    inputs = designs.inputs.to(surrogate.runs.inputs)
    violation = verify_chance_constraint(surrogate.problem, surrogate.predict_outcomes, inputs)
    return replace(designs, violation=violation.cpu().masked_fill(designs.failed, torch.nan))


def build_interval_annotations(
    encoder: SpecEncoder, surrogate: Surrogate, designs: Designs, scenarios: Tensor, weights: Tensor
) -> list[Design]:
    """Return messages with the surrogate's interval of each mean of the predicted `designs`."""
    names, means = (
        encoder.compiled_spec.objective_names,
        encoder.problem.get_objective_values(designs),
    )
    inputs = designs.inputs.to(scenarios)
    lows, highs = guidance.mean_intervals(surrogate, inputs, scenarios, weights, encoder.spec.seed)
    # The samples of an exact formula differ from its mean by rounding errors.
    predicted_names = encoder.find_dependent_objectives(encoder.output_encoder.names)
    is_predicted = torch.tensor([name in predicted_names for name in names])
    lows = lows.cpu().minimum(means).where(is_predicted, means)
    highs = highs.cpu().maximum(means).where(is_predicted, means)
    return [
        Design(intervals=summaries.build_intervals(names, low, high))
        for low, high in zip(lows, highs, strict=True)
    ]
