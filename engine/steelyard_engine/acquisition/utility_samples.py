"""A person's utility sample paths, on a scale that is comparable between people."""

from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.preference import OutcomeDecomposition, UtilityPosterior, UtilitySamplePaths

_BLOCK_SIZE = 2048


@dataclass(frozen=True)
class UtilityPathConfig:
    """Paths have their full variance near the anchors. `path_count` must be even (antithetic)."""

    path_count: int = 32
    anchor_count: int = 48
    relative_jitter: float = 1e-6


@dataclass(frozen=True)
class StandardizedUtility:
    """Sample `paths` of `posterior`, divided by `scale`, their std over the anchors."""

    posterior: UtilityPosterior
    paths: UtilitySamplePaths
    scale: Tensor

    @classmethod
    def from_posterior(
        cls, posterior: UtilityPosterior, outcomes: Tensor, seed: int, config: UtilityPathConfig
    ) -> "StandardizedUtility":
        """Return paths anchored at rows of `outcomes` (n, m), most densely at the preferred."""
        order = posterior.predict_mean(outcomes).argsort(descending=True, stable=True)
        ranks = torch.linspace(0, 1, config.anchor_count) ** 3 * (len(order) - 1)
        paths = posterior.draw_sample_paths(
            outcomes[order.to(outcomes.device)[ranks.round().long().unique()]],
            config.path_count,
            lambda dimension, count: draw_normal_samples(dimension, count, seed).T,
            relative_jitter=config.relative_jitter,
        )
        scale = paths.anchor_samples.var(0, correction=0).mean().sqrt().clamp(min=1e-12)
        return cls(posterior, paths, scale)

    def evaluate_scenarios(self, outcomes: Tensor, weights: Tensor) -> Tensor:
        """Return utilities (..., S, K) of `outcomes` (..., S, m) with scenario `weights` (S,)."""
        decomposition = OutcomeDecomposition.from_outcomes(self.posterior, outcomes, weights)
        return decomposition.compute_utilities(self.posterior, self._evaluate_paths)

    def _evaluate_paths(self, outcomes: Tensor) -> Tensor:
        """Return the utilities (..., K) of `outcomes` (..., m), NaN where those are not finite."""
        is_defined, path_count = outcomes.isfinite().all(-1), self.paths.anchor_samples.shape[1]
        utilities = outcomes.new_full((*outcomes.shape[:-1], path_count), torch.nan)
        if is_defined.any():
            blocks = outcomes[is_defined].split(_BLOCK_SIZE)
            samples = torch.cat([self.paths.evaluate(block).samples for block in blocks])
            utilities[is_defined] = (samples / self.scale).to(outcomes)
        return utilities
