"""The robustness analysis of a set of designs, and their ranking by any measure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.designs import is_feasible
from steelyard_engine.objectives import Goal, Objective, apply_signs, to_signed_outcomes
from steelyard_engine.pareto.bitsets import propagate_maximum
from steelyard_engine.pareto.bounds import compute_padded_bounds
from steelyard_engine.pareto.dominance import compute_pareto_ranks, to_dominance_criteria
from steelyard_engine.pareto.proximity import infer_origin
from steelyard_engine.risk.chance_constraints import satisfies_chance_constraint
from steelyard_engine.risk.measures import compute_cvar, compute_weighted_mean
from steelyard_engine.risk.value_at_risk import MultivariateVaR
from steelyard_engine.robustness.measures import (
    Measure,
    Measures,
    RobustnessEvaluator,
    ScenarioMetrics,
)
from steelyard_engine.robustness.progress import Progress, ProgressCallback


@dataclass(frozen=True)
class RobustnessConfig:
    """The options of an analysis.

    Attributes:
        risk_level: At 0.9, CVaR and VaR describe the worst 10% of the probability.
        constraint_probability: The required probability of the chance constraint.
        origin: The origin of proximity, in the user's signs. Entries that are None are inferred.
        max_nondominated_fraction: The threshold of `RobustnessAnalysis.is_mostly_nondominated`.
    """

    risk_level: float = 0.9
    constraint_probability: float = 0.95
    origin: tuple[float | None, ...] | None = None
    max_nondominated_fraction: float = 0.8


DEFAULT_ROBUSTNESS_CONFIG = RobustnessConfig()


@dataclass(frozen=True)
class RobustnessAnalysis:
    """The `measures` of N designs over the scenarios of positive weight, `scenario_indices`."""

    measures: Measures
    metrics: ScenarioMetrics
    weights: Tensor
    scenario_indices: Tensor
    evaluator: RobustnessEvaluator
    config: RobustnessConfig
    verified: Tensor | None = None

    @property
    def distance_objective_indices(self) -> list[int]:
        """The objectives with a target, whose worst case, CVaR and VaR are distances from it."""
        objectives = self.evaluator.objectives
        return [
            index for index, objective in enumerate(objectives) if objective.goal is Goal.TARGET
        ]

    @property
    def origin(self) -> Tensor:
        """The point (m,) from which proximity is measured."""
        return apply_signs(self.evaluator.signed_origin, self.evaluator.objectives)

    @property
    def reference_point(self) -> Tensor:
        """The reference point (m,) of `Measures.var_hypervolume`."""
        return apply_signs(self.evaluator.value_at_risk.reference_point, self.evaluator.objectives)

    @cached_property
    def chance_feasible(self) -> Tensor:
        """A mask (N,) of the designs that satisfy the chance constraint."""
        if self.verified is not None:
            return self.verified.to(self.weights.device)
        required_probability = self.config.constraint_probability
        return satisfies_chance_constraint(
            self.metrics.feasible, self.weights, required_probability
        )

    @property
    def is_mostly_nondominated(self) -> bool:
        """Whether the fronts are too large for coverage, rank and proximity to discriminate."""
        threshold = self.config.max_nondominated_fraction * self.measures.feasibility.sum()
        return bool(self.measures.coverage.sum() > threshold)

    def compute_var_points(self, design_index: int) -> Tensor:
        """Return one design's multivariate VaR set (K, m), which is empty if it fails too often."""
        objectives = self.evaluator.objectives
        signed_outcomes = to_signed_outcomes(self.metrics.outcomes[design_index], objectives)
        signed_points = self.evaluator.value_at_risk.compute_points(signed_outcomes, self.weights)
        return apply_signs(signed_points, objectives)

    def rank_designs(self, measure: Measure, objective_index: int | None = None) -> Tensor:
        """Return all design indices (N,), best first, and those not `chance_feasible` last.

        A measure with a column for each objective is ranked by column `objective_index` or, if
        that is None, by non-dominated sorting. Mean rank, then mean outcomes break ties.
        """
        return self._sort_designs(
            self._compute_scores(measure, objective_index),
            self._compute_scores(Measure.MEAN_RANK),
            self._compute_scores(Measure.MEAN_OUTCOMES),
        )

    def rank_by_utility(self, utilities: Tensor) -> tuple[Tensor, Tensor]:
        """Return all design indices (N,), best first, and `utilities` (N,) made monotonic.

        Noisy answers can give a design a higher estimated utility than one that dominates it. Each
        design therefore takes the highest utility of those that it dominates, and precedes them.
        """
        criteria = self._build_dominance_criteria()
        utilities = propagate_maximum(criteria, utilities.to(criteria))
        rank_sums = torch.searchsorted(
            criteria.T.sort().values.contiguous(), criteria.T.contiguous()
        ).sum(0)
        return self._sort_designs(utilities, rank_sums.to(utilities)), utilities

    def _build_dominance_criteria(self) -> Tensor:
        """Return signed means and CVaRs (N, k), in which a design that is always better leads."""
        outcomes, objectives = self.metrics.outcomes, self.evaluator.objectives
        successes = is_feasible(outcomes).to(outcomes)[..., None]
        signed = torch.cat([successes, to_dominance_criteria(outcomes, objectives)], -1)
        cvar = compute_cvar(signed, self.weights, self.config.risk_level)
        criteria = torch.cat([compute_weighted_mean(signed, self.weights), cvar], 1)
        # Rounding keeps floating-point error in a constant criterion from deciding dominance.
        scales = criteria.nan_to_num(0).abs().amax(0).clamp(min=1e-300)
        return (criteria / scales).round(decimals=12).nan_to_num(-2)

    def _sort_designs(self, *scores: Tensor) -> Tensor:
        """Return the indices by `chance_feasible`, then by each of the `scores` (N,) in turn."""
        keys = torch.stack([self.chance_feasible.to(scores[0]), *scores]).nan_to_num(-torch.inf)
        # `lexsort` takes the primary key last.
        return torch.as_tensor(np.lexsort(-keys.cpu().numpy()[::-1]), device=keys.device)

    def _compute_scores(self, measure: Measure, objective_index: int | None = None) -> Tensor:
        """Return a score (N,) for each design under `measure`. Larger is better."""
        values: Tensor = getattr(self.measures, measure.name.lower())
        if measure is Measure.VAR_HYPERVOLUME:
            return values
        if values.ndim == 1:
            # Rounding makes equal sums of weights tie, whatever their order of summation.
            return (-values if measure is Measure.MEAN_RANK else values).round(decimals=12)
        if measure is Measure.MEAN_OUTCOMES:
            signed_values = to_signed_outcomes(values, self.evaluator.objectives)
        else:
            signed_values = apply_signs(values, self.evaluator.objectives)
        if objective_index is not None:
            return signed_values[:, objective_index]
        # The designs that satisfy the chance constraint and the others are sorted separately.
        groups = torch.stack([self.chance_feasible, ~self.chance_feasible], 1)
        ranks = compute_pareto_ranks(
            signed_values[:, None].expand(-1, 2, -1), groups & is_feasible(signed_values)[:, None]
        )
        return -ranks[groups]


