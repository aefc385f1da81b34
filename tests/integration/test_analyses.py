"""Robustness analyses of formulas, tables, simulators and surrogates, on both stores."""

import math

import numpy as np
import pandas as pd
import pytest

from steelyard import errors
from tests.helpers.problems import KNOWN_COVERAGE_SPEC
from tests.helpers.processes import sqlite_only
from tests.helpers.studies import SIMULATED_OBJECTIVES, make_study_spec, simulate_quadratics

HOUSE_SPEC = {
    "uncertainties": [{"name": "weather", "choices": ["mild", "cold"], "weights": [3, 1]}],
    "objectives": [{"name": name, "goal": "minimize"} for name in ("energy", "cost")],
}


def compute_true_coverage(design):
    return 1 - abs(2 * design.inputs["x"] - 1)


def compute_coverage_error(analysis):
    return np.mean(
        [abs(design.coverage - compute_true_coverage(design)) for design in analysis.designs]
    )


def make_house_table():
    """Return three designs in two scenarios, and a fourth that lacks a scenario."""
    houses = [("brick", 4, 1, 5), ("glass", 1, 9, 1), ("tent", 5, 9, 9)]
    rows = [
        {"house": house, "weather": weather, "energy": energy, "cost": cost}
        for house, mild_energy, cold_energy, cost in houses
        for weather, energy in (("mild", mild_energy), ("cold", cold_energy))
    ]
    return pd.DataFrame([*rows, {"house": "hut", "weather": "mild", "energy": 0, "cost": 0}])


def test_formula_analysis_matches_closed_form(client):
    analysis = client.create_session(KNOWN_COVERAGE_SPEC).robust_analysis(conditions=[{"u": 0.2}])
    assert len(analysis.designs) >= 256
    assert compute_coverage_error(analysis) < 0.01
    closest_design = max(analysis.designs, key=lambda design: design.proximity)
    assert closest_design.inputs["x"] == pytest.approx(0.5, abs=0.01)
    front_inputs = [design.inputs["x"] for design in analysis.fronts[0].designs]
    assert (min(front_inputs), max(front_inputs)) == pytest.approx((0.2, 0.7), abs=0.01)
    assert len(analysis.top) == 26
    assert analysis.designs[-1].sampling_interval == {}


@sqlite_only
def test_sampling_interval_matches_binomial_standard_error(client):
    analysis = client.create_session(KNOWN_COVERAGE_SPEC).robust_analysis(top_percent=50)
    designs = [design for design in analysis.top if design.coverage < 0.9]
    assert len(designs) > 90
    bound_errors = []
    for design in designs:
        coverage = compute_true_coverage(design)
        half_width = 1.645 * math.sqrt(coverage * (1 - coverage) / analysis.scenario_count)
        expected_interval = (coverage - half_width, coverage + half_width)
        bound_errors += [
            abs(actual - expected)
            for actual, expected in zip(
                design.sampling_interval["coverage"], expected_interval, strict=True
            )
        ]
    # The bounds come from 40 bootstrap resamples, so each has an error of about 0.012.
    assert sum(bound_errors) / len(bound_errors) < 0.015
    assert max(bound_errors) < 0.045


@sqlite_only
def test_surrogate_analysis_matches_closed_form(service_processes, client):
    spec = make_study_spec(16, uncertainties=KNOWN_COVERAGE_SPEC["uncertainties"])
    session = client.create_session(spec)
    with pytest.raises(errors.FailedPreconditionError, match=r"2 runs that succeeded.*got 0"):
        session.robust_analysis()
    session.run_simulator(simulate_quadratics)
    analysis = session.robust_analysis()
    assert compute_coverage_error(analysis) < 0.05
    assert analysis.study["accuracy"]["f"]["r_squared"] > 0.9
    low, high = analysis.top[-1].model_interval["coverage"]
    assert low < compute_true_coverage(analysis.top[-1]) < high < low + 0.2

    option = session.next_query().options[0]
    assert option.predicted
    true_outcomes = simulate_quadratics(option.inputs | {"u": np.linspace(0, 0.5, 501)})["f"]
    assert option.outcomes["f"] == pytest.approx(true_outcomes.mean(), abs=0.02)
    assert option.ranges["f"] == pytest.approx((true_outcomes.min(), true_outcomes.max()), abs=0.02)
    assert "Cross-validated error of f" in service_processes.run_cli("robust", session.id)


