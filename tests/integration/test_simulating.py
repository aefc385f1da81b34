"""Slow simulators: leases, failures, files, budgets and registries, on both stores."""

import csv
import json
import sys
import time

import pandas as pd
import pytest

from steelyard import errors
from steelyard.connection import create_duration
from steelyard.simulators.functions import FunctionEvaluator
from steelyard.v1.service_pb2 import LeaseEvaluationsRequest
from steelyard_engine.acquisition import ACQUISITIONS
from tests.helpers.clock import ManualClock
from tests.helpers.in_process_service import InProcessService, call_rpc, lease_evaluation
from tests.helpers.problems import KNOWN_COVERAGE_SPEC, answer_queries
from tests.helpers.processes import sqlite_only, wait_until
from tests.helpers.studies import make_study_spec, simulate_quadratics

# The second call succeeds. The others are killed, exit with an error, and time out.
FLAKY_PROGRAM = """
import json, os, pathlib, signal, sys, time
x = json.load(sys.stdin)["x"]
call_log = pathlib.Path(sys.argv[1])
with call_log.open("a") as file:
    file.write(f"{x}\\n")
call_count = len(call_log.read_text().split())
if call_count == 1:
    os.kill(os.getpid(), signal.SIGKILL)
if call_count == 3:
    sys.exit("** Severe ** invalid mesh")
if call_count == 4:
    time.sleep(60)
print("solving...")
print(json.dumps({"f": x, "g": 1 - x, "argument": sys.argv[2]}))
"""


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture(params=["sqlite", "redis"])
def manual_clock_client(request, tmp_path, clock):
    """A client of a service whose leases expire only when `clock` advances."""
    with InProcessService(tmp_path, request.param, clock=clock) as service:
        yield service.owner_client


def build_report(session, lease, simulate=simulate_quadratics):
    report = FunctionEvaluator(simulate, session.decoder)(lease)
    report.session_id, report.evaluation_id = session.id, lease.evaluation_id
    return report


def wait_for_study(session, run_count):
    wait_until(lambda: session.refresh().message.study.run_count == run_count)
    return session.message.study


def test_budget_is_spent_exactly_and_can_be_raised(client):
    session = client.create_session(make_study_spec(7))
    assert session.get_menu() == []
    assert session.run_simulator(simulate_quadratics, parallel=3).finished == 7
    reference_point = dict(wait_for_study(session, run_count=7).reference)
    assert reference_point.keys() == {"f", "g"}
    session.update(budget=10)
    assert session.run_simulator(simulate_quadratics).finished == 10
    runs = session.evaluations()
    assert len({run.inputs["x"] for run in runs}) == len(runs) == 10
    assert all(run.outputs == simulate_quadratics(run.inputs) for run in runs)
    study = wait_for_study(session, run_count=10)
    assert study.accuracy["f"].r_squared > 0.9
    assert dict(study.reference) == reference_point
    answer_queries(session, 3, lambda outcomes: -outcomes["f"])
    assert session.get_menu(1)[0].inputs == min(runs, key=lambda run: run.outputs["f"]).inputs


@pytest.mark.parametrize(
    ("simulate", "expected_failure"),
    [
        (lambda _: {"f": 1}, 'number "g"'),
        (lambda _: {"f": 1, "g": None}, 'number "g"'),
        (lambda _: {"f": 1, "g": float("nan")}, '"g" is nan'),
        (lambda _: {"f": 1, "g": 1, "other": float("inf")}, '"other" is inf'),
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda _: None, "not a mapping"),
        (lambda _: time.sleep(5), "longer than 0.5 s"),
    ],
)
def test_invalid_result_is_stored_as_failed_run(client, simulate, expected_failure):
    session = client.create_session(make_study_spec(1))
    assert session.run_simulator(simulate, timeout=0.5).failed == 1
    [run] = session.evaluations()
    assert run.state == "failed"
    assert expected_failure in run.failure
    assert session.get_menu() == []


def test_server_fails_run_with_missing_output(client):
    session = client.create_session(make_study_spec(1))
    report = build_report(session, lease_evaluation(session))
    del report.outputs.columns[1]
    assert 'no number "g"' in call_rpc(session, "ReportEvaluation", report).last_failure


def test_first_result_is_kept_after_lease_expiry(manual_clock_client, clock):
    session = manual_clock_client.create_session(make_study_spec(1))
    expired_lease = lease_evaluation(session, lease_seconds=1)
    clock.advance(2)
    current_lease = lease_evaluation(session)
    assert current_lease.evaluation_id == expired_lease.evaluation_id
    first_report = build_report(session, expired_lease)
    second_report = build_report(session, current_lease, lambda _: {"f": 9, "g": 9})
    for report in (first_report, second_report):
        assert call_rpc(session, "ReportEvaluation", report).finished == 1
    [run] = session.evaluations()
    assert run.outputs == simulate_quadratics(run.inputs)


