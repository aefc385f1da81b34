"""The GP residual of a parametric utility, and its variational posterior.

The residual has a Matérn 5/2 kernel, projected on inducing points (a Nyström basis). It is then a
linear model with standard normal weights, so inference takes time linear in the answers.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from steelyard_engine.numerics.kernels import compute_matern52_kernel
from steelyard_engine.numerics.sampling import draw_sobol_samples
from steelyard_engine.preference.config import ResidualConfig
from steelyard_engine.preference.likelihood import Likelihood

_MIN_EIGENVALUE = 1e-7
_MIN_REFERENCE_VARIANCE = 0.01


@dataclass(frozen=True)
class ResidualBasis:
    """D basis functions, whose sum with standard normal weights has a reference point std of 1."""

    inverse_lengthscales: Tensor
    scaled_inducing_points: Tensor
    projection: Tensor

    @classmethod
    def from_reference_points(
        cls, reference_points: Tensor, relevance: Tensor, seed: int, config: ResidualConfig
    ) -> Self:
        """Return the basis whose inducing points are `reference_points` and some Sobol points."""
        points, relevance = reference_points.cpu(), relevance.cpu()
        inverse_lengthscales = relevance / relevance.norm() / config.relative_lengthscale
        sobol_count = max(1, config.inducing_point_count - len(points))
        sobol_points = draw_sobol_samples(len(relevance), sobol_count, seed)
        inducing_points = torch.cat([points, sobol_points]) * inverse_lengthscales
        covariance = compute_matern52_kernel(inducing_points, inducing_points)
        eigenvalues, eigenvectors = torch.linalg.eigh(covariance)
        projection = eigenvectors * eigenvalues.clamp(min=_MIN_EIGENVALUE).rsqrt()
        variance = (covariance[: len(points)] @ projection).var(0, correction=0).sum()
        projection *= variance.clamp(min=_MIN_REFERENCE_VARIANCE).rsqrt()
        return cls(inverse_lengthscales, inducing_points, projection)

    def __call__(self, points: Tensor) -> Tensor:
        """Return the values (..., D) of the basis functions at double-precision points (..., k)."""
        scaled_points = (points * self.inverse_lengthscales.to(points)).flatten(0, -2)
        covariance = compute_matern52_kernel(scaled_points, self.scaled_inducing_points.to(points))
        values = covariance @ self.projection.to(points)
        return values.reshape(*points.shape[:-1], len(self.projection))


class WeightPosterior(NamedTuple):
    """m Gaussians over the weights `axes` @ a, where the r entries of a are independent.

    `axes` (D, r) has orthonormal columns, and `mean` and `variance` (m, r) are those of a. In all
    other directions, the weights keep their standard normal prior.
    """

    axes: Tensor
    mean: Tensor
    variance: Tensor

    def sample(self, generator: torch.Generator) -> Tensor:
        """Return one sample (m, D) of the weights from each Gaussian."""
        shape = (len(self.mean), len(self.axes))
        prior_samples = torch.randn(shape, generator=generator, dtype=self.mean.dtype)
        updates = self.mean + (self.variance.sqrt() - 1) * (prior_samples @ self.axes)
        return prior_samples.addmm_(updates, self.axes.T)


def maximize_elbo(
    basis_differences: Tensor,
    prior_logits: Tensor,
    amplitudes: Tensor,
    is_informative: Tensor,
    likelihood: Likelihood,
    step_count: int,
) -> WeightPosterior:
    """Return the variational posterior of the weights of m residuals, given n comparisons.

    The logits are `prior_logits` (m, n) + `amplitudes` (m, 1) × weights @ `basis_differences`ᵀ
    (D, n). Each residual uses the comparisons in its row of `is_informative` (m, n). The posterior
    factorizes along the principal axes of `basis_differences`, so a step is a few matrix products.
    """
    axes = torch.linalg.svd(basis_differences, full_matrices=False).Vh.T
    design = basis_differences @ axes
    squared_design, squared_amplitudes = design.square(), amplitudes.square()
    mean = design.new_zeros(len(amplitudes), axes.shape[1])
    variance, logit_mean = torch.ones_like(mean), prior_logits
    for _ in range(step_count):
        logit_variance = squared_amplitudes * (variance @ squared_design.T)
        _, slope, curvature = likelihood(logit_mean, logit_variance)
        slope, curvature = slope * is_informative, curvature * is_informative
        # A violated comparison has almost no curvature, so a Newton step would overshoot. Its
        # secant curvature limits the step to about the size of the violation.
        secant = slope / (logit_mean.abs() + logit_variance.sqrt() + 2)
        step_curvature = squared_amplitudes * curvature.maximum(secant)
        gradient = amplitudes * (slope @ design) - mean
        direction = gradient / (1 + step_curvature @ squared_design)
        logit_direction = direction @ design.T
        line_curvature = direction.square().sum(1) + (step_curvature * logit_direction**2).sum(1)
        step_size = ((gradient * direction).sum(1) / line_curvature.clamp(min=1e-20))[:, None]
        mean = mean + step_size * direction
        logit_mean = logit_mean + step_size * amplitudes * logit_direction
        # The geometric mean with the previous variance damps the fixed-point iteration.
        variance = (variance / (1 + squared_amplitudes * (curvature @ squared_design))).sqrt()
    return WeightPosterior(axes, mean, variance)
