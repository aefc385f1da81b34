import math

import pytest
import torch

from steelyard_engine.acquisition.initial_design import sample_space_filling_runs
from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.optimization.candidates import sample_feasible_designs
from steelyard_engine.search import Problem
from steelyard_engine.space import ActivationRules, Space, Variable
from tests.engine.search.simulator import MINIMIZE, CheckingSimulator


def compute_squared_norm(inputs):
    return inputs.square().sum(1, keepdim=True)


def exceed(values, tolerance=0.0):
    return (values - tolerance).clamp(min=0)


def violate_simplex(x):
    return exceed(x.sum(1) - 1)


def violate_ordering(x):
    return exceed(-x.diff()).sum(1)


# Each case has a violation on [0, 8]⁴, and the least squared norm of a feasible point.
THIN_SETS = {
    "band": (lambda x: exceed((x[:, 0] + x[:, 1] - 5).abs(), 1e-5), 12.5),
    "exact_equality": (lambda x: (x[:, 0] + 2 * x[:, 1] - 5).abs(), 5),
    "hyperbola": (lambda x: exceed((x[:, 0] * x[:, 1] - 6).abs(), 1e-6), 12),
    "two_equalities_of_different_scales": (
        lambda x: (
            exceed((1000 * (x[:, 0] + x[:, 1]) - 6000).abs(), 1e-3)
            + exceed((x[:, 1] + x[:, 2] - 6).abs(), 1e-6)
        ),
        24,
    ),
    "two_distant_balls": (
        lambda x: exceed(torch.minimum((x - 6).norm(dim=1) - 1, (x - 1).norm(dim=1) - 0.01)),
        1.99**2,
    ),
}


@pytest.mark.parametrize("is_input_constraint", [True, False])
@pytest.mark.parametrize("name", THIN_SETS)
def test_search_finds_optimum_of_thin_feasible_set(name, is_input_constraint):
    compute_violation, expected = THIN_SETS[name]
    input_violation = compute_violation if is_input_constraint else None
    problem = Problem(Space((Variable(0, 8),) * 4), (MINIMIZE,), input_violation=input_violation)
    simulator = CheckingSimulator(problem, compute_squared_norm, compute_violation)
    best = simulator.run_initial_search()
    assert best.feasible.all()
    assert best.outcomes.item() == pytest.approx(expected, rel=2e-3 if input_violation else 1e-2)


def test_search_finds_optimum_under_integer_equality():
    space = Space((Variable(0, 200, step=1),) * 5)
    problem = Problem(space, (MINIMIZE,), input_violation=lambda x: (x.sum(1) - 85).abs())
    best = CheckingSimulator(problem, compute_squared_norm).run_initial_search()
    assert best.inputs.tolist() == [[17] * 5]


def test_samples_of_a_simplex_match_the_dirichlet_distribution():
    problem = Problem(Space((Variable(0, 1),) * 9), (), input_violation=violate_simplex)
    designs = sample_feasible_designs(problem, 512, create_rng(0))
    # Each coordinate, and the slack, of a uniform point is Beta(1, 9).
    fractions = torch.cat([designs, 1 - designs.sum(1, keepdim=True)], 1)
    assert fractions.mean(0).tolist() == pytest.approx([0.1] * 10, abs=0.02)
    assert fractions.std(0).tolist() == pytest.approx([math.sqrt(9 / 1100)] * 10, abs=0.025)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("variable_count", "compute_violation"),
    [(11, violate_simplex), (8, violate_ordering), (5, lambda x: (x.sum(1) - 1).abs())],
)
def test_initial_runs_fill_a_thin_feasible_region(variable_count, compute_violation, seed):
    space = Space((Variable(0, 1),) * variable_count)
    problem = Problem(space, (MINIMIZE,), seed, input_violation=compute_violation)
    no_runs = torch.zeros(0, variable_count, dtype=torch.float64)
    first_runs = sample_space_filling_runs(problem, no_runs, 5)
    runs = torch.cat([first_runs, sample_space_filling_runs(problem, first_runs, 8)])
    assert len(runs) == 13
    assert (compute_violation(runs) == 0).all()
    assert runs.std(0).min() > 0.04
    assert torch.pdist(runs).min() > 0.2


def test_samples_of_ascending_variables_match_order_statistics():
    problem = Problem(Space((Variable(0, 1),) * 7), (), input_violation=violate_ordering)
    designs = sample_feasible_designs(problem, 512, create_rng(0))
    assert designs.mean(0).tolist() == pytest.approx([k / 8 for k in range(1, 8)], abs=0.04)
    assert (designs.diff() < 1e-4).double().mean() < 0.01


def test_search_optimizes_the_conditional_variables_of_the_best_branch():
    def compute_mask(inputs):
        return torch.stack([inputs[:, 0] >= 0, inputs[:, 0] == 1, inputs[:, 0] == 2], 1)

    def evaluate_branches(inputs):
        costs = [torch.full_like(inputs[:, 0], 2), 1 + (inputs[:, 1] - 0.9).abs() * 20]
        costs.append(1.5 + (inputs[:, 2] - 0.5).abs())
        return torch.stack(costs, 1).gather(1, inputs[:, :1].long())

    variables = (Variable.from_choice_count(3), Variable(0, 1), Variable(0, 1))
    space = Space(variables, ActivationRules(compute_mask, (0,)))
    simulator = CheckingSimulator(Problem(space, (MINIMIZE,)), evaluate_branches)
    best = simulator.run_initial_search(budget=3000)
    assert best.inputs[0].tolist() == pytest.approx([1, 0.9, 0.5], abs=1e-3)
    assert (simulator.evaluated_inputs[:, 0] == 0).sum() == 1
