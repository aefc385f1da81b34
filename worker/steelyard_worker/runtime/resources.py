"""The devices and CPU threads of a worker, and how much of them each job gets."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from steelyard.errors import InvalidArgumentError
from steelyard_store.jobs.queues import HEAVY_QUEUE, HEAVY_ROLE

CPU = torch.device("cpu")
# On the small matrices of a shorter job, more threads cost more time than they save.
MIN_PARALLEL_JOB_SECONDS = 1.0
CPU_QUOTA_PATH = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class WorkerResources:
    """The device of heavy jobs, that of the jobs that people wait for, and the CPU threads."""

    heavy_device: torch.device = CPU
    question_device: torch.device = CPU
    thread_count: int = 1

    @classmethod
    def from_settings(cls, device_setting: str, role: str, process_count: int = 1) -> Self:
        """Return the resources of one of `process_count` processes, for `--device`.

        `auto` uses a GPU only for heavy jobs, because the matrices of a query are small.
        """
        may_use_gpu = device_setting == "cuda" or (device_setting == "auto" and role == HEAVY_ROLE)
        device = torch.device("cuda") if may_use_gpu and torch.cuda.is_available() else CPU
        if device_setting == "cuda" and device == CPU:
            raise InvalidArgumentError(
                "--device is cuda, but PyTorch finds no CUDA device. Use --device auto or cpu."
            )
        thread_count = torch.get_num_threads()
        if "OMP_NUM_THREADS" not in os.environ:
            thread_count = max(min(thread_count, count_usable_cpus()) // process_count, 1)
        return cls(device, device if device_setting == "cuda" else CPU, thread_count)

    def select_device(self, queue: str) -> torch.device:
        """Return the fastest device that a job of `queue` may use."""
        return self.heavy_device if queue == HEAVY_QUEUE else self.question_device

    def select_thread_count(self, queue: str, estimated_seconds: float) -> int:
        """Return a job's CPU threads. One thread gives the same queries on every machine."""
        is_parallel = queue == HEAVY_QUEUE and estimated_seconds >= MIN_PARALLEL_JOB_SECONDS
        return self.thread_count if is_parallel else 1


def count_usable_cpus() -> int:
    """Return the CPUs that the process may use, given its affinity and its container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cpu_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # Without a limit, the quota is "max".
        quota, period = map(int, CPU_QUOTA_PATH.read_text(encoding="ascii").split())
        return min(cpu_count, math.ceil(quota / period))
    return cpu_count
