"""Noise, failures, bounds and constraints with default settings, against analytic values."""

import itertools
import math
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from tests.helpers.studies import make_study_spec, simulate_quadratics

UNIT_VARIABLES = [{"name": name, "low": 0, "high": 1} for name in "xy"]
LOAD_DISTRIBUTION = NormalDist(2, 0.5)
WALL_SPEC = {
    "variables": [{"name": "thickness", "low": 0.05, "high": 0.5}],
    "uncertainties": [{"name": "outdoors", "normal": {"mean": 3, "std": 2}}],
    "objectives": [
        {"name": "outlay", "goal": "minimize", "formula": "500 + 3000 * thickness"},
        {"name": "heat", "goal": "minimize"},
    ],
}


@pytest.fixture
def client(services_by_backend):
    return services_by_backend["sqlite"].owner_client


def simulate_wall(inputs):
    return {"heat": 30 * (21 - inputs["outdoors"]) / (0.15 + inputs["thickness"])}


def make_load_spec(probability, constraint, **fields):
    """Return a spec whose smallest feasible x is the load's quantile at `probability`, over 5."""
    return {
        "variables": UNIT_VARIABLES[:1],
        "uncertainties": [{"name": "load", "normal": {"mean": 2, "std": 0.5}}],
        "objectives": [{"name": "x", "goal": "minimize"}],
        "constraints": [constraint],
        "constraint_probability": probability,
    } | fields


def assert_meets_probability(design, probability, max_excess):
    smallest_x = LOAD_DISTRIBUTION.inv_cdf(probability) / 5
    assert smallest_x <= design.inputs["x"] <= smallest_x + max_excess


@pytest.mark.parametrize(("failing_calls", "budget"), [({2, 5, 9}, 12), (range(8, 14), 16)])
def test_failures_unrelated_to_inputs_leave_menu_correct(client, failing_calls, budget):
    call_numbers = itertools.count(1)

    def simulate_flaky_wall(inputs):
        if next(call_numbers) in failing_calls:
            raise ConnectionError("The license server is unreachable.")
        return simulate_wall(inputs)

    session = client.create_session(WALL_SPEC | {"simulator": {"speed": "slow", "budget": budget}})
    assert session.run_simulator(simulate_flaky_wall).finished == budget
    menu = session.get_menu()
    assert len(menu) == 4
    for design in menu:
        true_mean = simulate_wall(design.inputs | {"outdoors": 3})["heat"]
        assert design.outcomes["heat"] == pytest.approx(true_mean, rel=0.06)
        assert design.outcomes["outlay"] == 500 + 3000 * design.inputs["thickness"]
        assert list(design.predicted_objectives) == ["heat"]


def test_region_that_always_fails_is_avoided(client):
    def simulate_with_failing_half(inputs):
        if inputs["x"] < 0.4:
            raise ValueError("The mesh is invalid.")
        return {"f": inputs["x"] + inputs["y"], "g": inputs["x"] + (1 - inputs["y"]) ** 2}

    session = client.create_session(make_study_spec(22, variables=UNIT_VARIABLES))
    session.run_simulator(simulate_with_failing_half)
    assert sum(run.inputs["x"] < 0.3 for run in session.evaluations()[12:]) <= 1


def test_empty_menu_without_constraints_names_undefined_conditions(client):
    objectives = [{"name": "f", "goal": "minimize", "formula": "x + sqrt(load - 2)"}]
    spec = make_load_spec(0.95, "", objectives=objectives, constraints=[])
    menu = client.create_session(spec).get_menu()
    assert menu == []
    assert "No design works in 95% of the conditions" in menu.notes[0]


@pytest.mark.parametrize("probability", [0.95, 0.999])
def test_formula_menu_meets_chance_constraint(client, probability):
    session = client.create_session(make_load_spec(probability, "load <= 5 * x"))
    assert_meets_probability(session.get_menu(1)[0], probability, max_excess=0.03)
    analysis = session.robust_analysis(order_by="mean_outcomes")
    assert_meets_probability(analysis.designs[0], probability, max_excess=0.03)


def test_fast_simulator_menu_meets_chance_constraint(client):
    session = client.create_session(
        make_load_spec(0.98, "slack >= 0", simulator={"speed": "fast", "budget": 20_000})
    )
    with session.simulating(lambda row: {"slack": 5 * row["x"] - row["load"]}, vectorised=True):
        assert_meets_probability(session.get_menu(1)[0], 0.98, max_excess=0.1)


