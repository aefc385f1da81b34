import torch

from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.optimization.candidates import (
    build_candidate_designs,
    repair_by_bisection,
    sample_feasible_designs,
)
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable


def make_ball_problem(variable_count, center, radius):
    def compute_violation(inputs):
        return ((inputs - center).norm(dim=1) - radius).clamp(min=0)

    return Problem(Space((Variable(0, 1),) * variable_count), (), input_violation=compute_violation)


def test_candidates_start_with_unique_admissible_known_inputs():
    known_inputs = torch.tensor([[0.25], [0.25], [-0.2], [0.9]]).double()
    designs = build_candidate_designs(make_ball_problem(1, 0, 0.5), known_inputs, seed=0)
    assert len(designs.unique()) == len(designs) == 257
    assert designs[0] == 0.25
    assert designs.min() >= 0
    assert 0.49 < designs.max() <= 0.5


def test_candidates_enumerate_a_small_space():
    space = Space((Variable(0, 1, step=0.1), Variable.from_choice_count(3)))
    known_inputs = torch.tensor([[0.1 + 0.2, 1]], dtype=torch.float64)
    assert len(build_candidate_designs(Problem(space, ()), known_inputs, seed=0)) == 33


def test_sampling_finds_region_too_small_for_rejection():
    designs = sample_feasible_designs(make_ball_problem(3, 0.6, 0.006), 100, create_rng(0))
    assert len(designs.unique(dim=0)) == 100
    assert (designs - 0.6).norm(dim=1).max() <= 0.006


def test_repair_moves_only_infeasible_inputs_to_the_boundary():
    inputs = torch.tensor([[0.6, 0.8], [0.1, 0.2]], dtype=torch.float64)
    repaired = repair_by_bisection(make_ball_problem(2, 0, 0.4), inputs, torch.zeros_like(inputs))
    torch.testing.assert_close(repaired[0], 0.4 * inputs[0], atol=1e-3, rtol=0)
    assert repaired[0].norm() <= 0.4
    assert torch.equal(repaired[1], inputs[1])
