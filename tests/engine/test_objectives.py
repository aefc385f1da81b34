import pytest
import torch

from steelyard_engine.objectives import (
    Goal,
    Objective,
    apply_signs,
    are_monotonic,
    get_directions,
    to_signed_outcomes,
)

OBJECTIVES = [Objective(Goal.MINIMIZE), Objective(Goal.MAXIMIZE), Objective(Goal.TARGET, 20)]


def test_signed_outcomes_negate_costs_and_target_distances():
    outcomes = torch.tensor([[3.0, 4, 18], [-1, -2, 25]])
    assert to_signed_outcomes(outcomes, OBJECTIVES).tolist() == [[-3, 4, -2], [1, -2, -5]]
    assert outcomes.tolist() == [[3, 4, 18], [-1, -2, 25]]


def test_apply_signs_treats_target_values_as_distances():
    assert apply_signs(torch.tensor([-3.0, 4, -2]), OBJECTIVES).tolist() == [3, 4, 2]


def test_apply_signs_returns_no_negative_zero():
    assert not apply_signs(torch.zeros(3), OBJECTIVES).signbit().any()


def test_sign_conversion_rejects_undirected_objective():
    with pytest.raises(ValueError, match="objective 2 has none"):
        to_signed_outcomes(torch.zeros(1, 2), [OBJECTIVES[0], Objective(Goal.UNDIRECTED)])


def test_only_minimized_and_maximized_objectives_are_monotonic():
    assert get_directions(OBJECTIVES, torch.zeros(0)).tolist() == [-1, 1, 0]
    assert [are_monotonic(OBJECTIVES[:count]) for count in range(4)] == [False, True, True, False]
