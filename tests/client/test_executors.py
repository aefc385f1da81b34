"""`run_simulator` on the executors of the standard library and of a local Dask cluster."""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest

from steelyard.simulators import BrokenSimulatorError, get_run_context
from tests.helpers.in_process_service import InProcessService
from tests.helpers.studies import make_study_spec, simulate_quadratics


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with InProcessService(tmp_path_factory.mktemp("service")) as service:
        yield service.owner_client


@pytest.fixture
def process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


def test_runs_spread_over_dask_workers(client, tmp_path):
    def simulate(inputs):
        context = get_run_context()
        (context.output_directory / "id.txt").write_text(context.run_id)
        if context.run_id.endswith("3"):
            raise ValueError("The mesh is invalid.")
        return {"f": inputs["x"], "g": -inputs["x"], "process_id": os.getpid()}

    session = client.create_session(make_study_spec(4))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as dask_client,
    ):
        worker_process_ids = set(dask_client.run(os.getpid).values())
        progress = session.run_simulator(simulate, executor=dask_client.get_executor())
    assert (progress.finished, progress.failed) == (4, 1)
    for run in session.evaluations():
        assert Path(run.metadata.output_directory, "id.txt").read_text() == run.id
        if run.state == "failed":
            assert "ValueError: The mesh is invalid." in run.failure
        else:
            assert run.outputs["f"] == run.inputs["x"]
            assert run.outputs["process_id"] in worker_process_ids


def test_parallelism_defaults_to_pool_size(client):
    barrier = threading.Barrier(3, timeout=60)

    def simulate(inputs):
        barrier.wait()
        return simulate_quadratics(inputs)

    with ThreadPoolExecutor(3) as pool:
        progress = client.create_session(make_study_spec(3)).run_simulator(simulate, executor=pool)
    assert (progress.finished, progress.failed) == (3, 0)


def test_process_pool_runs_batches_of_a_fast_simulator(client, process_pool):
    session = client.create_session(make_study_spec(0, simulator={"speed": "fast", "budget": 50}))
    progress = session.run_simulator(simulate_quadratics, executor=process_pool)
    assert (progress.finished, progress.failed) == (50, 0)


def test_unusable_executor_spends_nothing(client, process_pool):
    session = client.create_session(make_study_spec(30))
    with pytest.raises(BrokenSimulatorError, match="pickle"):
        session.run_simulator(lambda inputs: inputs, executor=process_pool)
    process_pool.shutdown()
    with pytest.raises(BrokenSimulatorError, match="executor rejected"):
        session.run_simulator(simulate_quadratics, executor=process_pool)
    assert session.progress().finished == 0
