from dataclasses import replace

import pytest
import torch

from steelyard_engine.distributions import Uniform
from steelyard_engine.robustness import (
    Measure,
    analyze_robustness,
    compute_bootstrap_intervals,
    compute_posterior_intervals,
    select_top_percent,
)
from steelyard_engine.surrogate import fit_surrogate
from tests.engine.surrogate.problems import (
    UNIT_VARIABLE,
    evaluate_quadratics,
    make_problem,
    run_study,
)

PROBLEM = make_problem([UNIT_VARIABLE], [Uniform(0, 0.5)])
DESIGNS = torch.linspace(0, 1, 101).double()[:, None]
SCENARIOS, WEIGHTS = PROBLEM.conditions.sample_scenarios(64, 0)
TRUE_OUTCOMES = evaluate_quadratics(DESIGNS[:, None], SCENARIOS)
TRUE_ANALYSIS = analyze_robustness(TRUE_OUTCOMES, None, WEIGHTS, PROBLEM.objectives)


def analyze_surrogate(run_count, seed=0):
    runs = run_study(replace(PROBLEM, seed=seed), evaluate_quadratics, run_count)
    surrogate = fit_surrogate(PROBLEM, runs)
    outcomes, violation = surrogate.predict_outcomes(DESIGNS, SCENARIOS)
    analysis = analyze_robustness(outcomes, violation, WEIGHTS, PROBLEM.objectives)
    indices = select_top_percent(analysis.rank_designs(Measure.COVERAGE), 50)
    intervals = compute_posterior_intervals(analysis, indices, surrogate, DESIGNS, SCENARIOS, 0)
    return analysis, intervals


def concatenate_bounds(replicates, measure_name):
    low = torch.cat([getattr(intervals.low, measure_name) for intervals in replicates])
    high = torch.cat([getattr(intervals.high, measure_name) for intervals in replicates])
    return low, high


def test_surrogate_coverage_matches_analytic_solution():
    analysis, _ = analyze_surrogate(24)
    assert (analysis.measures.coverage - (1 - (2 * DESIGNS[:, 0] - 1).abs())).abs().max() < 0.04


def test_posterior_intervals_cover_true_measures_and_shrink_with_more_runs():
    few_runs = [analyze_surrogate(9, seed)[1] for seed in range(6)]
    many_runs = [analyze_surrogate(24, seed)[1] for seed in range(6)]
    design_indices = torch.cat([intervals.design_indices for intervals in few_runs])
    for name in ("coverage", "mean_outcomes", "cvar"):
        low, high = concatenate_bounds(few_runs, name)
        narrow_low, narrow_high = concatenate_bounds(many_runs, name)
        true_values = getattr(TRUE_ANALYSIS.measures, name)[design_indices]
        assert ((low <= true_values) & (true_values <= high)).double().mean() > 0.75
        assert (narrow_high - narrow_low).mean() < (high - low).mean() / 3


def test_bootstrap_intervals_match_binomial_and_standard_error_widths():
    indices = torch.tensor([25, 50])
    intervals = compute_bootstrap_intervals(TRUE_ANALYSIS, indices, 0, sample_count=400)
    coverage_widths = intervals.high.coverage - intervals.low.coverage
    assert coverage_widths.tolist() == pytest.approx([2 * 1.645 * (0.25 / 64) ** 0.5, 0], abs=0.03)
    mean_widths = intervals.high.mean_outcomes - intervals.low.mean_outcomes
    standard_errors = TRUE_OUTCOMES[indices].std(1) / 64**0.5
    torch.testing.assert_close(mean_widths, 2 * 1.645 * standard_errors, rtol=0.1, atol=0)