@sqlite_only
def test_fast_simulator_analysis_matches_closed_form(client):
    overrides = {"objectives": SIMULATED_OBJECTIVES, "simulator": {"speed": "fast"}}
    session = client.create_session(KNOWN_COVERAGE_SPEC | overrides)
    with session.simulating(simulate_quadratics, vectorised=True):
        analysis = session.robust_analysis(design_count=64, scenario_count=32)
    assert compute_coverage_error(analysis) < 0.04


def test_table_analysis_uses_scenario_columns(client):
    session = client.create_session(HOUSE_SPEC, make_house_table().sample(frac=1, random_state=0))
    assert list(session.set_aside.values()) == ["its design lacks a row for some scenario"]
    analysis = session.robust_analysis(conditions=[{"weather": "mild"}])
    measures_by_house = {
        design.inputs["house"]: (
            design.coverage,
            design.mean_outcomes["energy"],
            design.worst_case["energy"],
        )
        for design in analysis.designs
    }
    assert measures_by_house == {"glass": (1, 3, 9), "brick": (0.25, 3.25, 4), "tent": (0, 6, 9)}
    assert [design.inputs for design in analysis.fronts[0].designs] == [{"house": "glass"}]
    worst_case_analysis = session.robust_analysis(order_by="worst_case", objective="energy")
    assert worst_case_analysis.designs[0].inputs == {"house": "brick"}
    assert session.get_menu()[0].ranges["energy"] == (1, 9)
    with pytest.raises(errors.InvalidArgumentError, match="mild, cold"):
        session.robust_analysis(conditions=[{"weather": "hot"}])


@sqlite_only
def test_formula_combines_table_columns_with_sampled_uncertainty(client):
    spec = {
        "uncertainties": [{"name": "weather"}, {"name": "price", "uniform": {"low": 1, "high": 3}}],
        "objectives": [{"name": "bill", "goal": "minimize", "formula": "energy * price + cost"}],
        "constraints": ["energy < 5"],
    }
    best, *others = client.create_session(spec, make_house_table()).robust_analysis().designs
    assert (best.inputs, best.feasibility) == ({"house": "brick"}, pytest.approx(1))
    assert best.mean_outcomes["bill"] == pytest.approx(2.5 * 2 + 5, abs=0.01)
    assert sorted(design.feasibility for design in others) == pytest.approx([0, 0.5])


@sqlite_only
def test_joint_scenarios_are_weighted(client):
    spec = {
        "variables": [{"name": "x", "choices": [1]}],
        "uncertainties": [{"name": "u"}, {"name": "site"}],
        "scenarios": [
            {"values": {"u": 0, "site": "north"}, "weight": 1},
            {"values": {"u": 4, "site": "south"}, "weight": 3},
        ],
        "objectives": [
            {"name": "f", "goal": "minimize", "formula": 'x + u + 100 * (site == "north")'}
        ],
    }
    [design] = client.create_session(spec).robust_analysis().designs
    assert design.mean_outcomes == {"f": 1 + 3 + 25}


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"order_by": "covrage"}, 'Did you mean "coverage"'),
        ({"risk_level": 1}, "between 0 and 1"),
        ({"origin": {"f": 5}}, "better than its best"),
        ({"conditions": [{}]}, 'no value for "u"'),
        ({"colour": 1}, "colour"),
    ],
)
def test_invalid_options_are_rejected(client, options, expected_message):
    with pytest.raises(errors.InvalidArgumentError, match=expected_message):
        client.create_session(KNOWN_COVERAGE_SPEC).robust_analysis(**options)
