"""Chance constraints: a design must be feasible with a required probability over scenarios."""

from torch import Tensor

from steelyard_engine.designs import is_feasible
from steelyard_engine.risk.measures import PROBABILITY_TOLERANCE


def compute_scenario_violation(outcomes: Tensor, violation: Tensor) -> Tensor:
    """Return `violation` (...), with 1 where it or one of the `outcomes` (..., m) is undefined."""
    return violation.masked_fill(~is_feasible(outcomes) | violation.isnan(), 1.0)


def compute_feasibility_probability(feasible: Tensor, weights: Tensor) -> Tensor:
    """Return the total weight (...) of the scenarios in which `feasible` (..., S) is true."""
    return (feasible.to(weights) @ weights).clamp(max=1)


def satisfies_chance_constraint(
    feasible: Tensor, weights: Tensor, required_probability: float
) -> Tensor:
    """Return a mask (...) of the designs that are feasible with `required_probability` or more."""
    probability = compute_feasibility_probability(feasible, weights)
    return probability >= required_probability - PROBABILITY_TOLERANCE


def compute_chance_violation(
    scenario_violation: Tensor, weights: Tensor, required_probability: float
) -> Tensor:
    """Return 0 (...) where the chance constraint holds, and elsewhere the mean violation."""
    is_satisfied = satisfies_chance_constraint(
        scenario_violation <= 0, weights, required_probability
    )
    return (scenario_violation @ weights).clamp(min=1e-300).masked_fill(is_satisfied, 0.0)


def estimate_chance_constraint_probability(
    feasible_samples: Tensor,
    weights: Tensor,
    required_probability: float,
    relaxed: bool = False,
    relaxation_exponent: int = 4,
) -> Tensor:
    """Return the fraction (N,) of `feasible_samples` (K, N, S) that satisfy the chance constraint.

    While no design satisfies it, that fraction is zero everywhere. `relaxed` then replaces the
    indicator with a power of the feasibility probability, which favors the nearest designs.
    """
    if relaxed:
        probability = compute_feasibility_probability(feasible_samples, weights)
        return (probability**relaxation_exponent).mean(0)
    satisfied = satisfies_chance_constraint(feasible_samples, weights, required_probability)
    return satisfied.to(weights).mean(0)
