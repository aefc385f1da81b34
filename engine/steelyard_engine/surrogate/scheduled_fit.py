"""The calibrated posterior of one output, with hyperparameters that are refitted on a schedule.

The schedule depends only on the data, so an earlier fit is a cache that never changes the result.
"""

import math
from dataclasses import dataclass, replace

from steelyard_engine.surrogate.calibration import compute_calibration_factor
from steelyard_engine.surrogate.config import GPConfig
from steelyard_engine.surrogate.exact_gp import ExactGP
from steelyard_engine.surrogate.hyperparameters import Hyperparameters, fit_hyperparameters
from steelyard_engine.surrogate.output_data import OutputData

# Leave-one-out errors cost O(n) each for the last runs, and O(n²) for the first.
_MAX_CALIBRATION_RUN_COUNT = 1024


@dataclass(frozen=True)
class ScheduledFit:
    """`gp` is the latent posterior given all of `data`.

    The hyperparameters, the calibration and the uncalibrated `noise_variance` come from its first
    `fit_run_count` runs.
    """

    data: OutputData
    fit_run_count: int
    hyperparameters: Hyperparameters
    noise_variance: float
    gp: ExactGP


def fit_on_schedule(
    data: OutputData, config: GPConfig, previous: ScheduledFit | None = None
) -> ScheduledFit:
    """Return the fit of `data`, reusing whatever still applies of `previous`."""
    prefix = data[: get_scheduled_run_count(len(data), config)]
    if prefix.targets.min() == prefix.targets.max():
        prefix = data
    fit = previous
    if fit is None or fit.fit_run_count != len(prefix) or not data.starts_with(fit.data):
        fit = _fit_all_runs(prefix, config)
    if len(fit.data) == len(data):
        return fit
    latent = fit.hyperparameters.warp.to_latent(data.targets)
    if not latent.isfinite().all():  # A later value lies outside the domain of the warp.
        return _fit_all_runs(data, config)
    if data.censored_sides.any():
        gp = replace(_build_gp(data, fit.hyperparameters), prior_std=fit.gp.prior_std)
    else:
        start = len(fit.data)
        gp = fit.gp.condition_on_observations(data[start:].features, latent[start:])
    return replace(fit, data=data, gp=gp)


def get_scheduled_run_count(run_count: int, config: GPConfig) -> int:
    """Return how many of the first runs determine the hyperparameters after `run_count` runs."""
    count = min(run_count, config.min_schedule_run_count)
    while (next_count := math.floor(count * config.schedule_growth_factor) + 1) <= run_count:
        count = next_count
    return count


def _fit_all_runs(data: OutputData, config: GPConfig) -> ScheduledFit:
    hyperparameters = fit_hyperparameters(data, config)
    gp, start = _build_gp(data, hyperparameters), max(0, len(data) - _MAX_CALIBRATION_RUN_COUNT)
    mean, std = gp.predict_leave_one_out(start)
    z_scores = ((gp.train_targets[start:] - mean) / std)[data.censored_sides[start:] == 0]
    factor = compute_calibration_factor(z_scores, hyperparameters.leverage)
    calibrated_gp = replace(gp, prior_std=factor * gp.prior_std)
    return ScheduledFit(data, len(data), hyperparameters, gp.noise_variance, calibrated_gp)


def _build_gp(data: OutputData, hyperparameters: Hyperparameters) -> ExactGP:
    kernel, latent = hyperparameters.kernel, hyperparameters.warp.to_latent(data.targets)
    sites, std = hyperparameters.fit_sites(data), hyperparameters.censored_std
    if sites is None:
        return ExactGP.from_training_data(kernel, data.features, latent)
    targets, variances = latent + sites.offsets, sites.variances / std**2
    gp = ExactGP.from_training_data(kernel, data.features, targets, variances)
    return replace(gp, prior_std=std)
