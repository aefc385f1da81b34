"""Process-level setup of a worker: its store, resources and scheduling priority."""

import os
import sys
import threading
from importlib import import_module

from steelyard_store.backends import open_store
from steelyard_store.backends.contract import Job
from steelyard_store.jobs.queues import HEAVY_ROLE, QUEUES_BY_ROLE, get_worker_role
from steelyard_store.runtime.launch import WorkerLaunchConfig
from steelyard_worker.runtime.resources import WorkerResources
from steelyard_worker.runtime.worker import Worker

HEAVY_NICE_INCREMENT = 5
# A thread that waits for the interpreter lock, as it does after each torch call, gets it this soon.
THREAD_SWITCH_SECONDS = 0.0005


def create_worker(config: WorkerLaunchConfig) -> Worker:
    """Configure this process for `config.role`, open the store and return the worker."""
    store = open_store(config.redis_url, config.data_directory)
    resources = WorkerResources.from_settings(config.device, config.role, config.concurrency)
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    if config.role == HEAVY_ROLE:
        if hasattr(os, "nice"):
            os.nice(HEAVY_NICE_INCREMENT)
        # The first proposal would otherwise wait for this slow import.
        threading.Thread(target=import_module, args=["scipy.optimize"], daemon=True).start()
    if not config.redis_url:
        return Worker(store, config.role, resources)
    from steelyard_store.runtime.notifier import WorkerNotifier  # Only Redis needs Celery.

    notifier = WorkerNotifier(config.redis_url)

    def notify_other_role(job: Job) -> None:
        if (role := get_worker_role(job.queue)) != config.role:
            notifier.notify_role(role)

    return Worker(store, config.role, resources, notify_other_role)


def start_other_roles(config: WorkerLaunchConfig) -> None:
    """Serve the roles other than `config.role` in threads, which saves loading torch again."""
    for role in QUEUES_BY_ROLE.keys() - {config.role}:
        store = open_store(config.redis_url, config.data_directory)
        worker = Worker(store, role, WorkerResources.from_settings(config.device, role))
        threading.Thread(target=worker.serve_forever, name=role, daemon=True).start()
