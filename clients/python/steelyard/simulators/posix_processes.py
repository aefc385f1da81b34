"""A process tree on POSIX: a session, and a watchdog that kills it if the runner dies.

The watchdog runs this file as a script, so it imports nothing from its package.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

# Reads the session id. If its input then ends without a second line, the runner has died.
WATCHDOG_SCRIPT = 'read -r session_id && { read -r _ || exec "$@" "$session_id"; }'
# SIGHUP, SIGINT, SIGKILL and SIGTERM are sent by other processes. Any other signal is a crash.
EXTERNAL_SIGNALS = (1, 2, 9, 15)


class ProcessTree:
    """A started program and its descendants. `close` kills those that remain."""

    # A wrapper shell exits with 128 plus the signal that killed its child.
    EXTERNAL_KILL_STATUSES = frozenset(
        status for number in EXTERNAL_SIGNALS for status in (-number, 128 + number)
    )

    def __init__(
        self,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        working_directory: Path | None,
        streams: Sequence[IO[bytes] | int],
    ) -> None:
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG_SCRIPT, "watchdog", sys.executable, "-P", __file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        stdin, stdout, stderr = streams
        try:
            self.process = subprocess.Popen(
                arguments,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=working_directory,
                env=environment,
                start_new_session=True,
            )
        except BaseException:
            self._watchdog.communicate()
            raise
        assert self._watchdog.stdin is not None
        self._watchdog.stdin.write(b"%d\n" % self.process.pid)

    def kill_processes(self) -> None:
        """Kill the program and its descendants."""
        kill_session(self.process.pid)

    def close(self) -> None:
        """Kill the remaining processes, and stop the watchdog."""
        self.kill_processes()
        self.process.wait()
        self._watchdog.communicate(b"\n")


def kill_session(session_id: int) -> None:
    """Kill the processes of a session, and their descendants that have left it.

    Killing the process group is not enough: `timeout` and `mpirun` create groups of their own.
    """
    processes = set()
    for process_id in psutil.pids():
        with suppress(OSError, psutil.Error):
            if process_id > 0 and os.getsid(process_id) == session_id:
                member = psutil.Process(process_id)
                if member not in processes:
                    processes.update([member, *member.children(recursive=True)])
    if processes:
        with suppress(OSError):  # This includes children that were forked during the scan.
            os.killpg(session_id, signal.SIGKILL)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    kill_session(int(sys.argv[1]))
