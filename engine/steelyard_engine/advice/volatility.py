"""The scale of an objective whose risk differs between designs far more than its mean does.

An objective's importance is learned for its range of mean outcomes. If the means are nearly equal,
that range is arbitrarily small, and extrapolating its slope to the tails would let the objective
decide alone. It is therefore contracted until its CVaR has a comparable range. The contraction is
linear, so the order of designs within the objective stays exact.
"""

from torch import Tensor

from steelyard_engine.objectives import Goal, to_signed_outcomes
from steelyard_engine.preference import Candidates
from steelyard_engine.risk.measures import compute_cvar, compute_weighted_mean


def contract_volatile_objectives(
    candidates: Candidates,
    outcomes: Tensor,
    weights: Tensor,
    risk_level: float,
    max_range_ratio: float,
) -> Tensor:
    """Return `outcomes` (N, S, k) whose CVaRs span at most `max_range_ratio` times their means."""
    normalizer, contracted = candidates.normalizer, outcomes.clone()
    for column, objective in enumerate(candidates.objectives):
        if objective.goal is Goal.UNDIRECTED:
            continue
        values = outcomes[..., column, None]
        signed = to_signed_outcomes(values, [objective])
        mean_range = _compute_central_range(compute_weighted_mean(signed, weights))
        cvar_range = _compute_central_range(compute_cvar(signed, weights, risk_level))
        span = float(normalizer.span[column])
        max_range = max_range_ratio * max(mean_range, 0.8 * abs(span))
        if cvar_range > max_range:
            midpoint = float(normalizer.origin[column]) + span / 2
            center = objective.target if objective.goal is Goal.TARGET else midpoint
            contracted[..., column, None] = center + (values - center) * (max_range / cvar_range)
    return contracted


def _compute_central_range(values: Tensor) -> float:
    """Return the range of the central 80% of `values`, which a few extreme designs do not set."""
    return float(values.nanquantile(values.new_tensor([0.1, 0.9])).diff())
