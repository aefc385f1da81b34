"""Linear extrapolation of the utility to scenario outcomes outside the range of the answers.

Answers compare mean outcomes, and outside their range the learned utility flattens. It is therefore
evaluated at outcomes that are shrunk toward each design's mean. The residual is valued at one slope
per objective, shared by all designs. This is exact for a linear utility, and a variation that all
designs share does not reduce the weight of its objective.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from steelyard_engine.objectives import Goal, get_directions
from steelyard_engine.preference.protocol import UtilityPosterior

UtilityFunction = Callable[[Tensor], Tensor]
"""Maps outcomes (..., k) to their values (..., s) under s utility functions."""


@dataclass(frozen=True)
class OutcomeDecomposition:
    """Outcomes (..., S, k) in S scenarios, split into a `shrunk` part and a `residual`.

    `shrunk` is in the user's units. `residual` is in normalized units, where larger is better.
    Both are NaN where the outcomes are.
    """

    shrunk: Tensor
    residual: Tensor

    @classmethod
    def from_outcomes(cls, posterior: UtilityPosterior, outcomes: Tensor, weights: Tensor) -> Self:
        """Decompose `outcomes` (..., S, k) around their mean under scenario `weights` (S,)."""
        candidates = posterior.candidates
        span = candidates.normalizer.span.to(outcomes).abs()
        finite_weights = outcomes.isfinite() * weights[:, None]
        weighted_sum = (outcomes * finite_weights).nansum(-2, keepdim=True)
        deviation = outcomes - weighted_sum / finite_weights.sum(-2, keepdim=True)
        max_deviation = deviation.abs().nan_to_num_().amax(-2, keepdim=True)
        allowed_deviation = candidates.config.decomposition.max_deviation * span
        residual = deviation.mul_((1 - allowed_deviation / max_deviation).clamp(min=0))
        shrunk = outcomes - residual
        residual.mul_(get_directions(candidates.objectives, span))
        for column, objective in enumerate(candidates.objectives):
            if objective.goal is Goal.TARGET:
                shrunk_distance = (shrunk[..., column] - objective.target).abs()
                distance = (outcomes[..., column] - objective.target).abs()
                residual[..., column] = shrunk_distance - distance
        return cls(shrunk, residual.div_(span))

    def __getitem__(self, index: Tensor | tuple[Tensor, Tensor | None]) -> "OutcomeDecomposition":
        return OutcomeDecomposition(self.shrunk[index], self.residual[index])

    def compute_utilities(
        self, posterior: UtilityPosterior, utility_function: UtilityFunction
    ) -> Tensor:
        """Return the utilities (..., S, s) of the outcomes, for functions from `posterior`."""
        utilities = utility_function(self.shrunk)
        if not self.residual.nan_to_num().any():
            return utilities
        step = posterior.candidates.config.decomposition.slope_step
        endpoints = _build_slope_endpoints(posterior, step).to(self.shrunk)
        worse, better = utility_function(endpoints).unbind()
        return utilities + self.residual @ ((better - worse) / step).clamp(min=0)


def _build_slope_endpoints(posterior: UtilityPosterior, step: float) -> Tensor:
    """Return the incumbent's outcomes (2, k, k) with each objective made worse, then better."""
    objectives, normalizer = posterior.candidates.objectives, posterior.candidates.normalizer
    _, shortlist = posterior.shortlist
    incumbent = shortlist.points[shortlist.mean.argmax()].clamp(0, 1)
    lower = (incumbent - step / 2).clamp(0, 1 - step)
    endpoints = torch.stack([lower, lower + step])
    for column, objective in enumerate(objectives):
        if objective.goal is Goal.TARGET:
            offset = objective.target - normalizer.origin[column]
            target = (offset / normalizer.span[column]).clamp(0, 1)
            worse = target - step if target > 0.5 else target + step
            endpoints[:, column] = torch.stack([worse, target])
    is_varied = torch.eye(len(objectives), dtype=torch.bool, device=endpoints.device)
    return normalizer.denormalize(torch.where(is_varied, endpoints[:, None], incumbent))