def test_table_menu_meets_chance_constraint(client):
    table = pd.DataFrame({"x": np.linspace(0.5, 0.9, 41)})
    session = client.create_session(make_load_spec(0.999, "load <= 5 * x"), table)
    assert_meets_probability(session.get_menu(1)[0], 0.999, max_excess=0.02)


def test_slow_simulator_menu_meets_chance_constraint(client):
    spec = make_load_spec(0.999, "slack >= 0", simulator={"speed": "slow", "budget": 0})
    session = client.create_session(spec)
    runs = pd.DataFrame({"x": np.linspace(0.5, 0.9, 21), "load": np.resize([0, 1, 2, 3, 4], 21)})
    session.import_runs(runs.assign(slack=5 * runs.x - runs.load))
    assert_meets_probability(session.get_menu(1)[0], 0.999, max_excess=0.04)


def test_noisy_fast_simulator_shows_mean_with_interval(client):
    rng = np.random.default_rng(0)

    def simulate_noisy_cost(inputs):
        return {"cost": 1 + (inputs["x"] - 0.5) ** 2 + rng.normal(0, 0.2, np.shape(inputs["x"]))}

    objectives = [{"name": "cost", "goal": "minimize"}]
    session = client.create_session(
        {"variables": UNIT_VARIABLES[:1], "objectives": objectives, "simulator": {"speed": "fast"}}
    )
    with session.simulating(simulate_noisy_cost, vectorised=True):
        [best_design] = session.get_menu(1)
        edge_design = session.predict_outcomes({"x": 0})
        analysis = session.robust_analysis(order_by="mean_outcomes", design_count=32)
    assert best_design.inputs["x"] == pytest.approx(0.5, abs=0.15)
    for design in (best_design, edge_design):
        low, high = design.intervals["cost"]
        assert 0 < high - low < 0.08
        true_mean = 1 + (design.inputs["x"] - 0.5) ** 2
        assert design.outcomes["cost"] == pytest.approx(true_mean, abs=high - low)
    assert analysis.designs[0].mean_outcomes["cost"] == pytest.approx(1, abs=0.06)


def test_noisy_slow_simulator_shows_means_that_meet_constraint(client):
    def compute_true_drag(inputs):
        return 50 + 40 * (1 - inputs["x"]) ** 2 + 10 * inputs["y"]

    objectives = [{"name": "x", "goal": "minimize"}, {"name": "drag", "goal": "minimize"}]
    session = client.create_session(
        make_study_spec(
            0, variables=UNIT_VARIABLES, objectives=objectives, constraints=["drag <= 68"]
        )
    )
    rng = np.random.default_rng(1)
    runs = pd.DataFrame(rng.random((50, 2)), columns=["x", "y"])
    session.import_runs(runs.assign(drag=compute_true_drag(runs) + rng.normal(0, 5, 50)))
    menu = session.get_menu()
    for design in menu:
        low, high = design.intervals["drag"]
        assert (design.predicted, list(design.predicted_objectives)) == (True, ["drag"])
        assert 0 < high - low < 8
        assert design.outcomes["drag"] == pytest.approx(compute_true_drag(design.inputs), abs=3)
        assert compute_true_drag(design.inputs) <= 68

    session.confirm_menu(session.get_menu(1), scenarios=4)
    session.run_simulator(lambda inputs: {"drag": compute_true_drag(inputs) + rng.normal(0, 5)})
    assert [run.inputs for run in session.evaluations() if not run.imported] == [menu[0].inputs] * 3


@pytest.mark.parametrize("output_fields", [{}, {"outputs": [{"name": "f", "low": 0}]}])
def test_positive_output_is_never_predicted_below_zero(client, output_fields):
    uncertainties = [{"name": "u", "uniform": {"low": 0, "high": 1}}]
    session = client.create_session(
        make_study_spec(0, uncertainties=uncertainties, **output_fields)
    )
    runs = pd.DataFrame(np.random.default_rng(2).random((16, 2)), columns=["x", "u"])
    session.import_runs(runs.assign(f=(runs.x - runs.u).abs(), g=(runs.x - 1) ** 2))
    designs = [*session.get_menu(), *session.predict_outcomes([{"x": x / 8} for x in range(9)])]
    assert min(min(*design.ranges["f"], *design.intervals["f"]) for design in designs) >= 0


