"""The prior over swing weights, given stated weights, exchange rates and an order of importance.

A rate or an order states the logarithm of a ratio of two weights. The log weights that statements
involve are therefore jointly normal. Every other weight has a prior with an atom at zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor

from steelyard_engine.objectives import Objective
from steelyard_engine.preference.config import PreferenceConfig, WeightPriorConfig
from steelyard_engine.preference.normalization import FeatureNormalizer

_MIN_WEIGHT = 1e-6


class _LogRatio(NamedTuple):
    """The statement log w[numerator] - log w[denominator] ~ N(mean, std²)."""

    numerator: int
    denominator: int
    mean: float
    std: float


class _LogNormalWeights(NamedTuple):
    """Log weights `mean` + `factor` @ z, which apply where `is_stated`. Vectors are (k, 1)."""

    is_stated: Tensor
    mean: Tensor
    factor: Tensor

    def override(self, weights: Tensor, latents: Tensor) -> Tensor:
        """Return `weights` (k, m) with the stated ones replaced."""
        return torch.where(self.is_stated, (self.mean + self.factor @ latents).exp(), weights)


@dataclass(frozen=True)
class WeightPrior:
    """Maps standard normal latents to swing weights.

    `weighted` uses the objectives' own `weight`, and `stated` the rates and the order as well.
    """

    relevance: Tensor
    weighted: _LogNormalWeights | None
    stated: _LogNormalWeights | None
    config: WeightPriorConfig

    @classmethod
    def from_objectives(
        cls,
        objectives: Sequence[Objective],
        normalizer: FeatureNormalizer,
        config: PreferenceConfig,
    ) -> Self:
        """Return the prior that is centered on everything that the person has stated."""
        relevance, prior_config = normalizer.relevance.float().cpu()[:, None], config.weight_prior
        has_weight = torch.tensor([[objective.weight is not None] for objective in objectives])
        mean = (_compute_relative_weights(objectives) * relevance).clamp(min=_MIN_WEIGHT).log()
        std = torch.where(
            has_weight, prior_config.stated_log_weight_std, prior_config.log_weight_std
        )
        weighted = _LogNormalWeights(has_weight, mean, std[:, 0].float().diag())
        ratios = _list_log_ratios(normalizer.span.abs().tolist(), config)
        return cls(
            relevance,
            weighted if has_weight.any() else None,
            _condition_on_ratios(weighted, ratios) if ratios else None,
            prior_config,
        )

    def build_weights(
        self, latents: Tensor, follows_statements: Tensor, nonlinearity: Tensor
    ) -> Tensor:
        """Return weights (k, m), whose magnitudes sum to 1. A negative one reverses the goal.

        The stated rates and order apply to the samples in the mask `follows_statements` (m,).
        A weight is more often zero where `nonlinearity` (m,) is zero.
        """
        config, threshold = self.config, self.config.reversal_threshold
        offset = config.linear_offset + nonlinearity * (config.offset - config.linear_offset)
        weights = (latents / offset + 1).clamp(min=0) ** 1.5
        weights = (weights - 4 * (threshold - latents).clamp(min=0)) * self.relevance
        if self.weighted:
            weights = self.weighted.override(weights, latents)
        if self.stated:
            weights = self.stated.override(weights, latents).where(follows_statements, weights)
        weights = weights + _MIN_WEIGHT * self.relevance
        return weights / weights.abs().sum(0)


def _compute_relative_weights(objectives: Sequence[Objective]) -> Tensor:
    """Return each stated weight (k, 1) divided by their mean, and 1 where none is stated."""
    weights = [objective.weight for objective in objectives]
    stated_weights = [weight for weight in weights if weight is not None]
    mean_weight = sum(stated_weights) / len(stated_weights) if any(stated_weights) else 1.0
    relative_weights = [[1.0 if weight is None else weight / mean_weight] for weight in weights]
    return torch.tensor(relative_weights, dtype=torch.float32)


def _list_log_ratios(spans: Sequence[float], config: PreferenceConfig) -> list[_LogRatio]:
    """Return the statements. An order takes the ratios of the rank order centroid weights."""
    ratios = [
        _LogRatio(
            index,
            reference_index,
            math.log(rate * spans[index] / spans[reference_index]),
            config.weight_prior.exchange_rate_log_std,
        )
        for index, reference_index, rate in config.exchange_rates
    ]
    order = config.importance_order
    centroids = [sum(1 / j for j in range(rank + 1, len(order) + 1)) for rank in range(len(order))]
    for indices, (larger, smaller) in zip(pairwise(order), pairwise(centroids), strict=True):
        mean = math.log(larger / smaller)
        ratios.append(_LogRatio(*indices, mean, config.weight_prior.order_relative_std * mean))
    return ratios


def _condition_on_ratios(prior: _LogNormalWeights, ratios: list[_LogRatio]) -> _LogNormalWeights:
    """Return `prior` with the covariance given `ratios`, and a mean that fits them best."""
    numerators, denominators, means, stds = zip(*ratios, strict=True)
    identity, precisions = torch.eye(len(prior.mean)).double(), 1 / torch.tensor(stds).double()
    contrasts = (identity[list(numerators)] - identity[list(denominators)]) * precisions[:, None]
    residuals = (torch.tensor(means) * precisions)[:, None] - contrasts @ prior.mean.double()
    # Least squares, not the conditional mean, which would shrink a stated rate toward the prior.
    mean = prior.mean + torch.linalg.pinv(contrasts) @ residuals
    is_involved = (contrasts != 0).any(0)[:, None]
    mean += is_involved * (prior.mean[is_involved].logsumexp(0) - mean[is_involved].logsumexp(0))
    precision = (prior.factor.diagonal().double() ** -2).diag() + contrasts.T @ contrasts
    factor = torch.linalg.cholesky(torch.linalg.inv(precision))
    return _LogNormalWeights(prior.is_stated | is_involved, mean.float(), factor.float())
