import pytest
import torch

from steelyard_engine.acquisition.context import AcquisitionContext
from steelyard_engine.acquisition.utility_improvement import (
    ExpectedUtilityImprovement,
    estimate_upside_improvement,
)
from steelyard_engine.acquisition.utility_samples import StandardizedUtility, UtilityPathConfig
from steelyard_engine.distributions import Categorical, Uniform
from steelyard_engine.guidance import propose_for
from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.preference import Answer, fit, gather
from steelyard_engine.space import Variable
from steelyard_engine.surrogate import Runs, fit_surrogate
from tests.engine.surrogate.problems import (
    MAXIMIZE,
    MINIMIZE,
    UNIT_VARIABLE,
    evaluate_quadratics,
    make_problem,
    run_study,
)

PROBLEM = make_problem([UNIT_VARIABLE] * 2)
UNCERTAIN_PROBLEM = make_problem([UNIT_VARIABLE] * 2, [Uniform(0, 0.5)])
FRONT = evaluate_quadratics(
    torch.linspace(0, 0.5, 21, dtype=torch.float64)[:, None], torch.zeros(21, 0)
)


def fit_utility(column):
    """Return the posterior given answers that depend on the objective in `column` only."""
    pairs = [FRONT[[low, low + gap]] for gap in (3, 8) for low in range(0, 12, 2)]
    answers = [Answer(pair, int(pair[:, column].argmin())) for pair in pairs]
    return fit(gather(FRONT, PROBLEM.objectives, 0), answers)


def run_guided_study(posteriors, problem, simulate, initial_count, batch_count):
    """Return the runs that follow the initial design, proposed in batches of two."""
    options = {"acquisition": "utility", "utility_posteriors": posteriors}
    return run_study(problem, simulate, initial_count, *[2] * batch_count, **options)[
        initial_count:
    ]


@pytest.mark.parametrize(("column", "best"), [(0, 0.0), (1, 0.5)])
def test_proposal_is_near_the_preferred_design(column, best):
    inputs = run_guided_study([fit_utility(column)], PROBLEM, evaluate_quadratics, 10, 1).inputs
    assert (inputs[0] - inputs.new_tensor([best, 0.3])).abs().max() < 0.12


def test_proposals_cover_the_optima_of_two_people():
    first = run_guided_study(
        [fit_utility(0), fit_utility(1)], PROBLEM, evaluate_quadratics, 10, 3
    ).inputs[:, 0]
    assert first.abs().min() < 0.12
    assert (first - 0.5).abs().min() < 0.12


def test_prior_proposes_near_the_pareto_set():
    inputs = run_guided_study([], PROBLEM, evaluate_quadratics, 10, 1).inputs[0]
    assert inputs[0] < 0.5
    assert abs(inputs[1] - 0.3) < 0.08


def test_proposal_satisfies_the_chance_constraint():
    def compute_outcomes(_inputs, _conditions, outputs):
        return outputs[..., :2], outputs[..., 2].clamp(min=0)

    def simulate(inputs, conditions):
        return torch.cat(
            [evaluate_quadratics(inputs, 0 * conditions), conditions - inputs[:, :1] - 0.2], -1
        )

    problem = make_problem(
        [UNIT_VARIABLE] * 2, [Uniform(0, 0.5)], outcome_function=compute_outcomes
    )
    assert 0.25 < run_guided_study([fit_utility(0)], problem, simulate, 14, 1).inputs[0, 0] < 0.36


def test_cvar_prefers_the_low_risk_design():
    def simulate(inputs, conditions):
        return inputs * torch.where(conditions == 0, 1.0, -1.0) - inputs.square() / 2

    problem = make_problem([UNIT_VARIABLE], [Categorical((9, 1))], objectives=[MAXIMIZE])
    grid = torch.cartesian_prod(
        torch.tensor([0.2, 0.45, 0.6, 1.0]), torch.tensor([0.0, 1])
    ).double()
    runs = Runs(grid[:, :1], grid[:, 1:], simulate(grid[:, :1], grid[:, 1:]))
    prior = fit(gather(runs.outputs, [MAXIMIZE], 0), [])
    surrogate = fit_surrogate(problem, runs)
    designs = torch.tensor([[0.2], [0.6]], dtype=torch.float64)
    functions = [
        ExpectedUtilityImprovement(AcquisitionContext(surrogate, runs.inputs, 0, [prior], level))
        for level in (None, 0.9)
    ]
    neutral, risk_averse = (function.predict_values(designs).mean(1) for function in functions)
    assert neutral[1] > neutral[0]
    assert risk_averse[0] > risk_averse[1]
    outcomes = simulate(designs[:, None], torch.tensor([[0], [1]]))
    worst = (
        functions[1].utilities[0].evaluate_scenarios(outcomes, designs.new_tensor([0.9, 0.1]))[:, 1]
    )
    assert risk_averse == pytest.approx(worst.mean(1), abs=0.02)


