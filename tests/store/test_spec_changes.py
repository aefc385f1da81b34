"""Runs, archives and answers under a changed spec, in sessions without a table."""

import math

import numpy as np
import pytest

from steelyard import errors
from steelyard.specs import read_spec
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard_store.columns import table_to_arrays
from steelyard_store.evaluations import leases
from steelyard_store.sessions.policies import get_policy
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.scenarios import sample_uncertainties
from steelyard_store.v1.log_pb2 import Event, Explored
from tests.store.driver import build_design, build_table, minimize

X = {"name": "x", "low": 0, "high": 1}
Y = {"name": "y", "low": 0, "high": 9}
STUDY = {
    "variables": [X],
    "objectives": minimize("f", cost="3 * fuel"),
    "simulator": {"speed": "slow", "budget": 9},
}


@pytest.fixture
def study(start_session):
    """Two runs, of which only the second reports "rare", and one answer about their designs."""
    study = start_session(STUDY)
    study.add_run({"x": 0.2}, {"f": 1, "fuel": 10, "noise": 30, "solver": "direct"})
    study.add_run({"x": 0.8}, {"f": 2, "fuel": 5, "noise": 40, "rare": 7})
    study.compare_designs(
        [
            build_design({"x": 0.2}, {"f": 1, "cost": 30}, {"fuel": 10}),
            build_design({"x": 0.8}, {"f": 2, "cost": 15}, {"fuel": 5}),
        ]
    )
    return study


def test_new_price_and_reported_objective_keep_runs_and_answers(study):
    change = study.update_spec(STUDY | {"objectives": minimize("f", "noise", cost="4 * fuel")})
    assert (change.kept_answer_count, change.kept_run_count, change.dropped_run_count) == (1, 2, 0)
    assert study.get_answer_outcomes("cost") == [[40, 20]]
    assert study.get_answer_outcomes("noise") == [[30, 40]]


def test_partly_reported_objective_drops_answer_until_it_is_removed(study):
    [answer] = study.state.answers
    change = study.update_spec(STUDY | {"objectives": [*STUDY["objectives"], *minimize("rare")]})
    assert (change.kept_answer_count, change.dropped_answer_count) == (0, 1)
    assert '"rare" is missing from 1 run' in change.notes[-1]
    assert study.state.evaluations["run-1"].state == Evaluation.STATE_INCOMPLETE
    assert study.state.progress.finished == 2

    assert "Restored 1 answer" in study.update_spec(STUDY).notes[-1]
    assert study.state.answers == [answer]
    assert study.state.evaluations["run-1"].state == Evaluation.STATE_SUCCEEDED


def test_new_inputs_take_their_previous_values(study):
    uncertainty = {"name": "u", "choices": ["dry", "wet"], "previous_value": "wet"}
    objectives = minimize("f", cost="3 * fuel + y")
    variables = [X, Y | {"previous_value": 4}]
    study.update_spec(
        STUDY | {"variables": variables, "uncertainties": [uncertainty], "objectives": objectives}
    )
    assert [
        (run.inputs["y"].number_value, run.inputs["u"].string_value)
        for run in study.state.usable_runs
    ] == [(4, "wet")] * 2
    assert study.get_answer_outcomes("cost") == [[34, 19]]
    assert not study.state.answers[0].query.options[0].ranges


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variables": [X, Y]}, 'must give "y" a previous_value, because run-1'),
        ({"variables": [Y | {"previous_value": 1}]}, 'must keep "x", because the runs differ'),
        ({"variables": [X, Y | {"previous_value": "thick"}]}, '"y" must be a number'),
        ({"objectives": minimize("f", "nosie")}, 'run-1 did not report a number "nosie"'),
        ({"constraints": ["solver < 1"]}, 'did not report a number "solver"'),
        ({"simulator": {"speed": "fast"}}, "has a slow simulator, and cannot change to a fast"),
    ],
)
def test_change_that_would_misread_runs_is_refused(study, changes, message):
    revision = study.state.revision
    with pytest.raises(errors.Error, match=message):
        study.update_spec(STUDY | changes)
    assert study.state.revision == revision


def test_runs_with_removed_choice_are_excluded_until_it_returns(start_session):
    def build_spec(*choices):
        return STUDY | {"uncertainties": [{"name": "u", "choices": list(choices)}]}

    study = start_session(build_spec("dry", "wet"))
    for choice in ("dry", "wet"):
        study.add_run({"x": 0.5, "u": choice}, {"f": 1, "fuel": 1})
    change = study.update_spec(build_spec("dry", "hot"))
    assert (change.dropped_run_count, study.get_usable_run_ids()) == (1, ["run-1"])
    assert "\"u\" has no choice 'wet'" in change.notes[-1]
    study.update_spec(build_spec("wet", "dry"))
    assert study.get_usable_run_ids() == ["run-1", "run-2"]