def test_lease_evaluations_is_idempotent(client):
    session = client.create_session(make_study_spec(5))
    request = LeaseEvaluationsRequest(
        session_id=session.id, request_id="repeated", duration=create_duration(30)
    )
    [lease] = call_rpc(session, "LeaseEvaluations", request).leases
    assert call_rpc(session, "LeaseEvaluations", request).leases == [lease]
    assert session.progress().open == 1


def test_small_space_is_exhausted_without_repeats(client):
    spec = make_study_spec(50, variables=[{"name": "x", "choices": [0.5, 0, 0.125]}])
    session = client.create_session(spec)
    session.run_simulator(simulate_quadratics, parallel=2)
    assert sorted(run.inputs["x"] for run in session.evaluations()) == [0, 0.125, 0.5]


def test_new_bounds_withdraw_expired_run_and_keep_imported_runs(manual_clock_client, clock):
    session = manual_clock_client.create_session(make_study_spec(3))
    imported_runs = pd.DataFrame({"x": [index / 4 for index in range(-2, 7)]})
    imported_runs = imported_runs.assign(**simulate_quadratics(imported_runs))
    for _ in range(2):
        assert session.import_runs(imported_runs).imported == 9
    expired_lease = lease_evaluation(session, lease_seconds=1)
    session.update(variables=[{"name": "x", "low": 0.26, "high": 0.27}])
    clock.advance(2)
    session.run_simulator(simulate_quadratics)
    runs = {run.id: run for run in session.evaluations() if not run.imported}
    assert runs.pop(expired_lease.evaluation_id).state == "withdrawn"
    assert [run.inputs["x"] for run in runs.values()] == pytest.approx([0.265] * 3, abs=0.00501)
    assert session.message.study.run_count > 9
    menu_inputs = {design.inputs["x"] for design in session.get_menu()}
    assert menu_inputs == {run.inputs["x"] for run in runs.values()}
    with pytest.raises(errors.InvalidArgumentError, match='did not report a number "h"'):
        session.update(constraints=["h < 1"])


def test_runs_round_trip_through_csv_file(service_processes, client, tmp_path):
    session, path = client.create_session(make_study_spec(4)), tmp_path / "batch.csv"
    run_cli = service_processes.run_cli
    assert "Wrote 4 runs" in run_cli("runs", "export", session.id, "-n", 9, "-o", path)
    assert "exists" in run_cli("runs", "export", session.id, "-o", path, expected_status=1)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    for row in rows[:2]:
        row |= simulate_quadratics({"x": float(row["x"])})
    rows[2]["failure"] = "did not converge"
    pd.DataFrame(rows).to_csv(path, index=False)
    for _ in range(2):
        output = run_cli("runs", "import", session.id, path)
        assert output == "3 of 4 evaluations finished, 1 failed, 1 open.\n"
    assert "did not converge" in run_cli("runs", "list", session.id)


def test_program_is_retried_only_after_external_signal(service_processes, client, tmp_path):
    session, call_log = client.create_session(make_study_spec(3)), tmp_path / "calls"
    run_cli = service_processes.run_cli
    command = [sys.executable, "-c", FLAKY_PROGRAM, call_log, "$HOME; *"]
    output = run_cli("simulate", session.id, "--timeout", 3, "--", *command)
    assert "3 of 3 evaluations finished, 2 failed" in output
    killed_input, retried_input, *_ = call_log.read_text().split()
    assert killed_input == retried_input
    succeeded, failed, timed_out = json.loads(run_cli("runs", "list", session.id, "--json"))
    assert succeeded["outputs"]["argument"] == "$HOME; *"
    assert "invalid mesh" in failed["failure"]
    assert "longer than 3 s" in timed_out["failure"]
    assert "not a program" in run_cli("simulate", session.id, "--", "./absent", expected_status=1)


@pytest.mark.parametrize("acquisition", ACQUISITIONS)
@sqlite_only
def test_spec_selects_each_registered_acquisition(client, acquisition):
    requirements = ACQUISITIONS[acquisition].requirements
    spec = make_study_spec(7)
    spec["simulator"]["acquisition"] = acquisition
    spec["objectives"] = spec["objectives"][: requirements.max_objective_count]
    if requirements.supports_uncertainty:
        spec["uncertainties"] = [{"name": "u", "normal": {"mean": 0.25, "std": 0.1}}]
    session = client.create_session(spec)
    assert session.run_simulator(simulate_quadratics).finished == 7
    assert session.message.study.acquisition == acquisition


