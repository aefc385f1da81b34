"""The worker loop on both stores: claims, leases, retries, failures and heartbeats."""

from unittest.mock import Mock

import pytest
import torch

from steelyard import errors
from steelyard_store.backends.contract import Blob, Job, WriteBatch
from steelyard_store.evaluations.leases import request_evaluations
from steelyard_store.jobs import keys
from steelyard_store.jobs.blobs import get_failure_blob_name
from steelyard_store.jobs.keys import JobKind
from steelyard_store.jobs.queues import HEAVY_QUEUE, HEAVY_ROLE, QUESTIONS_ROLE
from steelyard_store.runtime.metrics import read_metric_samples
from steelyard_store.v1.log_pb2 import Failure
from steelyard_worker.jobs.handlers import JOB_HANDLERS
from steelyard_worker.metrics import METRICS
from steelyard_worker.runtime.execution import MAX_ATTEMPTS
from steelyard_worker.runtime.resources import WorkerResources
from steelyard_worker.runtime.worker import LEASE_SECONDS, RETRY_DELAY_SECONDS
from tests.helpers.problems import (
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    evaluate_quadratics,
    make_design_table,
)

# An event with field number 999, which no version of the format defines.
UNKNOWN_EVENT = b"\xba\x3e\x00"


@pytest.fixture(params=["sqlite", "redis"])
def backend(request):
    return request.param


@pytest.fixture(autouse=True)
def _discard_buffered_metrics():
    METRICS.flush_to_store(Mock())


@pytest.fixture
def session(harness):
    return harness.create_session(SLOW_SIMULATOR_SPEC)


@pytest.fixture
def job(harness, session):
    return harness.enqueue_job(keys.create_job(session.id, keys.ProposalKey()))


@pytest.fixture
def handler(monkeypatch):
    """A mock that replaces the handler of `job`."""
    monkeypatch.setitem(JOB_HANDLERS, JobKind.PROPOSAL, handler := Mock())
    return handler


@pytest.fixture
def worker(harness):
    return harness.create_worker(HEAVY_ROLE)


def count_outcomes(harness, worker):
    worker.send_heartbeat()
    return {
        sample.labels["outcome"]: sample.value
        for sample in read_metric_samples(harness.store)
        if sample.name == "steelyard_jobs_total" and sample.value
    }


def claim_after_expiry(harness):
    """Return the heavy jobs that another worker could claim once every lease has expired."""
    harness.clock.advance(LEASE_SECONDS + 1)
    claims = harness.store.claim_jobs(HEAVY_QUEUE, str(harness.clock()), LEASE_SECONDS)
    return [claim.job for claim in claims]


def read_failure(harness, job):
    return harness.journal.read_message(job.session_id, get_failure_blob_name(job), Failure)


def test_successful_job_runs_once_and_is_removed(harness, worker, job, handler):
    worker.run_due_jobs()
    [((context, key), _)] = handler.call_args_list
    assert (context.job, context.state.id, key) == (job, job.session_id, keys.ProposalKey())
    assert claim_after_expiry(harness) == []
    assert count_outcomes(harness, worker) == {"done": 1}


def test_role_serves_its_queues_in_priority_order(harness, session, monkeypatch):
    handled_keys = []
    job_keys = [keys.ProposalKey(), keys.PrefetchKey("alice"), keys.NextQueryKey("bob")]
    for key in job_keys:
        monkeypatch.setitem(JOB_HANDLERS, key.kind, lambda _, key: handled_keys.append(key))
        harness.enqueue_job(keys.create_job(session.id, key))
    harness.create_worker(QUESTIONS_ROLE).run_due_jobs()
    assert handled_keys == [keys.NextQueryKey("bob"), keys.PrefetchKey("alice")]


def test_stopped_worker_claims_no_job(harness, worker, job):
    worker.stop()
    worker.run_due_jobs()
    assert claim_after_expiry(harness) == [job]


def test_heartbeat_renews_active_lease(harness, worker, job, handler):
    competing_claims = []

    def run_for_three_leases(context, key):
        for _ in range(4):
            harness.clock.advance(0.75 * LEASE_SECONDS)
            competing_claims.extend(harness.store.claim_jobs(HEAVY_QUEUE, "other", LEASE_SECONDS))
            worker.send_heartbeat()

    handler.side_effect = run_for_three_leases
    worker.run_due_jobs()
    assert (handler.call_count, competing_claims) == (1, [])


def test_worker_is_live_until_heartbeat_expires(harness, worker):
    assert harness.store.count_live_workers(HEAVY_ROLE) == 1
    harness.clock.advance(LEASE_SECONDS + 1)
    assert harness.store.count_live_workers(HEAVY_ROLE) == 0


def test_commit_is_fenced_after_lease_loss(harness, worker, job, handler):
    def commit_after_lease_loss(context, key):
        claim_after_expiry(harness)
        context.commit_blobs({"result": Blob(b"stale")})

    handler.side_effect = commit_after_lease_loss
    worker.run_due_jobs()
    assert harness.store.read_blob(job.session_id, "result") is None
    assert count_outcomes(harness, worker) == {"lost": 1}
    assert claim_after_expiry(harness) == [job]


def test_job_is_dropped_if_session_is_deleted(harness, worker, session, job, handler):
    def commit_after_deletion(context, key):
        session.delete()
        context.commit_blobs({"result": Blob(b"orphan")})

    handler.side_effect = commit_after_deletion
    worker.run_due_jobs()
    assert harness.store.list_blob_names(session.id) == []
    assert count_outcomes(harness, worker) == {"lost": 1}


