"""The region in which the simulator fails.

Only failures that the inputs explain count. GP regression on the labels +1 for success and -1 for
those failures gives the region its shape.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from steelyard_engine.problem import Problem
from steelyard_engine.surrogate.config import DEFAULT_GP_CONFIG, GPConfig, KernelCandidate
from steelyard_engine.surrogate.exact_gp import ExactGP
from steelyard_engine.surrogate.failure_evidence import (
    compute_failure_weights,
    compute_region_evidence,
)
from steelyard_engine.surrogate.features import Features, encode_features
from steelyard_engine.surrogate.grid_posterior import GridPosterior
from steelyard_engine.surrogate.hyperparameters import fit_hyperparameters
from steelyard_engine.surrogate.kernel import KernelFamily
from steelyard_engine.surrogate.output_data import OutputData
from steelyard_engine.surrogate.runs import Runs


@dataclass(frozen=True)
class FailureModelConfig:
    """A region is suspected, or confirmed, if its Bayes factor reaches the respective threshold.

    Up to `max_region_count` regions are found in turn. A failure belongs to one if its membership
    probability is at least `min_membership`.
    """

    suspected_bayes_factor: float = 4.0
    confirmed_bayes_factor: float = 50.0
    max_region_count: int = 4
    min_membership: float = 0.05
    gp: GPConfig = replace(  # noqa: RUF009
        DEFAULT_GP_CONFIG, candidates=(KernelCandidate(KernelFamily.MATERN52, 8),)
    )


DEFAULT_FAILURE_MODEL_CONFIG = FailureModelConfig()


@dataclass(frozen=True)
class FailureModel:
    """Each GP's region is where its posterior mean is at most zero.

    Runs avoid the suspected region, which costs little if the suspicion is wrong. Only the
    confirmed region makes designs infeasible.
    """

    suspected_gp: ExactGP
    confirmed_gp: ExactGP | None

    def predict_failure_mask(self, grid: Features) -> Tensor:
        """Return which grid points (N, S) lie in the confirmed region."""
        if self.confirmed_gp is None:
            return grid.designs.new_zeros(*map(len, grid), dtype=torch.bool)
        return GridPosterior.from_gp(self.confirmed_gp, grid).mean <= 0

    def predict_success_probability(self, grid: Features) -> Tensor:
        """Return 2 P(label > 0) - 1 (N, S), clamped to 0 in the suspected region."""
        posterior = GridPosterior.from_gp(self.suspected_gp, grid)
        std = (posterior.compute_variance() + self.suspected_gp.noise_variance).sqrt()
        return torch.erf(posterior.mean / (math.sqrt(2) * std)).clamp(min=0)


def fit_failure_model(
    problem: Problem, runs: Runs, config: FailureModelConfig = DEFAULT_FAILURE_MODEL_CONFIG
) -> FailureModel | None:
    """Return the model of the failed `runs`, or None if the inputs explain none of them."""
    failed = runs.failed
    if failed.all() or not failed.any():
        return None
    features = encode_features(problem, runs.inputs, runs.conditions)
    data, weights = (
        OutputData(features, 1 - 2 * failed.to(runs.inputs)),
        compute_failure_weights(failed),
    )
    confirmed = _explain_failures(data.points, weights, config.confirmed_bayes_factor, config)
    # A streak that has not ended counts in full, so that the next run is elsewhere. Its success
    # then ends the streak, and a later run tests the suspected region again.
    weights[int((~failed).nonzero().max()) + 1 :] = 1
    suspected = _explain_failures(data.points, weights, config.suspected_bayes_factor, config)
    suspected |= confirmed
    if not suspected.any():
        return None
    suspected_gp = _fit_classifier(data[~failed | suspected], config.gp)
    if torch.equal(confirmed, suspected):
        return FailureModel(suspected_gp, suspected_gp)
    if not confirmed.any():
        return FailureModel(suspected_gp, None)
    return FailureModel(suspected_gp, _fit_classifier(data[~failed | confirmed], config.gp))


def _explain_failures(
    points: Tensor, weights: Tensor, min_bayes_factor: float, config: FailureModelConfig
) -> Tensor:
    """Return the mask (n,) of the failures in regions that reach `min_bayes_factor`."""
    is_explained = torch.zeros_like(weights, dtype=torch.bool)
    for _ in range(config.max_region_count):
        remaining = ~is_explained
        if not weights[remaining].any():
            break
        evidence = compute_region_evidence(points[remaining], weights[remaining])
        if evidence.log_bayes_factor < math.log(min_bayes_factor):
            break
        is_member = evidence.membership >= config.min_membership
        is_explained[remaining] = is_member & (weights[remaining] > 0)
    return is_explained


def _fit_classifier(data: OutputData, config: GPConfig) -> ExactGP:
    # Every warp maps ±1 to ±1, so the kernel fits the labels themselves.
    kernel = fit_hyperparameters(data, config).kernel
    return ExactGP.from_training_data(kernel, data.features, data.targets)
