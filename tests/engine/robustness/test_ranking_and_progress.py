from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from steelyard_engine.numerics import devices
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.robustness import analyze_robustness, compute_bootstrap_intervals

OBJECTIVES = [Objective(Goal.MINIMIZE), Objective(Goal.MAXIMIZE), Objective(Goal.TARGET, 0.5)]
WEIGHTS = torch.ones(12, dtype=torch.float64)


def sample_outcomes(design_count=200):
    generator = torch.Generator().manual_seed(0)
    means = torch.rand(design_count, 1, 3, generator=generator, dtype=torch.float64)
    return means + 0.05 * torch.rand(design_count, len(WEIGHTS), 3, generator=generator)


def test_ranking_by_utility_puts_no_design_before_one_that_is_always_better():
    outcomes = sample_outcomes()
    analysis = analyze_robustness(outcomes, None, WEIGHTS, OBJECTIVES)
    # This utility is the opposite of the first objective's goal.
    ranking, utilities = analysis.rank_by_utility(outcomes[:, :, 0].mean(1))
    cost, gain, deviation = (outcomes[ranking] - torch.tensor([0, 0, 0.5])).unbind(-1)
    is_closer = (deviation[:, None] / deviation - 0.5).abs() < 0.5
    is_better = ((cost[:, None] < cost) & (gain[:, None] > gain) & is_closer).all(-1)
    assert is_better.triu().sum() > 500
    assert not is_better.tril().any()
    assert (utilities[ranking].diff() <= 0).all()


def test_ranking_keeps_a_monotonic_utility_and_puts_unverified_designs_last():
    outcomes = sample_outcomes()
    deviations = outcomes[..., 2] - 0.5
    expected = (outcomes[..., 1] - outcomes[..., 0] - deviations.maximum(-9 * deviations)).mean(1)
    verified = torch.arange(len(outcomes)) != expected.argmax()
    analysis = analyze_robustness(outcomes, None, WEIGHTS, OBJECTIVES, verified=verified)
    ranking, utilities = analysis.rank_by_utility(expected)
    assert torch.equal(utilities, expected)
    assert torch.equal(ranking, expected.argsort(descending=True).roll(-1))


def test_only_target_objectives_are_marked_as_distances():
    outcomes = sample_outcomes()
    analysis = analyze_robustness(outcomes, None, WEIGHTS, OBJECTIVES)
    assert analysis.distance_objective_indices == [2]
    assert_close(analysis.measures.worst_case[:, 2], (outcomes[..., 2] - 0.5).abs().amax(1))


def test_metrics_of_a_few_designs_equal_those_of_the_whole_analysis():
    outcomes, violation = sample_outcomes(), torch.zeros(200, len(WEIGHTS))
    violation[::7, ::3] = 1
    analysis, indices = (
        analyze_robustness(outcomes, violation, WEIGHTS, OBJECTIVES),
        torch.arange(9),
    )
    metrics = analysis.evaluator.compute_scenario_metrics(outcomes, violation, indices)
    assert torch.equal(metrics.ranks, analysis.metrics.ranks[indices])
    assert_close(metrics.proximity, analysis.metrics.proximity[indices], rtol=1e-6, atol=0)


def test_progress_rises_to_one_without_changing_results_and_can_cancel(monkeypatch):
    outcomes = sample_outcomes()
    expected = analyze_robustness(outcomes, None, WEIGHTS, OBJECTIVES)
    monkeypatch.setattr(devices, "CPU_PROFILE", replace(devices.CPU_PROFILE, step_size=1500))
    fractions = []
    analysis = analyze_robustness(
        outcomes, None, WEIGHTS, OBJECTIVES, report_progress=fractions.append
    )
    assert len(fractions) > 8
    assert fractions == sorted(set(fractions))
    assert fractions[-1] == 1
    assert_close(vars(analysis.measures), vars(expected.measures))

    def cancel_work(fraction):
        raise InterruptedError(f"cancelled at {fraction}")

    with pytest.raises(InterruptedError, match="cancelled"):
        compute_bootstrap_intervals(analysis, torch.arange(10), 0, report_progress=cancel_work)
