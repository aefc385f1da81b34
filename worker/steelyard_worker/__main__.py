"""The entry point of a worker process, which `steelyard up` and `steelyard worker` start."""

import os
import sys
import threading

from steelyard.errors import Error
from steelyard_store.runtime.launch import (
    STATUS_READY,
    WorkerLaunchConfig,
    report_startup_status,
    wait_for_parent_exit,
)
from steelyard_store.runtime.logs import configure_logging


def _exit_with_parent_process() -> None:
    # An interrupted job is not lost: its lease expires, and another worker claims it.
    wait_for_parent_exit()
    os._exit(0)


def _run_sqlite_worker(config: WorkerLaunchConfig) -> None:
    # Imported here because it loads torch, which the Celery parent process does not need.
    from steelyard_worker.runtime.process import create_worker, start_other_roles

    try:
        worker = create_worker(config)
        if config.serves_all_roles:
            start_other_roles(config)
    except Error as error:
        sys.exit(str(error))
    report_startup_status(STATUS_READY)
    worker.serve_forever()


def main() -> None:
    """Run a Celery worker if a Redis URL is configured, and otherwise a worker on SQLite."""
    threading.Thread(target=_exit_with_parent_process, daemon=True).start()
    # By default idle OpenMP threads spin, which takes cores from the other workers.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # PyTorch would send some CUDA operations to Triton, which needs a C compiler and a cache.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    config = WorkerLaunchConfig.from_environment()
    configure_logging(config.log_format, config.log_level)
    if config.redis_url:
        from steelyard_worker.runtime.celery_worker import run_celery_worker

        run_celery_worker()
    else:
        _run_sqlite_worker(config)


if __name__ == "__main__":
    main()