def test_runs_with_other_model_tag_are_excluded(start_session):
    study = start_session(STUDY)
    for index, tag in enumerate(["", "v1", "v2"]):
        study.add_run({"x": index / 4}, {"f": 1, "fuel": 1}, model_tag=tag)
    assert study.get_usable_run_ids() == ["run-1", "run-2"]
    with pytest.raises(errors.FailedPreconditionError, match='"v2", but the session uses "v1"'):
        leases.check_model_tag(study.state, "v2")

    change = study.update_spec(STUDY | {"simulator": STUDY["simulator"] | {"model_tag": "v2"}})

    assert (change.dropped_run_count, change.session.progress.excluded) == (1, 1)
    assert (
        study.get_usable_run_ids()
        == study.fork_session().get_usable_run_ids()
        == ["run-1", "run-3"]
    )


def test_fork_copies_runs_but_not_leases(study):
    open_run_id = study.propose_run({"x": 0.5})
    assert study.lease_runs()
    fork = study.fork_session()
    assert fork.state.evaluations == study.state.evaluations
    assert fork.state.progress == study.state.progress
    assert [lease.evaluation_id for lease in fork.lease_runs(9)] == [open_run_id]
    assert fork.propose_run({"x": 0.6}) == "run-4"

    narrowed_fork = study.fork_session(STUDY | {"variables": [X | {"high": 0.3}]})
    assert narrowed_fork.state.evaluations[open_run_id].state == Evaluation.STATE_WITHDRAWN


def test_added_comparison_holds_while_its_outcomes_are_objectives(start_session):
    session = start_session(STUDY)
    session.add_comparison({"f": 1, "cost": 9}, {"f": 2, "cost": 4})
    session.update_spec(STUDY | {"objectives": minimize("f", cost="5 * fuel", total="f + cost")})
    assert session.get_answer_outcomes("total") == [[10, 6]]
    change = session.update_spec(STUDY | {"objectives": minimize("f", "noise")})
    assert change.dropped_answer_count == 1
    assert 'whose "noise" is unknown' in change.notes[-1]


def test_changed_distribution_recomputes_means_of_formulas(start_session):
    def build_spec(high):
        uncertainty = {"name": "u", "uniform": {"low": 0, "high": high}}
        objectives = minimize(f="x * u ** 2", g="1 - x")
        return {"variables": [X], "uncertainties": [uncertainty], "objectives": objectives}

    session = start_session(build_spec(high=1))
    session.compare_designs([build_design({"x": x}, {"f": x / 3, "g": 1 - x}) for x in (0.5, 1)])
    session.update_spec(build_spec(high=3))
    assert session.get_answer_outcomes("f") == [pytest.approx([1.5, 3], rel=1e-5)]
    assert session.get_answer_outcomes("g") == [[0.5, 0]]


@pytest.mark.parametrize(
    ("fields", "mean", "std"),
    [
        ({"uniform": {"low": 1, "high": 4}}, 2.5, 3 / math.sqrt(12)),
        ({"normal": {"mean": 2, "std": 3}}, 2, 3),
        ({"lognormal": {"median": 2, "sigma": 0.3}}, 2 * math.exp(0.045), 0.642),
        ({"triangular": {"low": 0, "mode": 1, "high": 5}}, 2, math.sqrt(21 / 18)),
        ({"choices": [0, 10], "weights": [3, 1]}, 2.5, 10 * math.sqrt(3 / 16)),
    ],
)
def test_sampled_uncertainty_has_moments_of_its_distribution(fields, mean, std):
    compiled_spec = CompiledSpec(read_spec({"uncertainties": [{"name": "u"} | fields]}))
    samples = sample_uncertainties(compiled_spec, ["u"], 840, seed=0)["u"]
    assert (samples.mean(), samples.std()) == pytest.approx((mean, std), rel=0.005)


def test_joint_scenarios_are_sampled_whole():
    scenarios = [{"values": {"u": value, "v": -value}} for value in (1, 2, 3)]
    spec = read_spec({"uncertainties": [{"name": "u"}, {"name": "v"}], "scenarios": scenarios})
    samples = sample_uncertainties(CompiledSpec(spec), ["u", "v"], 30, seed=0)
    assert (samples["u"] == -samples["v"]).all()
    assert np.bincount(samples["u"].astype(int)).tolist() == [0, 10, 10, 10]


def test_archive_survives_new_variable_only_with_previous_value(start_session):
    spec = {"variables": [X], "objectives": minimize("f"), "simulator": {"speed": "fast"}}
    session = start_session(spec)
    designs = build_table(**{"input:x": [0.1, 0.2], "output:f": [3, 4], "violation": [0, 0]})
    session.commit_event(Event(explored=Explored(designs=designs)))
    assert not get_policy(session.state).needs_initial_search(session.fork_session().state)

    fork = session.fork_session(spec | {"variables": [X, Y | {"previous_value": 4}]})
    arrays = table_to_arrays(fork.state.explored.designs)
    assert (arrays["input:y"].tolist(), arrays["output:f"].tolist()) == ([4, 4], [3, 4])
    assert get_policy(fork.state).needs_initial_search(fork.state)

    assert "search restarts" in session.update_spec(spec | {"variables": [X, Y]}).notes[-1]
    assert session.state.explored is None