def test_unexpected_exception_is_retried_after_delay(harness, worker, job, handler):
    handler.side_effect = [RuntimeError, None]
    call_counts = []
    for _ in range(3):
        worker.run_due_jobs()
        call_counts.append(handler.call_count)
        harness.clock.advance(0.6 * RETRY_DELAY_SECONDS)
    assert call_counts == [1, 1, 2]
    assert read_failure(harness, job) is None
    assert count_outcomes(harness, worker) == {"retried": 1, "done": 1}


def test_caller_receives_failure_after_max_attempts(harness, monkeypatch):
    monkeypatch.setitem(JOB_HANDLERS, JobKind.NEXT_QUERY, Mock(side_effect=ZeroDivisionError))
    session = harness.create_session(TABLE_SPEC, make_design_table(8))
    worker = harness.create_worker(QUESTIONS_ROLE)
    for _ in range(MAX_ATTEMPTS + 1):
        worker.run_due_jobs()
        harness.clock.advance(2 * RETRY_DELAY_SECONDS)
    assert count_outcomes(harness, worker) == {"retried": MAX_ATTEMPTS - 1, "failed": 1}
    with pytest.raises(errors.JobFailedError, match="ZeroDivisionError"):
        session.next_query()
    _, metrics_text = harness.fetch_path("/metrics", harness.api_server.owner_token)
    assert 'steelyard_jobs_total{kind="ask",outcome="failed"} 1.0' in metrics_text


def test_job_that_crashes_workers_is_not_run_again(harness, worker, job, handler):
    for _ in range(MAX_ATTEMPTS):
        claim_after_expiry(harness)
    harness.clock.advance(LEASE_SECONDS + 1)
    worker.run_due_jobs()
    assert handler.call_count == 0
    assert "Workers died 5 times" in read_failure(harness, job).message


@pytest.mark.parametrize("error_class", [errors.FailedPreconditionError, errors.QuotaExceededError])
def test_api_error_is_stored_without_retry(harness, worker, job, handler, error_class):
    handler.side_effect = error_class("The message.")
    worker.run_due_jobs()
    assert read_failure(harness, job) == Failure(reason=error_class.reason, message="The message.")
    assert claim_after_expiry(harness) == []


@pytest.mark.parametrize("error_class", [errors.UnavailableError, errors.ResourceExhaustedError])
def test_transient_store_error_leaves_job_queued(harness, worker, job, handler, error_class):
    handler.side_effect = error_class("The store is down.")
    worker.run_due_jobs()
    assert read_failure(harness, job) is None
    assert claim_after_expiry(harness) == [job]


def test_unknown_event_leaves_job_for_upgraded_worker(harness, worker, job, handler):
    harness.store.commit_batch(job.session_id, 1, WriteBatch(events=[UNKNOWN_EVENT]))
    worker.run_due_jobs()
    assert (handler.call_count, count_outcomes(harness, worker)) == (0, {})
    assert claim_after_expiry(harness) == [job]


def test_unknown_job_kind_is_left_for_upgraded_worker(harness, worker, session):
    job = harness.enqueue_job(Job(HEAVY_QUEUE, session.id, "future/"))
    worker.run_due_jobs()
    assert claim_after_expiry(harness) == [job]


@pytest.mark.parametrize("field", ["surrogate", "acquisition"])
def test_unknown_registry_name_fails_first_proposal(harness, field):
    spec = SLOW_SIMULATOR_SPEC | {"simulator": {"speed": "slow", "budget": 4, field: "absent"}}
    session = harness.create_session(spec)  # Accepted, because no worker has published names yet.
    job = keys.create_job(session.id, keys.ProposalKey())
    request_evaluations(harness.journal, harness.load_state(session), job, 1)
    harness.run_due_jobs()
    assert session.evaluations() == []
    with pytest.raises(errors.InvalidArgumentError, match=f'{field}.*"absent"'):
        session.run_simulator(evaluate_quadratics)
    with pytest.raises(errors.InvalidArgumentError, match=f'{field}.*"absent"'):
        harness.create_session(spec)


def test_gpu_out_of_memory_falls_back_to_cpu(harness, job, handler, caplog):
    handler.side_effect = [torch.OutOfMemoryError("CUDA out of memory"), None]
    worker = harness.create_worker(HEAVY_ROLE, torch.device("cuda"))
    worker.run_due_jobs()
    assert [call.args[0].device.type for call in handler.call_args_list] == ["cuda", "cpu"]
    assert count_outcomes(harness, worker) == {"done": 1}
    assert harness.fetch_path("/metrics", harness.api_server.owner_token)[1].count(
        "steelyard_gpu_fallbacks_total 1.0"
    )
    assert "out of memory; running propose on the CPU" in caplog.text


@pytest.mark.parametrize(
    ("device_setting", "role", "queue", "has_gpu", "expected_type"),
    [
        ("auto", QUESTIONS_ROLE, "questions", True, "cpu"),
        ("auto", HEAVY_ROLE, "heavy", True, "cuda"),
        ("auto", HEAVY_ROLE, "heavy_questions", True, "cpu"),
        ("auto", HEAVY_ROLE, "heavy", False, "cpu"),
        ("cuda", QUESTIONS_ROLE, "questions", True, "cuda"),
        ("cpu", HEAVY_ROLE, "heavy", True, "cpu"),
    ],
)
def test_select_device(monkeypatch, device_setting, role, queue, has_gpu, expected_type):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    resources = WorkerResources.from_settings(device_setting, role)
    assert resources.select_device(queue).type == expected_type


def test_select_device_rejects_cuda_without_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(errors.InvalidArgumentError, match="no CUDA device"):
        WorkerResources.from_settings("cuda", HEAVY_ROLE)
