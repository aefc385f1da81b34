"""Exact Gaussian process regression of one output (Rasmussen and Williams, chapter 2)."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from steelyard_engine.numerics.linalg import compute_cholesky, solve_lower_triangular
from steelyard_engine.surrogate.features import Features
from steelyard_engine.surrogate.kernel import ProductKernel

# Up to this many runs, the inverse of the Cholesky factor is worth its memory.
_MAX_INVERSE_SIZE = 2048
_SOLVE_BLOCK_SIZE = 512


def estimate_mean_and_std(cholesky: Tensor, targets: Tensor) -> tuple[float, float, Tensor]:
    """Return the maximum-likelihood prior mean and std, and the coefficients R⁻¹(targets - mean).

    `cholesky` (n, n) is the factor of R, the correlation matrix plus the nugget.
    """
    whitened = solve_lower_triangular(
        cholesky, torch.stack([targets, torch.ones_like(targets)], -1)
    )
    weighted_sum, total_weight = (whitened[:, 1] @ whitened).tolist()
    mean = weighted_sum / total_weight
    residuals = whitened[:, :1].sub(whitened[:, 1:], alpha=mean)
    coefficients = torch.linalg.solve_triangular(cholesky.T, residuals, upper=True)[:, 0]
    return mean, float(residuals.norm()) / math.sqrt(len(targets)), coefficients


@dataclass(frozen=True)
class ExactGP:
    """A GP posterior with a constant prior mean (ordinary Kriging with a plug-in mean).

    `cholesky` (n, n) factors the correlations of the `train_embeddings`, plus the nugget and the
    `site_variances` (n,) of censored runs on the diagonal. The posterior mean is `prior_mean` plus
    the correlations with them times `coefficients` (n,). `inverse_cholesky` is None for large n.
    """

    kernel: ProductKernel
    train_embeddings: Features
    train_targets: Tensor
    site_variances: Tensor
    cholesky: Tensor
    inverse_cholesky: Tensor | None
    prior_mean: float
    prior_std: float
    coefficients: Tensor

    @classmethod
    def from_training_data(
        cls,
        kernel: ProductKernel,
        features: Features,
        targets: Tensor,
        site_variances: Tensor | None = None,
    ) -> "ExactGP":
        """Return the posterior given `targets` (n,), with the ML prior mean and std.

        `site_variances` (n,) are relative to the prior variance.
        """
        embeddings = kernel.embed_features(features)
        if site_variances is None:
            site_variances = torch.zeros_like(targets)
        correlation = kernel.compute_correlation(embeddings, embeddings)
        correlation.diagonal().copy_(1 + site_variances)
        cholesky, inverse = compute_cholesky(correlation, kernel.nugget), None
        if len(targets) <= _MAX_INVERSE_SIZE:
            inverse = solve_lower_triangular(cholesky, torch.ones_like(targets).diag())
        estimates = estimate_mean_and_std(cholesky, targets)
        return cls(kernel, embeddings, targets, site_variances, cholesky, inverse, *estimates)

    @property
    def noise_variance(self) -> float:
        """The variance of an observation about the latent value."""
        return self.kernel.nugget * self.prior_std**2

    def predict_joint(self, points: Features) -> tuple[Tensor, Tensor]:
        """Return the mean (..., T) and covariance (..., T, T) at paired features."""
        correlate, test = self.kernel.compute_correlation, self.kernel.embed_features(points)
        # One product and one solve for the whole batch: batching would copy the training data.
        flat_test = Features(*(part.flatten(0, -2) for part in test))
        cross_correlation = correlate(flat_test, self.train_embeddings)
        batch_shape = test.designs.shape[:-1]
        mean = self.prior_mean + (cross_correlation @ self.coefficients).view(batch_shape)
        whitened = solve_lower_triangular(self.cholesky, cross_correlation.T).T
        whitened = whitened.unflatten(0, batch_shape)
        return mean, (correlate(test, test) - whitened @ whitened.mT).mul_(self.prior_std**2)

    def condition_on_pending(self, points: Features) -> "ExactGP":
        """Return the GP conditioned on its mean at `points`, in O(n²) time for each point."""
        correlate, embeddings = self.kernel.compute_correlation, self.kernel.embed_features(points)
        cross_correlation = correlate(embeddings, self.train_embeddings)
        whitened = solve_lower_triangular(self.cholesky, cross_correlation.T).T
        schur_complement = correlate(embeddings, embeddings) - whitened @ whitened.T
        corner = compute_cholesky(schur_complement, self.kernel.nugget)
        zeros, inverse = corner.new_zeros(len(corner)), self.inverse_cholesky
        if inverse is not None:
            rows = torch.cat([-whitened @ inverse, (zeros + 1).diag()], 1)
            inverse = _append_rows(inverse, solve_lower_triangular(corner, rows))
        pairs = zip(self.train_embeddings, embeddings, strict=True)
        means = self.prior_mean + cross_correlation @ self.coefficients
        return replace(
            self,
            train_embeddings=Features(*map(torch.cat, pairs)),
            train_targets=torch.cat([self.train_targets, means]),
            site_variances=torch.cat([self.site_variances, zeros]),
            cholesky=_append_rows(self.cholesky, torch.cat([whitened, corner], 1)),
            inverse_cholesky=inverse,
            coefficients=torch.cat([self.coefficients, zeros]),
        )

    def condition_on_observations(self, points: Features, targets: Tensor) -> "ExactGP":
        """Return the GP with these runs appended. The prior mean is estimated again."""
        if not len(targets):
            return self
        gp, all_targets = (
            self.condition_on_pending(points),
            torch.cat([self.train_targets, targets]),
        )
        mean, _, coefficients = estimate_mean_and_std(gp.cholesky, all_targets)
        return replace(gp, train_targets=all_targets, prior_mean=mean, coefficients=coefficients)

    def predict_leave_one_out(self, start: int = 0) -> tuple[Tensor, Tensor]:
        """Return the mean and std, with noise, of each run from `start` on, given all the others.

        See Rasmussen and Williams 5.12.
        """
        precision = self._compute_precision_diagonal(start)
        mean = self.train_targets[start:] - self.coefficients[start:] / precision
        variance = (1 / precision - self.site_variances[start:]).clamp(min=self.kernel.nugget)
        return mean, self.prior_std * variance.sqrt()

    def _compute_precision_diagonal(self, start: int) -> Tensor:
        if self.inverse_cholesky is not None:
            return self.inverse_cholesky[start:, start:].square().sum(0)
        diagonals = []
        for offset in range(start, len(self.cholesky), _SOLVE_BLOCK_SIZE):
            # The inverse's columns from `offset` on depend only on the factor's trailing block.
            block = self.cholesky[offset:, offset:]
            columns = torch.eye(len(block), min(len(block), _SOLVE_BLOCK_SIZE)).to(block)
            diagonals.append(solve_lower_triangular(block, columns).square().sum(0))
        return torch.cat(diagonals)


def _append_rows(triangle: Tensor, rows: Tensor) -> Tensor:
    """Return the lower triangular matrix whose last `rows` (k, n + k) follow `triangle` (n, n)."""
    extended = torch.nn.functional.pad(triangle, (0, len(rows), 0, len(rows)))
    extended[len(triangle) :] = rows
    return extended
