import moocore
import numpy as np
import pytest
import torch
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.pareto.bitsets import propagate_maximum
from steelyard_engine.pareto.bounds import compute_padded_bounds
from steelyard_engine.pareto.dominance import (
    compute_front_mask,
    compute_pareto_ranks,
    find_conditional_front,
    is_nondominated,
    is_pareto_optimal,
)
from steelyard_engine.pareto.large_filter import filter_by_bitsets

MINIMIZE, MAXIMIZE = Objective(Goal.MINIMIZE), Objective(Goal.MAXIMIZE)


def sample_tied_outcomes(*shape):
    return torch.randint(4, shape, generator=torch.Generator().manual_seed(0)).double()


@pytest.mark.parametrize("objective_count", [1, 2, 3, 5])
def test_nondominated_filter_matches_pairwise_comparison(objective_count):
    outcomes = sample_tied_outcomes(40, objective_count).repeat(2, 1)
    dominates = (outcomes[:, None] >= outcomes).all(-1) & (outcomes[:, None] > outcomes).any(-1)
    expected = ~dominates.any(0)
    assert torch.equal(is_nondominated(outcomes, keep_duplicates=True), expected)
    unique_front = outcomes[is_nondominated(outcomes)]
    assert sorted(unique_front.tolist()) == outcomes[expected].unique(dim=0).tolist()


def test_nondominated_filter_accepts_zero_rows():
    assert is_nondominated(torch.zeros(0, 2).double()).tolist() == []


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (MINIMIZE, [True, False]),
        (MAXIMIZE, [True, True]),
        (Objective(Goal.TARGET, 1), [True, False]),
        (Objective(Goal.UNDIRECTED), [True, True]),
    ],
)
def test_pareto_optimality_filters_only_under_directed_objectives(objective, expected):
    outcomes = torch.tensor([[1.0, 1], [2, 2]]).double()
    assert is_pareto_optimal(outcomes, [MINIMIZE, objective]).tolist() == expected


def test_scenario_fronts_and_ranks_match_pymoo_on_feasible_designs():
    outcomes, feasible = sample_tied_outcomes(30, 4, 3), sample_tied_outcomes(30, 4) > 0
    feasible[:, 3] = False
    expected = torch.ones(30, 4).double()
    for scenario, mask in enumerate(feasible.T[:3]):
        _, ranks = NonDominatedSorting().do(-outcomes[mask, scenario].numpy(), return_rank=True)
        expected[:, scenario] = ranks.max() + 1
        expected[mask, scenario] = torch.tensor(ranks).double()
    assert torch.equal(compute_pareto_ranks(outcomes, feasible), expected)
    assert torch.equal(compute_front_mask(outcomes, feasible), expected == 0)


def test_conditional_front_is_feasible_and_sorted_by_first_objective():
    outcomes = torch.tensor([[3, 1], [0, 0], [1, 3], [3, 3], [torch.nan, 0], [2, 2]]).double()
    violation = torch.tensor([0, 1.0, 0, 0, 0, 0])
    assert find_conditional_front(outcomes, violation, [MINIMIZE] * 2).tolist() == [2, 5, 0]


def test_padded_bounds_ignore_failed_rows_and_widen_constant_columns():
    outcomes = torch.tensor([[0, -5, 0], [10, -5, 0], [99, torch.nan, 0]]).double()
    lower, upper = compute_padded_bounds(outcomes)
    assert (lower.tolist(), upper.tolist()) == ([-1, -5.5, -0.1], [11, -4.5, 0.1])


@pytest.mark.parametrize(("objective_count", "decimals"), [(2, 2), (4, 1), (9, 0), (9, 9), (30, 9)])
@pytest.mark.parametrize("keep_duplicates", [False, True])
def test_bitset_filter_matches_moocore(objective_count, decimals, keep_duplicates):
    rng = np.random.default_rng(objective_count)
    losses = (4 * rng.dirichlet(np.ones(objective_count), 2000)).round(decimals)
    losses = np.concatenate([losses, losses[:300], losses[:700] + rng.integers(2, size=(700, 1))])
    mask = filter_by_bitsets(losses, keep_duplicates)
    expected = moocore.is_nondominated(losses, keep_weakly=keep_duplicates)
    assert sorted(losses[mask].tolist()) == sorted(losses[expected].tolist())


def test_propagated_maximum_matches_all_pairs():
    generator = torch.Generator().manual_seed(0)
    points = torch.rand(1300, 4, generator=generator).round(decimals=1)
    values = torch.rand(1300, generator=generator)
    dominates = (points[:, None] >= points).all(-1)
    assert torch.equal(propagate_maximum(points, values), values.where(dominates, 0).amax(1))


def test_rows_on_opposite_sides_of_a_target_are_incomparable():
    objectives = [Objective(Goal.MINIMIZE), Objective(Goal.TARGET, 20.0)]
    outcomes = torch.tensor([[5.0, 19], [6, 23], [6, 18], [7, 24]])
    assert is_pareto_optimal(outcomes, objectives).tolist() == [True, True, False, False]
    with_exact_row = torch.cat([outcomes, torch.tensor([[4.0, 20]])])
    assert is_pareto_optimal(with_exact_row, objectives).tolist() == [False] * 4 + [True]
    assert is_pareto_optimal(with_exact_row, [objectives[0], Objective(Goal.UNDIRECTED)]).all()
