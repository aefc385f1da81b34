"""Predictions, sensitivity indices, cross-validation and convergence, against analytic values."""

import math

import moocore
import numpy as np
import pandas as pd
import pytest

from steelyard import errors
from tests.helpers.problems import TABLE_SPEC, make_design_table
from tests.helpers.processes import wait_until
from tests.helpers.studies import make_study_spec, simulate_quadratics

# With independent uniform inputs, each total effect on f = 3x + 2u is its share of 3² + 2².
EXPECTED_TOTAL_EFFECTS = {"x": 9 / 13, "y": 0, "u": 4 / 13}
SESSION_KINDS = ["formulas", "fast", "slow"]


@pytest.fixture
def client(services_by_backend):
    return services_by_backend["sqlite"].owner_client


def simulate_plane(inputs):
    return {"f": 3 * inputs["x"] + 2 * inputs["u"]}


def make_plane_spec(**fields):
    return {
        "variables": [{"name": name, "low": 0, "high": 1} for name in "xy"],
        "uncertainties": [{"name": "u", "uniform": {"low": 0, "high": 1}}],
        "objectives": [
            {"name": "f", "goal": "maximize"},
            {"name": "cost", "goal": "minimize", "formula": "x + y"},
        ],
    } | fields


@pytest.fixture
def plane_session(request, client):
    """A session of the requested kind whose model is `simulate_plane`."""
    spec = make_plane_spec()
    if request.param == "formulas":
        spec["objectives"][0]["formula"] = "3 * x + 2 * u"
        yield client.create_session(spec)
    elif request.param == "slow":
        session = client.create_session(spec | {"simulator": {"speed": "slow", "budget": 0}})
        runs = pd.DataFrame(np.random.default_rng(0).random((24, 3)), columns=["x", "y", "u"])
        session.import_runs(runs.assign(**simulate_plane(runs)))
        yield session
    else:
        for variable in spec["variables"]:
            variable["step"] = 0.125
        session = client.create_session(spec | {"simulator": {"speed": "fast"}})
        with session.simulating(simulate_plane, vectorised=True):
            yield session


@pytest.mark.parametrize("plane_session", SESSION_KINDS, indirect=True)
def test_prediction_averages_over_uncertainties_unless_fixed(plane_session):
    requested_inputs = [{"x": 0.5, "y": 0.25}, {"x": 0.5, "y": 0, "u": 0.9}, {"x": 0.25, "y": 1}]
    designs = plane_session.predict_outcomes(requested_inputs)
    assert [design.inputs for design in designs] == requested_inputs
    assert [design.outcomes["f"] for design in designs] == pytest.approx([2.5, 3.3, 1.75], abs=0.03)
    assert [design.outcomes["cost"] for design in designs] == [0.75, 0.5, 1.25]
    assert designs[0].ranges["f"] == pytest.approx((1.5, 3.5), abs=0.15)
    is_predicted = plane_session.message.spec.simulator.speed == "slow"
    for design in designs:
        assert list(design.predicted_objectives) == (["f"] if is_predicted else [])
        assert design.predicted == bool(design.intervals) == is_predicted


@pytest.mark.parametrize("plane_session", SESSION_KINDS, indirect=True)
def test_sensitivity_indices_match_analytic_values(plane_session):
    indices = plane_session.compute_sensitivity_indices()
    values = {name: estimate.value for name, estimate in indices["f"].items()}
    assert values == pytest.approx(EXPECTED_TOTAL_EFFECTS, abs=0.06)
    assert all(item.low <= item.value <= item.high for item in indices["f"].values())
    assert indices["cost"]["y"].value == pytest.approx(0.5, abs=0.05)
    assert indices["cost"]["u"].value == pytest.approx(0, abs=1e-9)


def test_noise_of_fast_simulator_is_not_attributed_to_inputs(client):
    rng = np.random.default_rng(0)
    session = client.create_session(make_plane_spec(simulator={"speed": "fast", "budget": 9000}))

    def simulate_noisy_plane(inputs):
        return {"f": simulate_plane(inputs)["f"] + rng.normal(0, 0.5, np.shape(inputs["x"]))}

    session.run_simulator(simulate_noisy_plane, vectorised=True)
    session.update(budget=10_000)
    with session.simulating(simulate_noisy_plane, vectorised=True):
        indices = session.compute_sensitivity_indices()
    values = {name: estimate.value for name, estimate in indices["f"].items()}
    assert values == pytest.approx(EXPECTED_TOTAL_EFFECTS, abs=0.08)


