"""`lease_runs` and `report_run`, and the asyncio client."""

import asyncio
import inspect
import threading
from datetime import UTC, datetime

import pytest

from steelyard import AsyncClient, AsyncSession, Client, RunMetadata, Session
from steelyard.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from tests.helpers.problems import SLOW_SIMULATOR_SPEC, evaluate_quadratics
from tests.helpers.processes import wait_until


@pytest.fixture
def slow_session(client):
    return client.create_session(SLOW_SIMULATOR_SPEC)


@pytest.fixture
def run_with_async_client(sqlite_service):
    async def call_function(function):
        server = sqlite_service.api_server
        async with AsyncClient(server.address, server.owner_token) as async_client:
            return await function(async_client)

    return lambda function: asyncio.run(call_function(function))


def test_another_client_reports_the_leased_runs(client, slow_session):
    runs = slow_session.lease_runs(run_count=3) + slow_session.lease_runs(run_count=3)
    assert len({run.id for run in runs}) == 4
    assert slow_session.lease_runs() == []
    assert slow_session.renew_run(runs[0].id)

    reporter = client.get_session(slow_session.id)
    metadata = RunMetadata(datetime(2026, 1, 2, tzinfo=UTC), 1.5, "node7", "/scratch/1", "v1", 1)
    reporter.report_run(runs[0].id, evaluate_quadratics(runs[0].inputs), metadata=metadata)
    reporter.report_run(runs[1].id, failure="The solver diverged.")
    reporter.report_run(runs[2].id, {"f": 1.0})
    progress = reporter.report_run(runs[3].id, failure="The node was lost.", transient=True)
    assert (progress.finished, progress.failed, progress.queued_run_ids) == (3, 2, [runs[3].id])
    [repeated_run] = slow_session.lease_runs(run_count=2)
    assert (repeated_run.inputs, repeated_run.attempt) == (runs[3].inputs, 2)

    stored_runs = {run.id: run for run in slow_session.evaluations()}
    assert stored_runs[runs[0].id].metadata == metadata
    assert stored_runs[runs[1].id].failure == "The solver diverged."
    assert '"g"' in stored_runs[runs[2].id].failure


@pytest.mark.parametrize(
    "arguments",
    [{}, {"outputs": {}, "failure": "x"}, {"outputs": {}, "transient": True}, {"outputs": [1, 2]}],
)
def test_report_run_rejects_an_ambiguous_result(slow_session, arguments):
    with pytest.raises(InvalidArgumentError, match="outputs"):
        slow_session.report_run("run-0001", **arguments)


def test_lease_runs_requires_a_slow_simulator(table_session):
    with pytest.raises(FailedPreconditionError, match="slow"):
        table_session.lease_runs()


@pytest.mark.parametrize(("blocking", "wrapper"), [(Client, AsyncClient), (Session, AsyncSession)])
def test_async_class_has_every_method_with_the_same_parameters(blocking, wrapper):
    for name, method in inspect.getmembers(blocking, inspect.isfunction):
        if not name.startswith("_"):
            actual = inspect.signature(vars(wrapper)[name]).parameters
            assert actual == inspect.signature(method).parameters, name


def test_async_tasks_spend_the_budget_together(run_with_async_client):
    async def evaluate_runs(session):
        while runs := await session.lease_runs():
            await session.report_run(runs[0].id, evaluate_quadratics(runs[0].inputs))

    async def run_study(client):
        session = await client.create_session(SLOW_SIMULATOR_SPEC | {"name": "async"})
        await asyncio.gather(*(evaluate_runs(session) for _ in range(4)))
        await session.update(budget=5)
        async with session.simulating(evaluate_quadratics) as wait_until_idle:
            progress = await wait_until_idle()
        assert isinstance((await client.list_sessions())[0], AsyncSession)
        assert (await session.refresh()).name == "async"
        with pytest.raises(NotFoundError):
            await client.get_session("absent")
        return progress

    progress = run_with_async_client(run_study)
    assert (progress.finished, progress.failed) == (5, 0)


def test_cancelled_task_releases_its_leases(run_with_async_client, slow_session, monkeypatch):
    from steelyard.simulators.leases import LeaseClient

    has_leased, is_cancelled = threading.Event(), threading.Event()
    acquire_leases = LeaseClient.acquire_leases

    def acquire_and_pause(*arguments):
        response = acquire_leases(*arguments)
        if response.leases:
            has_leased.set()
            is_cancelled.wait()
        return response

    async def lease_and_cancel(client):
        task = asyncio.create_task((await client.get_session(slow_session.id)).lease_runs())
        await asyncio.to_thread(has_leased.wait)
        assert slow_session.progress().running_run_ids
        task.cancel()
        await asyncio.wait([task])
        is_cancelled.set()
        await asyncio.to_thread(wait_until, lambda: not slow_session.progress().running_run_ids)
        return task.cancelled()

    monkeypatch.setattr(LeaseClient, "acquire_leases", acquire_and_pause)
    assert run_with_async_client(lease_and_cancel)
