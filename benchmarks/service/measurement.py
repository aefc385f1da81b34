"""Measure wall-clock time, and peak resident memory from Linux's /proc."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Measurement:
    """The duration of a step, and peak memory: of the largest service process, of all service
    processes summed, and of the largest client process."""

    seconds: float
    largest_process_mb: float
    service_mb: float
    client_mb: float


def measure_operation(
    operation: Callable[[], object],
    list_service_processes: Callable[[], list[psutil.Process]],
    client_processes: Sequence[psutil.Process] = (),
    repeat_count: int = 1,
    setup: Callable[[], object] = lambda: None,
) -> Measurement:
    """Return the median duration of `operation`, and the peak memory during all repetitions.

    `setup` runs, untimed, before each repetition. `operation` may start or stop service processes.
    """
    for process in [*list_service_processes(), *client_processes]:
        with suppress(FileNotFoundError, ProcessLookupError):
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Resets VmHWM; see proc(5).
    durations = []
    for _ in range(repeat_count):
        setup()
        start_time = time.perf_counter()
        operation()
        durations.append(time.perf_counter() - start_time)
    service_peaks = list(map(_read_peak_mb, list_service_processes()))
    client_peak = max(map(_read_peak_mb, client_processes), default=0)
    return Measurement(
        statistics.median(durations), max(service_peaks, default=0), sum(service_peaks), client_peak
    )


def list_process_tree(parents: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Return the running processes among `parents`, and all of their descendants."""
    running = [parent for parent in parents if parent.is_running()]
    return running + [child for parent in running for child in parent.children(recursive=True)]


def _read_peak_mb(process: psutil.Process) -> float:
    """Return the peak resident set size, or 0 if the process has exited."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if match := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(match[1]) / 1024
    return 0