def test_mostly_zero_output_has_correct_mean(client):
    uncertainties = [{"name": "u", "uniform": {"low": 0, "high": 1}}]
    objectives = [{"name": "spill", "goal": "minimize"}, {"name": "x", "goal": "minimize"}]
    spec = make_study_spec(
        0, variables=UNIT_VARIABLES, uncertainties=uncertainties, objectives=objectives
    )
    session = client.create_session(spec)
    runs = pd.DataFrame(np.random.default_rng(3).random((40, 3)), columns=["x", "y", "u"])
    session.import_runs(runs.assign(spill=80 * (runs.u - 0.3 - runs.x / 2 - runs.y / 2).clip(0)))
    design = session.predict_outcomes({"x": 0.2, "y": 0.2})
    true_mean = 80 * 0.5**2 / 2
    assert design.outcomes["spill"] == pytest.approx(true_mean, rel=0.15)
    assert design.intervals["spill"][0] <= true_mean <= design.intervals["spill"][1]


def test_advice_does_not_stop_after_few_runs_of_large_budget(client):
    variables = [{"name": name, "low": 0, "high": 1} for name in "xyz"]
    session = client.create_session(make_study_spec(200, variables=variables))
    for run in session.lease_runs(5):
        x, y, z = (run.inputs[name] for name in "xyz")
        session.report_run(run.id, {"f": 3 * x + y * z, "g": 3 - 3 * x + math.sin(3 * y) + z})
    advice = session.get_menu(5).advice
    assert not advice.enough
    assert advice.regret_from_runs > advice.regret_from_preferences


@pytest.mark.parametrize(
    "constraints", [["a + b + c + d + f + g + h <= 1"], ["a <= b <= c <= d <= f <= g <= h"]]
)
def test_initial_runs_fill_small_feasible_region(client, constraints):
    variables = [{"name": name, "low": 0, "high": 1} for name in "abcdfgh"]
    objectives = [{"name": "cost", "goal": "minimize"}, {"name": "wear", "goal": "minimize"}]
    spec = make_study_spec(50, variables=variables, objectives=objectives, constraints=constraints)
    points = pd.DataFrame([run.inputs for run in client.create_session(spec).lease_runs(12)])
    assert len(points) == 12
    assert points.eval(constraints[0]).all()
    assert pdist(points).min() > 0.1


@pytest.mark.parametrize("constraint", ["x + 2 * y == 1", "abs(x + 2 * y - 1) <= 0.00001"])
def test_search_finds_optimum_on_equality(client, constraint):
    objectives = [{"name": "loss", "goal": "minimize", "formula": "x**2 + y**2"}]
    spec = {"variables": UNIT_VARIABLES, "objectives": objectives, "constraints": [constraint]}
    [design] = client.create_session(spec).get_menu(1)
    assert design.outcomes["loss"] == pytest.approx(0.2, abs=1e-4)
    assert design.inputs["x"] + 2 * design.inputs["y"] == pytest.approx(1, abs=1.001e-5)


def test_grid_keeps_every_design_on_boundary(client):
    variables = [{"name": name, "low": 0, "high": 1, "step": 0.1} for name in "xyz"]
    spec = make_study_spec(80, variables=variables, constraints=["x + y + z == 1"])
    runs = client.create_session(spec).lease_runs(80)
    actual_tenths = sorted(tuple(run.inputs[name] for name in "xyz") for run in runs)
    assert actual_tenths == [
        (x / 10, y / 10, (10 - x - y) / 10) for x in range(11) for y in range(11 - x)
    ]


def test_proposed_inputs_have_no_float_noise(client):
    variables = [{"name": "x", "low": 0.1, "high": 4.1}]
    objectives = [{"name": "f", "goal": "maximize", "formula": "x"}]
    spec = {"variables": [{"name": "x", "low": 0, "high": 9}], "objectives": objectives}
    [design] = client.create_session(spec | {"constraints": ["x <= 4.1"]}).get_menu(1)
    assert (design.inputs, design.outcomes) == ({"x": 4.1}, {"f": 4.1})
    session = client.create_session(make_study_spec(8, variables=variables))
    session.run_simulator(simulate_quadratics)
    assert all(run.inputs["x"] == round(run.inputs["x"], 6) for run in session.evaluations())


def test_runs_that_lack_one_output_inform_the_other(client):
    session = client.create_session(make_study_spec(0))
    runs = pd.DataFrame({"x": np.linspace(0, 1, 17)})
    runs = runs.assign(f=np.sin(9 * runs.x), g=(1 - runs.x).where(runs.index % 8 == 0))
    session.import_runs(runs)
    assert session.predict_outcomes({"x": 0.2}).outcomes["f"] == pytest.approx(
        math.sin(1.8), abs=0.02
    )
    assert {design.inputs["x"] for design in session.list_designs()} == {0, 0.5, 1}
