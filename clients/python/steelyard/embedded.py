"""A service in a subprocess, for notebooks and scripts. This module imports no server code."""

import json
import os
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from steelyard.client import Client
from steelyard.errors import FailedPreconditionError, UnavailableError, convert_file_errors
from steelyard.types import FilePath

SERVER_PACKAGE = "steelyard_service"
SHUTDOWN_TIMEOUT_SECONDS = 30
MAX_ERROR_LENGTH = 2_000


def start_embedded_service(data_directory: FilePath | None = None) -> Client:
    """Start a service on free loopback ports, and return a client with its owner's token.

    Sessions are kept in `data_directory`; by default, in a temporary one that is deleted with the
    service. The service stops when the client is closed, when the client and all its sessions are
    garbage-collected, or when this process ends in any way.
    """
    if find_spec(SERVER_PACKAGE) is None:
        raise FailedPreconditionError(
            "An embedded service requires the package steelyard, but only steelyard-client is "
            "installed. Install steelyard instead, or connect to a service with Client(address)."
        )
    # A file, because a notebook's standard error has no descriptor, and an unread pipe would block.
    with tempfile.TemporaryFile() as error_file:
        process = _start_process(data_directory, error_file)
        try:
            return _EmbeddedClient(process, _read_endpoint(process, error_file))
        except BaseException:
            _stop_process(process, os.getpid())
            raise


class _EmbeddedClient(Client):
    """A client that owns the process of its service."""

    def __init__(self, process: subprocess.Popen[bytes], endpoint: dict[str, str]) -> None:
        super().__init__(endpoint["address"], endpoint["token"])
        # Sessions refer to the connection, not to the client.
        stop_service = weakref.finalize(self.connection, _stop_process, process, os.getpid())
        self._exit_stack.callback(stop_service)
        if process.stdin and hasattr(os, "register_at_fork"):
            # A forked child's copy of the pipe would keep the service alive.
            os.register_at_fork(after_in_child=process.stdin.close)


def _start_process(
    data_directory: FilePath | None, error_file: IO[bytes]
) -> subprocess.Popen[bytes]:
    """Start the service, which exits at the end of its standard input."""
    # -P keeps the working directory, and with it the user's modules, off the service's path.
    command = [sys.executable, "-P", "-m", f"{SERVER_PACKAGE}.embedded"]
    if data_directory is not None:
        path = Path(data_directory).expanduser().resolve()
        with convert_file_errors("create", path):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        command += ["--data", str(path)]
    # In a process group of its own, the service survives the interruption of a notebook cell.
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=error_file,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _read_endpoint(process: subprocess.Popen[bytes], error_file: IO[bytes]) -> dict[str, str]:
    for line in process.stdout or ():
        # A start-up hook such as sitecustomize may print lines first.
        if line.startswith(b"{"):
            endpoint: dict[str, str] = json.loads(line)
            return endpoint
    exit_status = process.wait()
    error_file.seek(0)
    error_text = error_file.read().decode(errors="replace").strip()[-MAX_ERROR_LENGTH:]
    raise UnavailableError(f"The embedded service exited with status {exit_status}. {error_text}")


def _stop_process(process: subprocess.Popen[bytes], parent_pid: int) -> None:
    if os.getpid() != parent_pid:
        return  # A forked child inherits the finalizer, but does not own the service.
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=SHUTDOWN_TIMEOUT_SECONDS)
    process.kill()
    process.wait()
