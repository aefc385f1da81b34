"""Small test problems, and a loop that proposes and simulates runs."""

import torch

from steelyard_engine.acquisition import propose_runs
from steelyard_engine.distributions import ConditionDistribution
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable
from steelyard_engine.surrogate import Runs

MINIMIZE, MAXIMIZE = Objective(Goal.MINIMIZE), Objective(Goal.MAXIMIZE)
UNIT_VARIABLE = Variable(0.0, 1.0)


def make_problem(variables, distributions=(), objectives=(MINIMIZE, MINIMIZE), seed=0, **options):
    conditions = ConditionDistribution(tuple(distributions))
    return Problem(Space(tuple(variables)), objectives, seed, conditions=conditions, **options)


def evaluate_quadratics(inputs, conditions):
    """Return two objectives whose Pareto set is x₁ in [u, u + ½], with other variables at 0.3."""
    shifted = inputs[..., 0] - conditions.sum(-1)
    offset = 1 + (inputs[..., 1:] - 0.3).square().sum(-1)
    return torch.stack([offset + shifted**2, offset + (shifted - 0.5) ** 2], -1)


def make_empty_runs(problem, simulate):
    inputs = torch.zeros(0, problem.space.variable_count).double()
    conditions = torch.zeros(0, problem.conditions.space.variable_count).double()
    return Runs(inputs, conditions, simulate(inputs, conditions))


def run_study(problem, simulate, *batch_sizes, **proposal_options):
    """Propose and simulate batches of `batch_sizes`. The first batch is a Sobol design."""
    runs = make_empty_runs(problem, simulate)
    for batch_size in batch_sizes:
        inputs, conditions = propose_runs(
            problem, runs, runs.points[:0], batch_size, **proposal_options
        )
        runs = Runs(
            torch.cat([runs.inputs, inputs]),
            torch.cat([runs.conditions, conditions]),
            torch.cat([runs.outputs, simulate(inputs, conditions)]),
        )
    return runs
