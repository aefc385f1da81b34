"""Maximum a posteriori (MAP) hyperparameters of the candidate kernels, and the choice of one."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from steelyard_engine.numerics.duplicates import group_duplicate_rows
from steelyard_engine.surrogate.censoring import Sites, fit_sites
from steelyard_engine.surrogate.config import GPConfig, KernelCandidate
from steelyard_engine.surrogate.kernel import ProductKernel
from steelyard_engine.surrogate.marginal_likelihood import Array, MarginalLikelihood
from steelyard_engine.surrogate.output_data import OutputData
from steelyard_engine.surrogate.output_transform import LogWarp

# A line search can step this far into the prior's tail, where the likelihood would overflow.
_MAX_PRIOR_PENALTY = 5e3
# The Fisher information needs an n × n matrix for each parameter. This limits their total size.
_MAX_DERIVATIVE_SIZE = 2**25


@dataclass(frozen=True)
class Hyperparameters:
    """The kernel and the warp of one output.

    Attributes:
        censored_std: The latent prior std, which applies only if the output is censored.
        leverage: See `compute_calibration_factor`.
        is_noise_evident: Whether every candidate kernel, even the roughest, needs noise.
    """

    kernel: ProductKernel
    warp: LogWarp
    censored_std: float
    leverage: float = 0.0
    is_noise_evident: bool = False

    def fit_sites(self, data: OutputData, initial_sites: Sites | None = None) -> Sites | None:
        """Return the pseudo-observations of the censored runs, or None if there is none."""
        sides = data.censored_sides
        if not sides.any():
            return None
        embeddings = self.kernel.embed_features(data.features)
        correlation = self.kernel.compute_correlation(embeddings, embeddings)
        covariance = correlation.fill_diagonal_(1 + self.kernel.nugget).mul_(self.censored_std**2)
        return fit_sites(covariance, self.warp.to_latent(data.targets), sides, initial_sites)


class _NormalPrior(NamedTuple):
    """The prior of the parameter vector. The optimizer works on its z-scores."""

    mean: Array
    cholesky: Array


class _CandidateFit(NamedTuple):
    """A lower `loss` is better. `error` is relative to the std of the latent targets."""

    hyperparameters: Hyperparameters
    loss: float
    error: float


def fit_hyperparameters(data: OutputData, config: GPConfig) -> Hyperparameters:
    """Return the MAP hyperparameters of the candidate kernel that predicts `data` best."""
    low, high = data.points.aminmax(dim=0)
    affordable_count = math.isqrt(_MAX_DERIVATIVE_SIZE // (3 * len(low) + 3))
    subset = _select_fit_runs(data, min(config.max_fit_run_count, affordable_count))
    fits: list[_CandidateFit] = []
    for candidate in config.candidates:
        is_unneeded = any(fit.error < candidate.min_error for fit in fits)
        if is_unneeded or len(data) < candidate.min_run_count:
            continue
        likelihood = MarginalLikelihood(
            subset.features,
            subset.targets,
            low.clamp(max=0),
            high.clamp(min=1),
            LogWarp.from_range(data.targets),
            candidate.family,
            candidate.degree,
        )
        prior = _build_prior(len(low), candidate, config)
        if subset.targets.min() == subset.targets.max():
            return _unpack_parameters(likelihood, prior.mean)
        likelihood, parameters = _find_map(likelihood, subset, prior, candidate, config)
        fits.append(_assess_fit(likelihood, subset, prior, parameters, config))
    is_noise_evident = all(fit.hyperparameters.is_noise_evident for fit in fits)
    best = min(fits, key=lambda fit: fit.loss).hyperparameters
    return replace(best, is_noise_evident=is_noise_evident)


def _select_fit_runs(data: OutputData, max_count: int) -> OutputData:
    """Return up to `max_count` runs, without exact repeats, which would force a zero nugget."""
    indices, _ = group_duplicate_rows(torch.cat([data.points, data.targets[:, None]], 1))
    if len(indices) <= max_count:
        return data[indices.sort().values]
    generator = torch.Generator().manual_seed(0)
    indices = indices[torch.randperm(len(indices), generator=generator).to(indices.device)]
    # The values of a mostly censored output are in few runs, so those get half of the subset.
    is_exact = data.censored_sides[indices] == 0
    has_priority = is_exact & (is_exact.cumsum(0) <= max_count // 2)
    return data[torch.cat([indices[has_priority], indices[~has_priority]])[:max_count]]


def _find_map(
    likelihood: MarginalLikelihood,
    data: OutputData,
    prior: _NormalPrior,
    candidate: KernelCandidate,
    config: GPConfig,
) -> tuple[MarginalLikelihood, Array]:
    """Return the MAP parameters. For censored data, alternate between them and the sites."""
    parameters = prior.mean.copy()
    parameters[: len(likelihood.low)] += math.log(candidate.initial_amplitude_factor)
    parameters[-2] = math.log(candidate.initial_nugget)
    if not data.censored_sides.any():
        return likelihood, _maximize_posterior(likelihood, prior, parameters, config)
    evaluation_count = config.max_evaluation_count // config.censored_round_count
    round_config = replace(config, max_evaluation_count=evaluation_count)
    for round_index in range(config.censored_round_count + 1):
        if round_index:
            parameters = _maximize_posterior(likelihood, prior, parameters, round_config)
        sites = _unpack_parameters(likelihood, parameters).fit_sites(data, likelihood.sites)
        likelihood = replace(likelihood, sites=sites)
    return likelihood, parameters


def _maximize_posterior(
    likelihood: MarginalLikelihood, prior: _NormalPrior, start: Array, config: GPConfig
) -> Array:
    """Return the parameters at which L-BFGS-B stops."""

    @torch.inference_mode()
    def compute_loss(z_scores: Array) -> tuple[float, Array]:
        penalty = float(z_scores @ z_scores) / 2
        if penalty > _MAX_PRIOR_PENALTY:
            return penalty, z_scores
        parameters = prior.mean + prior.cholesky @ z_scores
        value, gradient = likelihood.compute_value_and_gradient(parameters)
        return penalty - value, z_scores - gradient @ prior.cholesky

    max_warp_z = config.max_warp_skew / config.warp_skew_std
    nugget_bounds = (np.log(config.nugget_bounds) - prior.mean[-2]) / prior.cholesky[-2, -2]
    # If every variable were bounded, the first step of L-BFGS-B would go to a corner of the box.
    unbounded = [(None, None)] * (len(start) - 3)
    result = minimize(
        compute_loss,
        np.linalg.solve(prior.cholesky, start - prior.mean),
        jac=True,
        method="L-BFGS-B",
        bounds=[*unbounded, (-max_warp_z, max_warp_z), nugget_bounds, (None, None)],
        options={
            "maxfun": config.max_evaluation_count,
            "ftol": config.value_tolerance,
            "gtol": config.gradient_tolerance,
        },
    )
    return np.asarray(prior.mean + prior.cholesky @ result.x)


def _assess_fit(
    likelihood: MarginalLikelihood,
    data: OutputData,
    prior: _NormalPrior,
    parameters: Array,
    config: GPConfig,
) -> _CandidateFit:
    """Score the fit by the leave-one-out log loss of its uncensored runs, in the user's units.

    As in WAIC, each run's loss is corrected for the hyperparameters' overfitting by its variance
    under their posterior, which is approximated by Laplace's method.
    """
    hyperparameters, is_exact = _unpack_parameters(likelihood, parameters), data.censored_sides == 0
    information, noise_std, *terms = likelihood.linearize(parameters)
    stds, z_scores, error_gradients, log_std_gradients = (term[is_exact] for term in terms)
    prior_cholesky = stds.new_tensor(prior.cholesky)
    eigenvalues, eigenvectors = torch.linalg.eigh(prior_cholesky.T @ information @ prior_cholesky)
    posterior_root = prior_cholesky @ eigenvectors / (1 + eigenvalues.clamp(min=0)).sqrt()

    z_column = z_scores[:, None]
    loss_gradients = z_column * error_gradients + (1 - z_column**2) * log_std_gradients
    slopes = hyperparameters.warp.compute_slopes(data.targets[is_exact])
    loss = ((stds * slopes).log() + z_scores**2 / 2).sum()
    loss += (loss_gradients @ posterior_root).square().sum()
    leverage = float((error_gradients @ posterior_root).square().sum(1).mean())

    target_std = hyperparameters.warp.to_latent(data.targets).std()
    error = (z_scores * stds).square().mean().sqrt() * (1 + 2 * leverage) / target_std
    is_noise_evident = bool(noise_std > config.min_noise_fraction * target_std)
    hyperparameters = replace(hyperparameters, leverage=leverage, is_noise_evident=is_noise_evident)
    return _CandidateFit(hyperparameters, float(loss.nan_to_num(math.inf)), float(error))


def _unpack_parameters(likelihood: MarginalLikelihood, parameters: Array) -> Hyperparameters:
    kernel, warp = likelihood.build_kernel(parameters), likelihood.build_warp(parameters)
    return Hyperparameters(kernel, warp, math.exp(parameters[-1]))


def _build_prior(feature_count: int, candidate: KernelCandidate, config: GPConfig) -> _NormalPrior:
    priors = [config.log_amplitude_prior, config.decay_logit_prior, config.feature_skew_prior]
    means, stds, correlations = np.array(priors).T
    means[0] -= math.log(feature_count) / 2
    independent = np.kron(np.diag(stds**2 * (1 - correlations)), np.eye(feature_count))
    shared = np.kron(np.diag(stds**2 * correlations), np.ones((feature_count, feature_count)))
    nugget = config.noisy_nugget_prior if candidate.expects_noise else config.nugget_prior
    medians, log_stds = zip(nugget, config.censored_std_prior, strict=True)
    cholesky = np.diag([0.0] * 3 * feature_count + [config.warp_skew_std, *log_stds])
    cholesky[:-3, :-3] = np.linalg.cholesky(independent + shared)
    return _NormalPrior(np.append(means.repeat(feature_count), [0, *np.log(medians)]), cholesky)
