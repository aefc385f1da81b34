"""Lease expiry and result validation, for runs and for batches."""

import math

import numpy as np
import pytest

from steelyard.errors import InvalidArgumentError
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Table
from steelyard_store.columns import arrays_to_table, table_to_arrays
from steelyard_store.evaluations import leases, results
from steelyard_store.event_log.journal import Change, serialize_blob
from steelyard_store.jobs.blobs import get_batch_blob_name, get_result_blob_name
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.v1.log_pb2 import Batch, Event, Proposed
from tests.helpers.problems import SLOW_SIMULATOR_SPEC

RUN_ID = "run-1"
SPEC = SLOW_SIMULATOR_SPEC | {"constraints": ["sqrt(f) <= pi"]}
FAST_SIMULATOR_SPEC = SPEC | {"simulator": {"speed": "fast"}}


def make_table(**columns):
    return arrays_to_table({name: np.array(cells) for name, cells in columns.items()})


@pytest.fixture
def state(create_session, journal):
    """The state of a slow simulator's session with one open run."""
    session_id = create_session(SPEC).id
    run = Evaluation(id=RUN_ID, state="STATE_OPEN", inputs={"x": {"number_value": 0.5}})
    job = create_evaluation_job(session_id, RUN_ID)
    change = Change([Event(proposed=Proposed(evaluations=[run]))], enqueued_jobs=[job])
    return journal.commit_change(session_id, lambda _: change)


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_expired_lease_is_reassigned_unless_renewed(journal, state, clock):
    assert leases.acquire_leases(journal, state, "first", 1, 30)
    clock.advance(31)
    assert leases.renew_lease(journal, state, RUN_ID, "first", 30)
    clock.advance(29)
    assert leases.acquire_leases(journal, state, "second", 1, 30) == []
    clock.advance(2)
    [lease] = leases.acquire_leases(journal, state, "second", 1, 30)
    assert (lease.evaluation_id, lease.inputs) == (RUN_ID, make_table(x=[0.5]))
    assert not leases.renew_lease(journal, state, RUN_ID, "first", 30)


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_run_fails_after_max_lease_attempts(journal, state, clock):
    for attempt in range(leases.MAX_LEASE_ATTEMPTS):
        assert leases.acquire_leases(journal, state, f"token-{attempt}", 1, 30)
        clock.advance(31)
    assert leases.acquire_leases(journal, state, "last", 1, 30) == []
    run = journal.load_state(state.id).evaluations[RUN_ID]
    assert run.state == Evaluation.STATE_FAILED
    assert "leased 10 times" in run.failure


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_fast_simulator_is_connected_until_heartbeat_expires(create_session, journal, clock):
    state = create_session(FAST_SIMULATOR_SPEC)
    assert leases.is_waiting_for_simulator(journal, state)
    leases.acquire_leases(journal, state, "token", 1, 30)
    clock.advance(leases.SIMULATOR_HEARTBEAT_TTL_SECONDS - 1)
    assert leases.can_evaluate_designs(journal, state)
    clock.advance(2)
    assert not leases.can_evaluate_designs(journal, state)


@pytest.mark.parametrize(
    ("outputs", "failure"),
    [
        ({"f": [1.0]}, 'no number "g"'),
        ({"f": [1.0], "g": ["high"]}, 'no number "g"'),
        ({"f": [1.0], "g": [1.0], "extra": [math.inf]}, '"extra" is inf'),
        ({"f": [-1.0], "g": [1.0]}, "a limit is undefined"),
        ({"f": [1.0], "g": [1.0], "pi": [3.0]}, "read pi as the constant"),
    ],
)
def test_invalid_result_fails_run(journal, state, outputs, failure):
    state = results.report_evaluation(journal, state.id, RUN_ID, make_table(**outputs), {})
    assert state.evaluations[RUN_ID].state == Evaluation.STATE_FAILED
    assert failure in state.evaluations[RUN_ID].failure


@pytest.mark.parametrize(
    ("outputs", "failures", "message"),
    [(make_table(f=[1.0, 2.0]), {}, "lease's 1, got 2"), (Table(), {3: "x"}, "below 1, got 3")],
)
def test_report_with_wrong_row_count_is_rejected(journal, state, outputs, failures, message):
    with pytest.raises(InvalidArgumentError, match=message):
        results.report_evaluation(journal, state.id, RUN_ID, outputs, failures)


def test_batch_result_has_nan_in_failed_rows_only(create_session, journal):
    session_id = create_session(FAST_SIMULATOR_SPEC).id
    batch = Batch(inputs=make_table(x=[0.1, 0.2, 0.3, 0.4]), queue="heavy", job="analyse/1")
    change = Change(blobs={get_batch_blob_name("batch"): serialize_blob(batch)})
    journal.commit_change(session_id, lambda _: change)
    outputs = make_table(f=[1.0, 2.0, -3.0, 4.0], g=[5.0, math.nan, 7.0, 8.0])
    for _ in range(2):
        state = results.report_evaluation(journal, session_id, "batch", outputs, {3: "Diverged."})
    progress = state.progress
    assert (progress.finished, progress.failed, progress.last_failure) == (4, 3, "Diverged.")
    blob_name = get_result_blob_name(create_evaluation_job(session_id, "batch"))
    actual = table_to_arrays(journal.read_message(session_id, blob_name, Table))
    np.testing.assert_equal(actual, {"f": [1, *[math.nan] * 3], "g": [5, *[math.nan] * 3]})
    assert [claim.job.name for claim in journal.store.claim_jobs("heavy", "t", 9)] == ["analyse/1"]
