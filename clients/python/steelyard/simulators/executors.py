"""Running a simulator's calls on a `concurrent.futures.Executor`."""

import traceback
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future

from steelyard.simulators.calls import CallRecord, SimulatorCall
from steelyard.simulators.errors import BrokenSimulatorError, RunFailedError, TransientRunError

DEFAULT_EXECUTOR_PARALLELISM = 4


def get_default_parallelism(executor: Executor | None) -> int:
    """Return the number of simultaneous runs: the pool's size, if the executor discloses it."""
    if executor is None:
        return 1
    return getattr(executor, "_max_workers", None) or DEFAULT_EXECUTOR_PARALLELISM


class CallDispatcher:
    """Runs calls on `executor` or, if it is None, in the calling thread. It never shuts it down."""

    def __init__(self, executor: Executor | None) -> None:
        self._executor = executor
        self._pending_futures: set[Future[CallRecord]] = set()

    def run_calls(self, calls: Sequence[SimulatorCall]) -> list[CallRecord | RunFailedError]:
        """Return the record of each call, or a failure if the executor lost the call."""
        if self._executor is None:
            return [call() for call in calls]
        futures: list[Future[CallRecord]] = []
        try:
            for call in calls:
                futures.append(_submit_call(self._executor, call))
                self._pending_futures.add(futures[-1])
            return [_wait_for_record(future) for future in futures]
        finally:
            for future in futures:
                self._pending_futures.discard(future)
                future.cancel()

    def cancel_calls(self) -> None:
        """Cancel the calls that the executor has not started."""
        for future in list(self._pending_futures):
            future.cancel()


def _submit_call(executor: Executor, call: SimulatorCall) -> Future[CallRecord]:
    try:
        return executor.submit(_run_simulator_call, call)
    except Exception as error:
        raise BrokenSimulatorError(f"The executor rejected the run: {error!r}") from error


def _run_simulator_call(call: SimulatorCall) -> CallRecord:
    """Some executors require a function, and name the task after it."""
    return call()


def _wait_for_record(future: Future[CallRecord]) -> CallRecord | RunFailedError:
    try:
        return future.result()
    except (TransientRunError, BrokenSimulatorError):
        raise
    except CancelledError:
        raise TransientRunError("The executor cancelled a run.") from None
    except BrokenExecutor as error:
        raise BrokenSimulatorError(f"The executor is broken: {error!r}") from error
    except Exception as error:
        # The call or its result could not be pickled, or the call crashed the executor's worker.
        return RunFailedError("".join(traceback.format_exception_only(error)).strip())