def select_top_percent(order: Tensor, percent: float) -> Tensor:
    """Return the first `percent` percent of `order`, rounded up, and at least one entry."""
    return order[: max(1, math.ceil(len(order) * percent / 100 - 1e-9))]


def analyze_robustness(
    outcomes: Tensor,
    violation: Tensor | None,
    weights: Tensor,
    objectives: Sequence[Objective],
    config: RobustnessConfig = DEFAULT_ROBUSTNESS_CONFIG,
    *,
    verified: Tensor | None = None,
    report_progress: ProgressCallback | None = None,
) -> RobustnessAnalysis:
    """Return the analysis of `outcomes` (N, S, m) and `violation` (N, S) under `weights` (S,).

    A non-finite outcome means that the design failed in that scenario. `verified` (N,) marks the
    designs that meet the chance constraint, if more scenarios than these have decided that.
    """
    scenario_indices = (weights > 0).nonzero()[:, 0].to(outcomes.device)
    if not len(outcomes) or not len(scenario_indices):
        raise ValueError(
            "An analysis needs at least one design and one scenario of positive weight, got "
            f"{len(outcomes)} designs and {len(scenario_indices)} such scenarios."
        )
    if len(scenario_indices) < len(weights):
        outcomes = outcomes[:, scenario_indices]
        violation = None if violation is None else violation[:, scenario_indices]
    weights = weights.to(outcomes)[scenario_indices]
    weights = weights / weights.sum()

    signed_outcomes = to_signed_outcomes(outcomes, objectives)
    feasible_outcomes = signed_outcomes[is_feasible(outcomes, violation)]
    evaluator = RobustnessEvaluator(
        tuple(objectives),
        _resolve_origin(feasible_outcomes, objectives, config.origin or ()),
        MultivariateVaR(config.risk_level, *compute_padded_bounds(signed_outcomes)),
    )
    design_indices = torch.arange(len(outcomes), device=outcomes.device)
    sorting, aggregation = Progress(report_progress).split_range(0.8)
    metrics = evaluator.compute_scenario_metrics(outcomes, violation, design_indices, sorting)
    measures = evaluator.compute_measures(metrics, weights, aggregation)
    return RobustnessAnalysis(
        measures, metrics, weights, scenario_indices, evaluator, config, verified
    )


def _resolve_origin(
    signed_outcomes: Tensor, objectives: Sequence[Objective], overrides: Sequence[float | None]
) -> Tensor:
    """Return the signed origin (m,): `overrides` where given, and the inferred one elsewhere."""
    origin = infer_origin(signed_outcomes, objectives)
    for index, override in enumerate(overrides):
        if override is None:
            continue
        objective, column = [objectives[index]], signed_outcomes[:, index]
        origin[index] = apply_signs(origin.new_tensor([override]), objective)[0]
        if (column >= origin[index]).any():
            best_value = float(apply_signs(column.max(), objective))
            raise ValueError(
                f"The origin of objective {index + 1} must be better than its best value, "
                f"{best_value:g}, but is {override:g}: move it, or leave it out."
            )
    return origin
