"""The multivariate normal implementation of `UtilityDistribution`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor

from steelyard_engine.numerics.kernels import compute_matern52_kernel
from steelyard_engine.numerics.linalg import compute_cholesky
from steelyard_engine.numerics.normal import compute_expected_maximum
from steelyard_engine.preference.config import QueryConfig
from steelyard_engine.preference.likelihood import compute_expected_sigmoid
from steelyard_engine.preference.protocol import NormalSampler

_MIN_VARIANCE = 1e-18
# Relative to the prior variance, which sets the rounding error of a posterior covariance.
_MIN_RELATIVE_JITTER = 1e-10


@dataclass(frozen=True)
class ScaledMaternKernel:
    """A Matérn 5/2 kernel with variance `amplitude`² and one of `lengthscales` per feature."""

    amplitude: Tensor
    lengthscales: Tensor

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """Return the covariance (..., a, b) of points (..., a, k) and (..., b, k)."""
        scaled_a, scaled_b = points_a / self.lengthscales, points_b / self.lengthscales
        return self.amplitude.square() * compute_matern52_kernel(scaled_a, scaled_b)


@dataclass(frozen=True)
class GaussianUtilityDistribution:
    """A normal distribution with covariance K + A Aᵀ - B Bᵀ. See `UtilityDistribution`.

    K is `kernel` at `points`, A is `added_factors` and B is `subtracted_factors`, each with one
    row per point. In this form, a cross-covariance needs no further solve. Utilities are in units
    of the answer noise, which qEUBO ignores, as in Huber et al.
    """

    points: Tensor
    mean: Tensor
    added_factors: Tensor
    subtracted_factors: Tensor
    kernel: ScaledMaternKernel
    config: QueryConfig

    @cached_property
    def variance(self) -> Tensor:
        """The marginal variances (n,)."""
        added: Tensor = torch.linalg.vector_norm(self.added_factors, dim=-1) ** 2
        return added + self.kernel.amplitude**2 - self.subtracted_factors.square().sum(-1)

    def select(self, indices: Tensor) -> Self:
        return replace(
            self,
            points=self.points[indices],
            mean=self.mean[indices],
            added_factors=self.added_factors[indices],
            subtracted_factors=self.subtracted_factors[indices],
        )

    def concatenate(self, other: Self) -> Self:
        return replace(
            self,
            points=torch.cat([self.points, other.points]),
            mean=torch.cat([self.mean, other.mean]),
            added_factors=torch.cat([self.added_factors, other.added_factors]),
            subtracted_factors=torch.cat([self.subtracted_factors, other.subtracted_factors]),
        )

    def compute_covariance(self, other: Self) -> Tensor:
        """Return the cross-covariance (..., n, m) with `other`."""
        added = self.kernel(self.points, other.points) + self.added_factors @ other.added_factors.mT
        return added - self.subtracted_factors @ other.subtracted_factors.mT

    def compute_difference_moments(self, other: Self) -> tuple[Tensor, Tensor]:
        variance = self.variance[:, None] + other.variance - 2 * self.compute_covariance(other)
        return self.mean[:, None] - other.mean, variance.clamp(min=_MIN_VARIANCE)

    def sample(self, sample_count: int, generator: torch.Generator) -> Tensor:
        base_samples = torch.randn(len(self.mean), sample_count // 2, generator=generator)
        return self.mean[:, None] + _append_antithetic(self._cholesky @ base_samples.to(self.mean))

    def draw_path_weights(
        self, path_count: int, sampler: NormalSampler, relative_jitter: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Return antithetic joint samples f (n, path_count) and their weights Σ⁻¹(f - mean).

        Given a sample, the conditional mean of the utility at any point x is its posterior mean
        plus Cov(x, points) times the weights (pathwise conditioning).
        """
        cholesky = self._compute_cholesky(relative_jitter)
        base_samples = sampler(len(self.mean), path_count // 2).to(self.mean)
        weights = torch.linalg.solve_triangular(cholesky.T, base_samples, upper=True)
        samples = self.mean[:, None] + _append_antithetic(cholesky @ base_samples)
        return samples, _append_antithetic(weights)

    def score_pairs(self, first_indices: Tensor, second_indices: Tensor) -> Tensor:
        std = self.compute_difference_moments(self)[1][first_indices, second_indices].sqrt()
        return compute_expected_maximum(self.mean[first_indices], self.mean[second_indices], std)

    def estimate_eubo_gains(self, other: Self, generator: torch.Generator) -> Tensor:
        # Rao-Blackwellization: only these points are sampled. Given them, each other utility is
        # normal, so even a small probability of improvement gives a nonzero gain.
        sampler = partial(torch.randn, generator=generator)
        samples, weights = self.draw_path_weights(self.config.eubo_sample_count, sampler)
        cross_covariance = other.compute_covariance(self)
        whitened = torch.linalg.solve_triangular(
            self._cholesky.T, cross_covariance, upper=True, left=False
        )
        std = (other.variance - whitened.square().sum(1)).clamp(min=_MIN_VARIANCE).sqrt()
        improvement = other.mean[:, None] + cross_covariance @ weights - samples.amax(0)
        return compute_expected_maximum(improvement, std.new_zeros(()), std[:, None]).mean(1)

    def compute_win_probabilities(self, other: Self) -> Tensor:
        return compute_expected_sigmoid(*self.compute_difference_moments(other))

    def compute_choice_probabilities(self, generator: torch.Generator) -> Tensor:
        return self.sample(self.config.probability_sample_count, generator).softmax(0).mean(1)

    @cached_property
    def _cholesky(self) -> Tensor:
        return self._compute_cholesky(relative_jitter=0.0)

    def _compute_cholesky(self, relative_jitter: float) -> Tensor:
        max_variance = float(self.variance.max())
        min_jitter = _MIN_RELATIVE_JITTER * (float(self.kernel.amplitude) ** 2 + max_variance)
        jitter = max(min_jitter, relative_jitter * max_variance)
        return compute_cholesky(self.compute_covariance(self), jitter)


def _append_antithetic(deviations: Tensor) -> Tensor:
    return torch.cat([deviations, -deviations], 1)
