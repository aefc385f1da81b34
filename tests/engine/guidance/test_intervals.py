import pytest
import torch
from scipy.stats import norm

from steelyard_engine.distributions import Uniform
from steelyard_engine.guidance import (
    Estimate,
    estimate_noisy_designs,
    mean_intervals,
    predict_mean_outcomes,
)
from steelyard_engine.surrogate import fit_surrogate
from tests.engine.surrogate.problems import (
    MINIMIZE,
    UNIT_VARIABLE,
    evaluate_quadratics,
    make_problem,
    run_study,
)


def test_mean_interval_width_matches_normal_quantiles():
    problem = make_problem([UNIT_VARIABLE] * 2, [Uniform(0, 0.5)])
    surrogate = fit_surrogate(problem, run_study(problem, evaluate_quadratics, 8))
    designs = problem.space.sample_designs(3, 5)
    scenarios, weights = problem.conditions.sample_scenarios(16, 0)
    low, high = mean_intervals(surrogate, designs, scenarios, weights, 0, sample_count=1024)
    variances = [surrogate.predict_sum_variance(designs, scenarios, weights, i) for i in range(2)]
    expected_width = 2 * norm.ppf(0.95) * torch.stack(variances, -1).sqrt()
    assert (high - low).flatten() == pytest.approx(expected_width.flatten(), rel=0.25)


def test_sample_quantiles_hold_nine_of_ten_new_samples():
    samples = torch.randn(41, 20_000, generator=torch.Generator().manual_seed(0)).double().exp()
    _, low, high = Estimate.from_samples(samples[1:].median(0).values, samples[1:])
    is_covered = (low <= samples[0]) & (samples[0] <= high)
    assert float(is_covered.double().mean()) == pytest.approx(0.9, abs=0.01)


def test_interval_holds_the_mean_of_a_mostly_zero_output():
    def simulate(inputs, conditions):
        return 100 * (conditions - 0.35 - 0.6 * inputs.sum(-1, keepdim=True)).clamp(min=0)

    is_covered, widths = [], []
    for seed in range(4):
        problem = make_problem([UNIT_VARIABLE] * 2, [Uniform(0, 1)], [MINIMIZE], seed)
        surrogate = fit_surrogate(problem, run_study(problem, simulate, 40))
        designs = 0.5 * problem.space.sample_designs(16, 99)
        scenarios, weights = problem.conditions.sample_scenarios(32, 0)
        _, low, high = predict_mean_outcomes(surrogate, designs, scenarios, weights, seed)
        expected = weights @ simulate(designs[:, None], scenarios)
        is_covered.append((low <= expected) & (expected <= high))
        assert low.min() >= 0
        widths.append(high - low)
    assert torch.cat(is_covered).double().mean() > 0.85
    assert torch.cat(widths).median() < 10  # The means reach 21.


def compute_energy(inputs):
    return 100 + 60 * (1 - inputs[:, 0]) ** 2 + 30 * (inputs[:, 1] - 0.5) ** 2


def constrain_energy(_inputs, _conditions, outputs):
    return outputs, (outputs[..., 1] - 110).clamp(min=0)


def test_noise_is_detected_and_designs_show_their_true_means():
    generator = torch.Generator().manual_seed(0)

    def simulate(inputs, _conditions):
        noise = 8 * torch.randn(len(inputs), generator=generator)
        return torch.stack([1 + inputs[:, 0] ** 2, compute_energy(inputs) + noise], -1)

    problem = make_problem([UNIT_VARIABLE] * 2, outcome_function=constrain_energy)
    runs = run_study(problem, simulate, 16, *[4] * 6)
    surrogate = fit_surrogate(problem, runs)
    assert len(runs.points.unique(dim=0)) == len(runs) - 1
    assert surrogate.noisy_outputs.tolist() == [False, True]

    _, outcomes, violation = estimate_noisy_designs(surrogate, runs.inputs, runs.outputs, 0)
    (value, low, high), expected = (part[:, 1] for part in outcomes), compute_energy(runs.inputs)
    assert all(torch.equal(part[:, 0], runs.outputs[:, 0]) for part in outcomes)
    assert (value - expected).square().mean().sqrt() < 4
    assert ((low <= expected) & (expected <= high)).double().mean() >= 0.8
    assert (violation == 0).any()
    assert expected[violation == 0].max() <= 110 < expected[runs.outputs[:, 1] <= 110].max()


def test_one_replicate_shows_that_a_rough_output_is_deterministic():
    def simulate(inputs, conditions):
        return evaluate_quadratics(inputs, conditions) + 0.2 * (997 * inputs).sin()

    problem = make_problem([UNIT_VARIABLE] * 2)
    runs = run_study(problem, simulate, 40, 2, 2)
    assert len(runs.points.unique(dim=0)) == len(runs) - 1
    assert not fit_surrogate(problem, runs).noisy_outputs.any()
