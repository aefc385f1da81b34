"""The run source: archives of finished runs, surrogates and the default acquisition function."""

from unittest.mock import Mock

import pandas as pd
import pytest

from steelyard import errors
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard_engine.surrogate import SURROGATES, fit_surrogate
from steelyard_store.jobs.queues import QUESTIONS_ROLE
from steelyard_worker.sources import run_dataset
from tests.helpers.studies import SIMULATED_OBJECTIVES, make_study_spec

UNCERTAINTIES = [{"name": "u", "uniform": {"low": 0, "high": 1}}]


def create_linear_study(harness, **simulator_fields):
    """Return a session with a 3 × 3 grid of runs of f = x + u and g = 1 - x."""
    spec = make_study_spec(0, uncertainties=UNCERTAINTIES)
    spec["simulator"] |= simulator_fields
    session = harness.create_session(spec)
    runs = pd.DataFrame([{"x": x / 2, "u": u / 2} for x in range(3) for u in range(3)])
    session.import_runs(runs.assign(f=runs.x + runs.u, g=1 - runs.x))
    return session


def fit_custom_surrogate(problem, runs):
    return fit_surrogate(problem, runs[:4])


def test_archive_merges_equal_replicates_within_bounds(harness):
    session = harness.create_session(make_study_spec(0, baseline={"x": 2}))
    runs = {"x": [0.5, 2, 0.25], "f": [0.1, 7, 9], "g": [4, 8, 9]}
    session.import_runs(pd.DataFrame(runs | {"failure": ["", "", "diverged"]}))
    for run in session.enqueue_runs([{"x": 0.5 + 1e-15}] * 2):
        session.report_run(run.id, {"f": 0.1, "g": 4})
    archive = harness.create_source(session).load_archive()
    assert archive.designs.inputs.tolist() == [[0.5]]
    [message] = archive.build_design_messages([0])
    assert message.outcomes == {"f": 0.1, "g": 4}
    assert (message.run_count, message.predicted) == (3, False)
    assert (archive.baseline.outcomes, archive.baseline.run_count) == ({"f": 7, "g": 8}, 1)


def test_archive_predicts_only_output_whose_replicates_differ(harness):
    session = harness.create_session(make_study_spec(0))
    session.import_runs(pd.DataFrame({"x": [0.5, 0.5, 1], "f": [1, 3, 7], "g": [4, 4, 8]}))
    [message] = harness.create_source(session).load_archive().build_design_messages([0])
    assert (message.predicted_objectives, message.outcomes["g"]) == (["f"], 4)
    assert message.intervals["f"].low < 2 < message.intervals["f"].high


def test_unexplored_outcomes_exist_until_space_is_exhausted(harness):
    session = harness.create_session(
        make_study_spec(0, variables=[{"name": "x", "choices": [0, 1, 2]}])
    )
    session.import_runs(pd.DataFrame({"x": [0, 2], "f": [1, 3], "g": [3, 1]}))
    draws = harness.create_source(session).load_archive().sample_unexplored_outcomes()
    assert draws.shape[-1] == 2
    assert draws.mean((0, 1)).tolist() == pytest.approx([2, 2], abs=1)
    session.import_runs(pd.DataFrame({"x": [1], "f": [2], "g": [2]}))
    assert harness.create_source(session).load_archive().sample_unexplored_outcomes is None


def test_dataset_omits_runs_with_removed_choice(harness):
    session = harness.create_session(
        make_study_spec(0, variables=[{"name": "metal", "choices": ["lead", "tin"]}])
    )
    session.import_runs(pd.DataFrame({"metal": ["lead", "tin"], "f": [1, 2], "g": [3, 4]}))
    session.update(variables=[{"name": "metal", "choices": ["tin", "zinc"]}])
    runs = harness.create_source(session).load_dataset().runs
    assert (runs.inputs.tolist(), runs.outputs.tolist()) == ([[0]], [[2, 4]])


