"""The metrics of this process. Each heartbeat flushes them to the store."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from steelyard_store.runtime.metrics import PHASE_SECONDS_METRIC, MetricsBuffer

METRICS = MetricsBuffer()


@contextmanager
def measure_phase(phase: Literal["fit", "acquisition"], device: torch.device) -> Iterator[None]:
    """Record the duration of the block, including the CUDA kernels that it launched."""
    start_time = time.perf_counter()
    yield
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    seconds = time.perf_counter() - start_time
    METRICS.observe_duration(PHASE_SECONDS_METRIC, seconds, phase=phase, device=device.type)