@pytest.mark.parametrize(
    ("simulator_fields", "expected_message"),
    [
        ({"acquisition": "qlognehv"}, "qlognehvi"),
        ({"surrogate": "botorh"}, "botorch"),
        ({"acquisition": "ei"}, "objective"),
    ],
)
def test_create_session_validates_against_published_registries(
    client, simulator_fields, expected_message
):
    spec = make_study_spec(7)
    spec["simulator"] |= simulator_fields
    with pytest.raises(errors.InvalidArgumentError, match=expected_message):
        client.create_session(spec)


@sqlite_only
def test_botorch_surrogate_and_qlognehvi_run_complete_study(client):
    spec = make_study_spec(10)
    spec["simulator"] |= {"surrogate": "botorch", "acquisition": "qlognehvi"}
    session = client.create_session(spec)
    assert session.run_simulator(simulate_quadratics).finished == 10
    # A space-filling design would put half of the runs outside the Pareto set [0, 0.5].
    assert max(run.inputs["x"] for run in session.evaluations()[5:]) < 0.52

    assert len(answer_queries(session, 3, lambda outcomes: -outcomes["f"])) == 3
    best_run = min(session.evaluations(), key=lambda run: run.outputs["f"])
    [best_design] = session.get_menu(1)
    assert (best_design.inputs, best_design.outcomes) == (best_run.inputs, best_run.outputs)

    analysis = session.robust_analysis(design_count=64)
    assert analysis.study["acquisition"] == "qlognehvi"
    # Few runs lie outside the Pareto set, so leave-one-out cross-validation extrapolates there.
    assert analysis.study["accuracy"]["f"]["r_squared"] > 0.7
    for design in analysis.designs:
        assert design.mean_outcomes == pytest.approx(simulate_quadratics(design.inputs), abs=0.05)
    pareto_inputs = [design.inputs["x"] for design in analysis.designs if design.coverage == 1]
    assert (min(pareto_inputs), max(pareto_inputs)) == pytest.approx((0, 0.5), abs=0.05)


@sqlite_only
def test_botorch_surrogate_predicts_menu_under_uncertainty(client):
    spec = make_study_spec(0, uncertainties=KNOWN_COVERAGE_SPEC["uncertainties"])
    spec["simulator"]["surrogate"] = "botorch"
    session = client.create_session(spec)
    runs = pd.DataFrame([{"x": x / 4, "u": u / 4} for x in range(5) for u in range(3)])
    session.import_runs(runs.assign(**simulate_quadratics(runs)))
    menu = session.get_menu()
    assert sorted(design.inputs["x"] for design in menu) == [0.25, 0.5, 0.75]
    for design in menu:
        true_mean = 1 + (design.inputs["x"] - 0.25) ** 2 + 0.5**2 / 12
        assert design.predicted
        assert design.outcomes["f"] == pytest.approx(true_mean, abs=0.02)


def test_import_rejects_ambiguous_file_atomically(client, tmp_path):
    session = client.create_session(make_study_spec(4))
    session.export_runs(tmp_path / "batch.csv", 4)
    batch = pd.read_csv(tmp_path / "batch.csv").assign(f=1.0, g=2.0)
    with pytest.raises(errors.InvalidArgumentError, match='"f" holds "diverged"'):
        session.import_runs(batch.assign(f=["1.5", "2.5", "diverged", "diverged"]))
    with pytest.raises(errors.InvalidArgumentError, match="with these inputs"):
        session.import_runs(batch.assign(x=batch["x"] + 0.1))
    assert session.progress().finished == 0
    assert session.import_runs(batch.round(6).assign(failure=[0, 0, 0, 137])).failed == 1
    wait_for_study(session, run_count=3)


def test_large_extra_outputs_do_not_fail_run(client):
    time_series = {f"series {index}": [0.123456789] * 8760 for index in range(60)}
    session = client.create_session(make_study_spec(1))
    progress = session.run_simulator(lambda inputs: time_series | simulate_quadratics(inputs))
    assert (progress.finished, progress.failed) == (1, 0)


def test_confirming_runs_are_added_to_lowered_budget(client):
    spec = make_study_spec(3, uncertainties=[{"name": "u", "choices": [0, 0.1]}])
    session = client.create_session(spec)
    session.run_simulator(simulate_quadratics)
    session.update(budget=0)
    session.confirm_menu(session.get_menu(1))
    assert session.run_simulator(simulate_quadratics).finished == 4
