"""Excluding, correcting, retrying, enqueuing, canceling and releasing slow runs."""

import math

import pytest

from steelyard import errors
from steelyard.v1 import changes_pb2 as pb
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.service_pb2 import ReleaseLeaseRequest
from steelyard.v1.session_pb2 import Progress
from steelyard_store.changes import runs
from steelyard_store.columns import encode_values
from steelyard_store.evaluations import leases, run_queue
from steelyard_store.evaluations.listing import build_run_messages
from steelyard_store.evaluations.screening import describe_flagged_runs
from steelyard_store.sessions.answers import build_query_change
from steelyard_store.sessions.policies import get_policy
from steelyard_store.v1.log_pb2 import Step
from tests.store.driver import LEASE_SECONDS, build_design, minimize

SPEC = {
    "variables": [{"name": "x", "low": 0, "high": 1}],
    "objectives": minimize("f", root="sqrt(f)"),
    "simulator": {"speed": "slow", "budget": 3},
}


@pytest.fixture
def study(start_session):
    """A study in which run-1 has succeeded and run-2 has failed."""
    study = start_session(SPEC)
    study.add_run({"x": 0.2}, {"f": 4})
    study.add_run({"x": 0.8}, "Diverged.", attempt=1)
    return study


def get_counts(study):
    progress = study.state.progress
    return progress.finished, progress.failed, progress.open, progress.budget


def enqueue_designs(study, *inputs):
    request = pb.EnqueueRunsRequest(designs=map(build_design, inputs))
    return study.send_request(runs.enqueue_runs, request).runs


def correct_run(study, run_id, inputs=None, outputs=None):
    inputs, outputs = (encode_values((cells or {}).items()) for cells in (inputs, outputs))
    request = pb.CorrectRunRequest(run_id=run_id, inputs=inputs, outputs=outputs)
    return study.send_request(runs.correct_run, request).runs[0]


def release_lease(study, run_id, **fields):
    for _ in range(2):
        request = ReleaseLeaseRequest(session_id=study.id, evaluation_id=run_id, **fields)
        leases.release_lease(study.journal, request)


def test_exclusion_is_reversible_and_invalidates_results(study):
    state = study.state
    request = pb.ExcludeRunsRequest(run_ids=["run-1"], reason="Wrong template.")
    assert study.send_request(runs.exclude_runs, request).progress.excluded == 1
    assert study.get_usable_run_ids() == ["run-2"]
    assert study.state.run_revision > state.run_revision
    assert study.state.archive_version != state.archive_version

    study.send_request(runs.include_runs, pb.IncludeRunsRequest(run_ids=["run-1"]))
    assert (study.state.evaluations, study.state.progress) == (state.evaluations, state.progress)
    assert [entry.description for entry in study.state.history] == [
        "Created the session.",
        "Excluded run-1: Wrong template.",
        "Included run-1.",
    ]


def test_exclusion_withdraws_queries_that_may_show_the_run(study):
    options = [build_design({"x": x}, {"f": 4, "root": 2}) for x in (0.2, 0.3)]
    step = Step(basis=study.state.get_input_version(""), asked={"options": options})
    study.open_query(options)
    study.report_run("run-1", {"f": 5})  # A second result only adds a note.
    assert study.state.get_open_query("")
    study.send_request(runs.exclude_runs, pb.ExcludeRunsRequest(run_ids=["run-1"]))
    assert study.state.get_open_query("") is None
    assert not build_query_change(study.state, step).events


def test_run_that_was_excluded_when_a_variable_was_added_needs_its_value(study):
    study.send_request(runs.exclude_runs, pb.ExcludeRunsRequest(run_ids=["run-1", "run-2"]))
    study.update_spec(SPEC | {"variables": [*SPEC["variables"], {"name": "y", "choices": [1, 2]}]})
    request = pb.IncludeRunsRequest(run_ids=["run-1"])
    with pytest.raises(errors.FailedPreconditionError, match='no value for "y"'):
        study.send_request(runs.include_runs, request)
    correct_run(study, "run-1", inputs={"y": 2})
    study.send_request(runs.include_runs, request)
    assert study.get_usable_run_ids() == ["run-1"]


def test_run_with_other_model_tag_can_be_included(start_session):
    study = start_session(SPEC)
    study.add_run({"x": 0.2}, {"f": 4}, model_tag="v1")
    study.add_run({"x": 0.4}, {"f": 5}, model_tag="v2")
    study.send_request(runs.include_runs, pb.IncludeRunsRequest(run_ids=["run-2"]))
    assert study.get_usable_run_ids() == ["run-1", "run-2"]


