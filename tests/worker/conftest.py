"""A real store and API server, with workers that run only when a test calls them."""

import pytest

from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.jobs.keys import CacheWarmupKey, create_job
from steelyard_store.jobs.queues import QUEUES_BY_ROLE
from steelyard_worker.cache import VersionedCache
from steelyard_worker.context import JobContext
from steelyard_worker.runtime import worker as worker_module
from steelyard_worker.runtime.resources import CPU, WorkerResources
from steelyard_worker.sources.registry import create_design_source
from tests.helpers.clock import ManualClock
from tests.helpers.in_process_service import InProcessService


class WorkerHarness(InProcessService):
    """Runs jobs synchronously, in the test's thread. Leases expire only when `clock` advances."""

    def __init__(self, directory, backend):
        self.clock = ManualClock()
        super().__init__(directory, backend, worker_roles=(), clock=self.clock)
        self.journal = Journal(self.store)
        self.cache = VersionedCache()
        self.create_session = self.owner_client.create_session

    def create_worker(self, role, device=CPU):
        worker = worker_module.Worker(self.store, role, WorkerResources(device, device))
        self.callback(worker.stop)
        return worker

    def run_due_jobs(self):
        """Run all due jobs on new workers, whose caches are empty."""
        for role in QUEUES_BY_ROLE:
            self.create_worker(role).run_due_jobs()

    def load_state(self, session):
        return self.journal.load_state(session.id)

    def enqueue_job(self, job):
        self.journal.commit_change(job.session_id, lambda _: Change(enqueued_jobs=[job]))
        return job

    def create_context(self, session, key=None):
        """Return the context of a claimed job, in a queue that no worker serves."""
        job = create_job(session.id, key or CacheWarmupKey())._replace(queue="test")
        self.enqueue_job(job)
        self.clock.advance(1)  # Expires the claim of the previous context.
        claims = self.store.claim_jobs(job.queue, str(self.clock()), 0.5, 100)
        [claim] = [claim for claim in claims if claim.job == job]
        return JobContext(self.journal, claim, self.load_state(session), CPU, self.cache)

    def create_source(self, session):
        return create_design_source(self.create_context(session))


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def harness(tmp_path, backend, monkeypatch):
    # A background heartbeat would renew leases that a test expects to expire.
    monkeypatch.setattr(worker_module, "HEARTBEAT_SECONDS", 3600)
    with WorkerHarness(tmp_path, backend) as harness:
        yield harness
