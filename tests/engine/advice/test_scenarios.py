"""Designs whose outcomes vary over scenarios."""

import pytest
import torch

from steelyard_engine.advice import (
    AdviceConfig,
    GroupAggregation,
    ScenarioOutcomes,
    advise,
    compute_scenario_utilities,
)
from steelyard_engine.preference import Answer, fit, gather
from tests.engine.preference.elicitation import (
    MAXIMIZE,
    MINIMIZE,
    make_pareto_front,
    run_elicitation,
    sample_reference_utilities,
)

# The weights are integers, so that repeating the scenarios gives ten equally likely ones.
WEIGHTS = torch.tensor([1, 2, 3, 4])

parametrize_risk_levels = pytest.mark.parametrize("risk_level", [None, 0.7])


def aggregate_by_sorting(utilities, risk_level):
    """Return the mean, or the CVaR at `risk_level`, of utilities (..., 4)."""
    deciles = utilities.repeat_interleave(WEIGHTS, -1).sort(-1).values
    return deciles[..., : 10 if risk_level is None else round(10 * (1 - risk_level))].mean(-1)


def predict_scenario_means(posterior, outcomes):
    return posterior.predict_mean(outcomes.flatten(0, 1)).view(outcomes.shape[:2])


def make_study(row_count, query_count=4):
    """Return a posterior and outcomes whose deviations are too small to be extrapolated."""
    features = make_pareto_front(row_count, 3)
    deviations = 0.3 * torch.rand(row_count, 1, 1) * (torch.rand(row_count, 4, 3) - 0.5)
    posterior = run_elicitation(features, features.prod(1), query_count).posterior
    return posterior, features[:, None] + deviations


def advise_on_outcomes(posterior, size, outcomes, risk_level=None, weights=WEIGHTS, **options):
    scenario_outcomes = ScenarioOutcomes(outcomes.__getitem__, weights, risk_level)
    return advise(
        [posterior], size, scenario_outcomes=scenario_outcomes, config=AdviceConfig(**options)
    )


def test_mean_and_cvar_match_sorting():
    posterior, outcomes = make_study(21)
    utilities = predict_scenario_means(posterior, outcomes)
    mean, cvar = aggregate_by_sorting(utilities, None), aggregate_by_sorting(utilities, 0.7)
    actual = torch.stack(compute_scenario_utilities(posterior, outcomes, WEIGHTS / 10, 0.7))
    expected = (torch.stack([mean, cvar]) - mean.median()) / (mean.max() - mean.median())
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)


@parametrize_risk_levels
@pytest.mark.parametrize("row_count", [21, 120])
def test_menu_and_regret_match_monte_carlo(risk_level, row_count):
    posterior, outcomes = make_study(row_count)
    actual = advise_on_outcomes(posterior, 4, outcomes, risk_level, path_count=2048)
    means = predict_scenario_means(posterior, outcomes)
    assert actual.rows[0] == aggregate_by_sorting(means, risk_level).argmax()
    samples = sample_reference_utilities(posterior, outcomes.flatten(0, 1), 2000)
    values = aggregate_by_sorting(samples.view(-1, row_count, 4), risk_level)
    best = values.amax(1)
    regret = (best - values[:, actual.rows].amax(1)) / (best - values.median(1).values)
    assert actual.expected_regret[-1] == pytest.approx(regret.mean().item(), rel=0.3, abs=0.005)
    assert actual.confidence[-1] == pytest.approx((regret <= 0.05).double().mean().item(), abs=0.1)


@parametrize_risk_levels
def test_advice_is_invariant_to_duplicating_scenarios(risk_level):
    posterior, outcomes = make_study(21)
    expected = advise_on_outcomes(posterior, 1, outcomes, risk_level, path_count=1024)
    outcomes, weights = outcomes.repeat_interleave(20, 1), WEIGHTS.repeat_interleave(20)
    actual = advise_on_outcomes(posterior, 1, outcomes, risk_level, weights, path_count=1024)
    assert actual.rows == expected.rows
    assert actual.expected_regret == pytest.approx(expected.expected_regret, rel=0.2)


@parametrize_risk_levels
def test_screening_keeps_best_of_many_rows(risk_level):
    posterior, outcomes = make_study(4000)
    expected = aggregate_by_sorting(
        predict_scenario_means(posterior, outcomes), risk_level
    ).argmax()
    assert advise_on_outcomes(posterior, 2, outcomes, risk_level).rows[0] == expected


