"""Intervals for the robustness measures: posterior uncertainty, and scenario sampling error.

Each kind holds the other source of error fixed. Neither describes the variation of the outcomes
over scenarios; the worst case, CVaR and VaR do.
"""

from dataclasses import dataclass, replace
from operator import itemgetter

import torch
from torch import Tensor

from steelyard_engine.numerics.devices import get_execution_profile
from steelyard_engine.numerics.intervals import compute_prediction_interval
from steelyard_engine.numerics.padding import split_range
from steelyard_engine.robustness.analysis import RobustnessAnalysis
from steelyard_engine.robustness.measures import Measures, ScenarioMetrics
from steelyard_engine.robustness.progress import Progress, ProgressCallback
from steelyard_engine.surrogate import Surrogate


@dataclass(frozen=True)
class MeasureIntervals:
    """Central 90% intervals that contain the estimate. Row i is for `design_indices[i]`."""

    design_indices: Tensor
    low: Measures
    high: Measures


def compute_posterior_intervals(
    analysis: RobustnessAnalysis,
    design_indices: Tensor,
    surrogate: Surrogate,
    designs: Tensor,
    scenarios: Tensor,
    seed: int,
    sample_count: int = 20,
    *,
    report_progress: ProgressCallback | None = None,
) -> MeasureIntervals:
    """Return credible intervals from joint posterior samples of `surrogate`.

    `analysis` must be that of `surrogate.predict_outcomes(designs, scenarios)`.
    """
    evaluator, scenarios = analysis.evaluator, scenarios.to(designs)[analysis.scenario_indices]
    samples, progress, remaining_count = [], Progress(report_progress), sample_count
    for outputs in surrogate.sample_outputs(designs, scenarios, sample_count, seed):
        block_progress, progress = progress.split_range(len(outputs) / remaining_count)
        remaining_count -= len(outputs)
        # Each scenario of each sample has its own front, so the samples join the scenario axis.
        outcomes, violation = (
            part.to(analysis.weights).transpose(0, 1).flatten(1, 2)
            for part in surrogate.compute_outcomes(designs, scenarios, outputs)
        )
        metrics = evaluator.compute_scenario_metrics(
            outcomes, violation, design_indices, block_progress
        )
        samples.append(_compute_sample_measures(analysis, metrics))
    return _summarize_samples(analysis, design_indices, samples)


def compute_bootstrap_intervals(
    analysis: RobustnessAnalysis,
    design_indices: Tensor,
    seed: int,
    sample_count: int = 40,
    *,
    report_progress: ProgressCallback | None = None,
) -> MeasureIntervals:
    """Return confidence intervals from bootstrap resamples of the scenarios, drawn by weight.

    The bootstrap assumes independent scenarios, so it overstates the error of a Sobol sample.
    """
    weights, generator = analysis.weights, torch.Generator().manual_seed(seed)
    resamples = (
        weights.cpu()
        .expand(sample_count, -1)
        .multinomial(len(weights), replacement=True, generator=generator)
    )
    resamples, metrics = (
        resamples.to(weights.device),
        analysis.metrics.map_fields(itemgetter(design_indices)),
    )
    step_size = get_execution_profile(weights).step_size // metrics.outcomes.numel()
    uniform = replace(analysis, weights=torch.full_like(weights, 1 / len(weights)))
    samples = []
    for step in Progress(report_progress).track_steps(split_range(sample_count, step_size)):
        resampled = metrics.map_fields(itemgetter((slice(None), resamples[step].flatten())))
        samples.append(_compute_sample_measures(uniform, resampled))
    return _summarize_samples(analysis, design_indices, samples)


def _compute_sample_measures(analysis: RobustnessAnalysis, metrics: ScenarioMetrics) -> Measures:
    """Return the measures (K × n, ...) of `metrics` (n, K × S), which hold K samples."""
    weights = analysis.weights
    by_sample = metrics.map_fields(
        lambda field: field.unflatten(1, (-1, len(weights))).transpose(0, 1).flatten(0, 1)
    )
    return analysis.evaluator.compute_measures(by_sample, weights)


def _summarize_samples(
    analysis: RobustnessAnalysis, design_indices: Tensor, samples: list[Measures]
) -> MeasureIntervals:
    low, high = {}, {}
    for name, estimates in vars(analysis.measures).items():
        values = torch.cat([getattr(sample, name) for sample in samples])
        low[name], high[name] = compute_prediction_interval(
            values.unflatten(0, (-1, len(design_indices))), estimates[design_indices]
        )
    return MeasureIntervals(design_indices, Measures(**low), Measures(**high))