def test_correction_replaces_only_given_values(study):
    run = correct_run(study, "run-1", outputs={"f": 9})
    assert (run.inputs["x"].number_value, run.notes) == (0.2, ['Corrected "f" from 4 to 9.'])
    assert build_run_messages(study.state, [run])[0].outcomes == {"f": 9, "root": 3}
    assert correct_run(study, "run-2", inputs={"x": 0.7}).state == Evaluation.STATE_FAILED
    assert correct_run(study, "run-2", outputs={"f": 1}).state == Evaluation.STATE_SUCCEEDED
    assert get_counts(study) == (2, 0, 0, 3)


@pytest.mark.parametrize(
    ("operation", "request_message", "message"),
    [
        (runs.exclude_runs, pb.ExcludeRunsRequest(), "run_ids is empty"),
        (runs.exclude_runs, pb.ExcludeRunsRequest(run_ids=["run-1", "run-9"]), 'no run "run-9"'),
        (runs.retry_runs, pb.RetryRunsRequest(run_ids=["run-2", "run-1"]), "run-1 has not failed"),
        (runs.cancel_runs, pb.CancelRunsRequest(run_ids=["run-1"]), "run-1 is not queued"),
        (runs.enqueue_runs, pb.EnqueueRunsRequest(designs=[build_design()]), 'no value for "x"'),
        (
            runs.enqueue_runs,
            pb.EnqueueRunsRequest(designs=[build_design({"x": 2})]),
            '"x" from 0 to 1, got 2',
        ),
        *(
            (
                runs.correct_run,
                pb.CorrectRunRequest(run_id="run-1", outputs={name: {"number_value": value}}),
                message,
            )
            for name, value, message in [
                ("f", -1, 'the formula for "root" is undefined'),
                ("f", math.nan, "finite numbers"),
                ("ff", 1, '"ff"'),
            ]
        ),
    ],
)
def test_inapplicable_request_is_refused_and_stores_nothing(
    study, operation, request_message, message
):
    revision = study.state.revision
    with pytest.raises(errors.Error, match=message):
        study.send_request(operation, request_message)
    assert study.state.revision == revision


def test_retry_reopens_failed_runs_within_their_budget(study):
    study.add_run({"x": 0.5}, {"f": 1})
    [run] = study.send_request(runs.retry_runs, pb.RetryRunsRequest()).runs
    assert (run.id, run.notes) == ("run-2", ["Attempt 1 failed: Diverged."])
    assert get_counts(study) == (2, 0, 1, 3)
    study.report_run("run-2", "Diverged.", attempt=1)  # A late duplicate of the first report.
    [lease] = study.lease_runs()
    assert (lease.evaluation_id, lease.attempt) == ("run-2", 2)


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_enqueued_runs_go_first_and_extend_budget_until_canceled(study, clock):
    study.propose_run({"x": 0.5})
    clock.advance(1)
    first_run, second_run = enqueue_designs(study, {"x": 0.1}, {"x": 0.3})
    assert get_counts(study) == (2, 1, 3, 5)
    assert [lease.evaluation_id for lease in study.lease_runs()] == [first_run.id]
    with pytest.raises(errors.FailedPreconditionError, match="is running"):
        study.send_request(runs.cancel_runs, pb.CancelRunsRequest(run_ids=[first_run.id]))

    canceled_runs = study.send_request(runs.cancel_runs, pb.CancelRunsRequest()).runs

    assert [run.id for run in canceled_runs] == [second_run.id, "run-3"]
    assert get_counts(study) == (2, 1, 1, 4)
    assert study.lease_runs() == []


def test_enqueued_run_is_leased_after_budget_is_spent_and_bounds_change(study):
    study.add_run({"x": 0.5}, {"f": 1})
    assert get_policy(study.state).get_stop_reason(study.state)
    [run] = enqueue_designs(study, {"x": 0.1})
    study.update_spec(SPEC | {"variables": [{"name": "x", "low": 0, "high": 0.5}]})
    assert [lease.evaluation_id for lease in study.lease_runs()] == [run.id]


