"""Non-dominated filtering and sorting, for one scenario or for each of many."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import moocore
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.devices import get_execution_profile
from steelyard_engine.numerics.padding import PackedRows
from steelyard_engine.objectives import Goal, Objective, to_signed_outcomes
from steelyard_engine.pareto.bitsets import WORD_SIZE, is_weakly_dominated, sort_by_bitsets
from steelyard_engine.pareto.large_filter import filter_by_bitsets

# From this size on, bitsets filter faster than moocore on the CPU.
_MIN_BITSET_POINTS = 2**14
_MIN_BITSET_OBJECTIVES = 8
_POINTS_PER_THREAD = 512


def is_nondominated(signed_outcomes: Tensor, keep_duplicates: bool = False) -> Tensor:
    """Return a mask (N,) of the rows of `signed_outcomes` (N, m) that no other row dominates.

    Unless `keep_duplicates` is set, the mask includes only one of several equal rows.
    """
    mask = _is_minimal(signed_outcomes.neg().cpu().numpy(), keep_duplicates)
    return torch.as_tensor(mask, device=signed_outcomes.device)


def is_pareto_optimal(outcomes: Tensor, objectives: Sequence[Objective]) -> Tensor:
    """Return a mask (N,) of the `outcomes` (N, m) that can be optimal for some utility.

    An objective without a direction lets no row dominate another.
    """
    if not objectives or any(objective.goal is Goal.UNDIRECTED for objective in objectives):
        return torch.ones(len(outcomes), dtype=torch.bool, device=outcomes.device)
    return is_nondominated(to_dominance_criteria(outcomes, objectives))


def to_dominance_criteria(outcomes: Tensor, objectives: Sequence[Objective]) -> Tensor:
    """Return the criteria (..., k) of `outcomes` (..., m) in which every utility increases.

    The utility need not be symmetric about a target, so the shortfall from it and the excess over
    it are separate criteria.
    """
    criteria = to_signed_outcomes(outcomes, objectives)
    for index, objective in enumerate(objectives):
        if objective.goal is Goal.TARGET:
            deviation = outcomes[..., index] - objective.target
            criteria[..., index] = deviation.clamp(max=0)
            criteria = torch.cat([criteria, -deviation.clamp(min=0)[..., None]], -1)
    return criteria


def compute_front_mask(signed_outcomes: Tensor, feasible: Tensor) -> Tensor:
    """Return a mask (N, S) of the designs on each scenario's conditional Pareto front.

    `signed_outcomes` is (N, S, m). Only designs that are `feasible` (N, S) are compared.
    """
    return _sort_scenarios(signed_outcomes, feasible, is_complete=False) == 0


def compute_pareto_ranks(signed_outcomes: Tensor, feasible: Tensor) -> Tensor:
    """Return each scenario's non-dominated sorting ranks (N, S), which are zero on the front.

    `signed_outcomes` is (N, S, m). Designs that are not `feasible` (N, S) share the last rank.
    """
    ranks = _sort_scenarios(signed_outcomes, feasible, is_complete=True)
    last_ranks = ranks.amax(0).clamp(min=0) + 1 if len(ranks) else ranks
    return ranks.where(feasible, last_ranks).to(signed_outcomes)


def find_relevant_designs(
    signed_outcomes: Tensor, feasible: Tensor, design_indices: Tensor
) -> Tensor:
    """Return the part of `feasible` (N, S) that the ranks of `design_indices` depend on.

    Those are the designs and their dominators or, where one of them is infeasible, all designs.
    """
    losses = signed_outcomes.transpose(0, 1).neg()
    is_dominator = is_weakly_dominated(losses, losses[:, design_indices]).T
    return feasible & (is_dominator | ~feasible[design_indices].all(0))


def find_conditional_front(
    outcomes: Tensor, violation: Tensor | None, objectives: Sequence[Objective]
) -> Tensor:
    """Return the indices of one scenario's front in `outcomes` (N, m), best first in column 0."""
    signed_outcomes = to_signed_outcomes(outcomes, objectives)
    indices = is_feasible(outcomes, violation).nonzero()[:, 0]
    indices = indices[is_nondominated(signed_outcomes[indices], keep_duplicates=True)]
    return indices[signed_outcomes[indices, 0].argsort(descending=True, stable=True)]


def _is_minimal(losses: NDArray[np.float64], keep_duplicates: bool) -> NDArray[np.bool_]:
    if not len(losses):
        return np.zeros(0, dtype=bool)
    if len(losses) >= _MIN_BITSET_POINTS and losses.shape[1] >= _MIN_BITSET_OBJECTIVES:
        return filter_by_bitsets(losses, keep_duplicates)
    return np.asarray(moocore.is_nondominated(losses, keep_weakly=keep_duplicates))


def _sort_scenarios(signed_outcomes: Tensor, feasible: Tensor, is_complete: bool) -> Tensor:
    """Return ranks (N, S), which are -1 where not `feasible`, and at most 1 unless complete."""
    profile, (design_count, _, objective_count) = (
        get_execution_profile(signed_outcomes),
        signed_outcomes.shape,
    )
    # One objective has as many fronts as designs, and bitsets take one pass for each front.
    has_many_fronts = is_complete and objective_count == 1
    exceeds_block = design_count**2 > WORD_SIZE * profile.block_size
    if profile.prefers_sorting or has_many_fronts or exceeds_block:
        return _sort_on_host(signed_outcomes, feasible, is_complete)
    packing = PackedRows.from_mask(feasible.T)
    ranks = torch.full_like(packing.mask, -1, dtype=torch.long)
    if packing.indices.numel():
        points = packing.pack_rows(signed_outcomes.transpose(0, 1))
        ranks = packing.unpack_values(
            sort_by_bitsets(points, design_count if is_complete else 1), ranks
        )
    return ranks.T


def _sort_on_host(signed_outcomes: Tensor, feasible: Tensor, is_complete: bool) -> Tensor:
    """Sort the scenarios with moocore, on as many threads as PyTorch uses."""
    points, masks = signed_outcomes.transpose(0, 1).cpu().numpy(), feasible.T.cpu().numpy()
    ranks = np.full(masks.shape, -1)

    def sort_scenario(scenario: int) -> None:
        indices = np.flatnonzero(masks[scenario])
        losses = -points[scenario].take(indices, 0)
        if is_complete and len(indices):
            ranks[scenario, indices] = moocore.pareto_rank(losses)
        else:
            ranks[scenario, indices] = ~_is_minimal(losses, keep_duplicates=True)

    # moocore releases the global interpreter lock, but only long calls gain from that.
    thread_count = min(torch.get_num_threads(), len(masks), masks.shape[1] // _POINTS_PER_THREAD)
    if thread_count > 1:
        with ThreadPoolExecutor(thread_count) as executor:
            list(executor.map(sort_scenario, range(len(masks))))
    else:
        for scenario in range(len(masks)):
            sort_scenario(scenario)
    return torch.as_tensor(ranks, device=signed_outcomes.device).T
