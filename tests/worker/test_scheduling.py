"""Isolation among sessions: routing, preemption, fair order, cancellation and progress."""

import threading
from functools import cached_property
from unittest.mock import Mock

import pytest
import torch

from steelyard import errors
from steelyard.connection import create_duration
from steelyard.v1 import service_pb2 as pb
from steelyard_store.backends.contract import Claim, Job, JobStatus, LostClaimError
from steelyard_store.event_log.journal import Change
from steelyard_store.jobs import keys
from steelyard_store.jobs.keys import JobKind
from steelyard_store.jobs.queues import HEAVY_QUESTIONS_QUEUE, HEAVY_ROLE, QUESTIONS_ROLE
from steelyard_worker.jobs.handlers import JOB_HANDLERS
from steelyard_worker.runtime import execution, resources, scheduling
from steelyard_worker.runtime.job_selection import MAX_RUNNING_ANALYSES, JobSelector
from tests.helpers.clock import ManualClock
from tests.helpers.in_process_service import call_rpc
from tests.helpers.problems import SLOW_SIMULATOR_SPEC, TABLE_SPEC, make_design_table
from tests.helpers.processes import wait_until

TIMEOUT_SECONDS = 60


class EndlessJob:
    """A handler that calls torch until it is stopped, and knows nothing of the scheduler."""

    def __init__(self):
        self.step_count = 0
        self.stop_event = threading.Event()
        self.error = None

    def __call__(self, context, key):
        context.get_or_build("value", 1, list)
        self.cache = context.cache
        try:
            while not self.stop_event.wait(0.001):
                torch.ones(2)
                self.step_count += 1
        except LostClaimError as error:
            self.error = error
            raise


def enqueue_in_new_session(harness, key):
    session = harness.create_session(SLOW_SIMULATOR_SPEC)
    return session, harness.enqueue_job(keys.create_job(session.id, key))


@pytest.fixture
def endless_job(harness, monkeypatch):
    """An analysis that a heavy worker, `endless_job.worker`, is running."""
    monkeypatch.setitem(JOB_HANDLERS, JobKind.ANALYSIS, handler := EndlessJob())
    handler.session, handler.job = enqueue_in_new_session(harness, keys.AnalysisKey("1"))
    handler.worker = harness.create_worker(HEAVY_ROLE)
    handler.thread = threading.Thread(target=handler.worker.run_due_jobs)
    handler.thread.start()
    wait_until(lambda: handler.step_count)
    yield handler
    handler.stop_event.set()
    handler.thread.join()


def test_long_job_pauses_for_short_job_of_another_session(harness, endless_job, monkeypatch):
    monkeypatch.setattr(scheduling, "MAX_PAUSE_SECONDS", TIMEOUT_SECONDS)
    step_counts = []

    def run_short_job(context, key):
        long_job, _ = endless_job.worker._scheduler.jobs
        wait_until(lambda: long_job.pause_start_time is not None)
        for _ in range(20):
            step_counts.append(endless_job.step_count)
            context.has_blob("any")  # Releases the interpreter lock.

    # The estimate keeps the analysis the longer job, however slow the machine is.
    endless_job.worker._scheduler.jobs[0].estimated_seconds = 3600
    monkeypatch.setitem(JOB_HANDLERS, JobKind.PROPOSAL, run_short_job)
    enqueue_in_new_session(harness, keys.ProposalKey())
    wait_until(lambda: len(step_counts) == 20)
    assert len(set(step_counts)) == 1
    wait_until(lambda: endless_job.step_count > step_counts[0])


def test_stopped_worker_leaves_running_job_in_queue(harness, endless_job):
    endless_job.worker.stop()
    endless_job.thread.join(TIMEOUT_SECONDS)
    assert isinstance(endless_job.error, LostClaimError)
    assert [status.job for status in harness.store.list_jobs("heavy")] == [endless_job.job]


def test_paused_job_does_not_starve(monkeypatch):
    monkeypatch.setattr(scheduling, "MAX_PAUSE_SECONDS", 0.001)
    scheduler = scheduling.Scheduler(ManualClock())
    long_job, _ = (scheduler.add_job(Claim(Job("heavy", name, ""), "")) for name in "ab")
    long_job.estimated_seconds = 100
    thread = threading.Thread(target=scheduler.pass_checkpoint, args=[long_job], daemon=True)
    thread.start()
    thread.join(TIMEOUT_SECONDS)
    assert not thread.is_alive()


def test_job_that_exceeds_its_estimate_admits_others():
    scheduler = scheduling.Scheduler(clock := ManualClock())
    scheduler.add_job(Claim(Job("questions", "a", ""), ""))
    assert not scheduler.has_only_long_jobs()
    clock.advance(2 * scheduling.SHORT_JOB_SECONDS)
    assert scheduler.has_only_long_jobs()


def test_cached_property_of_one_instance_does_not_block_another():
    class Dataset:
        def __init__(self, barrier):
            self.barrier = barrier

        @cached_property
        def surrogate(self):
            return self.barrier.wait(TIMEOUT_SECONDS)

    barrier = threading.Barrier(2)
    threading.Thread(target=lambda: Dataset(barrier).surrogate).start()
    assert Dataset(barrier).surrogate in (0, 1)


