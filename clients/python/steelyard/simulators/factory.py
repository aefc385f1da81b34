"""Assembling a `SimulatorRunner` from the options of `run_simulator` and `steelyard simulate`."""

from concurrent.futures import Executor

from steelyard.connection import Connection
from steelyard.decoding import MessageDecoder
from steelyard.simulators.executors import get_default_parallelism
from steelyard.simulators.functions import FunctionEvaluator
from steelyard.simulators.health import HealthConfig
from steelyard.simulators.leases import LeaseClient
from steelyard.simulators.runner import DEFAULT_LEASE_SECONDS, SimulatorRunner
from steelyard.types import FilePath, SimulatorFunction
from steelyard.v1.session_pb2 import Session


def create_runner(
    connection: Connection,
    session: Session,
    simulate: SimulatorFunction,
    *,
    vectorised: bool = False,
    parallel: int | None = None,
    timeout: float | None = None,
    executor: Executor | None = None,
    model_tag: str = "",
    output_directory: FilePath | None = None,
    max_consecutive_failures: int = HealthConfig.max_consecutive_failures,
    lease_seconds: float = DEFAULT_LEASE_SECONDS,
) -> SimulatorRunner:
    """Return a runner of `simulate`. `Session.run_simulator` documents the options."""
    client = LeaseClient(connection, session, model_tag or getattr(simulate, "model_tag", ""))
    evaluate = FunctionEvaluator(
        simulate,
        MessageDecoder(session),
        vectorised,
        timeout,
        executor,
        session.id if client.session_kind.has_individual_runs else None,
        output_directory,
    )
    return SimulatorRunner(
        client,
        evaluate,
        get_default_parallelism(executor) if parallel is None else parallel,
        lease_seconds,
        health_config=HealthConfig(max_consecutive_failures),
    )
