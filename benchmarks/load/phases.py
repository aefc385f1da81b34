"""The phases of the load test. Each is bounded in size and duration, and runs on loopback."""

import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.service.measurement import list_process_tree
from steelyard import Client, Session
from steelyard.connection import iterate_pages
from steelyard.transfer import import_session_bytes
from steelyard.v1.service_pb2 import ListSessionsRequest
from steelyard_store.backends import open_store
from steelyard_store.jobs.queues import QUESTIONS_QUEUE, QUEUES_BY_ROLE
from steelyard_store.v1.export_pb2 import Export
from tests.helpers.problems import (
    TABLE_SPEC,
    answer_queries,
    get_preferred_index,
    make_design_table,
)
from tests.helpers.processes import ServiceProcesses, wait_until

Metrics = dict[str, float]

THINK_SECONDS = 10
IDLE_SAMPLE_SECONDS = 4
# Enough to fill the API server's session cache.
BASELINE_SESSION_COUNT = 300
RUN_SECONDS = 1
THROUGHPUT_USER_COUNT = 8
STUDY_SPEC = {
    "variables": [{"name": name, "low": 0, "high": 1} for name in "xyz"],
    "objectives": [{"name": name, "goal": "minimize"} for name in "fg"],
    "simulator": {"speed": "slow", "budget": 500},
}