def test_prediction_interval_is_wider_away_from_runs(client):
    session = client.create_session(make_study_spec(0))
    runs = pd.DataFrame({"x": np.linspace(0, 0.5, 8)})
    session.import_runs(runs.assign(f=np.sin(6 * runs.x), g=runs.x))
    near, far = session.predict_outcomes(pd.DataFrame({"x": [0.25, 1]}))
    assert near.outcomes["f"] == pytest.approx(math.sin(1.5), abs=0.01)
    assert np.ptp(far.intervals["f"]) > 10 * np.ptp(near.intervals["f"]) > 0


def test_undefined_design_has_failure_instead_of_outcomes(client):
    objectives = [{"name": "f", "goal": "minimize", "formula": "sqrt(x)"}]
    spec = {"variables": [{"name": "x", "low": -1, "high": 4}], "objectives": objectives}
    undefined, defined = client.create_session(spec).predict_outcomes([{"x": -1}, {"x": 4}])
    assert (undefined.outcomes, defined.outcomes) == ({}, {"f": 2})
    assert "formula is undefined" in undefined.details["failure"]


def test_session_without_model_is_rejected_with_cause(client):
    table_session = client.create_session(TABLE_SPEC, make_design_table(5))
    empty_study = client.create_session(make_study_spec(5))
    for session, message in [(table_session, "only a table"), (empty_study, "at least 2 runs")]:
        with pytest.raises(errors.FailedPreconditionError, match=message):
            session.predict_outcomes({"x": 0.5})
        with pytest.raises(errors.FailedPreconditionError, match=message):
            session.compute_sensitivity_indices()


@pytest.mark.parametrize("plane_session", ["fast"], indirect=True)
def test_other_order_of_analysis_reuses_evaluations(plane_session):
    plane_session.get_menu()
    options = {"design_count": 16, "scenario_count": 8}
    first_analysis = plane_session.robust_analysis(**options)
    evaluation_count = plane_session.progress().finished
    second_analysis = plane_session.robust_analysis(order_by="cvar", objective="f", **options)
    assert plane_session.progress().finished == evaluation_count
    cvar_values = [design.cvar["f"] for design in second_analysis.designs]
    assert cvar_values == sorted(design.cvar["f"] for design in first_analysis.designs)[::-1]
    plane_session.robust_analysis(conditions=[{"u": 0.5}], **options)
    assert plane_session.progress().finished == evaluation_count + len(cvar_values)


def test_analysis_labels_distances_from_target(client):
    spec = make_plane_spec()
    spec["objectives"][0] = {"name": "f", "target": 10, "formula": "3 * x + 2 * u"}
    analysis = client.create_session(spec).robust_analysis(design_count=8)
    assert list(analysis.distance_objectives) == ["f"]
    for design in analysis.designs:
        assert design.worst_case["f"] == pytest.approx(10 - 3 * design.inputs["x"], abs=0.05)


def test_order_by_utility_never_puts_design_before_its_dominator(client):
    spec = make_plane_spec()
    spec["objectives"][0]["formula"] = "3 * x + 2 * u"
    analysis = client.create_session(spec).robust_analysis(
        order_by="expected_utility", design_count=64
    )
    losses = np.array(
        [(-item.mean_outcomes["f"], item.mean_outcomes["cost"]) for item in analysis.designs]
    )
    assert not any((losses[rank:] < row).all(1).any() for rank, row in enumerate(losses))


def test_study_reports_cross_validation_and_convergence(client):
    session = client.create_session(make_study_spec(9))
    session.run_simulator(simulate_quadratics)
    wait_until(lambda: session.refresh().message.study.run_count == 9)
    study = session.message.study
    outputs = pd.DataFrame([run.outputs for run in session.evaluations()])[["f", "g"]].to_numpy()
    reference = [study.reference[name] for name in "fg"]
    expected_curve = [moocore.hypervolume(outputs[:count], ref=reference) for count in range(1, 10)]
    assert list(study.convergence) == pytest.approx(expected_curve)
    points = study.cross_validation["f"]
    assert list(points.simulated) == outputs[:, 0].tolist()
    errors = np.subtract(points.predicted, points.simulated)
    assert study.accuracy["f"].rmse == pytest.approx(math.sqrt(np.mean(errors**2)))
    assert np.less(points.low, points.high).all()


def test_convergence_of_one_objective_is_best_feasible_value(client):
    objectives = [{"name": "f", "goal": "maximize"}]
    session = client.create_session(
        make_study_spec(0, objectives=objectives, constraints=["f < 8"])
    )
    session.import_runs(pd.DataFrame({"x": [0.9, 0.3, 0.1, 0.8, 0.5], "f": [9, 3, 1, 8, 5]}))
    wait_until(lambda: session.refresh().message.study.run_count == 5)
    np.testing.assert_allclose(session.message.study.convergence, [math.nan, 3, 3, 3, 5])
