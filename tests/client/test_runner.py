"""The simulator runner against a real service, with injected clocks and transport errors."""

import socket
import threading
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pytest

from steelyard.backoff import MAX_DELAY_SECONDS
from steelyard.connection import create_duration, create_request_id
from steelyard.errors import FailedPreconditionError, ResourceExhaustedError, UnavailableError
from steelyard.simulators import TransientRunError, get_run_context
from steelyard.simulators.functions import FunctionEvaluator
from steelyard.simulators.leases import LeaseClient
from steelyard.simulators.outbox import Outbox
from steelyard.simulators.runner import SimulatorRunner
from steelyard.v1.service_pb2 import LeaseEvaluationsRequest
from tests.helpers.clock import ManualClock
from tests.helpers.in_process_service import InProcessService
from tests.helpers.problems import SLOW_SIMULATOR_SPEC, evaluate_quadratics
from tests.helpers.processes import wait_until

SINGLE_RUN_SPEC = SLOW_SIMULATOR_SPEC | {"simulator": {"speed": "slow", "budget": 1}}
LEASE_SECONDS = 12


@pytest.fixture
def clock():
    """The store's clock. Unless a test advances it, no lease expires."""
    return ManualClock()


@pytest.fixture
def session(tmp_path, clock):
    with InProcessService(tmp_path / "service", clock=clock) as service:
        yield service.owner_client.create_session(SINGLE_RUN_SPEC)


class FaultyConnection:
    """Forwards each call, then replaces its response with the next error listed for that RPC."""

    def __init__(self, connection, **errors_by_method):
        self.connection, self.errors_by_method = connection, errors_by_method
        self.call_counts = defaultdict(int)

    def call_rpc(self, method_name, request, *arguments, **options):
        self.call_counts[method_name] += 1
        response = self.connection.call_rpc(method_name, request, *arguments, **options)
        if errors := self.errors_by_method.get(method_name):
            raise errors.pop(0)
        return response


def create_runner(session, simulate, connection=None, **options):
    lease_client = LeaseClient(connection or session.connection, session.message)
    return SimulatorRunner(lease_client, FunctionEvaluator(simulate, session.decoder), **options)


def acquire_available_leases(session):
    """Return the leases that another simulator would get now, without waiting."""
    request = LeaseEvaluationsRequest(
        session_id=session.id, request_id=create_request_id(), wait=create_duration(0)
    )
    return list(session.connection.call_rpc("LeaseEvaluations", request).leases)


def skip_retry_interval(stop_event, seconds):
    return stop_event.wait(0 if seconds <= MAX_DELAY_SECONDS else seconds)


def test_lease_is_renewed_while_a_run_outlasts_it(session, clock):
    run_started, run_may_finish = threading.Event(), threading.Event()
    intervals, competing_leases = [], []

    def simulate(inputs):
        run_started.set()
        run_may_finish.wait()
        return evaluate_quadratics(inputs)

    def advance_clock(stop_event, seconds):
        run_started.wait()
        if competing_leases or sum(intervals) >= 3 * LEASE_SECONDS:
            run_may_finish.set()
            return stop_event.wait()
        clock.advance(seconds)
        intervals.append(seconds)
        competing_leases.extend(acquire_available_leases(session))
        return False

    create_runner(
        session, simulate, lease_seconds=LEASE_SECONDS, wait=advance_clock
    ).run_until_finished()
    assert competing_leases == []
    assert [run.state for run in session.evaluations()] == ["succeeded"]


def test_lost_responses_are_retried_without_repeating_the_run(session):
    calls = []

    def simulate(inputs):
        calls.append(inputs)
        return evaluate_quadratics(inputs)

    connection = FaultyConnection(
        session.connection,
        LeaseEvaluations=[UnavailableError("The response was lost.")],
        ReportEvaluation=[UnavailableError("The response was lost."), ResourceExhaustedError("")],
    )
    create_runner(session, simulate, connection, wait=skip_retry_interval).run_until_finished()
    assert connection.call_counts["ReportEvaluation"] == 3
    assert calls == [run.inputs for run in session.evaluations()]
    assert session.progress().finished == 1


def test_unacknowledged_result_stays_in_outbox(session):
    connection = FaultyConnection(session.connection, ReportEvaluation=[KeyboardInterrupt()])
    with pytest.raises(KeyboardInterrupt):
        create_runner(session, evaluate_quadratics, connection).run_until_finished()
    [report] = Outbox(session.id).list_reports()
    assert report.evaluation_id == session.evaluations()[0].id


def test_outbox_is_delivered_before_leasing(session):
    lease_client = LeaseClient(session.connection, session.message)
    [lease] = wait_until(lambda: lease_client.acquire_leases(LEASE_SECONDS).leases)
    report = FunctionEvaluator(evaluate_quadratics, session.decoder)(lease)
    report.session_id, report.evaluation_id = session.id, lease.evaluation_id
    outbox = Outbox(session.id)
    outbox.save_report(report)
    progress = session.run_simulator(lambda _: pytest.fail("The run was repeated."))
    assert (progress.finished, progress.failed) == (1, 0)
    assert list(outbox.list_reports()) == []


def test_transient_error_releases_the_lease_and_repeats_the_run(session):
    calls = []

    def simulate(inputs):
        calls.append(inputs)
        if len(calls) == 1:
            raise TransientRunError("The node was preempted.")
        return evaluate_quadratics(inputs)

    assert session.run_simulator(simulate).failed == 0
    [run] = session.evaluations()
    assert calls == [run.inputs, run.inputs]


def test_leaving_simulating_releases_active_leases(session):
    run_started, run_may_finish = threading.Event(), threading.Event()

    def simulate(_inputs):
        run_started.set()
        run_may_finish.wait()
        raise TransientRunError("The test has ended.")

    with session.simulating(simulate):
        run_started.wait()
        assert acquire_available_leases(session) == []
    assert len(acquire_available_leases(session)) == 1
    run_may_finish.set()


def test_function_reports_metadata_and_gets_a_directory_per_attempt(session, tmp_path):
    contexts = []

    def simulate(inputs):
        contexts.append(context := get_run_context())
        (context.output_directory / "log.txt").write_text(str(context.attempt))
        if context.attempt == 1:
            raise TransientRunError("The node was preempted.")
        return evaluate_quadratics(inputs)

    start_time = datetime.now(UTC)
    session.run_simulator(simulate, model_tag="v2", output_directory=tmp_path, timeout=60)
    [run] = session.evaluations()
    assert [(item.run_id, item.attempt) for item in contexts] == [(run.id, 1), (run.id, 2)]
    directory = tmp_path / session.id / run.id
    assert (directory / "attempt-1" / "log.txt").read_text() == "1"
    metadata = run.metadata
    assert Path(metadata.output_directory) == directory / "attempt-2"
    assert (metadata.host, metadata.model_tag, metadata.attempt) == (socket.gethostname(), "v2", 2)
    assert start_time < metadata.start_time < datetime.now(UTC)
    session.update(budget=2)
    with pytest.raises(FailedPreconditionError, match="v2"):
        session.run_simulator(simulate, model_tag="v3")
