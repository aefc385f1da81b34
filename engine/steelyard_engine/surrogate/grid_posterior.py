"""The posterior of an exact GP on a grid of N designs × S scenarios.

On a grid, a product kernel is the Kronecker product of an (N, N) and an (S, S) matrix. Moments and
exact joint samples therefore need no matrix of side N × S.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.numerics.kronecker import KroneckerFactor
from steelyard_engine.numerics.linalg import compute_cholesky, solve_lower_triangular
from steelyard_engine.surrogate.exact_gp import ExactGP
from steelyard_engine.surrogate.features import Features
from steelyard_engine.surrogate.protocol import Sampler, draw_normals

# The inverse Cholesky factor is triangular, so multiplying by bands of its rows halves the work.
# This is the number of rows in a band times the number of scenarios.
_BAND_SIZE = 192
_PRIOR_JITTER = 1e-11


@dataclass(frozen=True)
class GridPosterior:
    """`cross_correlations` are those of the two axes with the training points: (N, n), (S, n)."""

    gp: ExactGP
    embeddings: Features
    cross_correlations: Features

    @classmethod
    def from_gp(cls, gp: ExactGP, grid: Features) -> "GridPosterior":
        """Return the posterior of `gp` on all pairs of the designs and conditions in `grid`."""
        embeddings = gp.kernel.embed_features(grid)
        return cls(gp, embeddings, gp.kernel.compute_factors(embeddings, gp.train_embeddings))

    @cached_property
    def mean(self) -> Tensor:
        """The posterior mean (N, S)."""
        design_factor, condition_factor = self.cross_correlations
        return self.gp.prior_mean + design_factor @ (condition_factor * self.gp.coefficients).T

    def compute_variance(self) -> Tensor:
        """Return the posterior variance (N, S) of the latent value."""
        design_factor, condition_factor = self.cross_correlations
        if self.gp.inverse_cholesky is None or len(condition_factor) == 1:
            whitened_by_scenario = (
                solve_lower_triangular(self.gp.cholesky, (design_factor * row).T)
                for row in condition_factor
            )
            explained = [whitened.square_().sum(0) for whitened in whitened_by_scenario]
            return self._scale_variance(1 - torch.stack(explained, 1))
        row_count = max(1, _BAND_SIZE // len(condition_factor))
        squares = design_factor.new_zeros(row_count, len(condition_factor), len(design_factor))
        for start in range(0, len(self.gp.cholesky), row_count):
            end = start + row_count
            band = self.gp.inverse_cholesky[start:end, None, :end]
            whitened = (band * condition_factor[:, :end]) @ design_factor.T[:end]
            squares[: len(whitened)].addcmul_(whitened, whitened)
        return self._scale_variance(1 - squares.sum(0).T)

    def compute_sum_variance(self, weights: Tensor) -> Tensor:
        """Return each design's variance (N,) of the sum over scenarios with `weights` (N, S)."""
        design_factor, condition_factor = self.cross_correlations
        conditions = self.embeddings.conditions
        correlation = self.gp.kernel.family.compute_correlation(conditions, conditions)
        prior_variance = (weights @ correlation * weights).sum(-1)
        cross_covariance = design_factor * (weights @ condition_factor)
        whitened = solve_lower_triangular(self.gp.cholesky, cross_covariance.T)
        return self._scale_variance(prior_variance - whitened.square().sum(0))

    def build_sampler(self) -> Sampler:
        """Return a sampler of exact joint samples, by Matheron's rule (pathwise conditioning).

        The prior on the grid is a Kronecker product. Its noisy values at the training points follow
        from the same normals through the loadings, plus an independent residual.
        """
        gp, cross = self.gp, self.cross_correlations
        kernel, train = gp.kernel, gp.train_embeddings
        prior_factors = kernel.compute_factors(self.embeddings, self.embeddings)
        choleskys = Features(*(compute_cholesky(part, _PRIOR_JITTER) for part in prior_factors))
        loadings = Features(*map(solve_lower_triangular, choleskys, cross))
        explained = torch.mul(*(part.T @ part for part in loadings))
        residual = kernel.compute_correlation(train, train) - explained
        residual.diagonal().add_(gp.site_variances)
        residual_cholesky = compute_cholesky(residual, kernel.nugget)
        prior_factor = KroneckerFactor.from_choleskys(choleskys.conditions, choleskys.designs)

        def draw_samples(sample_count: int, generator: torch.Generator) -> Tensor:
            shape = (sample_count, len(cross.conditions), len(cross.designs))
            normals = draw_normals(shape, generator).to(residual)
            noise = draw_normals((sample_count, len(residual)), generator).to(residual)
            grid_prior = prior_factor.correlate_normals(normals)
            train_prior = (normals @ loadings.designs * loadings.conditions).sum(1)
            train_prior += noise @ residual_cholesky.T
            prior_coefficients = torch.cholesky_solve(train_prior.T, gp.cholesky).T
            coefficients = gp.coefficients - gp.prior_std * prior_coefficients
            update = (cross.conditions * coefficients[:, None]) @ cross.designs.T
            return (gp.prior_mean + gp.prior_std * grid_prior + update).mT

        return draw_samples

    def _scale_variance(self, relative_variance: Tensor) -> Tensor:
        return relative_variance.clamp_(min=0).mul_(self.gp.prior_std**2)
