"""The faults that are injected into a cluster."""

import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import psutil

from benchmarks.faults.cluster import Cluster
from benchmarks.faults.users import STALL_TIMEOUT_SECONDS, Ledger
from steelyard_store.jobs.queues import QUEUES_BY_ROLE
from steelyard_store.runtime.broker import KEY_PREFIX, get_celery_queue_name
from tests.helpers.processes import has_exited, kill_process, wait_until

CELERY_QUEUES = [KEY_PREFIX + get_celery_queue_name(role) for role in QUEUES_BY_ROLE]


@dataclass(frozen=True)
class FaultInjector:
    """Each public method injects one fault, and returns whether it took effect.

    A fault that needs traffic calls `start_probe` if it has met none. The probe creates a session
    in the background and waits for its first query.
    """

    cluster: Cluster
    ledger: Ledger
    rng: random.Random
    start_probe: Callable[[], None]

    def kill_api_server(self) -> bool:
        process = self.rng.choice(self.cluster.api_servers)
        kill_process(process)
        return process.returncode == -signal.SIGKILL

    def kill_worker(self) -> bool:
        """Kill a `steelyard worker` launcher, one of its Celery parents, or a pool process."""
        processes = _get_process_tree(self.rng.choice(self.cluster.worker_launchers))
        with suppress(psutil.NoSuchProcess):
            self.rng.choice([process for process in processes if not _is_tracker(process)]).kill()
            return True
        return False

    def suspend_api_server(self) -> bool:
        return _suspend_for([self.rng.choice(self.cluster.api_servers)], self.rng.uniform(0.5, 3))

    def suspend_worker(self) -> bool:
        """Often exceeds a job's lease, so that the worker resumes with a stale fencing token."""
        processes = _get_process_tree(self.rng.choice(self.cluster.worker_launchers))
        return _suspend_for(processes, self.rng.uniform(2, 6))

    def suspend_redis(self) -> bool:
        """Sometimes exceeds the socket timeout, so that a write applies after its caller failed."""
        process = psutil.Process(self.cluster.redis_server.process.pid)
        return _suspend_for([process], self.rng.choice([1, 1, 6]))

    def restart_redis(self) -> bool:
        self.cluster.redis_server.kill()
        time.sleep(self.rng.uniform(0, 1))
        self.cluster.redis_server.start()
        return True

    def fail_over_redis(self) -> bool:
        old_primary = self.cluster.redis_server
        self.cluster.fail_over()
        return self.cluster.redis_server is not old_primary

    def exhaust_redis_memory(self) -> bool:
        """Lasts until a client has received `RESOURCE_EXHAUSTED`."""
        initial_count = self.ledger.counts["RESOURCE_EXHAUSTED"]

        def has_rejected_write() -> bool:
            return self.ledger.counts["RESOURCE_EXHAUSTED"] > initial_count

        connection = self.cluster.redis_server.connection
        connection.config_set("maxmemory", 1)
        try:
            time.sleep(self.rng.uniform(0.5, 2))
            if not has_rejected_write():
                self.start_probe()
            return wait_until(has_rejected_write, STALL_TIMEOUT_SECONDS)
        finally:
            connection.config_set("maxmemory", 0)

    def drop_notifications(self) -> bool:
        connection = self.cluster.redis_server.connection
        return self._alter_notifications(lambda: connection.delete(*CELERY_QUEUES) > 0)

    def duplicate_notifications(self) -> bool:
        connection = self.cluster.redis_server.connection

        def duplicate_oldest_messages() -> bool:
            has_duplicated = False
            for queue in CELERY_QUEUES:
                if message := connection.lindex(queue, -1):
                    connection.lpush(queue, message)
                    has_duplicated = True
            return has_duplicated

        return self._alter_notifications(duplicate_oldest_messages)

    def _alter_notifications(self, alter_queues: Callable[[], bool]) -> bool:
        """Call `alter_queues` repeatedly for a second, and further until it has met a message."""
        hit_count = 0
        for _ in range(50):
            hit_count += alter_queues()
            time.sleep(0.02)
        if hit_count > 0:
            return True
        # Idle workers consume a message immediately. While they are suspended, it stays queued.
        launchers = self.cluster.worker_launchers
        workers = [process for launcher in launchers for process in _get_process_tree(launcher)]
        with suppress(psutil.NoSuchProcess), _suspend_processes(workers):
            self.start_probe()
            return wait_until(alter_queues, STALL_TIMEOUT_SECONDS)
        return False


FAULT_TYPES = (
    FaultInjector.kill_api_server,
    FaultInjector.kill_worker,
    FaultInjector.suspend_api_server,
    FaultInjector.suspend_worker,
    FaultInjector.suspend_redis,
    FaultInjector.restart_redis,
    FaultInjector.fail_over_redis,
    FaultInjector.exhaust_redis_memory,
    FaultInjector.drop_notifications,
    FaultInjector.duplicate_notifications,
)


def _get_process_tree(root: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [root, *root.children(recursive=True)]
    return [root]


def _is_tracker(process: psutil.Process) -> bool:
    """Return whether this is billiard's semaphore tracker, which runs no job."""
    return not has_exited(process) and "semaphore_tracker import" in " ".join(process.cmdline())


def _suspend_for(processes: list[psutil.Process], seconds: float) -> bool:
    """Return False if one of the processes no longer exists."""
    with suppress(psutil.NoSuchProcess), _suspend_processes(processes):
        time.sleep(seconds)
        return True
    return False


@contextmanager
def _suspend_processes(processes: list[psutil.Process]) -> Iterator[None]:
    with ExitStack() as exit_stack:
        for process in processes:
            process.suspend()
            exit_stack.callback(_resume_process, process)
        yield


def _resume_process(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.resume()
