from dataclasses import replace

import pytest
import torch

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.optimization.evolution import evolve_pareto_designs
from steelyard_engine.optimization.maximize import MaximizerConfig, maximize_acquisition
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable

PROBLEM = Problem(Space((Variable(0, 1),) * 3), [Objective(Goal.MINIMIZE)] * 2)
INITIAL_DESIGNS = PROBLEM.space.sample_designs(32, seed=0)
LONG_RUN = MaximizerConfig(generation_count=30)


def compute_peak(designs, center=0.7):
    return (-(designs - center).square().sum(-1)).exp()


def test_maximizer_converges_to_known_optimum_and_returns_matching_scores():
    designs, scores = maximize_acquisition(compute_peak, PROBLEM, INITIAL_DESIGNS, 0, LONG_RUN)
    assert designs[scores.argmax()].tolist() == pytest.approx([0.7] * 3, abs=2e-3)
    torch.testing.assert_close(scores, compute_peak(designs))
    assert len(designs.unique(dim=0)) == len(designs)


def test_maximizer_follows_the_best_scenario():
    def score_scenarios(designs):
        return torch.stack([0.5 * compute_peak(designs), compute_peak(designs, 0.2)], 1)

    designs, scores = maximize_acquisition(score_scenarios, PROBLEM, INITIAL_DESIGNS, 0, LONG_RUN)
    assert designs[scores[:, 1].argmax()].tolist() == pytest.approx([0.2] * 3, abs=2e-3)


def test_maximizer_respects_input_constraints():
    problem = replace(PROBLEM, input_violation=lambda inputs: (inputs[:, 0] - 0.5).clamp(min=0))
    initial_designs = problem.filter_feasible_inputs(INITIAL_DESIGNS)
    designs, scores = maximize_acquisition(compute_peak, problem, initial_designs, 0, LONG_RUN)
    assert designs[:, 0].max() <= 0.5
    assert designs[scores.argmax()].tolist() == pytest.approx([0.5, 0.7, 0.7], abs=0.02)


def test_zero_generations_only_score_initial_designs_and_replace_nan():
    config = MaximizerConfig(generation_count=0)
    designs, scores = maximize_acquisition(
        lambda designs: designs[:, 0] * torch.nan, PROBLEM, INITIAL_DESIGNS, 0, config
    )
    assert torch.equal(designs, INITIAL_DESIGNS)
    assert scores.tolist() == [0] * 32


def test_evolved_designs_are_closer_to_pareto_sets_than_sobol_designs():
    def compute_distances(designs):
        return (designs[:, 1:] - 0.3).square().sum(-1)

    def evaluate_grid(designs, scenarios):
        offsets = (designs[:, :1] - scenarios.T)[..., None] - torch.tensor([0, 0.5])
        outcomes = offsets.square() + compute_distances(designs)[:, None, None]
        return outcomes, torch.zeros_like(outcomes[..., 0])

    problem = replace(PROBLEM, space=Space((Variable(0, 1),) * 8))
    sobol_designs = problem.space.sample_designs(256, seed=0)
    scenarios = torch.linspace(0, 0.5, 8).double()[:, None]
    evolved = evolve_pareto_designs(problem, evaluate_grid, sobol_designs, scenarios, 128, seed=0)
    assert compute_distances(evolved).median() < compute_distances(sobol_designs).min() / 2
