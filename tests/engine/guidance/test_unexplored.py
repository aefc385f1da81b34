import torch

from steelyard_engine.distributions import Uniform
from steelyard_engine.guidance import sample_unexplored_outcomes
from steelyard_engine.space import Variable
from steelyard_engine.surrogate import fit_surrogate
from tests.engine.surrogate.problems import (
    UNIT_VARIABLE,
    evaluate_quadratics,
    make_problem,
    run_study,
)


def sample_fronts(problem, run_count):
    surrogate = fit_surrogate(problem, run_study(problem, evaluate_quadratics, run_count))
    return sample_unexplored_outcomes(surrogate, seed=0)


def test_draws_converge_to_the_true_front():
    problem = make_problem([UNIT_VARIABLE] * 2)
    early, late = sample_fronts(problem, 5), sample_fronts(problem, 40)
    assert late.shape == (16, 32, 2)
    assert early.amin(1).std(0).min() > 10 * late.amin(1).std(0).max()
    # On the true front, the square roots of the two excesses sum to 1/2.
    assert ((late - 1).clamp(min=0).sqrt().sum(-1) - 0.5).abs().median() < 0.02
    assert late.amin(1).max() < 1.01


def test_draws_satisfy_the_chance_constraint():
    def compute_outcomes(_inputs, _conditions, outputs):
        return outputs, (outputs[..., 0] - 1.1).clamp(min=0)

    problem = make_problem([UNIT_VARIABLE], [Uniform(0, 0.5)], outcome_function=compute_outcomes)
    # Feasibility in every scenario needs x within about 0.08 of 0.25. The mean excess is then low.
    assert sample_fronts(problem, 30)[..., 0].max() < 1.035


def test_exhausted_space_has_no_unexplored_outcomes():
    problem = make_problem([Variable(0, 1, step=0.25)])
    assert sample_fronts(problem, 5).isnan().all()
    assert len(torch.unique(sample_fronts(problem, 4)[0], dim=0)) == 1
