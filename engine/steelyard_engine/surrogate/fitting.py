"""The default surrogate: one calibrated, warped and bounded GP for each output."""

import math
from dataclasses import dataclass, field

from steelyard_engine.problem import Problem
from steelyard_engine.surrogate.config import DEFAULT_GP_CONFIG, GPConfig
from steelyard_engine.surrogate.failure_model import fit_failure_model
from steelyard_engine.surrogate.features import Features, encode_features
from steelyard_engine.surrogate.grid_posterior import GridPosterior
from steelyard_engine.surrogate.multi_output import MultiOutputSurrogate
from steelyard_engine.surrogate.noise import compare_replicates
from steelyard_engine.surrogate.output_data import Bounds, OutputData
from steelyard_engine.surrogate.output_transform import OutputBounds
from steelyard_engine.surrogate.protocol import Surrogate
from steelyard_engine.surrogate.runs import Runs
from steelyard_engine.surrogate.scheduled_fit import ScheduledFit, fit_on_schedule
from steelyard_engine.surrogate.warped_gp import WarpedGP


@dataclass(frozen=True)
class _FittedSurrogate(MultiOutputSurrogate):
    """A surrogate that keeps its `fits`, which were made with `config`, for the next one."""

    fits: tuple[ScheduledFit, ...] = field(kw_only=True)
    config: GPConfig = field(kw_only=True)


def fit_gp_surrogate(
    problem: Problem,
    runs: Runs,
    config: GPConfig = DEFAULT_GP_CONFIG,
    previous: Surrogate | None = None,
) -> MultiOutputSurrogate:
    """Return a surrogate with one GP for each output, fitted to the `runs` that have it."""
    train_runs = runs[~runs.failed]
    features = encode_features(problem, train_runs.inputs, train_runs.conditions)
    previous_fits = {}
    if isinstance(previous, _FittedSurrogate) and previous.config == config:
        previous_fits = dict(enumerate(previous.fits))
    probes, fits, models = _sample_probes(problem, train_runs, config), [], []
    for index, targets in enumerate(train_runs.outputs.T):
        declared_bounds = problem.get_output_bounds(index)
        data = OutputData(features, targets)[targets.isfinite()].infer_saturation(declared_bounds)
        fit = fit_on_schedule(data, config, previous_fits.get(index))
        bounds = _infer_bounds(fit, declared_bounds, probes, config)
        warp, is_noisy = fit.hyperparameters.warp, _detect_noise(fit, config)
        fits.append(fit)
        models.append(WarpedGP(fit.gp, warp, fit.noise_variance, bounds, is_noisy))
    failure_model = fit_failure_model(problem, runs)
    return _FittedSurrogate(
        problem, train_runs, tuple(models), failure_model, fits=tuple(fits), config=config
    )


def _detect_noise(fit: ScheduledFit, config: GPConfig) -> bool:
    """Replicates decide. Without any, noise must be evident in enough runs."""
    # Two runs at a saturation level agree even if the output is noisy.
    exact_data = fit.data[fit.data.censored_sides == 0]
    replicates_differ = compare_replicates(exact_data.points, exact_data.targets)
    if replicates_differ is not None:
        return replicates_differ
    return fit.hyperparameters.is_noise_evident and len(fit.data) >= config.min_noise_run_count


def _infer_bounds(
    fit: ScheduledFit, declared_bounds: Bounds, probes: Features, config: GPConfig
) -> OutputBounds:
    """Bound the output where it saturates, and keep the sign of one that never changed sign.

    The sign is not kept if a bound is declared on that side, or if the GP is certain of the other
    sign at one of the `probes`, as it is for a linear margin whose runs were all on one side.
    """
    (low, high), targets = fit.data.saturation, fit.data.targets
    low, high = max(low, declared_bounds[0]), min(high, declared_bounds[1])
    sign = 1 if targets.min() >= 0 else -1
    nearest = float((sign * targets).min())
    if nearest < 0 or math.isfinite(low if sign > 0 else high):
        return OutputBounds(low, high)
    posterior = GridPosterior.from_gp(fit.gp, probes)
    std = (posterior.compute_variance() + fit.gp.noise_variance).sqrt()
    limits = fit.hyperparameters.warp.from_latent(posterior.mean + sign * config.sign_z_score * std)
    if (sign * limits < 0).any():
        return OutputBounds(low, high)
    if not nearest:
        return OutputBounds(0.0, high) if sign > 0 else OutputBounds(low, 0.0)
    return OutputBounds(low, high, sign * config.sign_margin_fraction * nearest)


def _sample_probes(problem: Problem, runs: Runs, config: GPConfig) -> Features:
    """Return a grid of space-filling designs and scenarios."""
    designs = problem.filter_feasible_inputs(problem.space.sample_designs(config.probe_count, 0))
    scenarios, _ = problem.conditions.sample_scenarios(config.probe_scenario_count, 0)
    return encode_features(problem, designs.to(runs.inputs), scenarios.to(runs.inputs))
