"""The robustness measures of designs over weighted scenarios (Trappler et al. 2024)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from operator import itemgetter

import torch
from torch import Tensor

from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.devices import get_execution_profile
from steelyard_engine.numerics.padding import split_range
from steelyard_engine.objectives import Objective, apply_signs, to_signed_outcomes
from steelyard_engine.pareto.dominance import compute_pareto_ranks, find_relevant_designs
from steelyard_engine.pareto.proximity import compute_proximity
from steelyard_engine.risk.chance_constraints import compute_feasibility_probability
from steelyard_engine.risk.measures import compute_cvar, compute_weighted_mean, compute_worst_case
from steelyard_engine.risk.value_at_risk import MultivariateVaR
from steelyard_engine.robustness.progress import NO_PROGRESS, Progress

# For up to this fraction of the designs, finding their dominators is faster than sorting all.
_MAX_FILTERED_FRACTION = 0.25


class Measure(Enum):
    """A field of `Measures`. The lowercase names are also the values of the API's `order_by`."""

    COVERAGE = auto()
    MEAN_RANK = auto()
    PROXIMITY = auto()
    MEAN_OUTCOMES = auto()
    WORST_CASE = auto()
    CVAR = auto()
    VAR_HYPERVOLUME = auto()
    FEASIBILITY = auto()


@dataclass(frozen=True)
class Measures:
    """The measures of N designs. The field names match those of the protobuf message.

    `mean_outcomes`, `worst_case` and `cvar` are (N, m). They cover the scenarios in which a design
    succeeded, and are NaN if there are none. The other fields are (N,). `coverage` is the
    probability of being on the conditional front, and `feasibility` that of being feasible.
    """

    coverage: Tensor
    mean_rank: Tensor
    proximity: Tensor
    mean_outcomes: Tensor
    worst_case: Tensor
    cvar: Tensor
    var_hypervolume: Tensor
    feasibility: Tensor


@dataclass(frozen=True)
class ScenarioMetrics:
    """Outcomes (N, S, m), and each design's feasibility, Pareto rank and proximity (N, S)."""

    outcomes: Tensor
    feasible: Tensor
    ranks: Tensor
    proximity: Tensor

    def map_fields(self, function: Callable[[Tensor], Tensor]) -> "ScenarioMetrics":
        """Return the metrics with `function`, which rearranges the first two axes, applied."""
        return ScenarioMetrics(*map(function, vars(self).values()))


@dataclass(frozen=True)
class RobustnessEvaluator:
    """Computes measures with a fixed origin and reference point, so resamples are comparable."""

    objectives: tuple[Objective, ...]
    signed_origin: Tensor
    value_at_risk: MultivariateVaR

    def compute_scenario_metrics(
        self,
        outcomes: Tensor,
        violation: Tensor | None,
        design_indices: Tensor,
        progress: Progress = NO_PROGRESS,
    ) -> ScenarioMetrics:
        """Return the metrics of `design_indices`, relative to all of `outcomes` (N, S, m)."""
        step_size = get_execution_profile(outcomes).step_size // outcomes[:, 0].numel()
        parts = [
            self._compute_metrics_of_step(
                outcomes[:, step], None if violation is None else violation[:, step], design_indices
            )
            for step in progress.track_steps(split_range(outcomes.shape[1], step_size))
        ]
        return ScenarioMetrics(*_concatenate_fields(parts, dim=1))

    def compute_measures(
        self, metrics: ScenarioMetrics, weights: Tensor, progress: Progress = NO_PROGRESS
    ) -> Measures:
        """Return `metrics` aggregated over scenarios, whose `weights` (S,) sum to one."""
        step_size = get_execution_profile(weights).step_size // metrics.outcomes[0].numel()
        parts = [
            self._compute_measures_of_step(metrics.map_fields(itemgetter(step)), weights)
            for step in progress.track_steps(split_range(len(metrics.outcomes), step_size))
        ]
        return Measures(*_concatenate_fields(parts, dim=0))

    def _compute_metrics_of_step(
        self, outcomes: Tensor, violation: Tensor | None, design_indices: Tensor
    ) -> ScenarioMetrics:
        signed_outcomes = to_signed_outcomes(outcomes, self.objectives)
        feasible = relevant = is_feasible(outcomes, violation)
        if len(design_indices) <= _MAX_FILTERED_FRACTION * len(outcomes):
            relevant = find_relevant_designs(signed_outcomes, feasible, design_indices)
        ranks = compute_pareto_ranks(signed_outcomes, relevant)
        proximity = compute_proximity(
            signed_outcomes, relevant, ranks == 0, self.signed_origin, design_indices
        )
        outcomes = outcomes[design_indices]
        outcomes = outcomes.masked_fill(~is_feasible(outcomes)[..., None], torch.nan)
        return ScenarioMetrics(outcomes, feasible[design_indices], ranks[design_indices], proximity)

    def _compute_measures_of_step(self, metrics: ScenarioMetrics, weights: Tensor) -> Measures:
        signed_outcomes = to_signed_outcomes(metrics.outcomes, self.objectives)
        signed_cvar = compute_cvar(signed_outcomes, weights, self.value_at_risk.risk_level)
        return Measures(
            coverage=((metrics.ranks == 0).to(weights) @ weights).clamp(max=1),
            mean_rank=metrics.ranks @ weights,
            proximity=(metrics.proximity @ weights).clamp(max=1),
            mean_outcomes=compute_weighted_mean(metrics.outcomes, weights),
            worst_case=apply_signs(compute_worst_case(signed_outcomes), self.objectives),
            cvar=apply_signs(signed_cvar, self.objectives),
            var_hypervolume=self.value_at_risk.compute_hypervolume(signed_outcomes, weights),
            feasibility=compute_feasibility_probability(metrics.feasible, weights),
        )


def _concatenate_fields(parts: Sequence[Measures | ScenarioMetrics], dim: int) -> list[Tensor]:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return [torch.cat(column, dim) for column in columns]
