from dataclasses import replace

import moocore
import numpy as np
import pytest
import torch
from botorch.acquisition.analytic import LogExpectedImprovement
from torch.testing import assert_close

from benchmarks.uncertainty import baselines
from steelyard_engine.acquisition.hypervolume_improvement import EHVIConfig, NondominatedRegion
from steelyard_engine.acquisition.outcome_posterior import OutcomePosterior
from steelyard_engine.acquisition.profile_ehvi import (
    build_conditional_regions,
    compute_profile_ehvi,
)
from steelyard_engine.distributions import Uniform
from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.objectives import Goal, Objective, to_signed_outcomes
from steelyard_engine.surrogate import fit_surrogate
from tests.engine.surrogate.problems import (
    MAXIMIZE,
    MINIMIZE,
    UNIT_VARIABLE,
    make_problem,
    run_study,
)

pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.BotorchWarning")


def compute_improvements(region, signed_outcomes):
    """Return the hypervolume that each row adds, computed by moocore."""
    volume = moocore.Hypervolume(ref=region.reference_point.numpy(), maximise=True)
    front = region.pareto_front.numpy()
    before = volume(front) if len(front) else 0
    return torch.tensor(
        [volume(np.vstack([front, row])) - before for row in signed_outcomes.numpy()]
    )


def sample_sphere(count, dimension, seed):
    points = draw_normal_samples(dimension, count, seed).abs()
    return points / points.norm(dim=-1, keepdim=True)


def make_simulator(objective_count):
    def simulate(inputs, conditions):
        phases = 2 * torch.pi * torch.arange(objective_count) / objective_count
        angle = 5 * inputs[..., :1] + 2 * conditions + phases
        return (
            3 + angle.cos() * (1 + inputs[..., 1:]) + (7 * inputs[..., 1:] + 2 * phases).sin() / 3
        )

    return simulate


def make_posterior(objective_count, **options):
    problem = make_problem(
        [UNIT_VARIABLE] * 2,
        [Uniform(0, 1)],
        [MINIMIZE] * objective_count,
        reference_point=(6.0,) * objective_count,
    )
    problem = replace(problem, **options)
    surrogate = baselines.remove_warps(
        fit_surrogate(problem, run_study(problem, make_simulator(objective_count), 20))
    )
    return OutcomePosterior(
        surrogate, problem.space.sample_designs(24, 1), problem.conditions.sample_scenarios(4, 1)[0]
    )