@pytest.mark.parametrize("deletes_session", [True, False])
def test_running_job_stops_when_it_is_deleted(harness, endless_job, deletes_session):
    session = endless_job.session
    if deletes_session:
        session.delete()
    else:
        harness.journal.commit_change(
            session.id, lambda _: Change(completed_jobs=[endless_job.job])
        )
    endless_job.worker.send_heartbeat()
    endless_job.thread.join(TIMEOUT_SECONDS)
    assert isinstance(endless_job.error, LostClaimError)
    assert harness.store.list_jobs("heavy") == []
    assert len(list(endless_job.cache)) == (0 if deletes_session else 1)


@pytest.mark.parametrize(
    ("estimated_seconds", "has_heavy_worker", "expected_queue"),
    [(0.05, True, "questions"), (9, True, HEAVY_QUESTIONS_QUEUE), (9, False, "questions")],
)
def test_expensive_query_is_moved_to_heavy_worker(
    harness, monkeypatch, estimated_seconds, has_heavy_worker, expected_queue
):
    monkeypatch.setattr(execution, "estimate_job_seconds", lambda *_: estimated_seconds)
    monkeypatch.setitem(JOB_HANDLERS, JobKind.NEXT_QUERY, handler := Mock())
    roles = (QUESTIONS_ROLE, HEAVY_ROLE) if has_heavy_worker else (QUESTIONS_ROLE,)
    workers = [harness.create_worker(role) for role in roles]
    enqueue_in_new_session(harness, keys.NextQueryKey(""))
    for worker in workers:
        worker.run_due_jobs()
    assert [call.args[0].job.queue for call in handler.call_args_list] == [expected_queue]


def test_moved_query_equals_query_computed_in_place(harness, monkeypatch):
    queries = []
    for estimated_seconds in (0.05, 9):
        monkeypatch.setattr(execution, "estimate_job_seconds", Mock(return_value=estimated_seconds))
        session = harness.create_session(TABLE_SPEC, make_design_table(12))
        harness.store.record_heartbeat(HEAVY_ROLE, "worker", 60)
        harness.run_due_jobs()
        queries.append(session.next_query(timeout=1))
    assert queries[0] == queries[1]


def test_pending_reply_shows_reported_progress(harness, monkeypatch):
    session = harness.create_session(TABLE_SPEC, make_design_table(8))
    worker, replies = harness.create_worker(QUESTIONS_ROLE), []

    def report_and_poll(context, key):
        context.report_progress(0.4)
        worker.send_heartbeat()
        request = pb.NextQueryRequest(session_id=session.id, wait=create_duration(0))
        replies.append(call_rpc(session, "NextQuery", request))
        worker.stop()

    monkeypatch.setitem(JOB_HANDLERS, JobKind.NEXT_QUERY, report_and_poll)
    worker.run_due_jobs()
    assert replies[0].pending.endswith("(40% done).")


def test_refused_job_is_not_run_again_by_polling_callers(harness, monkeypatch):
    session = harness.create_session(TABLE_SPEC, make_design_table(8))
    request = pb.NextQueryRequest(session_id=session.id, wait=create_duration(0))

    def poll_and_refuse(context, key):
        call_rpc(session, "NextQuery", request)
        raise errors.InvalidArgumentError("Too large.")

    monkeypatch.setitem(JOB_HANDLERS, JobKind.NEXT_QUERY, handler := Mock())
    handler.side_effect = poll_and_refuse
    harness.run_due_jobs()
    with pytest.raises(errors.InvalidArgumentError, match="Too large"):
        call_rpc(session, "NextQuery", request)
    assert (handler.call_count, harness.store.list_jobs("questions")) == (1, [])


def create_status(session_id, name="ask/", queue="questions", age_seconds=0):
    return JobStatus(Job(queue, session_id, name), -age_seconds, 0, False)


def test_session_that_has_used_the_worker_goes_last_until_its_usage_decays():
    selector = JobSelector(clock := ManualClock())
    statuses = [create_status("busy", age_seconds=1), create_status("idle")]
    selector.record_usage("busy", 3)
    assert [job.session_id for job in selector.rank_jobs(statuses, [])] == ["idle", "busy"]
    clock.advance(90)
    assert [job.session_id for job in selector.rank_jobs(statuses, [])] == ["busy", "idle"]


def test_running_jobs_limit_the_jobs_that_may_start():
    analyses = [create_status(name, "analyse/1", "heavy") for name in "abc"]
    proposal, query = create_status("a", "propose/", "heavy"), create_status("a")
    prefetch, menu = create_status("d", "prepare/", "ahead"), create_status("a", "menu//")
    running_jobs = [status.job for status in (*analyses[:MAX_RUNNING_ANALYSES], query)]
    statuses = [analyses[-1], proposal, prefetch, menu, create_status("e", age_seconds=-1)]
    assert JobSelector().rank_jobs(statuses, running_jobs) == [proposal.job]


@pytest.mark.parametrize(("quota", "expected_count"), [("max 100000", 8), ("250000 100000", 3)])
def test_long_heavy_job_gets_all_cores_within_quota(monkeypatch, tmp_path, quota, expected_count):
    monkeypatch.setattr(resources, "CPU_QUOTA_PATH", tmp_path / "cpu.max")
    resources.CPU_QUOTA_PATH.write_text(quota)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    worker_resources = resources.WorkerResources.from_settings("cpu", HEAVY_ROLE)
    assert worker_resources.select_thread_count("heavy", 10) == expected_count
    assert worker_resources.select_thread_count("heavy", 0.2) == 1
    assert worker_resources.select_thread_count(HEAVY_QUESTIONS_QUEUE, 10) == 1
