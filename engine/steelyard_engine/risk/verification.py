"""Verification of chance constraints on fresh scenarios.

A search overfits the few scenarios that it uses, and 64 of them cannot resolve a probability of
0.999. A design is accepted only if a one-sided Clopper-Pearson bound shows that it meets the
required probability. The bound assumes independent scenarios, so it is conservative for Sobol ones.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from scipy import stats
from torch import Tensor

from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.problem import GridEvaluator, Problem
from steelyard_engine.risk.chance_constraints import (
    compute_chance_violation,
    compute_scenario_violation,
)
from steelyard_engine.risk.measures import PROBABILITY_TOLERANCE

_VERIFICATION_STREAM_ID = 2**31


@dataclass(frozen=True)
class VerificationConfig:
    """Scenario counts are given as the failures that a design exactly at the limit would have."""

    confidence: float = 0.95
    # With three expected failures, a design without any passes at 95% confidence.
    expected_failure_range: tuple[float, float] = (3, 512)
    max_scenario_count: int = 2**16
    # Normal conditions are clipped to their central 99.9%, which hides failures of that order.
    # Above this required probability, they are clipped at `tail_z_score` instead.
    max_clipped_probability: float = 0.99
    tail_z_score: float = 4.5
    # A critical scenario is chosen among this fraction of the failures next to the limit.
    critical_window_fraction: float = 0.15
    # For `verify_chance_constraint`: the rows in all, and the least number of expected failures.
    row_count: int = 2**22
    min_expected_failures: float = 32
    block_row_count: int = 2**19


DEFAULT_VERIFICATION_CONFIG = VerificationConfig()


@dataclass(frozen=True)
class ChanceConstraintTest:
    """Accepts the designs that fail in at most `max_failure_probability` of the `scenarios` (M, r).

    Its methods take the violation (N, M) of `compute_scenario_violation`.
    """

    scenarios: Tensor
    weights: Tensor
    max_failure_probability: float
    config: VerificationConfig

    @classmethod
    def from_problem(
        cls,
        problem: Problem,
        scenario_count: float,
        config: VerificationConfig = DEFAULT_VERIFICATION_CONFIG,
    ) -> Self:
        """Return the test with as nearly `scenario_count` scenarios as its probability allows."""
        risk, conditions = _get_tolerated_risk(problem, config), problem.conditions
        min_count, max_count = (failures / risk for failures in config.expected_failure_range)
        count = 2 ** int(math.log2(max(1, min(scenario_count, max_count))))
        count = min(max(count, math.ceil(min_count)), config.max_scenario_count)
        if problem.constraint_probability > config.max_clipped_probability:
            conditions = conditions.with_max_z_score(config.tail_z_score)
        seed = int(create_rng(problem.seed, _VERIFICATION_STREAM_ID).integers(2**31))
        scenarios, weights = conditions.sample_scenarios(count, seed)
        if conditions.cardinality <= count:
            return cls(scenarios, weights, 1 - problem.constraint_probability, config)
        max_failure_count = max(0, stats.binom.ppf(1 - config.confidence, count, risk) - 1)
        return cls(scenarios, weights, float(max_failure_count) / count, config)

    def compute_violation(self, scenario_violation: Tensor) -> Tensor:
        """Return 0 (N,) for the accepted designs, and the mean violation for the others."""
        weights = self.weights.to(scenario_violation)
        required_probability = 1 - self.max_failure_probability
        return compute_chance_violation(scenario_violation, weights, required_probability)

    def find_critical_scenarios(self, scenario_violation: Tensor, fraction: float) -> Tensor:
        """Return scenarios (K, r) that exclude these designs when imposed as hard constraints.

        A design's critical scenario is exceeded in violation with `fraction` of the tolerated
        probability. Among those nearby, the most central one approximates the most probable point
        of failure, as in sequential optimization and reliability assessment (Du and Chen 2004).
        """
        indices: list[int] = []
        for violation in scenario_violation:
            if not (violation > 0).any() or (violation[indices] > 0).any():
                continue
            order = violation.argsort(descending=True, stable=True)[: int((violation > 0).sum())]
            probabilities = self.weights[order].cumsum(0)
            limit = fraction * self.max_failure_probability + PROBABILITY_TOLERANCE
            end = min(int((probabilities <= limit).sum()) + 1, len(order))
            window = order[int((end - 1) * (1 - self.config.critical_window_fraction)) : end]
            indices.append(int(window[self._squared_distances[window].argmin()]))
        return self.scenarios[indices]

    @cached_property
    def _squared_distances(self) -> Tensor:
        """The standardized distance (M,) of each scenario from the mean."""
        std, mean = torch.std_mean(self.scenarios, 0)
        return ((self.scenarios - mean) / std).nan_to_num(0, 0, 0).square().sum(1)


def needs_verification(problem: Problem, scenario_count: int) -> bool:
    """Return whether `scenario_count` scenarios leave the chance constraint in doubt."""
    return problem.has_outcome_constraints and problem.conditions.cardinality > scenario_count


def verify_chance_constraint(
    problem: Problem,
    evaluate_grid: GridEvaluator,
    inputs: Tensor,
    config: VerificationConfig = DEFAULT_VERIFICATION_CONFIG,
) -> Tensor:
    """Return the violation (N,) of `inputs` (N, d): 0 where the chance constraint is verified."""
    if not len(inputs):
        return inputs.new_zeros(0)
    min_count = 2 * config.min_expected_failures / _get_tolerated_risk(problem, config)
    test = ChanceConstraintTest.from_problem(
        problem, max(config.row_count / len(inputs), min_count), config
    )
    scenarios = test.scenarios.to(inputs)
    violations = [
        test.compute_violation(compute_scenario_violation(*evaluate_grid(block, scenarios)))
        for block in inputs.split(max(1, config.block_row_count // len(scenarios)))
    ]
    return torch.cat(violations)


def _get_tolerated_risk(problem: Problem, config: VerificationConfig) -> float:
    return max(1 - problem.constraint_probability, 1 / config.max_scenario_count)
