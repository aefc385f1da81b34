"""Censored observations (a Tobit likelihood), by expectation propagation (EP).

An output that saturates, such as the hours of overheating, is modeled as a smooth latent function
that is clamped to a bound. A run at the bound says only that the latent value lies beyond it. EP
replaces each such run by a normal pseudo-observation (Rasmussen and Williams, section 3.6).
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.numerics.linalg import compute_cholesky, solve_lower_triangular


@dataclass(frozen=True)
class EPConfig:
    """Variances are relative to the prior variance.

    Only the `max_site_count` censored runs that the other runs explain least are used. The unknown
    constant mean is a vague prior with `mean_variance`.
    """

    sweep_count: int = 12
    step_size: float = 0.4
    max_site_count: int = 512
    max_site_variance: float = 1e4
    mean_variance: float = 100.0


DEFAULT_EP_CONFIG = EPConfig()


@dataclass(frozen=True)
class Sites:
    """Pseudo-observations: each latent target plus `offsets` (n,), with extra `variances` (n,).

    Both are zero for a run that is not censored.
    """

    offsets: Tensor
    variances: Tensor


def fit_sites(
    covariance: Tensor,
    targets: Tensor,
    sides: Tensor,
    initial_sites: Sites | None = None,
    config: EPConfig = DEFAULT_EP_CONFIG,
) -> Sites:
    """Return the sites of latent `targets` (n,) whose prior has `covariance` (n, n), with noise.

    `sides` (n,) is -1 where the true value is at most the target, +1 where it is at least the
    target, and 0 where it equals the target.
    """
    prior_variance = float(covariance[0, 0])
    max_variance = config.max_site_variance * prior_variance
    indices, mean, covariance = _condition_on_exact_targets(
        covariance + config.mean_variance * prior_variance, targets, sides, config.max_site_count
    )
    # From here on, each value is the signed distance beyond its bound, and is known to be positive.
    signs = sides[indices]
    mean, covariance = signs * (mean - targets[indices]), covariance * torch.outer(signs, signs)
    values = torch.full_like(mean, math.sqrt(prior_variance))
    variances = torch.full_like(mean, prior_variance)
    if initial_sites is not None:
        values, variances = signs * initial_sites.offsets[indices], initial_sites.variances[indices]

    for _ in range(config.sweep_count):
        precision = torch.cholesky_inverse(compute_cholesky(covariance + variances.diag()))
        leave_one_out_variances = 1 / precision.diagonal()
        cavity_mean = values - precision @ (values - mean) * leave_one_out_variances
        cavity_variance = (leave_one_out_variances - variances).clamp(min=1e-11 * prior_variance)
        new_values, new_variances = match_positive_part(cavity_mean, cavity_variance)
        # Parallel updates of correlated sites oscillate, so the natural parameters are damped.
        old_weights = (1 - config.step_size) / variances
        new_weights = config.step_size / new_variances.clamp(max=max_variance)
        variances = 1 / (old_weights + new_weights)
        values = (old_weights * values + new_weights * new_values) * variances

    offsets = torch.zeros_like(targets).index_put((indices,), signs * values)
    return Sites(offsets, (max_variance * sides.abs()).index_put((indices,), variances))


def match_positive_part(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the value and variance of the normal observation that is equivalent to Y > 0.

    It gives Y ~ N(`mean`, `variance`) the first two moments of its truncation to positive values.
    """
    std = variance.sqrt()
    z = (mean / std).clamp(min=-100)
    hazard = math.sqrt(2 / math.pi) / torch.special.erfcx(-z.clamp(max=20) / math.sqrt(2))
    removed_fraction = hazard * (hazard + z)
    return mean + std / (hazard + z), variance * (1 / removed_fraction - 1)


def _condition_on_exact_targets(
    covariance: Tensor, targets: Tensor, sides: Tensor, max_count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the indices (c,) of up to `max_count` censored runs, their mean and covariance."""
    is_exact, indices = sides == 0, sides.nonzero()[:, 0]
    exact_rows = covariance[is_exact]
    cholesky = compute_cholesky(exact_rows[:, is_exact])
    whitened = solve_lower_triangular(cholesky, exact_rows[:, indices])
    mean = (whitened.T @ solve_lower_triangular(cholesky, targets[is_exact, None]))[:, 0]
    if len(indices) > max_count:
        variance = (covariance.diagonal()[indices] - whitened.square().sum(0)).clamp(min=1e-300)
        margins = sides[indices] * (mean - targets[indices]) / variance.sqrt()
        kept = margins.argsort(stable=True)[:max_count]
        indices, mean, whitened = indices[kept], mean[kept], whitened[:, kept]
    return indices, mean, covariance[indices][:, indices] - whitened.T @ whitened
