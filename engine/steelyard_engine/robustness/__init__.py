"""Robustness analysis: which designs stay good when the conditions change.

One analysis serves tables, formulas and surrogates, which all give outcomes on designs × scenarios:

    designs = build_candidate_designs(problem, runs.inputs, seed)
    scenarios, weights = problem.conditions.sample_scenarios(128, seed)
    outcomes, violation = surrogate.predict_outcomes(designs, scenarios)
    analysis = analyze_robustness(outcomes, violation, weights, problem.objectives)
    indices = select_top_percent(analysis.rank_designs(Measure.COVERAGE), 10)
    intervals = compute_posterior_intervals(analysis, indices, surrogate, designs, scenarios, seed)

Results are in the user's units and signs. For an objective with a target, all results but the mean
outcome are distances from the target.
"""

from steelyard_engine.robustness.analysis import (
    RobustnessAnalysis,
    RobustnessConfig,
    analyze_robustness,
    select_top_percent,
)
from steelyard_engine.robustness.intervals import (
    MeasureIntervals,
    compute_bootstrap_intervals,
    compute_posterior_intervals,
)
from steelyard_engine.robustness.measures import Measure, Measures

__all__ = [
    "Measure",
    "MeasureIntervals",
    "Measures",
    "RobustnessAnalysis",
    "RobustnessConfig",
    "analyze_robustness",
    "compute_bootstrap_intervals",
    "compute_posterior_intervals",
    "select_top_percent",
]