@pytest.mark.parametrize("objective_count", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("seed", range(4))
def test_ehvi_with_zero_std_matches_moocore_with_ties(objective_count, seed):
    points = sample_sphere(10 * seed + 1, objective_count, seed).round(
        decimals=1 if seed % 2 else 9
    )
    region = NondominatedRegion.from_points(
        [MAXIMIZE] * objective_count, points.new_full((objective_count,), 0.05), points
    )
    test_points = torch.cat([points, 1.2 * sample_sphere(20, objective_count, 9)])
    values = replace(region, config=EHVIConfig(max_exact_objective_count=5)).compute_ehvi(
        test_points, torch.zeros_like(test_points)
    )
    assert_close(values, compute_improvements(region, test_points).to(values))


@pytest.mark.parametrize(
    "objectives",
    [[MINIMIZE, MAXIMIZE], [MAXIMIZE, Objective(Goal.TARGET, -0.4), MINIMIZE], [MINIMIZE] * 4],
)
def test_ehvi_matches_monte_carlo(objectives):
    objective_count = len(objectives)
    front = to_signed_outcomes(sample_sphere(8, objective_count, 0) - 1, objectives)
    region = NondominatedRegion.from_points(objectives, front.amin(0) - 0.2, front)
    mean, std = (
        sample_sphere(2, objective_count, 1) - 1,
        0.1 + sample_sphere(2, objective_count, 2) / 4,
    )
    for value, *moments in zip(region.compute_ehvi(mean, std), mean, std, strict=True):
        samples = to_signed_outcomes(
            moments[0] + moments[1] * draw_normal_samples(objective_count, 4096, 0), objectives
        )
        assert float(value) == pytest.approx(
            float(compute_improvements(region, samples).mean()), rel=0.015
        )


def test_ray_estimate_converges_to_exact_ehvi():
    points = sample_sphere(20, 5, 0)
    region = NondominatedRegion.from_points([MAXIMIZE] * 5, points.new_zeros(5), points)
    mean = sample_sphere(64, 5, 1) * torch.linspace(0.7, 1.2, 64)[:, None]
    std = torch.full_like(mean, 0.1)
    exact = replace(region, config=EHVIConfig(max_exact_objective_count=5)).compute_ehvi(mean, std)
    estimate = replace(region, config=EHVIConfig(ray_count=8192, sample_count=256)).compute_ehvi(
        mean[-4:], std[-4:]
    )
    assert_close(estimate, exact[-4:], rtol=0.1, atol=0)
    assert exact[region.compute_ehvi(mean, std).argmax()] > 0.7 * exact.max()


@pytest.mark.parametrize("objective_count", [2, 3, 4])
def test_profile_ehvi_matches_botorch(objective_count):
    posterior = make_posterior(objective_count)
    surrogate, regions = posterior.surrogate, build_conditional_regions(posterior)
    features = baselines.encode_grid(surrogate.problem, posterior.designs, posterior.scenarios)
    expected = baselines.compute_profile_ehvi(
        baselines.build_negated_model(surrogate), features, regions.reference_point
    )
    assert expected.max() > 0.01
    assert_close(compute_profile_ehvi(posterior, regions), expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("beta", [0.0, 2.0])
def test_profile_ehvi_matches_surrogate_samples(beta):
    posterior = make_posterior(2)
    values = compute_profile_ehvi(posterior, build_conditional_regions(posterior, beta))
    row, column = divmod(int(values.argmax()), 4)
    surrogate, scenario = posterior.surrogate, posterior.scenarios[column, None]
    mean, std = surrogate.predict_moments(posterior.designs, scenario)
    pessimistic = mean + beta * std
    region = NondominatedRegion([MINIMIZE] * 2, pessimistic.new_full((2,), -6), -pessimistic[:, 0])
    samples = torch.cat(
        list(surrogate.sample_outputs(posterior.designs[row, None], scenario, 8000, 0))
    )
    sampled = compute_improvements(region, -samples[:, 0, 0]).mean()
    assert float(values.max()) == pytest.approx(float(sampled), rel=0.05)


def test_single_objective_ehvi_matches_botorch_expected_improvement():
    posterior = make_posterior(1)
    surrogate = posterior.surrogate
    best = -surrogate.runs.outputs.median(0).values
    region = NondominatedRegion.from_points([MINIMIZE], best - 1, best[None])
    actual = region.compute_ehvi(posterior.mean[:, 0], posterior.std[:, 0])
    column = baselines.encode_grid(surrogate.problem, posterior.designs, posterior.scenarios)[0]
    log_expected = LogExpectedImprovement(baselines.build_negated_model(surrogate).models[0], best)(
        column[:, None]
    )
    assert_close(actual, log_expected.detach().exp())


def test_average_moments_match_monte_carlo():
    def compute_outcomes(inputs, conditions, outputs):
        cost = outputs[..., 0] * conditions[..., 0] + 2 * outputs[..., 1]
        return torch.stack([cost, inputs[..., 0]], -1), 0 * cost

    posterior, weights = (
        make_posterior(2, outcome_function=compute_outcomes),
        torch.tensor([0.1, 0.2, 0.3, 0.4]).double(),
    )
    samples = posterior.surrogate.sample_outcomes(posterior.designs, posterior.scenarios, 5000, 0)
    std, mean = torch.std_mean(weights @ torch.stack([outcomes for outcomes, _ in samples]), 0)
    assert_close(posterior.compute_average_moments(weights), (mean, std), rtol=0.04, atol=1e-9)


def test_feasibility_probability_matches_normal_cdf():
    posterior = make_posterior(
        2, outcome_function=lambda x, u, y: (y, (y[..., 0] - 3).clamp(min=0))
    )
    exact = torch.special.ndtr((3 - posterior.mean[..., 0]) / posterior.output_std[..., 0])
    assert_close(posterior.feasibility_probability, exact, atol=1 / 16, rtol=0)
