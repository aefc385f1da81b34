"""A mixture of variational GPs, and its `UtilityDistribution` of one sample per component."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from steelyard_engine.numerics.normal import compute_expected_improvement
from steelyard_engine.preference.config import QueryConfig
from steelyard_engine.preference.likelihood import MAX_LOGIT
from steelyard_engine.preference.priors.parametric import ParametricUtilities
from steelyard_engine.preference.priors.residual import ResidualBasis
from steelyard_engine.preference.protocol import UtilitySamples

_MIN_VARIANCE = 1e-18


@dataclass(frozen=True)
class Mixture:
    """m equally weighted GPs. Each is one of `utilities` plus a linear model on `basis`.

    `weight_means` (m, D) are the posterior means of the linear models, and `weight_samples` holds
    one posterior sample of each. `sharpness` and `lapse_rate` are (m,).
    """

    utilities: ParametricUtilities
    basis: ResidualBasis
    weight_means: Tensor
    weight_samples: Tensor
    sharpness: Tensor
    lapse_rate: Tensor

    def __len__(self) -> int:
        return len(self.sharpness)

    def evaluate(self, points: Tensor, dtype: torch.dtype = torch.float32) -> UtilitySamples:
        """Return the mean (..., n), and one sample path's values (..., n, m) for each component."""
        return self.add_residuals(self.utilities(points.to(dtype)), self.basis(points))

    def add_residuals(self, values: Tensor, basis_values: Tensor) -> UtilitySamples:
        """Return what `evaluate` does, given the values of `utilities` and `basis`."""
        mean = values.mean(-1) + basis_values @ self.weight_means.mean(0).to(basis_values)
        return UtilitySamples(
            mean, values + basis_values.to(values) @ self.weight_samples.T.to(values)
        )

    def select(self, component_count: int) -> "Mixture":
        """Return the first `component_count` components, and repeat them if there are fewer."""
        indices = torch.arange(component_count) % len(self)
        tensors = (self.weight_means, self.weight_samples, self.sharpness, self.lapse_rate)
        return Mixture(
            self.utilities.select(indices), self.basis, *(item[indices] for item in tensors)
        )


@dataclass(frozen=True)
class MixtureDistribution:
    """`samples` (n, m) of `mixture` at `points`, in single precision. See `UtilityDistribution`.

    `get_large_mixture` returns more components of the same posterior, for precise probabilities.
    `signal_probability` is the probability that the person's answers are not random.
    """

    points: Tensor
    mean: Tensor
    samples: Tensor
    mixture: Mixture
    get_large_mixture: Callable[[], Mixture]
    signal_probability: float
    config: QueryConfig

    def select(self, indices: Tensor) -> Self:
        return replace(
            self,
            points=self.points[indices],
            mean=self.mean[indices],
            samples=self.samples[indices],
        )

    def concatenate(self, other: Self) -> Self:
        return replace(
            self,
            points=torch.cat([self.points, other.points]),
            mean=torch.cat([self.mean, other.mean]),
            samples=torch.cat([self.samples, other.samples]),
        )

    def sample(self, sample_count: int, generator: torch.Generator) -> Tensor:
        samples = self.samples
        if sample_count > len(self.mixture):
            samples = self.get_large_mixture().evaluate(self.points).samples
        repeat_count = math.ceil(sample_count / samples.shape[1])
        return samples.to(self.mean).repeat(1, repeat_count)[:, :sample_count]

    def compute_difference_moments(self, other: Self) -> tuple[Tensor, Tensor]:
        # Centering on one point keeps the variances of close pairs precise.
        first, second = (item._deviations - other._deviations[:1] for item in (self, other))
        squares = first.square().sum(1)[:, None] + second.square().sum(1)
        variance = squares.addmm_(first, second.T, alpha=-2).to(self.mean) / len(self.mixture)
        return self.mean[:, None] - other.mean, variance.clamp(min=_MIN_VARIANCE)

    def score_pairs(self, first_indices: Tensor, second_indices: Tensor) -> Tensor:
        differences = self.samples[first_indices] - self.samples[second_indices]
        probabilities = self._compute_probabilities(differences)
        eubo = self.mean[second_indices] + (probabilities * differences).mean(1)
        return (
            eubo
            + self.config.lookahead_weight * self._compute_lookahead_gains(probabilities)
            + self.config.signal_information_weight
            * self._compute_signal_information(probabilities.mean(1))
        )

    def estimate_eubo_gains(self, other: Self, generator: torch.Generator) -> Tensor:
        gains = (other.samples - self.samples.amax(0)).clamp_(min=0).mean(1)
        # The posterior mean ranks the points that improve on no sample.
        return gains + 1e-9 * other.mean

    def compute_win_probabilities(self, other: Self) -> Tensor:
        probabilities = self._compute_probabilities(self.samples[:, None] - other.samples)
        return probabilities.mean(-1).to(self.mean)

    def compute_choice_probabilities(self, generator: torch.Generator) -> Tensor:
        mixture = self.get_large_mixture()
        samples = mixture.evaluate(self.points).samples.to(self.mean)
        probabilities = (samples * mixture.sharpness.to(samples)).softmax(0)
        uniform = samples.new_tensor(1 / len(samples))
        return probabilities.lerp(uniform, mixture.lapse_rate.to(samples)).mean(1)

    @cached_property
    def _deviations(self) -> Tensor:
        return self.samples - self.samples.mean(1, keepdim=True)

    def _compute_probabilities(self, differences: Tensor) -> Tensor:
        """Return the probabilities (..., m) of choosing the options that are better by these."""
        sharpness, lapse_rate = self.mixture.sharpness, self.mixture.lapse_rate.to(differences)
        logits = (differences * sharpness.to(differences)).clamp_(-MAX_LOGIT, MAX_LOGIT)
        return logits.sigmoid_().mul_(1 - lapse_rate).add_(lapse_rate / 2)

    def _compute_lookahead_gains(self, probabilities: Tensor) -> Tensor:
        """Return a smoothed knowledge gradient (p,) of pairs with these `probabilities` (p, m).

        One noisy answer seldom changes the recommendation, so the exact knowledge gradient is often
        zero. This values a change of the posterior mean that is `lookahead_factor` times as large.
        """
        advantages = self.samples - self.samples[self.mean.argmax()]
        rival_count = min(self.config.rival_count, len(advantages))
        advantages = advantages[advantages.clamp(min=0).mean(1).topk(rival_count).indices]
        mean_advantages, marginals = advantages.mean(1), probabilities.mean(1, keepdim=True)
        covariances = probabilities @ (advantages.T - mean_advantages) / len(self.mixture)
        update_stds = covariances.abs_() * (marginals * (1 - marginals)).rsqrt()
        factor = self.config.lookahead_factor
        gains = compute_expected_improvement(
            mean_advantages.double(), factor * update_stds.double(), 0
        )
        return gains.amax(1) / factor

    def _compute_signal_information(self, probabilities: Tensor) -> Tensor:
        """Return the mutual information (p,) of an answer and of whether answers are random."""
        weight = self.signal_probability
        marginals = weight * probabilities + (1 - weight) / 2
        conditional_entropy = weight * _compute_entropy(probabilities) + (1 - weight) * math.log(2)
        return _compute_entropy(marginals) - conditional_entropy


def _compute_entropy(probabilities: Tensor) -> Tensor:
    entropy: Tensor = torch.special.entr(probabilities) + torch.special.entr(1 - probabilities)
    return entropy
