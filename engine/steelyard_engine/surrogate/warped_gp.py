"""A warped GP (Snelson, Rasmussen and Ghahramani): the default model of one output.

Samples pass through the warp and the bounds exactly. Variances linearize them about each prediction
(the delta method), so that closed forms for normal outcomes apply.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from steelyard_engine.surrogate.calibration import INTERVAL_Z_SCORES
from steelyard_engine.surrogate.exact_gp import ExactGP
from steelyard_engine.surrogate.features import Features
from steelyard_engine.surrogate.grid_posterior import GridPosterior
from steelyard_engine.surrogate.output_transform import LogWarp, OutputBounds
from steelyard_engine.surrogate.protocol import JointPosterior, Sampler, draw_normals


@dataclass(frozen=True)
class WarpedGP:
    """An `OutputModel`. Its prediction is the posterior median of the mean over the noise.

    `latent_noise_variance` is the fitted nugget, without the calibration that `gp` includes. Unless
    the output `is_noisy`, the nugget stands for variation that the runs are too sparse to resolve.
    That is part of the true value, so samples include it.
    """

    gp: ExactGP
    warp: LogWarp
    latent_noise_variance: float = 0.0
    bounds: OutputBounds = field(default_factory=OutputBounds)
    is_noisy: bool = True

    def predict_mean(self, grid: Features) -> Tensor:
        return self._to_outputs(GridPosterior.from_gp(self.gp, grid).mean)

    def predict_moments(self, grid: Features) -> tuple[Tensor, Tensor]:
        posterior = GridPosterior.from_gp(self.gp, grid)
        variance = posterior.compute_variance()
        mean, slopes = self._linearize(posterior.mean, lambda: variance)
        return mean, variance.sqrt_().mul_(slopes)

    def predict_noise_variance(self, mean: Tensor) -> Tensor:
        return self.latent_noise_variance * self.warp.compute_slopes(mean).square()

    def predict_sum_variance(self, grid: Features, weights: Tensor) -> Tensor:
        posterior = GridPosterior.from_gp(self.gp, grid)
        _, slopes = self._linearize(posterior.mean, posterior.compute_variance)
        return posterior.compute_sum_variance(weights * slopes)

    def predict_joint(self, points: Features) -> JointPosterior:
        latent_mean, covariance = self.gp.predict_joint(points)
        mean, slopes = self._linearize(latent_mean, lambda: covariance.diagonal(0, -2, -1))
        return JointPosterior(mean, slopes, covariance, self.gp.noise_variance)

    def predict_shifted(self, grid: Features, weights: Tensor, z_scores: Tensor) -> Tensor:
        posterior = GridPosterior.from_gp(self.gp, grid)
        std = posterior.compute_sum_variance(weights[None]).sqrt_()
        return self._to_outputs(posterior.mean + z_scores[:, None, None] * std[:, None])

    def build_sampler(self, grid: Features) -> Sampler:
        sampler = GridPosterior.from_gp(self.gp, grid).build_sampler()

        def draw_samples(sample_count: int, generator: torch.Generator) -> Tensor:
            latent = sampler(sample_count, generator)
            if not self.is_noisy:
                normals = draw_normals(latent.shape, generator).to(latent)
                latent.add_(normals, alpha=math.sqrt(self.gp.noise_variance))
            return self._to_outputs(latent)

        return draw_samples

    def condition_on_pending(self, points: Features) -> Self:
        return replace(self, gp=self.gp.condition_on_pending(points))

    def predict_leave_one_out(self, train_targets: Tensor) -> Tensor:
        mean, std = (part[: len(train_targets)] for part in self.gp.predict_leave_one_out())
        return self._to_outputs(mean + std.new_tensor(INTERVAL_Z_SCORES)[:, None] * std)

    def _to_outputs(self, latent: Tensor) -> Tensor:
        return self.bounds.apply_bounds(self.warp.from_latent(latent, self.latent_noise_variance))

    def _linearize(
        self, latent_mean: Tensor, get_latent_variance: Callable[[], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs and their slopes in the latent value.

        Beyond a bound, the slope is multiplied by twice the probability of lying within it.
        """
        unbounded = self.warp.from_latent(latent_mean, self.latent_noise_variance)
        mean, slopes = self.bounds.apply_bounds(unbounded), self.warp.compute_slopes(unbounded)
        if torch.equal(mean, unbounded):
            return mean, slopes
        variance = (2 * get_latent_variance() * slopes.square()).clamp(min=1e-200)
        return mean, slopes * torch.erfc((unbounded - mean).abs() / variance.sqrt())
