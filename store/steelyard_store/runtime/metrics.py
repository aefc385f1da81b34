"""Worker metrics, which accumulate in the store and are exported by any API server.

They therefore outlive the worker process, and no worker needs a port or a shared directory.
"""

import json
import math
import threading
from collections import defaultdict
from typing import NamedTuple

from steelyard_store.backends.contract import Store

BUCKET_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 1800.0)

JOBS_METRIC = "steelyard_jobs"
JOB_SECONDS_METRIC = "steelyard_job_seconds"
PHASE_SECONDS_METRIC = "steelyard_phase_seconds"
GPU_FALLBACKS_METRIC = "steelyard_gpu_fallbacks"


class MetricsBuffer:
    """The increments that one process has recorded since its last flush. Thread-safe."""

    def __init__(self) -> None:
        self._increments: dict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    def increment_counter(self, metric: str, amount: float = 1, **labels: str) -> None:
        """Add `amount` to the Prometheus counter `metric`."""
        self._add_increments({_format_series_key(f"{metric}_total", labels): amount})

    def observe_duration(self, metric: str, seconds: float, **labels: str) -> None:
        """Add one observation to the Prometheus histogram `metric`."""
        increments = {
            _format_series_key(f"{metric}_sum", labels): seconds,
            _format_series_key(f"{metric}_count", labels): 1,
        }
        for bound in (*BUCKET_BOUNDS, math.inf):
            labels["le"] = "+Inf" if math.isinf(bound) else str(bound)
            increments[_format_series_key(f"{metric}_bucket", labels)] = int(seconds <= bound)
        self._add_increments(increments)

    def flush_to_store(self, store: Store) -> None:
        """Write and clear the increments. A failed write is not retried: it may have applied."""
        with self._lock:
            increments, self._increments = self._increments, defaultdict(float)
        if increments:
            store.increment_counters(increments)

    def _add_increments(self, increments: dict[str, float]) -> None:
        with self._lock:
            for key, amount in increments.items():
                self._increments[key] += amount


class MetricSample(NamedTuple):
    """One line of the Prometheus exposition format."""

    name: str
    labels: dict[str, str]
    value: float


def read_metric_samples(store: Store) -> list[MetricSample]:
    """Return all samples, grouped by series and with ascending buckets, as Prometheus requires."""

    def get_sort_key(sample: MetricSample) -> tuple[str, str, float]:
        series = _format_series_key("", sample.labels | {"le": ""})
        return series, sample.name, float(sample.labels.get("le", 0))

    counters = ((json.loads(key), value) for key, value in store.read_counters().items())
    samples = (MetricSample(name, labels, value) for (name, labels), value in counters)
    return sorted(samples, key=get_sort_key)


def _format_series_key(name: str, labels: dict[str, str]) -> str:
    return json.dumps([name, labels], sort_keys=True)
