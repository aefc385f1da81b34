"""The waits of one person and one study, alone and beside each kind of heavy session."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import numpy as np

from benchmarks.load.phases import Deployment, Metrics
from benchmarks.service.problems import RastriginProblem, make_pareto_table, make_scenario_table
from steelyard import Client, Session, errors
from steelyard.connection import create_request_id
from steelyard.specs import read_spec
from steelyard.uploads import upload_table
from steelyard.v1.service_pb2 import CreateSessionRequest
from tests.helpers.problems import TABLE_SPEC, get_preferred_index, make_design_table

PROBE_PAUSE_SECONDS = 0.2
PROBE_INITIAL_RUN_COUNT = 30
TIMEOUT_SECONDS = 600


@dataclass
class HeavyNeighbor:
    """A heavy session, and one request that keeps a worker busy with it."""

    session: Session | None
    run_step: Callable[[], object]


def prepare_table(client: Client, scale: float) -> HeavyNeighbor:
    """Each step creates a session of 100,000 rows under uncertainty, and waits for its query."""
    spec, table = make_scenario_table(np.random.default_rng(1), round(2000 * scale), 50)
    table_id = upload_table(client.connection, table, [])

    def create_and_ask() -> None:
        request = CreateSessionRequest(
            request_id=create_request_id(), spec=read_spec(spec), table_id=table_id
        )
        session_id = client.connection.call_rpc("CreateSession", request).id
        client.get_session(session_id).next_query(timeout=TIMEOUT_SECONDS)

    return HeavyNeighbor(None, create_and_ask)


def prepare_study(client: Client, scale: float) -> HeavyNeighbor:
    """Each step gets a run and a menu from a study of 1,000 runs."""
    study, problem = _create_study(client, 6, round(1000 * scale))

    def run_and_rank() -> None:
        _run_next_design(study, problem)
        study.get_menu(timeout=TIMEOUT_SECONDS)

    return HeavyNeighbor(study, run_and_rank)


def prepare_answers(client: Client, scale: float) -> HeavyNeighbor:
    """Each step replaces the last of 1,900 answers, and waits for a query and a menu."""
    rng = np.random.default_rng(2)
    spec, table = make_pareto_table(rng, 500, 4)
    session, outcomes = client.create_session(spec, table), table.drop(columns="name")
    scores, records = (
        (outcomes / outcomes.max()).sum(axis=1).to_numpy(),
        outcomes.to_dict("records"),
    )

    def add_comparison() -> None:
        pair = rng.choice(len(records), 2, replace=False)
        session.add_comparison([records[index] for index in pair], int(scores[pair].argmax()))

    def replace_last_answer() -> None:
        session.undo()
        add_comparison()
        session.next_query(timeout=TIMEOUT_SECONDS)
        session.get_menu(timeout=TIMEOUT_SECONDS)

    for _ in range(round(1900 * scale)):
        add_comparison()
    return HeavyNeighbor(session, replace_last_answer)


def prepare_analysis(client: Client, scale: float) -> HeavyNeighbor:
    """Each step analyzes 10,000 designs in 1,000 scenarios on 5 objectives."""
    spec = RastriginProblem.from_rng(np.random.default_rng(3), 4).build_spec(is_uncertain=True)
    spec["objectives"] += [
        {"name": f"g{index}", "goal": "minimize", "formula": f"(x{index} - 0.5 - drift) ** 2"}
        for index in range(2)
    ]
    session, rng = client.create_session(spec), np.random.default_rng(4)
    session.next_query(timeout=TIMEOUT_SECONDS)
    counts = {"design_count": round(10_000 * scale), "scenario_count": round(1000 * scale)}
    # Another risk level makes another operation, whose result is not stored yet.
    return HeavyNeighbor(
        session, lambda: session.robust_analysis(risk_level=rng.uniform(0.8, 0.9), **counts)
    )


NEIGHBORS = {
    "table": prepare_table,
    "study": prepare_study,
    "answers": prepare_answers,
    "analysis": prepare_analysis,
}


def measure_heavy_neighbors(deployment: Deployment, step_count: int, scale: float) -> Metrics:
    """Return the probes' waits alone and beside each neighbor. `scale` multiplies their sizes."""
    client = deployment.owner_client
    _measure_probes(client, 1, "warm_up")
    metrics = _measure_probes(client, step_count, "alone")
    for name, prepare_neighbor in NEIGHBORS.items():
        known_ids = {session.id for session in client.list_sessions()}
        neighbor, stop_event = prepare_neighbor(client, scale), Event()
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(_repeat_step, neighbor, stop_event)
            try:
                metrics |= _measure_probes(client, step_count, name)
            finally:
                stop_event.set()
                if neighbor.session:
                    neighbor.session.delete()
            load.result()
        for session in client.list_sessions():
            if session.id not in known_ids:
                session.delete()
        deployment.wait_until_idle()
    return metrics


def _repeat_step(neighbor: HeavyNeighbor, stop_event: Event) -> None:
    while not stop_event.is_set():
        try:
            neighbor.run_step()
        except errors.NotFoundError:  # The session is deleted to end its last step.
            if not stop_event.is_set():
                raise


def _measure_probes(client: Client, step_count: int, suffix: str) -> Metrics:
    """Alternate between an answer and a run. Both sessions are the same in every call."""
    session = client.create_session(TABLE_SPEC, make_design_table())
    study, problem = _create_study(client, 3, PROBE_INITIAL_RUN_COUNT)
    query, question_seconds, run_seconds = session.next_query(timeout=TIMEOUT_SECONDS), [], []
    for _ in range(step_count):
        assert query is not None
        time.sleep(PROBE_PAUSE_SECONDS)
        start_time = time.perf_counter()
        # A skip has no prefetched successor, so every other query has to wait for a worker.
        if len(question_seconds) % 2:
            session.submit_answer(query, skip=True)
        else:
            session.submit_answer(query, get_preferred_index(query))
        query = session.next_query(timeout=TIMEOUT_SECONDS)
        question_seconds.append(time.perf_counter() - start_time)
        time.sleep(PROBE_PAUSE_SECONDS)
        start_time = time.perf_counter()
        _run_next_design(study, problem)
        run_seconds.append(time.perf_counter() - start_time)
    return {
        f"longest_question_ms_{suffix}": 1000 * max(question_seconds),
        f"mean_run_ms_{suffix}": 1000 * float(np.mean(run_seconds)),
        f"longest_run_ms_{suffix}": 1000 * max(run_seconds),
    }


def _create_study(
    client: Client, variable_count: int, run_count: int
) -> tuple[Session, RastriginProblem]:
    rng = np.random.default_rng(0)
    problem = RastriginProblem.from_rng(rng, variable_count)
    study = client.create_session(problem.build_spec(speed="slow", budget=500))
    runs = problem.sample_runs(rng, run_count).assign(drift=0.0)
    study.import_runs(runs.assign(**problem(runs)).drop(columns="drift"))
    return study, problem


def _run_next_design(study: Session, problem: RastriginProblem) -> None:
    [run] = study.lease_runs(timeout=TIMEOUT_SECONDS)
    study.report_run(run.id, {name: float(value) for name, value in problem(run.inputs).items()})
