"""The Celery worker: a parent process receives notifications, and its children run the jobs."""

import logging
import os
import sys
import threading
import time
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any

from celery import signals
from celery.worker.consumer.consumer import Consumer
from celery.worker.state import maybe_shutdown
from kombu.exceptions import OperationalError

from steelyard.errors import Error, UnavailableError
from steelyard_store.runtime import broker, launch
from steelyard_store.runtime.logs import configure_logging

if TYPE_CHECKING:
    from steelyard_worker.runtime.worker import Worker

logger = logging.getLogger(__name__)

# A task starts no job after the first limit, so the second limit applies to a single job.
MAX_CLAIMING_SECONDS = 30
TASK_TIME_LIMIT_SECONDS = 3600
RECONNECT_DELAY_SECONDS = 0.5

config = launch.WorkerLaunchConfig.from_environment()
assert config.redis_url, "A Celery worker requires redis_url in its launch configuration."
app = broker.create_celery_app(config.redis_url)
app.conf.update(
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_channel_error_retry=True,
    imports=[__name__],
    task_time_limit=TASK_TIME_LIMIT_SECONDS,
    worker_cancel_long_running_tasks_on_connection_loss=True,
    worker_consumer=f"{__name__}:FixedDelayConsumer",
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_pool_start_method="spawn",  # CUDA cannot fork.
    worker_prefetch_multiplier=1,
    worker_proc_alive_timeout=60,
    worker_redirect_stdouts=False,
)


class FixedDelayConsumer(Consumer):
    """Reconnects after a fixed delay. Celery's backoff grows to 30 s and is not configurable."""

    def ensure_connected(self, conn: Any) -> Any:
        """Return the broker connection once it is established."""
        while True:
            try:
                return conn.ensure_connection(max_retries=0)
            except OperationalError:
                maybe_shutdown()
                time.sleep(RECONNECT_DELAY_SECONDS)


@cache
def _get_worker() -> "Worker":
    from steelyard_worker.runtime.process import create_worker  # Only child processes load torch.

    return create_worker(config)


@signals.setup_logging.connect
def _configure_celery_logging(**_: object) -> None:
    configure_logging(config.log_format, config.log_level)


@signals.worker_process_init.connect
def _initialize_child_process(**_: object) -> None:
    while True:
        try:
            worker = _get_worker()
        except UnavailableError as error:
            logger.warning("%s", error)
            time.sleep(RECONNECT_DELAY_SECONDS)
        except Error as error:
            # Celery would restart the child indefinitely, so the launcher must stop the worker.
            logger.error("%s", error)
            launch.report_startup_status(launch.STATUS_FAILED)
            os._exit(1)
        else:
            # Polling finds the jobs whose notification was lost, even if the broker is unusable.
            threading.Thread(target=worker.serve_forever, args=[False], daemon=True).start()
            launch.report_startup_status(launch.STATUS_READY)
            return


@app.task(name=broker.TASK_NAME)
def handle_notification() -> None:
    """Run the due jobs. A notification names no job, because the store is the source of truth."""
    _get_worker().run_due_jobs(MAX_CLAIMING_SECONDS)


def run_celery_worker() -> None:
    """Consume the notifications for the configured role until the process exits."""
    # This process always exits without cleanup. Billiard's tracker then removes the pool's
    # semaphores, as intended, but would report them as leaked.
    sys.warnoptions.append("ignore:semaphore_tracker")
    # Celery warns root about pickled messages, which this application does not accept.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    app.worker_main(
        [
            "--quiet",
            "worker",
            "--pool=prefork",
            f"--concurrency={config.concurrency}",
            f"--queues={broker.get_celery_queue_name(config.role)}",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )
