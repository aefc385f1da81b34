import pytest
import torch

from steelyard_engine.risk.chance_constraints import (
    compute_feasibility_probability,
    estimate_chance_constraint_probability,
    satisfies_chance_constraint,
)


def test_chance_constraint_tolerates_rounding_at_the_threshold():
    weights = torch.tensor([0.7, 0.1, 0.2], dtype=torch.float64)  # 0.7 + 0.1 < 0.8 in binary.
    feasible = torch.tensor([[1, 1, 0], [1, 0, 0], [1, 0, 1]]).bool()
    probability = compute_feasibility_probability(feasible, weights)
    assert probability.tolist() == pytest.approx([0.8, 0.7, 0.9])
    assert satisfies_chance_constraint(feasible, weights, 0.8).tolist() == [True, False, True]


@pytest.mark.parametrize(("relaxed", "expected"), [(False, [0.5, 0]), (True, [17 / 32, 1 / 32])])
def test_chance_constraint_probability_averages_over_samples(relaxed, expected):
    feasible_samples = torch.tensor([[[1, 1], [1, 0]], [[0, 1], [0, 0]]]).bool()
    weights = torch.tensor([0.5, 0.5]).double()
    actual = estimate_chance_constraint_probability(feasible_samples, weights, 0.9, relaxed)
    assert actual.tolist() == expected
