from dataclasses import replace
from itertools import count

import pytest
import torch
from scipy.stats import beta

from steelyard_engine.distributions import Uniform
from steelyard_engine.space import Variable
from steelyard_engine.surrogate import fit_surrogate
from steelyard_engine.surrogate.failure_evidence import compute_region_evidence
from steelyard_engine.surrogate.failure_model import fit_failure_model
from steelyard_engine.surrogate.features import encode_features
from tests.engine.surrogate.problems import (
    UNIT_VARIABLE,
    evaluate_quadratics,
    make_problem,
    run_study,
)

PROBLEM = make_problem([UNIT_VARIABLE] * 2, [Uniform(0, 0.5)])
RUNS = run_study(PROBLEM, evaluate_quadratics, 80)
DESIGNS = PROBLEM.space.sample_designs(256, 5)
SCENARIOS = PROBLEM.conditions.sample_scenarios(8, 5)[0]


def mark_failures(runs, failed):
    return replace(runs, outputs=runs.outputs.masked_fill(failed[:, None], torch.nan))


def predict_failure_mask(runs, problem=PROBLEM, designs=DESIGNS):
    model = fit_failure_model(problem, runs)
    if model is None:
        return torch.zeros(len(designs), len(SCENARIOS), dtype=torch.bool)
    return model.predict_failure_mask(encode_features(problem, designs, SCENARIOS))


def draw_failures(run_count, rate, seed):
    return torch.rand(run_count, generator=torch.Generator().manual_seed(seed)) < rate


def fail_calls(call_numbers):
    """Return a simulator whose calls with these numbers fail, whatever their inputs."""
    counter = count(1)

    def simulate(inputs, conditions):
        failed = torch.tensor([next(counter) in call_numbers for _ in inputs], dtype=torch.bool)
        return evaluate_quadratics(inputs, conditions).masked_fill(failed[:, None], torch.nan)

    return simulate


def test_bayes_factor_has_unit_mean_under_a_constant_rate():
    """Enumerate every outcome of six runs, weighted by its probability under the null."""
    total, rates = 0.0, torch.tensor(beta.ppf((torch.arange(2000) + 0.5) / 2000, 0.5, 1.5))
    for failed in torch.cartesian_prod(*[torch.tensor([0.0, 1.0]).double()] * 6):
        probability = (rates ** failed.sum() * (1 - rates) ** (6 - failed.sum())).mean()
        log_bayes_factor, _ = compute_region_evidence(RUNS.inputs[:6], failed)
        total += float(probability * torch.tensor(log_bayes_factor).exp())
    assert total == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(("run_count", "rate"), [(12, 0.25), (30, 0.1), (80, 0.6)])
def test_random_failures_mark_no_region(run_count, rate):
    for seed in range(10):
        runs = mark_failures(RUNS[:run_count], draw_failures(run_count, rate, seed))
        assert not predict_failure_mask(runs).any()


@pytest.mark.parametrize("background_rate", [0, 0.1])
@pytest.mark.parametrize(
    "compute_margin",
    [
        lambda x: x[:, 0] - 0.5,
        lambda x: x[:, 0] - x[:, 1] - 0.2,
        lambda x: 0.3 - (x - 0.5).norm(dim=-1),
        lambda x: (x[:, 0] - 0.5).abs() - 0.3,
    ],
    ids=["half", "oblique", "ball", "both_ends"],
)
def test_failure_region_is_marked(compute_margin, background_rate):
    failed = (compute_margin(RUNS.inputs) > 0) | draw_failures(80, background_rate, 1)
    mask, margins = predict_failure_mask(mark_failures(RUNS, failed)), compute_margin(DESIGNS)
    assert mask[margins > 0.1].double().mean() > 0.95
    assert mask[margins < -0.1].double().mean() < 0.02


def test_failure_region_of_a_sorted_history_is_marked():
    runs = RUNS[RUNS.inputs[:, 0].argsort()]
    mask = predict_failure_mask(mark_failures(runs, runs.inputs[:, 0] > 0.6))
    assert mask[DESIGNS[:, 0] > 0.7].all()


def test_failing_choice_is_marked():
    problem = make_problem([Variable.from_choice_count(3), UNIT_VARIABLE], [Uniform(0, 0.5)])
    runs, designs = run_study(problem, evaluate_quadratics, 30), problem.space.sample_designs(64, 5)
    mask = predict_failure_mask(mark_failures(runs, runs.inputs[:, 0] == 1), problem, designs)
    assert torch.equal(mask, (designs[:, :1] == 1).expand_as(mask))


@pytest.mark.parametrize("distributions", [[], [Uniform(0, 0.5)]], ids=["certain", "uncertain"])
@pytest.mark.parametrize("call_numbers", [(2, 5, 9), range(8, 14)], ids=["sporadic", "outage"])
def test_unexplained_failures_do_not_steer_the_search(call_numbers, distributions):
    problem = make_problem([UNIT_VARIABLE] * 2, distributions)
    runs = run_study(problem, fail_calls(call_numbers), 5, 2, 2, 2, 2, 2, 2)
    surrogate, successes = fit_surrogate(problem, runs), runs[runs.succeeded]
    scenarios = problem.conditions.sample_scenarios(8, 0)[0]
    assert int(runs.failed.sum()) == len(call_numbers)
    assert (surrogate.predict_success_probability(DESIGNS, scenarios) == 1).all()
    assert torch.equal(
        surrogate.predict_outcomes(DESIGNS, scenarios)[0],
        fit_surrogate(problem, successes).predict_outcomes(DESIGNS, scenarios)[0],
    )
