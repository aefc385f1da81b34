"""A process tree on Windows: a job object, which the system terminates if the runner dies."""

import ctypes
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from ctypes import wintypes
from pathlib import Path
from typing import IO

import psutil

assert sys.platform == "win32"

CREATE_SUSPENDED = 0x4
JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9
PROCESS_SET_QUOTA_AND_TERMINATE = 0x101
STATUS_CONTROL_C_EXIT = 0xC000013A
DBG_TERMINATE_PROCESS = 0x40010004
BATCH_SUFFIXES = (".cmd", ".bat")

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = _kernel32.OpenProcess.restype = wintypes.HANDLE


class _BasicLimits(ctypes.Structure):
    """JOBOBJECT_BASIC_LIMIT_INFORMATION."""

    _fields_ = (
        ("user_time_limits", ctypes.c_int64 * 2),
        ("limit_flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling_classes", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("basic_limits", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits_and_peaks", ctypes.c_size_t * 4),
    )


class ProcessTree:
    """A started program and its descendants. `close` kills those that remain."""

    # The second is the status of a process that a logoff or a shutdown terminated.
    EXTERNAL_KILL_STATUSES = frozenset({STATUS_CONTROL_C_EXIT, DBG_TERMINATE_PROCESS})

    def __init__(
        self,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        working_directory: Path | None,
        streams: Sequence[IO[bytes] | int],
    ) -> None:
        stdin, stdout, stderr = streams
        # The program starts suspended, so that it cannot create a child outside the job. In its own
        # process group it ignores Ctrl-C, which would otherwise be reported as a failed run.
        self.process = subprocess.Popen(
            _build_command_line(arguments),
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=working_directory,
            env=environment,
            creationflags=CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
        )
        try:
            self._job = _create_job(self.process.pid)
            psutil.Process(self.process.pid).resume()
        except BaseException:
            self.process.kill()
            raise

    def kill_processes(self) -> None:
        """Kill the program and its descendants."""
        _kernel32.TerminateJobObject(self._job, wintypes.UINT(STATUS_CONTROL_C_EXIT))

    def close(self) -> None:
        """Kill the remaining processes, and release the job."""
        self.kill_processes()
        self.process.wait()
        _kernel32.CloseHandle(self._job)


def _create_job(process_id: int) -> wintypes.HANDLE:
    """Return a job that contains the process, and is terminated when its handle is closed."""
    job = wintypes.HANDLE(_require_success(_kernel32.CreateJobObjectW(None, None)))
    limits = _ExtendedLimits(_BasicLimits(limit_flags=JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE))
    _require_success(
        _kernel32.SetInformationJobObject(
            job, JOB_OBJECT_EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
        )
    )
    process = wintypes.HANDLE(
        _require_success(_kernel32.OpenProcess(PROCESS_SET_QUOTA_AND_TERMINATE, False, process_id))
    )
    try:
        _require_success(_kernel32.AssignProcessToJobObject(job, process))
    finally:
        _kernel32.CloseHandle(process)
    return job


def _require_success(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _build_command_line(arguments: Sequence[str]) -> str:
    """CreateProcess appends only ".exe" to a name, and passes a batch file's line to cmd.exe."""
    program = Path(shutil.which(arguments[0]) or arguments[0]).absolute()
    if program.suffix.lower() not in BATCH_SUFFIXES:
        return subprocess.list2cmdline([program, *arguments[1:]])
    command = " ".join(map(_quote_batch_argument, [str(program), *arguments[1:]]))
    return f'"{shutil.which("cmd.exe")}" /d /v:off /s /c "{command}"'


def _quote_batch_argument(argument: str) -> str:
    """Inside quotes, cmd.exe interprets only line breaks and %, which have no escape."""
    if re.search(r"[\r\n%]", argument):
        raise OSError(f"a batch file cannot receive a line break or %, got {argument!r}")
    if re.fullmatch(r"[\w./\\:+@-]+", argument):
        return argument
    return '"' + argument.replace('"', '""') + '"'
