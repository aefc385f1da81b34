import math
from dataclasses import replace

import torch

from steelyard_engine.designs import Designs
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable

PROBLEM = Problem(Space((Variable(0, 10),)), [Objective(Goal.MINIMIZE)])


def make_column(*values):
    return torch.tensor(values, dtype=torch.float64)[:, None]


def test_compute_outcomes_broadcasts_inputs_and_conditions():
    def add_columns(inputs, conditions, outputs):
        total = torch.cat([inputs, conditions, outputs], -1).sum(-1, keepdim=True)
        return total, torch.tensor(0.5)

    problem = replace(PROBLEM, outcome_function=add_columns)
    outcomes, violation = problem.compute_outcomes(
        make_column(1, 2)[:, None], make_column(10, 20, 30), torch.full((2, 3, 1), 100.0)
    )
    assert outcomes[..., 0].tolist() == [[111, 121, 131], [112, 122, 132]]
    assert violation.tolist() == [[0.5] * 3] * 2


def test_outcomes_default_to_unconstrained_outputs():
    inputs = make_column(1, 2)
    outcomes, violation = PROBLEM.compute_outcomes(inputs, inputs[:, :0], make_column(7, 8))
    assert (outcomes.tolist(), violation.tolist()) == ([[7], [8]], [0, 0])


def test_admissible_inputs_satisfy_bounds_and_input_constraints():
    problem = replace(PROBLEM, input_violation=lambda inputs: (inputs[:, 0] - 5).clamp(min=0))
    inputs = make_column(-1, 6, 2, 11, 5)
    assert problem.filter_feasible_inputs(inputs).tolist() == [[-1], [2], [5]]
    assert problem.filter_admissible_inputs(inputs).tolist() == [[2], [5]]


def test_features_are_objective_columns_or_encoded_inputs():
    designs = Designs(make_column(5), torch.tensor([[3.0, 99.0]]), torch.zeros(1))
    assert PROBLEM.features(designs).tolist() == [[3]]
    for problem in (replace(PROBLEM, utility_over_inputs=True), replace(PROBLEM, objectives=())):
        assert problem.features(designs).tolist() == [[0.5]]
        assert problem.feature_objectives == (Objective(Goal.UNDIRECTED),)


def test_presentable_designs_are_feasible_or_else_least_violating():
    violation = torch.tensor([2, 0, 1, math.nan, 0])
    designs = Designs(make_column(0, 1, 2, 3, 4), make_column(1, math.inf, 1, 1, 1), violation)
    assert designs.get_presentable_indices().tolist() == [4]
    assert designs[:4].get_presentable_indices().tolist() == [2, 0]