def test_archive_is_empty_until_surrogate_can_be_fitted(harness):
    session = harness.create_session(make_study_spec(0, uncertainties=UNCERTAINTIES))
    session.import_runs(pd.DataFrame([{"x": 0, "u": 0, "f": 1, "g": 1}]))
    assert len(harness.create_source(session).load_archive().designs) == 0


def test_archive_predicts_means_under_uncertainty(harness):
    archive = harness.create_source(create_linear_study(harness)).load_archive()
    assert archive.designs.inputs.tolist() == [[0], [0.5], [1]]
    for message, x in zip(archive.build_design_messages([0, 1, 2]), (0, 0.5, 1), strict=True):
        assert (message.predicted, message.run_count) == (True, 3)
        assert dict(message.outcomes) == pytest.approx({"f": x + 0.5, "g": 1 - x}, abs=0.02)
        outcome_range = (message.ranges["f"].low, message.ranges["f"].high)
        assert outcome_range == pytest.approx((x, x + 1), abs=0.03)


def test_grid_predicts_requested_conditions(harness):
    options = AnalysisOptions(design_count=4, scenario_count=8)
    options.conditions.add().values["u"].number_value = 0.75
    grid = harness.create_source(create_linear_study(harness)).build_analysis_grid(options)
    x, u = grid.prediction.inputs, grid.prediction.scenarios
    assert grid.outcomes.shape == (3 + 4, 8, 2)
    assert grid.outcomes[..., 0].numpy() == pytest.approx((x + u.T).numpy(), abs=0.03)
    [(outcomes, _)] = grid.conditional_results
    assert outcomes[:, :1].numpy() == pytest.approx((x + 0.75).numpy(), abs=0.03)


@pytest.mark.parametrize(
    ("overrides", "expected_name"),
    [
        ({}, "ehvi"),
        ({"objectives": SIMULATED_OBJECTIVES[:1]}, "ei"),
        ({"uncertainties": UNCERTAINTIES}, "front_variance"),
        ({"objectives": [fields | {"weight": 1} for fields in SIMULATED_OBJECTIVES]}, "utility"),
        ({"objectives": [{"name": name, "goal": "minimize"} for name in "abcd"]}, "ehvi"),
        ({"objectives": [{"name": name, "goal": "minimize"} for name in "abcdf"]}, "utility"),
        ({"simulator": {"speed": "slow", "budget": 1, "acquisition": "proximity"}}, "proximity"),
    ],
)
def test_acquisition_follows_from_spec(harness, overrides, expected_name):
    session = harness.create_session(make_study_spec(1, **overrides))
    dataset = harness.create_source(session).load_dataset()
    assert dataset.select_acquisition(harness.load_state(session)) == expected_name


def test_surrogate_name_selects_registry_entry(harness, monkeypatch):
    monkeypatch.setitem(SURROGATES, "custom", f"{__name__}:fit_custom_surrogate")
    session = create_linear_study(harness, surrogate="custom")
    assert len(harness.create_source(session).load_surrogate().runs) == 4


def test_unknown_surrogate_is_rejected_with_known_names(harness):
    source = harness.create_source(create_linear_study(harness, surrogate="random_forest"))
    with pytest.raises(errors.InvalidArgumentError, match=r"random_forest.*botorch"):
        source.load_archive()


def test_surrogate_is_fitted_once_before_first_query(harness, monkeypatch):
    monkeypatch.setattr(run_dataset, "fit_surrogate", fit := Mock(wraps=run_dataset.fit_surrogate))
    session, worker = create_linear_study(harness), harness.create_worker(QUESTIONS_ROLE)
    worker.run_due_jobs()
    assert fit.call_count == 1
    with pytest.raises(errors.DeadlineExceededError):
        session.next_query(timeout=0)  # Enqueues the job.
    worker.run_due_jobs()
    assert len(session.next_query().options) == 2
    assert fit.call_count == 1
