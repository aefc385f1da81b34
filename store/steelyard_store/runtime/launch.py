"""The protocol between a worker process and the process that launches it."""

import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

LAUNCH_VARIABLE = "STEELYARD_WORKER_LAUNCH"
STATUS_READY = "ready"
STATUS_FAILED = "failed"
PARENT_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class WorkerLaunchConfig:
    """A worker's settings. Without `redis_url`, it uses the SQLite store in `data_directory`.

    They are passed in the environment, which keeps the Redis password off the command line.
    With `serves_all_roles`, a worker on SQLite also serves the other roles, in threads.
    """

    role: str
    redis_url: str | None
    data_directory: Path
    device: str = "auto"
    concurrency: int = 1
    log_format: str = "text"
    log_level: str = "warning"
    serves_all_roles: bool = False

    @classmethod
    def from_environment(cls) -> Self:
        """Return the settings that the launching process passed to this one."""
        fields = json.loads(os.environ[LAUNCH_VARIABLE])
        return cls(**fields | {"data_directory": Path(fields["data_directory"])})

    def to_environment(self) -> dict[str, str]:
        """Return the environment variables that `from_environment` reads."""
        return {LAUNCH_VARIABLE: json.dumps(asdict(self), default=str)}


def report_startup_status(status: str) -> None:
    """Write the line that the launching process waits for on standard output."""
    # Celery replaces `sys.stdout` with a logger.
    print(status, file=sys.__stdout__, flush=True)


def wait_for_parent_exit() -> None:
    """Block until standard input closes: the parent holds that pipe open, however it exits."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        # A pending read holds a lock on the pipe. NumPy's and torch's libraries query standard
        # input while they load, and would wait for that lock forever.
        with suppress(OSError):
            while True:
                _winapi.PeekNamedPipe(msvcrt.get_osfhandle(0))
                time.sleep(PARENT_POLL_SECONDS)
    else:
        while os.read(0, 1024):
            pass
