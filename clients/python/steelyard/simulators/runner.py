"""The loop behind `run_simulator` and `steelyard simulate`: lease, evaluate, save, report."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

from steelyard.backoff import iterate_retry_delays
from steelyard.cancellation import raise_if_cancelled
from steelyard.connection import LONG_POLL_SECONDS, create_request_id, logger
from steelyard.errors import InvalidArgumentError, ResourceExhaustedError, UnavailableError
from steelyard.simulators.errors import BrokenSimulatorError, TransientRunError
from steelyard.simulators.functions import FunctionEvaluator
from steelyard.simulators.health import HealthConfig, HealthMonitor
from steelyard.simulators.leases import LeaseClient
from steelyard.simulators.outbox import Outbox
from steelyard.v1.evaluation_pb2 import Lease
from steelyard.v1.service_pb2 import LeaseEvaluationsResponse, ReportEvaluationRequest
from steelyard.v1.session_pb2 import Progress

ResponseT = TypeVar("ResponseT")
WaitFunction = Callable[[threading.Event, float], bool]
"""Waits up to a number of seconds for an event, and returns whether it is set."""

DEFAULT_LEASE_SECONDS = 30.0
MAX_RENEWAL_INTERVAL_SECONDS = 6.0
IDLE_POLL_SECONDS = 1.0
IDLE_CHECK_SECONDS = 0.1
SHUTDOWN_GRACE_SECONDS = 1.0
MAX_LOGGED_FAILURES = 20


class SimulatorRunner:
    """Evaluates leases in `parallel` threads, and renews them meanwhile. It can be run once.

    After its first successful call, it retries through outages of any length. The intervals
    between renewals, retries and idle polls all go through `wait`, which serves as its clock.
    """

    def __init__(
        self,
        client: LeaseClient,
        evaluate: FunctionEvaluator,
        parallel: int = 1,
        lease_seconds: float = DEFAULT_LEASE_SECONDS,
        wait: WaitFunction = threading.Event.wait,
        health_config: HealthConfig = HealthConfig(),  # noqa: B008
    ) -> None:
        if parallel < 1:
            raise InvalidArgumentError(f"parallel must be at least 1, got {parallel}.")
        self._client, self._evaluate, self._thread_count = client, evaluate, parallel
        self._lease_seconds = lease_seconds
        self._requeue_lock = threading.Lock()
        self._stop_event = threading.Event()
        self._wait_for_stop = partial(wait, self._stop_event)
        self._monitor = HealthMonitor(client, evaluate, health_config, self._wait_for_stop)
        # A fast simulator's batch is cheaper to repeat than to write to disk.
        has_runs = client.session_kind.has_individual_runs
        self._outbox = Outbox(client.session_id) if has_runs else None
        self._shutdown_grace_seconds = SHUTDOWN_GRACE_SECONDS if has_runs else 0.0
        self._active_leases: dict[str, Lease] = {}
        self._pending_requests: dict[str, threading.Event] = {}
        self._thread_error: BaseException | None = None
        self._show_progress: Callable[[Progress], None] = lambda _: None
        self._failure_count = 0
        self._polls_when_idle = False
        self._last_idle_time = -math.inf
        self._stop_reason: str | None = None

    def run_until_finished(self, show_progress_bar: bool | None = None) -> str | None:
        """Run until no evaluation is left, and return the service's stop reason."""
        # With several threads, the calling thread only waits: a KeyboardInterrupt would abort its
        # lease request, and the lease that the service grants to that request would be lost.
        thread_count = self._thread_count if self._thread_count > 1 else 0
        with self._open_progress_bar(show_progress_bar), self._run_threads(thread_count) as threads:
            if not threads:
                self._process_leases()
            for thread in threads:
                # On Windows, Ctrl-C cannot interrupt a join that has no timeout.
                while thread.is_alive() and not self._thread_error:
                    raise_if_cancelled()
                    thread.join(IDLE_CHECK_SECONDS)
        return self._stop_reason

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Run until the block ends, even when idle: an update or an analysis can add work."""
        self._polls_when_idle = True
        with self._run_threads(self._thread_count):
            yield

    def wait_until_idle(self) -> None:
        """Block until a lease request sent after this call finds no work, and no run is active."""
        start_time = time.monotonic()
        with self._open_progress_bar(None):
            while self._last_idle_time <= start_time or self._active_leases:
                raise_if_cancelled()
                if self._wait_for_stop(IDLE_CHECK_SECONDS):
                    break
        self.raise_thread_error()

    def raise_thread_error(self) -> None:
        """Raise the error that stopped the runner's threads, if there is one."""
        if self._thread_error:
            raise self._thread_error

    @contextmanager
    def _open_progress_bar(self, enabled: bool | None) -> Iterator[None]:
        with ExitStack() as exit_stack:
            if enabled or (enabled is None and sys.stderr.isatty()):
                from steelyard.simulators.progress_bar import open_progress_bar

                self._show_progress = exit_stack.enter_context(open_progress_bar())
                self._show_progress(self._client.fetch_progress())
            yield

    @contextmanager
    def _run_threads(self, thread_count: int) -> Iterator[list[threading.Thread]]:
        # Fail fast on a wrong address or token, before the unlimited retries begin.
        self._client.fetch_progress()
        if self._outbox:
            for report in self._outbox.list_reports():
                self._deliver_report(report)
        threads = [
            threading.Thread(target=self._process_leases_in_thread, daemon=True)
            for _ in range(thread_count)
        ]
        for thread in [*threads, threading.Thread(target=self._renew_leases, daemon=True)]:
            thread.start()
        try:
            yield threads
        finally:
            self._shut_down(threads)
        self.raise_thread_error()

    def _shut_down(self, threads: list[threading.Thread]) -> None:
        self._stop_event.set()
        self._evaluate.cancel_calls()
        for lease in list(self._active_leases.values()):
            self._release_lease(lease)
        # A pending request can be granted the lease that was just released, so its daemon thread
        # needs time to release it again before the process exits.
        deadline = time.monotonic() + self._shutdown_grace_seconds
        for completed in list(self._pending_requests.values()):
            completed.wait(deadline - time.monotonic())
        if isinstance(self._thread_error, BrokenSimulatorError):
            # The other threads may have been granted the requeued runs, and requeue them in turn.
            for thread in threads:
                thread.join(max(deadline + LONG_POLL_SECONDS - time.monotonic(), 0))

    def _process_leases_in_thread(self) -> None:
        try:
            self._process_leases()
        except BaseException as error:
            if not self._stop_event.is_set():
                if self._polls_when_idle:
                    logger.error("The simulator stopped: %s", error)
                self._thread_error = error
                self._stop_event.set()

    def _process_leases(self) -> None:
        try:
            self._poll_leases()
        except BrokenSimulatorError:
            self._requeue_failed_runs()
            raise

    def _poll_leases(self) -> None:
        while not (self._stop_event.is_set() or self._stop_reason):
            raise_if_cancelled()
            request_time = time.monotonic()
            response = self._acquire_lease()
            if response is None:
                return
            if response.finished:
                self._monitor.check_final_failures(response.progress.failed)
            if response.finished and self._polls_when_idle:
                self._last_idle_time = max(self._last_idle_time, request_time)
                self._wait_for_stop(IDLE_POLL_SECONDS)
            elif response.finished:
                self._stop_reason = response.finished
            self._show_progress(response.progress)
            for lease in response.leases:
                self._active_leases[lease.token] = lease
                with self._monitor.track_evaluation(lease):
                    if not self._stop_event.is_set():
                        self._evaluate_lease(lease)

    def _acquire_lease(self) -> LeaseEvaluationsResponse | None:
        """Return None if the runner stops meanwhile. A lease granted by then is released."""
        request_id = create_request_id()
        self._pending_requests[request_id] = threading.Event()
        try:
            response = self._call_with_retry(
                partial(self._client.acquire_leases, self._lease_seconds, request_id=request_id)
            )
            if response is None or not self._stop_event.is_set():
                return response
            for lease in response.leases:
                self._release_lease(lease)
            return None
        finally:
            self._pending_requests.pop(request_id).set()

    def _evaluate_lease(self, lease: Lease) -> None:
        try:
            report = self._evaluate(lease)
            if report.failures and self._stop_event.is_set():
                return  # The shutdown may have caused the failure, and has released the lease.
            self._monitor.record_report(lease, report)
        except TransientRunError as error:
            logger.warning("%s It will be run again.", error)
            self._monitor.record_failure(lease, str(error))
            self._release_lease(lease, str(error))
            return
        if self._client.session_kind.has_individual_runs:
            report.metadata.model_tag = self._client.model_tag
            report.metadata.attempt = lease.attempt
        report.session_id, report.evaluation_id = self._client.session_id, lease.evaluation_id
        if self._outbox:
            self._outbox.save_report(report)
        self._deliver_report(report)
        self._active_leases.pop(lease.token, None)

    def _deliver_report(self, report: ReportEvaluationRequest) -> None:
        progress = self._call_with_retry(partial(self._client.report_result, report))
        if progress is None:
            return
        if self._outbox:
            self._outbox.remove_report(report)
        self._show_progress(progress)
        if self._failure_count < min(progress.failed, MAX_LOGGED_FAILURES):
            logger.warning("An evaluation failed: %s", progress.last_failure)
        self._failure_count = progress.failed

    def _call_with_retry(self, call: Callable[..., ResponseT]) -> ResponseT | None:
        """Retry while the service is unavailable or full. Return None if the runner stops."""
        logged_message, delays = None, iterate_retry_delays()
        while True:
            try:
                return call(max_retry_seconds=LONG_POLL_SECONDS)
            except (UnavailableError, ResourceExhaustedError) as error:
                if self._wait_for_stop(next(delays)):
                    return None
                if str(error) != logged_message:
                    logged_message = str(error)
                    logger.warning("%s Trying again.", logged_message)

    def _renew_leases(self) -> None:
        while not self._wait_for_stop(min(self._lease_seconds / 3, MAX_RENEWAL_INTERVAL_SECONDS)):
            for lease in list(self._active_leases.values()):
                self._client.renew_lease(lease, self._lease_seconds)

    def _requeue_failed_runs(self) -> None:
        """Requeue the recent failures and the active runs. Each thread that stops may call it."""
        with self._requeue_lock:
            leases = [*self._monitor.pop_failed_leases(), *list(self._active_leases.values())]
            self._active_leases.clear()
            for lease in leases:
                self._client.requeue_evaluation(lease)

    def _release_lease(self, lease: Lease, failure: str = "") -> None:
        self._active_leases.pop(lease.token, None)
        self._client.release_lease(lease, failure)
