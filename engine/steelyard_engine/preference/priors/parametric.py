"""A prior over parametric utility functions, which are the means of the mixture's components.

Each function measures the shortfall from an aspiration level in every feature. It blends an
additive power utility of the shortfalls with their weighted p-norm, a smooth Chebyshev
scalarization, and may add a logistic step in any feature. In a non-monotonic feature both sides
count as a shortfall, so the level is an ideal point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import torch
from torch import Tensor

from steelyard_engine.numerics.linalg import CACHE_BLOCK_SIZE
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference.config import ParametricPriorConfig, PreferenceConfig
from steelyard_engine.preference.likelihood import MAX_LOGIT
from steelyard_engine.preference.normalization import FeatureNormalizer
from steelyard_engine.preference.priors.weights import WeightPrior

_FEATURE_LATENT_COUNT = 6
_SHARED_LATENT_COUNT = 8
# Keeps single precision clear of overflow and of slow subnormal numbers.
_MAX_LOG2 = 100


class ParametricUtilities(NamedTuple):
    """m utility functions of k features. Each tensor has shape (k, m) or (1, m).

    Logarithms are to base 2, because torch computes exp2 in less than half the time of exp.
    """

    aspiration: Tensor
    asymmetry: Tensor
    squared_smoothing_width: Tensor
    exponent: Tensor
    additive_log_weight: Tensor
    norm_log_weight: Tensor
    norm_order: Tensor
    step_offset: Tensor
    step_slope: Tensor
    step_height: Tensor
    additive_scale: Tensor
    norm_scale: Tensor

    def __call__(self, points: Tensor) -> Tensor:
        """Return the values (..., m) at points (..., k), with their dtype and device."""
        functions = ParametricUtilities(*(parameter.to(points) for parameter in self))
        block_size = max(1, CACHE_BLOCK_SIZE // self.aspiration.numel())
        blocks = torch.split(points.flatten(0, -2)[..., None], block_size)
        values = torch.cat([functions._evaluate_block(block) for block in blocks])
        return values.reshape(*points.shape[:-1], self.aspiration.shape[1])

    def select(self, indices: Tensor) -> "ParametricUtilities":
        """Return the functions at `indices`."""
        return ParametricUtilities(*(parameter[:, indices] for parameter in self))

    def _evaluate_block(self, points: Tensor) -> Tensor:
        # Operations are in place wherever autograd permits it, to stay within the cache.
        gap = self.aspiration - points
        distance = torch.addcmul(self.squared_smoothing_width, gap, gap).sqrt_()
        log_shortfall = torch.addcmul(distance, gap, self.asymmetry).log2_()
        additive = torch.addcmul(self.additive_log_weight, log_shortfall, self.exponent).exp2_()
        log_powers = log_shortfall.add(self.norm_log_weight).mul_(self.norm_order)
        power_sum = log_powers.clamp_(-_MAX_LOG2, _MAX_LOG2).exp2_().sum(1)
        norm = power_sum.log2_().div_(self.norm_order).exp2_()
        logits = torch.addcmul(self.step_offset, points, self.step_slope)
        steps = logits.clamp_(-MAX_LOGIT, MAX_LOGIT).sigmoid_() * self.step_height
        return (
            steps.addcmul_(additive, self.additive_scale, value=-1).sum(1) - self.norm_scale * norm
        )


@dataclass(frozen=True)
class ParametricUtilityPrior:
    """Maps standard normal latents to utility functions. The per-feature tensors are (k, 1).

    All tensors are on the CPU, so the functions do not depend on the device.
    """

    is_monotonic: Tensor
    aspiration_mean: Tensor
    aspiration_std: Tensor
    weight_prior: WeightPrior
    has_exchange_rates: bool
    reference_points: Tensor
    config: ParametricPriorConfig

    @classmethod
    def from_objectives(
        cls,
        objectives: Sequence[Objective],
        normalizer: FeatureNormalizer,
        reference_points: Tensor,
        config: PreferenceConfig,
    ) -> Self:
        """Return the prior that is centered on the goals, targets and weights of `objectives`."""
        prior_config = config.parametric_prior
        is_monotonic = torch.tensor([[objective.direction != 0] for objective in objectives])
        has_target = torch.tensor([[objective.goal is Goal.TARGET] for objective in objectives])
        targets = reference_points.new_tensor([objective.target for objective in objectives])
        targets = normalizer.normalize(targets).cpu()[:, None]
        std = torch.where(is_monotonic, prior_config.aspiration_std, prior_config.ideal_point_std)
        return cls(
            is_monotonic,
            torch.where(has_target, targets, torch.where(is_monotonic, 1.0, 0.5)).float(),
            std.masked_fill(has_target, 0).float(),
            WeightPrior.from_objectives(objectives, normalizer, config),
            bool(config.exchange_rates),
            reference_points.float().cpu(),
            prior_config,
        )

    @property
    def latent_count(self) -> int:
        """The number of latents of one function."""
        return _FEATURE_LATENT_COUNT * len(self.is_monotonic) + _SHARED_LATENT_COUNT

    def build_utilities(self, latents: Tensor) -> ParametricUtilities:
        """Return the functions of latents (latent_count, m), with a reference point std of 1."""
        functions = self._build_unscaled_utilities(latents)
        variance = functions(self.reference_points).var(0, correction=0)
        scale = (variance + self.config.min_utility_std**2).rsqrt()
        return functions._replace(
            step_height=functions.step_height * scale,
            additive_scale=functions.additive_scale * scale,
            norm_scale=functions.norm_scale * scale,
        )

    def compute_nonlinearity(self, latents: Tensor) -> Tensor:
        """Return a factor (m,) from 0, for a weighted sum, to 1. Few values lie in between."""
        if not self.is_monotonic.all():
            # A weighted sum cannot describe an ideal point.
            return torch.ones_like(latents[0])
        return (4 * (latents[0] - NormalDist().inv_cdf(self.config.linear_probability))).clamp_(
            0, 1
        )

    def _build_unscaled_utilities(self, latents: Tensor) -> ParametricUtilities:
        config, is_monotonic = self.config, self.is_monotonic
        feature_latents = latents[_SHARED_LATENT_COUNT:].unflatten(0, (_FEATURE_LATENT_COUNT, -1))
        z_weight, z_aspiration, z_exponent, z_step, z_level, z_shape = feature_latents
        z_trust, z_curvature, z_blend, z_order, *z_shared = latents[1:_SHARED_LATENT_COUNT, None]

        trust_threshold = NormalDist().inv_cdf(self.weight_prior.config.statement_probability)
        follows_statements = z_trust < trust_threshold
        nonlinearity = self.compute_nonlinearity(latents)[None]
        signed_weight = self.weight_prior.build_weights(z_weight, follows_statements, nonlinearity)
        weight, direction = signed_weight.abs(), signed_weight.sign()
        if self.has_exchange_rates:
            factor = torch.where(follows_statements, config.exchange_rate_curvature, 1.0)
            nonlinearity = factor * nonlinearity
        curvature = nonlinearity * (z_curvature + config.curvature_offset).clamp(0, 1)
        step_ratio = 2 * (0.7 * (z_shared[0] + z_step) - config.step_threshold).clamp(0, 2)
        step_ratio = step_ratio * nonlinearity * is_monotonic

        z_aspiration = 0.6 * z_shared[1] + 0.8 * z_aspiration
        ideal = self.aspiration_mean + self.aspiration_std * z_aspiration
        # A linear function never saturates, so its aspiration lies far beyond the best value.
        level = ideal.clamp(min=0.3) + 0.7 * (1 - curvature)
        aspiration = torch.where(is_monotonic, 0.5 + direction * (level - 0.5), ideal)
        asymmetry = torch.where(is_monotonic, direction, 0.8 * (0.4 * z_shape).tanh())
        exponent = (0.35 * curvature * (1 + z_shared[2] + z_exponent)).exp().clamp(max=5)
        # Dividing by the range of the shortfall over the unit box makes each weight a swing weight.
        max_shortfall = torch.maximum(
            aspiration * (1 + asymmetry), (1 - aspiration) * (1 - asymmetry)
        ).clamp(min=0.5)
        min_shortfall = 2 * (level - 1).clamp(min=0) * is_monotonic
        additive_range = max_shortfall**exponent - min_shortfall**exponent
        blend = (2 * z_blend).sigmoid() * curvature
        # A high step replaces the rest of its objective's value, and can outweigh all the others.
        smooth_weight = weight * (1 - step_ratio).clamp(min=0.05)
        step_weight = signed_weight + (4 * signed_weight).clamp(0, 0.3 / len(weight))
        step_slope = (z_shape.exp() / config.step_width_median).clamp(3, 500)
        return ParametricUtilities(
            aspiration,
            asymmetry,
            torch.full_like(blend, config.smoothing_width**2),
            exponent,
            additive_log_weight=(smooth_weight / additive_range).log2(),
            norm_log_weight=(smooth_weight / smooth_weight.amax(0) / max_shortfall).log2(),
            norm_order=(1 + (1.4 + 0.8 * z_order).exp()).clamp(max=20),
            step_offset=-step_slope * (config.step_level_mean + config.step_level_std * z_level),
            step_slope=step_slope,
            step_height=step_weight * step_ratio * step_ratio.clamp(min=1),
            additive_scale=1 - blend,
            norm_scale=blend,
        )
