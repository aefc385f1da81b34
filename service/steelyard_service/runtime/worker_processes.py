"""Supervision of worker subprocesses: they restart when they die, and exit with their parent."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue

from steelyard.environment import TOKEN_VARIABLE
from steelyard.errors import FailedPreconditionError
from steelyard_store.runtime.launch import STATUS_FAILED, STATUS_READY, WorkerLaunchConfig

logger = logging.getLogger(__name__)

RESTART_DELAY_SECONDS = 0.5
# The first import of torch can take minutes on a network drive or under a virus scanner.
STARTUP_TIMEOUT_SECONDS = 300
# On Windows, Ctrl-C does not interrupt a wait on a lock, so waits are divided into short ones.
STATUS_POLL_SECONDS = 0.25


class WorkerProcess:
    """One `python -m steelyard_worker` process.

    Its configuration is passed in the environment, because the Redis URL can hold a password and
    other users can read a command line.
    """

    def __init__(self, launch_config: WorkerLaunchConfig) -> None:
        self._launch_config = launch_config
        self._stop_event = threading.Event()
        self._statuses: SimpleQueue[str] = SimpleQueue()
        self._process = self._spawn_process()

    def wait_until_ready(self) -> None:
        """Wait for the startup status, and then begin to restart the process when it exits."""
        role = self._launch_config.role
        for _ in range(round(STARTUP_TIMEOUT_SECONDS / STATUS_POLL_SECONDS)):
            try:
                status = self._statuses.get(timeout=STATUS_POLL_SECONDS)
            except Empty:
                continue
            if status == STATUS_FAILED:
                raise FailedPreconditionError(f"The {role} worker could not start.")
            threading.Thread(target=self._restart_on_exit, name="supervisor", daemon=True).start()
            return
        raise FailedPreconditionError(
            f"The {role} worker did not start within {STARTUP_TIMEOUT_SECONDS} s. Check that "
            f'`{sys.executable} -c "import torch"` finishes, and that the store is reachable.'
        )

    def kill_process(self) -> None:
        """Stop without a grace period: an interrupted job runs again when its lease expires."""
        self._stop_event.set()
        self._process.kill()
        self._process.wait()
        # In a virtual environment on Windows, the killed process is only the interpreter's parent.
        assert self._process.stdin
        self._process.stdin.close()

    def _spawn_process(self) -> "subprocess.Popen[bytes]":
        environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
        process = subprocess.Popen(
            # -P keeps files in the working directory from shadowing modules.
            [sys.executable, "-P", "-m", "steelyard_worker"],
            stdin=subprocess.PIPE,  # The worker exits when this pipe closes.
            stdout=subprocess.PIPE,
            env=environment | self._launch_config.to_environment(),
            # Only the parent receives Ctrl-C: the first option is POSIX's, the second Windows'.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        threading.Thread(target=self._read_output, args=[process], daemon=True).start()
        return process

    def _read_output(self, process: "subprocess.Popen[bytes]") -> None:
        """Collect statuses, and log other lines. An unread pipe would block a worker's `print`."""
        assert process.stdout
        with process.stdout:
            for raw_line in process.stdout:
                line = raw_line.decode(errors="replace").strip()
                if line in (STATUS_READY, STATUS_FAILED):
                    self._statuses.put(line)
                else:
                    logger.info("The %s worker printed: %s", self._launch_config.role, line)
        self._statuses.put(STATUS_FAILED)

    def _restart_on_exit(self) -> None:
        role = self._launch_config.role
        while True:
            exit_status = self._process.wait()
            if self._stop_event.wait(RESTART_DELAY_SECONDS):
                return
            logger.warning("The %s worker exited with status %s; restarting it", role, exit_status)
            self._process = self._spawn_process()


@contextmanager
def run_worker_processes(
    launch_configs: Sequence[WorkerLaunchConfig], during_startup: Callable[[], object]
) -> Iterator[None]:
    """Enter once all workers are ready. `during_startup` runs while they import their modules."""
    processes = [WorkerProcess(launch_config) for launch_config in launch_configs]
    try:
        during_startup()
        for process in processes:
            process.wait_until_ready()
        yield
    finally:
        for process in processes:
            process.kill_process()