@pytest.mark.parametrize("person_count", [1, 2])
@pytest.mark.parametrize(("risk_level", "expected_row"), [(None, 20), (0.9, 21)])
def test_cvar_selects_constant_design_with_dominated_mean(person_count, risk_level, expected_row):
    posterior, outcomes = make_study(20, 8)
    constant = outcomes.new_full((1, 4, 3), 0.58)
    variable = constant + outcomes.new_tensor([-0.38, 0.12, 0.12, 0.12])[:, None]
    outcomes = torch.cat([0.7 * outcomes, variable, constant])
    scenarios = ScenarioOutcomes(outcomes.__getitem__, WEIGHTS, risk_level, torch.arange(22))
    recommendation = advise([posterior] * person_count, 1, GroupAggregation.WORST_OFF, scenarios)
    assert recommendation.rows == [expected_row]


@parametrize_risk_levels
@pytest.mark.parametrize(("sign", "objective"), [(1, MAXIMIZE), (-1, MINIMIZE)])
def test_dominated_designs_are_excluded_even_if_answers_prefer_them(risk_level, sign, objective):
    front = make_pareto_front(10, 3)
    means = sign * torch.cat([front, front - 0.3])
    answers = [Answer(means[[row, row + 10]], 1) for row in range(10)]
    posterior = fit(gather(means, [objective] * 3, 0), answers)
    outcomes = means[:, None] + 0.1 * torch.rand(20, 4, 3)
    scenarios = ScenarioOutcomes(outcomes.__getitem__, WEIGHTS, risk_level, torch.arange(20))
    assert max(advise([posterior], 20, scenario_outcomes=scenarios).rows) < 10


def test_failure_counts_as_worst_outcome():
    posterior, outcomes = make_study(20)
    mean, _ = compute_scenario_utilities(posterior, outcomes, WEIGHTS, 0.9)
    fails_once, always_fails = mean.topk(2).indices.tolist()
    outcomes[fails_once, 3, 0], outcomes[always_fails] = torch.nan, torch.nan
    mean, cvar = compute_scenario_utilities(posterior, outcomes, WEIGHTS, 0.9)
    assert mean.argmin() == always_fails
    assert cvar[fails_once] == pytest.approx(cvar.min().item())
    assert not {fails_once, always_fails} & set(advise_on_outcomes(posterior, 3, outcomes).rows)
    all_failed = compute_scenario_utilities(posterior, outcomes * torch.nan, WEIGHTS, 0.9)
    assert torch.stack(all_failed).isfinite().all()


def test_failure_is_worse_than_extrapolated_outcomes():
    posterior, outcomes = make_study(20)
    outcomes[..., 0] += torch.tensor([-30, -10, 10, 5])
    best_row = compute_scenario_utilities(posterior, outcomes, WEIGHTS, 0.9)[1].argmax()
    outcomes[best_row, 3] = torch.nan
    assert compute_scenario_utilities(posterior, outcomes, WEIGHTS, 0.9)[1].argmin() == best_row


@parametrize_risk_levels
@pytest.mark.parametrize("interaction", [0, 1], ids=["shared", "design-dependent"])
def test_large_deviation_does_not_reduce_objective_weight(risk_level, interaction):
    features = make_pareto_front(120, 3)
    posterior = run_elicitation(features, features.sum(1), 12).posterior
    outcomes = features[:, None].repeat(1, 4, 1)
    outcomes[..., 0] += (20 - interaction * features[:, :1]) * torch.tensor([-1.5, -0.5, 0.5, 0.25])
    true_values = aggregate_by_sorting(outcomes.sum(-1), risk_level)
    regrets = (true_values.max() - true_values) / (true_values.max() - true_values.median())
    mean, cvar = compute_scenario_utilities(posterior, outcomes, WEIGHTS, 0.7)
    assert regrets[(mean if risk_level is None else cvar).argmax()] < 0.2
    assert regrets[advise_on_outcomes(posterior, 1, outcomes, risk_level).rows[0]] < 0.2


def test_malformed_scenario_outcomes_are_rejected():
    posterior, outcomes = make_study(5, 0)
    with pytest.raises(ValueError, match="3 scenarios"):
        compute_scenario_utilities(posterior, outcomes, WEIGHTS[:3], 0.9)
    scenarios = ScenarioOutcomes(outcomes.__getitem__, WEIGHTS, eligible_rows=torch.arange(0))
    with pytest.raises(ValueError, match="eligible_rows"):
        advise([posterior], 1, scenario_outcomes=scenarios)
