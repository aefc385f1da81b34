"""The Prometheus metrics. No label identifies a session, a person or a token."""

from collections.abc import Iterator, Sequence
from itertools import product

from google.protobuf.message import Message
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from steelyard.errors import UnavailableError
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.service_pb2 import LeaseEvaluationsResponse
from steelyard_service.rpc.registry import RPCS
from steelyard_store.backends.contract import Store
from steelyard_store.jobs.queues import QUEUES_BY_ROLE
from steelyard_store.runtime import metrics as worker_metrics
from steelyard_store.v1.log_pb2 import Event

CALL_SECONDS_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25)
STORE_UP_METRIC = ("steelyard_store_up", "Whether the store is reachable.")
# The name, help text and type of each metric that workers accumulate in the store.
WORKER_METRICS = (
    (worker_metrics.JOBS_METRIC, "Job attempts, by outcome.", "counter"),
    (worker_metrics.JOB_SECONDS_METRIC, "Duration of completed jobs.", "histogram"),
    (worker_metrics.PHASE_SECONDS_METRIC, "Duration of fits and acquisitions.", "histogram"),
    (worker_metrics.GPU_FALLBACKS_METRIC, "Jobs that ran out of GPU memory.", "counter"),
)


class ServerMetrics:
    """The counters of one API server, and the shared metrics that it reads at each scrape."""

    def __init__(self, store: Store) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_StoreCollector(store))
        ProcessCollector("steelyard", registry=self.registry)
        self._calls = self._create_counter("calls", "Calls, by outcome.", "method", "reason")
        self._answers = self._create_counter("answers", "Answers, by next query's source.", "next")
        self._leases = self._create_counter("leases", "Leases granted to simulators.")
        self._evaluations = self._create_counter("evaluations", "Simulator results.", "outcome")
        self._call_seconds = Histogram(
            "steelyard_call_seconds",
            "Duration of calls, including long polls.",
            ["method"],
            buckets=CALL_SECONDS_BUCKETS,
            registry=self.registry,
        )
        # Prometheus computes no increase for a series whose first sample is above zero.
        for method_name, reason in product(
            RPCS, ("INTERNAL", "RESOURCE_EXHAUSTED", "QUOTA_EXCEEDED")
        ):
            self._calls.labels(method_name, reason)
        for label in ("prepared", "computed"):
            self._answers.labels(label)
        for label in ("succeeded", "failed"):
            self._evaluations.labels(label)

    def record_call(self, method_name: str, reason: str, seconds: float) -> None:
        self._calls.labels(method_name, reason).inc()
        self._call_seconds.labels(method_name).observe(seconds)

    def record_response(self, response: Message) -> None:
        if isinstance(response, LeaseEvaluationsResponse):
            self._leases.inc(len(response.leases))

    def record_events(self, events: Sequence[Event]) -> None:
        """Count the answers and results among the events of one commit."""
        for event in events:
            if event.HasField("answered"):
                is_prefetched = events[-1].HasField("asked")
                self._answers.labels("prepared" if is_prefetched else "computed").inc()
            elif event.HasField("batch_evaluated"):
                batch = event.batch_evaluated
                self._evaluations.labels("succeeded").inc(batch.count - batch.failed)
                self._evaluations.labels("failed").inc(batch.failed)
            elif event.evaluated.state == Evaluation.STATE_SUCCEEDED:
                self._evaluations.labels("succeeded").inc()
            elif event.evaluated.state == Evaluation.STATE_FAILED:
                self._evaluations.labels("failed").inc()

    def _create_counter(self, name: str, help_text: str, *labels: str) -> Counter:
        return Counter(f"steelyard_{name}", help_text, labels, registry=self.registry)


def create_store_down_registry() -> CollectorRegistry:
    """Return a registry that holds only `steelyard_store_up 0`."""
    registry = CollectorRegistry()
    Gauge(*STORE_UP_METRIC, registry=registry)
    return registry


class _StoreCollector(Collector):
    """All API servers report the same values, so queries must aggregate with `max`, not `sum`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            metrics = [*self._collect_queue_metrics(), *self._collect_worker_metrics()]
        except UnavailableError:
            yield GaugeMetricFamily(*STORE_UP_METRIC, 0)
        else:
            yield GaugeMetricFamily(*STORE_UP_METRIC, 1)
            yield from metrics

    def _collect_queue_metrics(self) -> list[Metric]:
        job_counts = _create_gauge("jobs_due", "Jobs that wait for a worker.", "queue")
        oldest_ages = _create_gauge("oldest_due_job_seconds", "Age of the oldest due job.", "queue")
        worker_counts = _create_gauge("workers", "Live worker processes.", "role")
        for role, queues in QUEUES_BY_ROLE.items():
            worker_counts.add_metric([role], self._store.count_live_workers(role))
            for queue in queues:
                backlog = self._store.get_backlog(queue)
                job_counts.add_metric([queue], backlog.job_count)
                oldest_ages.add_metric([queue], backlog.oldest_age_seconds)
        return [job_counts, oldest_ages, worker_counts]

    def _collect_worker_metrics(self) -> list[Metric]:
        families = {name: Metric(name, help_text, kind) for name, help_text, kind in WORKER_METRICS}
        for sample_name, labels, value in worker_metrics.read_metric_samples(self._store):
            # A sample's name is its family's name plus a suffix such as `_total` or `_bucket`.
            if family := families.get(sample_name.rpartition("_")[0]):
                family.add_sample(sample_name, labels, value)
        return list(families.values())


def _create_gauge(name: str, help_text: str, label: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"steelyard_{name}", help_text, labels=[label])
