"""Running a subprocess whose descendants end with it, and with the runner."""

import atexit
import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from steelyard.environment import TOKEN_VARIABLE
from steelyard.simulators.context import RunContext
from steelyard.simulators.errors import BrokenSimulatorError, RunFailedError, TransientRunError

if sys.platform == "win32":
    from steelyard.simulators.windows_processes import ProcessTree
else:
    from steelyard.simulators.posix_processes import ProcessTree

# On Windows, Ctrl-C cannot interrupt a wait for a process.
WAIT_INTERVAL_SECONDS = 0.2

_active_trees: set[ProcessTree] = set()


def run_process(
    arguments: Sequence[str],
    context: RunContext,
    timeout: float | None,
    stdin: IO[bytes] | int,
    stdout: IO[bytes] | int,
    stderr: IO[bytes] | int,
    working_directory: Path | None = None,
) -> int:
    """Run a program for the run `context`, without a shell, and return its exit status.

    Raises:
        BrokenSimulatorError: The program cannot start.
        TransientRunError: Another process terminated it.
        RunFailedError: It exceeded `timeout` seconds.
    """
    environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    environment |= {
        "STEELYARD_RUN_ID": context.run_id,
        "STEELYARD_ATTEMPT": str(context.attempt),
        "STEELYARD_OUTPUT_DIRECTORY": str(context.output_directory),
    }
    try:
        tree = ProcessTree(arguments, environment, working_directory, (stdin, stdout, stderr))
    except OSError as error:
        raise BrokenSimulatorError(f'Cannot start "{arguments[0]}": {error}') from None
    with closing(tree):
        _active_trees.add(tree)
        try:
            status = _wait_for_exit(tree.process, math.inf if timeout is None else timeout)
        finally:
            _active_trees.discard(tree)
    if status in tree.EXTERNAL_KILL_STATUSES:
        raise TransientRunError(f"A run was terminated externally, with status {status}.")
    return status


@atexit.register
def kill_active_processes() -> None:
    """Kill the processes of all unfinished runs. Those runs count as interrupted."""
    for tree in list(_active_trees):
        tree.kill_processes()


def read_tail(file: IO[bytes], byte_count: int) -> str:
    """Return the last `byte_count` bytes of a program's output as text."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(max(0, file_size - byte_count))
    return file.read().decode("utf-8-sig", errors="replace").strip()


def _wait_for_exit(process: "subprocess.Popen[bytes]", timeout: float) -> int:
    deadline = time.monotonic() + timeout
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(min(remaining_seconds, WAIT_INTERVAL_SECONDS))
    raise RunFailedError.from_timeout(timeout)