class Deployment(ServiceProcesses):
    """Redis, one API server, and one worker per role."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory, "redis")
        self.api_server = self.start_command("serve", "--rate", 100_000)
        self.workers = self.start_command("worker")
        self.owner_client = self.enter_context(self.create_client())
        self.store = self.enter_context(closing(open_store(self.redis_server.url, directory)))

    def create_user_sessions(self, user_count: int) -> list[Session]:
        """Return one session per user, each with its own table, token and connection."""
        sessions = []
        for seed in range(user_count):
            session = self.owner_client.create_session(TABLE_SPEC, make_design_table(seed=seed))
            token = self.owner_client.create_token("decision_maker", [session.id])
            client = self.enter_context(Client(self.address, token.secret))
            sessions.append(client.get_session(session.id))
        self.wait_until_idle()
        return sessions

    def wait_until_idle(self) -> None:
        """Wait until no job is queued or running."""
        queues = [queue for role_queues in QUEUES_BY_ROLE.values() for queue in role_queues]
        wait_until(lambda: not any(map(self.store.list_jobs, queues)), 300)

    def get_redis_bytes(self) -> int:
        """Return the memory that Redis uses for data, excluding connection buffers."""
        return self.redis_server.connection.info("memory")["used_memory_dataset"]


def measure_concurrent_users(deployment: Deployment, user_count: int, round_count: int) -> Metrics:
    """Return the query latency of users who answer periodically while a study runs."""
    initial_bytes = deployment.get_redis_bytes()
    sessions = deployment.create_user_sessions(user_count)
    study = deployment.owner_client.create_session(STUDY_SPEC)
    start_times = time.monotonic() + np.random.default_rng(0).uniform(0, THINK_SECONDS, user_count)
    initial_cpu_seconds = _get_cpu_seconds(deployment.api_server)
    with study.simulating(_simulate_run), ThreadPoolExecutor(user_count) as pool:
        measure_user = partial(_measure_latencies, round_count=round_count)
        latencies = np.concatenate(list(pool.map(measure_user, sessions, start_times)))
    cpu_seconds = _get_cpu_seconds(deployment.api_server) - initial_cpu_seconds
    run_count = study.progress().finished
    study.delete()
    deployment.wait_until_idle()
    return {
        "user_count": user_count,
        "answer_count": len(latencies),
        "study_run_count": run_count,
        **{f"latency_p{q}_ms": 1000 * np.percentile(latencies, q) for q in (50, 95, 99)},
        "fraction_within_100_ms": float(np.mean(latencies <= 0.1)),
        "server_ms_per_answer": 1000 * cpu_seconds / len(latencies),
        "active_session_kib": (deployment.get_redis_bytes() - initial_bytes) / user_count / 1024,
    }


def measure_idle_sessions(deployment: Deployment, session_count: int) -> Metrics:
    """Return the resource use with many copies of a session with ten answers, each read once."""
    client, export_path = deployment.owner_client, deployment.directory / "session"
    session = client.create_session(TABLE_SPEC, make_design_table())
    answer_queries(session, 10)
    session.next_query()
    client.export_session(session.id, export_path)
    header, _, compressed = export_path.read_bytes().partition(b"\n")
    content = gzip.decompress(compressed)

    def import_copy(index: int) -> None:
        # In concatenated protobuf messages, the last value of a field takes precedence.
        renamed = content + Export(session_id=f"{index:012x}").SerializeToString()
        import_session_bytes(client.connection, header + b"\n" + gzip.compress(renamed, 1))

    def import_copies(start: int, stop: int) -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(import_copy, range(start, stop)))
        pages = iterate_pages(client.connection, "ListSessions", ListSessionsRequest(page_size=200))
        assert sum(len(page.sessions) for page in pages) == stop + 1

    deployment.wait_until_idle()
    initial_bytes = deployment.get_redis_bytes()
    import_copies(0, BASELINE_SESSION_COUNT)
    metrics = _measure_idle_usage(deployment, "before")
    import_copies(BASELINE_SESSION_COUNT, session_count)
    session_kib = (deployment.get_redis_bytes() - initial_bytes) / session_count / 1024
    metrics |= _measure_idle_usage(deployment, "after")
    return metrics | {"idle_session_count": session_count, "idle_session_kib": session_kib}


def measure_worker_scaling(deployment: Deployment, seconds: float) -> Metrics:
    """Return the throughput, in answers per second, with one and with two question workers."""
    metrics = _measure_throughput(deployment, seconds, "one_worker")
    deployment.start_command("worker", "--queue", QUESTIONS_QUEUE)
    return metrics | _measure_throughput(deployment, seconds, "two_worker")


def _measure_latencies(session: Session, start_time: float, round_count: int) -> list[float]:
    """Return the seconds from submitting each answer to receiving the next query."""
    query, latencies = session.next_query(timeout=60), []
    for round_index in range(round_count):
        time.sleep(max(start_time + round_index * THINK_SECONDS - time.monotonic(), 0))
        if query is None:
            break
        submit_time = time.perf_counter()
        session.submit_answer(query, get_preferred_index(query))
        query = session.next_query(timeout=60)
        latencies.append(time.perf_counter() - submit_time)
    return latencies


def _measure_throughput(deployment: Deployment, seconds: float, prefix: str) -> Metrics:
    """Return answers per second for users without think time, and the cores busy meanwhile."""
    stop_event = threading.Event()

    def answer_until_stopped(session: Session) -> int:
        answer_count = 0
        while answer_queries(session, 1) and not stop_event.is_set():
            answer_count += 1
        return answer_count

    sessions = deployment.create_user_sessions(THROUGHPUT_USER_COUNT)
    for session in sessions:  # Consume the prefetched queries.
        answer_queries(session, 1)
    with ThreadPoolExecutor(THROUGHPUT_USER_COUNT) as pool:
        answer_counts = pool.map(answer_until_stopped, sessions)
        busy_core_count = sum(psutil.cpu_percent(seconds, percpu=True)) / 100
        stop_event.set()
        throughput = sum(answer_counts) / seconds
    return {f"{prefix}_throughput": throughput, f"{prefix}_busy_cores": busy_core_count}


def _simulate_run(inputs: dict[str, float]) -> dict[str, float]:
    time.sleep(RUN_SECONDS)
    x, y, z = (inputs[name] for name in "xyz")
    return {"f": x**2 + y**2 + z**2, "g": (x - 1) ** 2 + (y - 0.5) ** 2 + z**2}


def _measure_idle_usage(deployment: Deployment, suffix: str) -> Metrics:
    components, metrics = {"server": deployment.api_server, "workers": deployment.workers}, {}
    initial_cpu_seconds = {name: _get_cpu_seconds(process) for name, process in components.items()}
    time.sleep(IDLE_SAMPLE_SECONDS)
    for name, process in components.items():
        cpu_seconds = _get_cpu_seconds(process) - initial_cpu_seconds[name]
        resident_bytes = sum(member.memory_info().rss for member in list_process_tree([process]))
        metrics[f"{name}_cpu_{suffix}"] = cpu_seconds / IDLE_SAMPLE_SECONDS
        metrics[f"{name}_mib_{suffix}"] = resident_bytes / 2**20
    return metrics


def _get_cpu_seconds(process: psutil.Process) -> float:
    """Return the user and system CPU time of `process` and its descendants."""
    return sum(sum(member.cpu_times()[:2]) for member in list_process_tree([process]))