def test_enqueued_runs_get_missing_uncertainties_and_lose_inactive_variables(start_session):
    variables = [*SPEC["variables"], {"name": "y", "low": 1, "high": 2, "active_if": "x > 0.5"}]
    uncertainties = [{"name": "u", "uniform": {"low": 3, "high": 4}}]
    study = start_session(SPEC | {"variables": variables, "uncertainties": uncertainties})
    enqueue_designs(study, {"x": 0.1, "y": 1}, {"x": 0.9, "y": 1, "u": 7})
    inactive, active = (
        {column.name: column.numbers[0] for column in lease.inputs.columns}
        for lease in study.lease_runs(2)
    )
    assert inactive == {"x": 0.1, "u": pytest.approx(3.5, abs=0.5)}
    assert active == {"x": 0.9, "y": 1, "u": 7}


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_progress_lists_queued_running_and_abandoned_runs(study, clock):
    run_ids = [run.id for run in enqueue_designs(study, *({"x": x} for x in (0.1, 0.2, 0.3)))]
    abandoned_lease, running_lease, released_lease = study.lease_runs(3)
    clock.advance(LEASE_SECONDS + 1)
    leases.renew_lease(study.journal, study.state, run_ids[1], running_lease.token, LEASE_SECONDS)
    release_lease(study, run_ids[2], token=released_lease.token)
    progress = Progress()
    run_queue.add_live_progress(study.journal, study.state, progress)
    assert progress == Progress(
        abandoned_run_ids=[abandoned_lease.evaluation_id],
        running_run_ids=run_ids[1:2],
        queued_run_ids=run_ids[2:],
    )


@pytest.mark.parametrize("uses_token", [True, False])
def test_transient_failures_are_noted_and_limited(study, uses_token):
    run_id = study.propose_run({"x": 0.5})
    for attempt in range(1, leases.MAX_LEASE_ATTEMPTS + 1):
        [lease] = study.lease_runs()
        assert lease.attempt == attempt
        release_lease(study, run_id, token=lease.token if uses_token else "", failure="No license.")
        assert get_counts(study) == (2, 1, 1, 3)
    assert study.lease_runs() == []
    assert study.state.evaluations[run_id].failure.endswith("Attempt 10 failed: No license.")


def test_stale_token_cannot_release_another_lease(study, clock):
    run_id = study.propose_run({"x": 0.5})
    [stale_lease] = study.lease_runs()
    clock.advance(LEASE_SECONDS + 1)
    assert study.lease_runs()
    release_lease(study, run_id, token=stale_lease.token, failure="Killed.", requeue=True)
    assert study.lease_runs() == []


def test_requeue_refunds_failed_run_and_does_not_exhaust_attempts(study):
    for run_id in ("run-1", "run-2"):
        release_lease(study, run_id, token="expired", requeue=True)
    assert get_counts(study) == (1, 0, 1, 3)
    for attempt in range(2, leases.MAX_LEASE_ATTEMPTS + 4):
        [lease] = study.lease_runs()
        assert lease.attempt == attempt
        release_lease(study, "run-2", token=lease.token, requeue=True)


def test_corrected_conflicting_replicate_is_used_again(study):
    run_id = study.add_run({"x": 0.2}, {"f": 4100})
    revision = study.state.revision
    study.add_run({"x": 0.5}, {"f": 6})
    assert study.state.revision == revision + 2
    assert run_id not in study.get_usable_run_ids()
    correct_run(study, run_id, outputs={"f": 4.1})
    assert run_id in study.get_usable_run_ids()
    assert describe_flagged_runs(study.state) == []


def test_replicates_that_are_both_negligible_do_not_conflict(study):
    study.add_run({"x": 0.5}, {"f": 1e-15})
    study.add_run({"x": 0.5}, {"f": 3e-11})
    assert study.state.progress.excluded == 0


def test_correction_resolves_the_note_on_a_second_result(study):
    study.report_run("run-1", {"f": 5})
    assert len(describe_flagged_runs(study.state)) == 1
    correct_run(study, "run-1", outputs={"f": 5})
    assert describe_flagged_runs(study.state) == []


def test_late_failure_keeps_the_outputs_of_an_incomplete_run(study):
    study.add_run({"x": 0.5}, {"f": 6, "g": 1})
    study.update_spec(SPEC | {"objectives": minimize("f", "g")})
    study.report_run("run-1", "Timed out.")
    run = study.state.evaluations["run-1"]
    assert (run.state, run.outputs["f"].number_value) == (Evaluation.STATE_INCOMPLETE, 4)
    study.report_run("run-1", {"f": 4, "g": 2})
    assert study.state.evaluations["run-1"].state == Evaluation.STATE_SUCCEEDED
