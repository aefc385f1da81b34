"""A broken simulator does not spend the budget, while failing designs do."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from steelyard.simulators import BrokenSimulatorError, TransientRunError, get_run_context
from tests.helpers.in_process_service import InProcessService
from tests.helpers.processes import wait_until
from tests.helpers.studies import make_study_spec, simulate_quadratics

FAST_SPEC = make_study_spec(0, simulator={"speed": "fast", "budget": 300})


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with InProcessService(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def create_session(service):
    return service.owner_client.create_session


class ScriptedSimulator:
    """Raises on the calls whose index is in `failing_indices`, and records every call's inputs."""

    def __init__(self, failing_indices):
        self.failing_indices, self.calls = failing_indices, []

    def __call__(self, inputs):
        self.calls.append(inputs)
        if len(self.calls) - 1 in self.failing_indices:
            raise OSError("The licence server is down.")
        return simulate_quadratics(inputs)


@pytest.mark.parametrize(("budget", "parallel"), [(30, 1), (30, 3), (3, 1), (4, 2)])
def test_simulator_that_always_fails_spends_nothing(create_session, budget, parallel):
    session, simulate = create_session(make_study_spec(budget)), ScriptedSimulator(range(100))
    with pytest.raises(BrokenSimulatorError, match=r"(?s)none has succeeded.*server is down"):
        session.run_simulator(simulate, parallel=parallel)
    assert min(budget, 5) <= len(simulate.calls) < 5 + parallel
    progress = session.progress()
    assert (progress.finished, progress.failed, progress.running_run_ids) == (0, 0, [])

    session.update(budget=8)
    progress = session.run_simulator(simulate_quadratics)
    assert (progress.finished, progress.failed) == (8, 0)
    completed_inputs = [run.inputs for run in session.evaluations()]
    assert all(inputs in completed_inputs for inputs in simulate.calls)


def test_failed_control_run_requeues_only_failures_since_last_success(create_session):
    session, simulate = create_session(make_study_spec(30)), ScriptedSimulator([0, *range(2, 99)])
    with pytest.raises(BrokenSimulatorError, match="so did a design that succeeded"):
        session.run_simulator(simulate)
    assert simulate.calls[7:] == [simulate.calls[1]] * 4
    assert [run.state for run in session.evaluations()] == ["failed", "succeeded"] + ["open"] * 5


@pytest.mark.parametrize(
    ("spec", "failing_indices"), [(make_study_spec(8), range(1, 7)), (FAST_SPEC, range(3, 10_000))]
)
def test_outage_that_ends_costs_no_budget(create_session, spec, failing_indices):
    script = ScriptedSimulator(failing_indices)

    def simulate(inputs):
        context = get_run_context()
        if context.run_id.startswith("control") and context.attempt == 2:
            script.failing_indices = []
        return script(inputs)

    progress = create_session(spec).run_simulator(simulate)
    assert progress.failed == 0
    assert 0 < progress.finished <= len(script.calls) - 7


def test_successful_control_run_keeps_failures_and_is_not_recorded(create_session):
    session = create_session(make_study_spec(1))
    session.run_simulator(simulate_quadratics)
    session.update(budget=7)
    simulate = ScriptedSimulator(range(5))
    progress = session.run_simulator(simulate)
    assert (progress.finished, progress.failed) == (7, 5)
    assert simulate.calls[5] == session.evaluations()[0].inputs
    assert len(simulate.calls) == 7


@pytest.mark.parametrize("seed", range(3))
def test_simulator_that_fails_in_half_of_the_space_runs_to_the_end(create_session, seed):
    def simulate(inputs):
        if inputs["x"] + inputs["y"] > 1:
            raise ValueError("The mesh is invalid.")
        return simulate_quadratics(inputs)

    variables = [{"name": name, "low": 0, "high": 1} for name in "xy"]
    session = create_session(make_study_spec(10, variables=variables, seed=seed))
    progress = session.run_simulator(simulate, parallel=2)
    assert progress.finished == 10
    assert 0 < progress.failed < 10


def test_fast_failures_wait_for_a_slow_success(create_session):
    call_indices = itertools.count()

    def simulate(inputs):
        index = next(call_indices)
        if index == 0:
            wait_until(lambda: session.progress().failed == 5)
        elif index <= 5:
            raise ValueError("The mesh is invalid.")
        return simulate_quadratics(inputs)

    session = create_session(make_study_spec(7))
    progress = session.run_simulator(simulate, parallel=2)
    assert (progress.finished, progress.failed) == (7, 5)


def test_many_broken_runners_spend_nothing(create_session):
    session, barrier = create_session(make_study_spec(4)), threading.Barrier(4, timeout=60)
    has_failed = threading.local()

    def simulate(_inputs):
        if not vars(has_failed):
            has_failed.value = True
            barrier.wait()
        raise OSError("The licence server is down.")

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(session.run_simulator, simulate) for _ in range(4)]
    assert [type(future.exception()) for future in futures] == [BrokenSimulatorError] * 4
    assert session.progress().finished == 0


def test_check_can_be_disabled(create_session):
    session = create_session(make_study_spec(6))
    assert session.run_simulator(lambda _: None, max_consecutive_failures=0).failed == 6


def test_simulator_that_is_always_interrupted_spends_nothing(create_session):
    def simulate(_inputs):
        raise TransientRunError("The node was preempted.")

    session = create_session(make_study_spec(30))
    with pytest.raises(BrokenSimulatorError, match="preempted"):
        session.run_simulator(simulate, max_consecutive_failures=2)
    assert session.progress().finished == 0


def test_batch_is_not_reported_if_the_simulator_breaks_within_it(create_session):
    session = create_session(FAST_SPEC)
    with pytest.raises(BrokenSimulatorError, match="so did a design that succeeded"):
        session.run_simulator(ScriptedSimulator(range(3, 10_000)))
    assert session.progress().finished == 0


def test_fast_simulator_that_fails_in_most_of_the_space_runs_to_the_end(create_session):
    def simulate(inputs):
        return simulate_quadratics(inputs) | {"h": np.where(inputs["x"] < 0.1, 0, np.nan)}

    progress = create_session(FAST_SPEC).run_simulator(simulate, vectorised=True)
    assert 0 < progress.failed < progress.finished


def test_query_raises_error_of_broken_background_simulator(create_session):
    session = create_session(FAST_SPEC)
    with pytest.raises(BrokenSimulatorError, match="ZeroDivisionError"):  # noqa: SIM117
        with session.simulating(lambda _: 1 / 0):
            session.next_query()
    assert session.progress().finished == 0