@pytest.mark.parametrize("level", [None, 0.9])
def test_large_scenario_variation_does_not_saturate_the_utility(level):
    def compute_outcomes(_inputs, conditions, outputs):
        price = torch.nn.functional.pad(40 * (conditions - 0.25), (0, 1))
        return outputs + price, outputs.new_zeros(())

    def simulate(inputs, conditions):
        return evaluate_quadratics(inputs, 0 * conditions)

    problem = make_problem(
        [UNIT_VARIABLE] * 2, [Uniform(0, 0.5)], outcome_function=compute_outcomes
    )
    runs = run_study(problem, simulate, 20)
    surrogate = fit_surrogate(problem, runs)
    designs = torch.tensor([[0.0, 0.3], [0.25, 0.3], [0.5, 0.3]], dtype=torch.float64)
    improvement = ExpectedUtilityImprovement(
        AcquisitionContext(surrogate, runs.inputs, 0, [fit_utility(0)], level)
    )
    assert improvement.predict_values(designs).mean(1).argmin() == 2


def test_finite_space_is_exhausted_without_duplicates():
    problem = make_problem([Variable(0, 1, step=0.125)])
    runs = run_study(problem, evaluate_quadratics, 5)
    pending = torch.cat(propose_for([fit_utility(0)], problem, runs, runs.points[:0], 1), -1)
    remaining = torch.cat(propose_for([fit_utility(0)], problem, runs, pending, 8), -1)
    assert len(remaining) == 3
    assert len(torch.cat([runs.points, pending, remaining]).unique(dim=0)) == 9


def test_proposals_are_deterministic():
    first, second = (
        run_guided_study([fit_utility(1)], UNCERTAIN_PROBLEM, evaluate_quadratics, 8, 1).points
        for _ in range(2)
    )
    assert torch.equal(first, second)


def test_posterior_over_other_objectives_raises_value_error():
    with pytest.raises(ValueError, match="utility_posteriors must be over"):
        run_guided_study(
            [fit_utility(0)],
            make_problem([UNIT_VARIABLE], objectives=[MINIMIZE, MAXIMIZE]),
            evaluate_quadratics,
            5,
            1,
        )


def test_sample_paths_match_posterior_moments():
    posterior = fit_utility(0)
    utility = StandardizedUtility.from_posterior(
        posterior, FRONT[::2], 0, UtilityPathConfig(path_count=4096)
    )
    samples = utility.evaluate_scenarios(FRONT[:, None], FRONT.new_ones(1))[:, 0] * utility.scale
    mean, covariance = posterior.predict_moments(posterior.candidates.normalizer.normalize(FRONT))
    assert samples.mean(1) == pytest.approx(mean, abs=0.03)  # The mixture is sampled.
    assert samples.std(1) == pytest.approx(covariance.diagonal().sqrt(), rel=0.05)


def test_upside_improvement_matches_normal_and_ignores_lower_tail():
    samples, level = 1 + 2 * draw_normal_samples(1, 4096, 0), torch.tensor([2.0])
    sampled = (samples - level).clamp(min=0).mean(0)
    assert estimate_upside_improvement(samples, level) == pytest.approx(sampled, rel=0.01)
    skewed = torch.where(samples < 0, 50 * samples, samples)
    assert estimate_upside_improvement(skewed, level) == pytest.approx(sampled, rel=0.01)


def test_score_matches_monte_carlo():
    runs = run_study(UNCERTAIN_PROBLEM, evaluate_quadratics, 12)
    surrogate = fit_surrogate(UNCERTAIN_PROBLEM, runs)
    improvement = ExpectedUtilityImprovement(
        AcquisitionContext(surrogate, runs.inputs[:2], 0, [fit_utility(1)])
    )
    designs, (scenarios, weights) = (
        UNCERTAIN_PROBLEM.space.sample_designs(16, 1),
        improvement.value_scenarios,
    )

    def compute_values(outcomes):
        return torch.einsum(
            "nsk,s->nk", improvement.utilities[0].evaluate_scenarios(outcomes, weights), weights
        )

    incumbent = compute_values(surrogate.predict_outcomes(runs.inputs[:2], scenarios)[0]).amax(0)
    samples = surrogate.sample_outcomes(designs, scenarios, 400, 0)
    sampled = torch.stack(
        [(compute_values(outcomes) - incumbent).clamp(min=0) for outcomes, _ in samples]
    ).mean((0, 2))
    assert sampled.max() > 0.05
    assert improvement(designs) == pytest.approx(sampled, abs=0.15 * float(sampled.max()))
