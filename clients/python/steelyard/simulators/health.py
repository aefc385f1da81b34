"""Distinguishing a broken simulator from designs that fail."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from steelyard.connection import create_request_id
from steelyard.errors import InvalidArgumentError
from steelyard.simulators.errors import (
    DEFAULT_MAX_CONSECUTIVE_FAILURES,
    BrokenSimulatorError,
    TransientRunError,
)
from steelyard.simulators.leases import LeaseClient
from steelyard.v1.evaluation_pb2 import Lease
from steelyard.v1.service_pb2 import ReportEvaluationRequest


@dataclass(frozen=True)
class HealthConfig:
    """When failures call the simulator into question.

    Attributes:
        max_consecutive_failures: The failures that trigger a control run. 0 disables the check.
        final_failure_fraction: The fraction of them that suffices if the budget ends first, and no
            run has succeeded.
        control_retry_delays: The seconds before each repeat of a control run that failed.
    """

    max_consecutive_failures: int = DEFAULT_MAX_CONSECUTIVE_FAILURES
    final_failure_fraction: float = 0.5
    control_retry_delays: tuple[float, ...] = (0.5, 1.0, 2.0)

    def __post_init__(self) -> None:
        if self.max_consecutive_failures < 0:
            raise InvalidArgumentError(
                f"max_consecutive_failures must be at least 0, got {self.max_consecutive_failures}."
            )


class HealthMonitor:
    """A circuit breaker whose probe is a control run: a repeat of a design that has succeeded.

    After `max_consecutive_failures`, no run starts until the active ones end, because failures are
    often faster than successes. If none of them succeeds, the control run decides. If it succeeds
    only when repeated, the failures were an outage, and are requeued. If it never does, or no
    design has succeeded yet, the monitor raises `BrokenSimulatorError`.
    """

    def __init__(
        self,
        client: LeaseClient,
        evaluate: Callable[[Lease], ReportEvaluationRequest],
        config: HealthConfig,
        wait_for_stop: Callable[[float], bool],
    ) -> None:
        self._wait_for_stop = wait_for_stop
        self._client, self._evaluate, self._config = client, evaluate, config
        self._condition = threading.Condition()
        self._active_count = 0
        self._failed_leases: dict[str, Lease] = {}
        self._last_failure = ""
        self._batch_control: Lease | None = None
        self._error: BaseException | None = None

    def pop_failed_leases(self) -> list[Lease]:
        """Return and forget the evaluations that failed or were interrupted since a success."""
        with self._condition:
            leases = list(self._failed_leases.values())
            self._failed_leases.clear()
        return leases

    @contextmanager
    def track_evaluation(self, lease: Lease) -> Iterator[None]:
        """Wait until an evaluation may start. After the block, check the simulator if it is due."""
        with self._condition:
            self._condition.wait_for(lambda: self._error or not self._is_check_due())
            if self._error:
                raise self._error
            self._active_count += 1
        with self._share_errors():
            yield
            with self._condition:
                self._active_count -= 1
                if self._active_count == 0 and self._is_check_due():
                    if self._detect_outage(self._find_control(lease), len(self._failed_leases)):
                        for failed_lease in self._failed_leases.values():
                            self._client.requeue_evaluation(failed_lease)
                    self._failed_leases.clear()
                self._condition.notify_all()

    def record_failure(self, lease: Lease, reason: str) -> None:
        """Count a run that failed or was interrupted. Its further attempts count once."""
        with self._condition:
            self._failed_leases[lease.evaluation_id], self._last_failure = lease, reason

    def record_report(self, lease: Lease, report: ReportEvaluationRequest) -> None:
        """Count a result before it is reported.

        A batch cannot be requeued once reported, so its trailing failures are checked at once, and
        an outage raises `TransientRunError`.
        """
        if self._client.session_kind.has_individual_runs:
            if report.failures:
                self.record_failure(lease, report.failures[0])
            else:
                self._record_success()
            return
        first_column = lease.inputs.columns[0]
        row_count = len(first_column.texts or first_column.numbers)
        last_success = max(set(range(row_count)).difference(report.failures), default=-1)
        if last_success >= 0:
            self._batch_control = _select_row(lease, last_success)
            self._record_success()
        failure_count = row_count - 1 - last_success
        if 0 < self._config.max_consecutive_failures <= failure_count:
            self._last_failure = report.failures[row_count - 1]
            if self._detect_outage(self._batch_control, failure_count):
                raise TransientRunError("A batch failed during an outage of the simulator.")

    def check_final_failures(self, session_failure_count: int) -> None:
        """Raise `BrokenSimulatorError` if the budget ended before any check or success.

        The count is the session's, because many broken runners may each have failed only once.
        """
        threshold = self._config.max_consecutive_failures * self._config.final_failure_fraction
        with self._share_errors(), self._condition:
            leases = list(self._failed_leases.values())
            is_due = leases and 0 < threshold <= session_failure_count
            if is_due and self._find_control(leases[0]) is None:
                raise self._create_error(session_failure_count, has_control=False)

    @contextmanager
    def _share_errors(self) -> Iterator[None]:
        """After an error in one thread's block, raise it in every other thread's too."""
        if self._error:
            raise self._error
        try:
            yield
        except BaseException as error:
            with self._condition:
                self._error = error
                self._condition.notify_all()
            raise

    def _record_success(self) -> None:
        with self._condition:
            self._failed_leases.clear()
            self._condition.notify_all()

    def _is_check_due(self) -> bool:
        return 0 < self._config.max_consecutive_failures <= len(self._failed_leases)

    def _find_control(self, lease: Lease) -> Lease | None:
        """Return a lease of a design that has succeeded, which requires the outputs of `lease`."""
        if not self._client.session_kind.has_individual_runs:
            return self._batch_control
        run = self._client.find_successful_run()
        if run is None:
            return None
        control = _create_empty_control(lease)
        for name, value in sorted(run.inputs.items()):
            column = control.inputs.columns.add(name=name)
            if value.HasField("string_value"):
                column.texts.append(value.string_value)
            else:
                column.numbers.append(value.number_value or value.bool_value)
        return control

    def _detect_outage(self, control: Lease | None, failure_count: int) -> bool:
        """Return False if `control` succeeds at once, and True if it does so on a later attempt.

        Otherwise raise `BrokenSimulatorError`. The results of control runs are not reported.
        """
        if control is None:
            raise self._create_error(failure_count, has_control=False)
        for attempt, delay in enumerate((0, *self._config.control_retry_delays), start=1):
            if delay and self._wait_for_stop(delay):
                break
            control.attempt = attempt
            try:
                failure = self._evaluate(control).failures.get(0)
            except TransientRunError as error:
                failure = str(error)
            if failure is None:
                return attempt > 1
            self._last_failure = failure
        raise self._create_error(failure_count, has_control=True)

    def _create_error(self, failure_count: int, has_control: bool) -> BrokenSimulatorError:
        evidence, advice = "and so did a design that succeeded earlier", ""
        if not has_control:
            evidence = "and none has succeeded"
            advice = (
                " If these designs really fail, raise --max-failures (max_consecutive_failures in"
                " Python), or set it to 0."
            )
        return BrokenSimulatorError(
            f"The simulator appears broken: {failure_count:,} consecutive runs failed, {evidence}. "
            f"They are queued again, and do not count against the budget.{advice} "
            f"The last failure:\n{self._last_failure}"
        )


def _create_empty_control(lease: Lease) -> Lease:
    """Its id differs each time, so that an executor cannot reuse a cached result."""
    control_id = f"control-{create_request_id()[:8]}"
    return Lease(evaluation_id=control_id, outputs=lease.outputs)


def _select_row(lease: Lease, index: int) -> Lease:
    """Return a control lease with one row of a batch."""
    control = _create_empty_control(lease)
    for column in lease.inputs.columns:
        row = slice(index, index + 1)
        control.inputs.columns.add(
            name=column.name, texts=column.texts[row], numbers=column.numbers[row]
        )
    return control
