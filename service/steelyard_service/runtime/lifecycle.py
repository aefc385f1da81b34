"""Composition of the store, the workers and the API server into a running service."""

import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from steelyard_service.runtime.config import (
    ListenerConfig,
    LoggingConfig,
    StorageConfig,
    WorkerConfig,
)
from steelyard_service.runtime.worker_processes import run_worker_processes
from steelyard_store.backends import open_store
from steelyard_store.backends.contract import Store
from steelyard_store.jobs.queues import QUESTIONS_ROLE, QUEUES_BY_ROLE
from steelyard_store.runtime.launch import WorkerLaunchConfig
from steelyard_store.runtime.logs import configure_logging

if TYPE_CHECKING:
    from steelyard_service.runtime.api_server import ApiServer

DELETION_ATTEMPTS = 10
DELETION_RETRY_SECONDS = 0.2


@contextmanager
def run_workers(
    storage: StorageConfig,
    workers: WorkerConfig,
    logging: LoggingConfig,
    during_startup: Callable[[], object] = lambda: None,
) -> Iterator[Store]:
    """Open the store, start the workers, and yield the store once they are ready."""
    configure_logging(logging.log_format, logging.log_level)
    redis_url, data_directory = storage.redis_url, storage.data_directory
    # With Redis, one Celery parent per role starts `concurrency` children itself.
    processes_per_role = 1 if redis_url else workers.concurrency
    options = (workers.device, workers.concurrency, logging.log_format, logging.log_level)
    launch_configs = [
        WorkerLaunchConfig(role, redis_url, data_directory, *options, workers.serves_all_roles)
        for role in workers.roles
        for _ in range(processes_per_role)
    ]
    store = open_store(redis_url, data_directory, check_durability=not storage.trust_redis)
    with closing(store), run_worker_processes(launch_configs, during_startup):
        yield store


@contextmanager
def run_service(
    storage: StorageConfig, listener: ListenerConfig, workers: WorkerConfig, logging: LoggingConfig
) -> Iterator["ApiServer"]:
    """Run workers and an API server, which listens only once the workers are ready."""
    # This slow import overlaps with the startup of the workers.
    import_api_server = partial(import_module, "steelyard_service.runtime.api_server")
    with run_workers(storage, workers, logging, import_api_server) as store:
        from steelyard_service.runtime.api_server import run_api_server

        with run_api_server(store, storage, listener) as api_server:
            yield api_server


def run_local_service(
    data_directory: Path, has_one_worker: bool = False
) -> AbstractContextManager["ApiServer"]:
    """Run a service for one client on free ports, and on the same HTTP port as the last time.

    One worker process for all roles starts sooner, but its heavy jobs slow down its queries.
    """
    roles = (QUESTIONS_ROLE,) if has_one_worker else tuple(QUEUES_BY_ROLE)
    workers = WorkerConfig(roles, serves_all_roles=has_one_worker)
    listener = ListenerConfig(reuses_http_port=True)
    storage = StorageConfig(data_directory)
    return run_service(storage, listener, workers, LoggingConfig())


@contextmanager
def create_temporary_data_directory() -> Iterator[Path]:
    """Yield a new directory, and delete it afterwards."""
    directory = Path(tempfile.mkdtemp(prefix="steelyard-"))
    try:
        yield directory
    finally:
        # On Windows, a killed worker can hold the database open for a moment.
        for _ in range(DELETION_ATTEMPTS):
            shutil.rmtree(directory, ignore_errors=True)
            if not directory.exists():
                break
            time.sleep(DELETION_RETRY_SECONDS)


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Leave the block without an error on Ctrl-C, SIGTERM or, on Windows, Ctrl-Break."""
    for name in ("SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def wait_for_interrupt() -> None:
    while True:
        time.sleep(1)  # On Windows, the handler of Ctrl-Break runs only when the sleep ends.
