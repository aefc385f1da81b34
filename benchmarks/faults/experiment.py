"""Interleaves faults with the workload, and compares the stored logs with the acknowledgments."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.faults.changes import ChangingUser
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.injector import FAULT_TYPES, FaultInjector
from benchmarks.faults.users import CHANGE_ID_PREFIX, Ledger, LogEntry, SimulatedUser
from steelyard import Client
from steelyard_store.backends import open_store
from steelyard_store.backends.contract import Store
from steelyard_store.v1.log_pb2 import Event

PERSON_COUNT = 8
SIMULATOR_COUNT = 2
MAX_CONCURRENT_PROBES = 4
# A fault has no effect if its target has just exited. It is then injected again.
MAX_FAULT_ATTEMPTS = 3
# The workload may run this many stages ahead of the faults, so that a fault meets traffic.
LOOKAHEAD_STAGES = 3
DEFECT_TYPES = ("lost", "surplus", "out_of_order")


@dataclass(frozen=True)
class ExperimentConfig:
    seed: int = 1
    fault_count: int = 50
    answer_count: int = 1000
    run_count: int = 100


class WorkloadScheduler:
    """Divides the workload into equal stages, with one fault between consecutive stages."""

    def __init__(self, config: ExperimentConfig) -> None:
        self._total_counts = {"answers": config.answer_count, "runs": config.run_count}
        self._started_counts: Counter[str] = Counter()
        self._stage_count = config.fault_count + 1
        self._stage = 0
        self._is_canceled = False
        self._condition = threading.Condition()

    def acquire_step(self, step_type: str) -> bool:
        """Block until another answer or run may start. Return False if none is left."""

        def may_start() -> bool:
            quota = self._get_quota(step_type, self._stage + LOOKAHEAD_STAGES)
            return self._stage >= self._stage_count or self._started_counts[step_type] < quota

        with self._condition:
            self._condition.wait_for(may_start)
            if (
                self._is_canceled
                or self._started_counts[step_type] >= self._total_counts[step_type]
            ):
                return False
            self._started_counts[step_type] += 1
            return True

    def is_stage_complete(self, completed_counts: Counter[str]) -> bool:
        return all(
            completed_counts[step_type] >= self._get_quota(step_type, self._stage + 1)
            for step_type in self._total_counts
        )

    def advance_stage(self) -> None:
        with self._condition:
            self._stage += 1
            self._condition.notify_all()

    def end_stages(self, cancel_remaining_steps: bool) -> None:
        with self._condition:
            self._stage = self._stage_count
            self._is_canceled = cancel_remaining_steps
            self._condition.notify_all()

    def _get_quota(self, step_type: str, stage_count: int) -> int:
        """Return the number of steps in the first `stage_count` stages."""
        return self._total_counts[step_type] * stage_count // self._stage_count


def run_experiment(
    config: ExperimentConfig, directory: Path, log_progress: Callable[[str], None] = print
) -> dict[str, Any]:
    """Return the counts of faults, operations and defects, in the format of faults.json."""
    start_time = time.monotonic()
    ledger = Ledger()
    with Cluster(directory) as cluster:
        fault_counts = _run_workload_with_faults(config, cluster, ledger, log_progress)
        # One more crash ensures that the compared logs are read from disk.
        cluster.redis_server.kill()
        cluster.redis_server.start()
        with closing(open_store(cluster.redis_server.url, directory)) as store:
            defect_counts = compare_logs(store, ledger)
    return {
        "seed": config.seed,
        "faults": dict(sorted(fault_counts.items())),
        "counts": dict(sorted(ledger.counts.items())),
        "sessions": len(ledger.entries),
        **defect_counts,
        "longest_wait_seconds": round(ledger.longest_wait_seconds, 1),
        "seconds": round(time.monotonic() - start_time),
    }


def compare_logs(store: Store, ledger: Ledger) -> dict[str, int]:
    """Count lost entries, unacknowledged entries and sessions, and reordered sessions."""
    defect_counts = dict.fromkeys(DEFECT_TYPES, 0)
    for session_id in {*ledger.entries, *store.list_session_ids("", 1_000_000)}:
        expected = ledger.entries.get(session_id, [])
        actual = list(_read_log_entries(store, session_id))
        defect_counts["lost"] += (Counter(expected) - Counter(actual)).total()
        defect_counts["surplus"] += (Counter(actual) - Counter(expected)).total()
        if session_id not in ledger.entries:
            defect_counts["surplus"] += 1
        if Counter(actual) == Counter(expected) and actual != expected:
            defect_counts["out_of_order"] += 1
    return defect_counts


def _read_log_entries(store: Store, session_id: str) -> Iterator[LogEntry]:
    for event in map(Event.FromString, store.read_events(session_id, 0)):
        match event.WhichOneof("kind"):
            case _ if event.request_id.startswith(CHANGE_ID_PREFIX):
                yield "changes", event.request_id
            case "evaluated" if event.evaluated.failure:
                yield "failures", event.evaluated.id
            case "answered":
                yield "answers", event.answered.query_id, event.answered.verdict.best
            case "retracted":
                yield "undos", event.retracted
            case "evaluated":
                yield "runs", event.evaluated.id, event.evaluated.outputs["f"].number_value


def _run_workload_with_faults(
    config: ExperimentConfig, cluster: Cluster, ledger: Ledger, log_progress: Callable[[str], None]
) -> Counter[str]:
    """Return the number of faults of each type that took effect."""
    clients = [
        cluster.enter_context(Client(address, cluster.token, patience=0))
        for address in cluster.addresses
    ]
    scheduler = WorkloadScheduler(config)
    faults = [FAULT_TYPES[index % len(FAULT_TYPES)] for index in range(config.fault_count)]
    random.Random(config.seed).shuffle(faults)
    fault_counts: Counter[str] = Counter()
    user_count = PERSON_COUNT + SIMULATOR_COUNT

    def run_user(index: int) -> None:
        user = ChangingUser(clients, ledger, str(config.seed), index)
        is_person = index < PERSON_COUNT
        run_step = user.answer_query if is_person else user.run_evaluation
        while scheduler.acquire_step("answers" if is_person else "runs"):
            run_step()

    def start_probe() -> None:
        user = SimulatedUser(clients, ledger, f"{config.seed}/{len(tasks)}")
        tasks.append(executor.submit(user.wait_for_query))

    with ThreadPoolExecutor(user_count + MAX_CONCURRENT_PROBES) as executor:
        tasks = [executor.submit(run_user, index) for index in range(user_count)]
        try:
            for index, inject_fault in enumerate(faults):
                _supervise_until(cluster, tasks, lambda: scheduler.is_stage_complete(ledger.counts))
                scheduler.advance_stage()
                rng = random.Random(f"{config.seed}/fault/{index}")
                injector = FaultInjector(cluster, ledger, rng, start_probe)
                name = inject_fault.__name__
                if any(inject_fault(injector) for _ in range(MAX_FAULT_ATTEMPTS)):
                    fault_counts[name] += 1
                log_progress(f"{index + 1} {name}, after {ledger.counts['answers']} answers")
            scheduler.end_stages(cancel_remaining_steps=False)
            _supervise_until(cluster, tasks, lambda: all(task.done() for task in tasks))
        finally:
            scheduler.end_stages(cancel_remaining_steps=True)
    return fault_counts


def _supervise_until(
    cluster: Cluster, tasks: list[Future[Any]], condition: Callable[[], bool]
) -> None:
    """Restart exited processes and re-raise the tasks' exceptions, until `condition` holds."""
    while True:
        cluster.restart_exited_processes()
        is_met = condition()
        for task in tasks:
            if task.done():
                task.result()
        if is_met:
            return
        time.sleep(0.05)
