"""Calling a simulator function, in the runner's process or in an executor's."""

import inspect
import socket
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import copy_context
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from steelyard.simulators.context import RunContext
from steelyard.simulators.errors import BrokenSimulatorError, RunFailedError, TransientRunError
from steelyard.simulators.results import RunResult
from steelyard.types import SimulatorFunction, Values

ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class CallRecord:
    """The results of a call, one per row, and where and when it ran."""

    results: list[RunResult]
    start_time: datetime
    duration_seconds: float
    host: str
    output_directory: str
    notes: list[str]


@dataclass(frozen=True)
class SimulatorCall:
    """A task that evaluates `rows`, which all have the same keys. It is picklable if `simulate` is.

    `timeout` counts from the start of each call, so time in an executor's queue is excluded.
    """

    simulate: SimulatorFunction
    rows: Sequence[Values]
    context: RunContext
    vectorized: bool
    timeout: float | None

    def __call__(self) -> CallRecord:
        start_time, start_counter = datetime.now(UTC), time.perf_counter()
        with self.context.activate():
            if self.vectorized:
                results = self._evaluate_batch(self.rows)
            else:
                results = [_capture_failure(self._call_simulator, row) for row in self.rows]
        directory: Path | str = self.context.created_directory or ""
        duration_seconds = time.perf_counter() - start_counter
        host = socket.gethostname()
        return CallRecord(
            results, start_time, duration_seconds, host, str(directory), self.context.notes
        )

    def _call_simulator(self, inputs: Values) -> Values:
        outputs = _call_with_timeout(partial(_call_and_await, self.simulate, inputs), self.timeout)
        if not hasattr(outputs, "items"):
            raise RunFailedError(f"The simulator returned {outputs!r:.200}, not a mapping.")
        return {str(name): value for name, value in outputs.items()}

    def _evaluate_batch(self, rows: Sequence[Values]) -> list[RunResult]:
        """Return one result per row. A batch that raises is bisected to isolate failing rows."""
        import numpy as np

        row_count = len(rows)

        def simulate_rows(arrays: Values) -> list[RunResult]:
            outputs = {
                name: np.broadcast_to(np.asarray(value).squeeze(), (row_count,)).tolist()
                for name, value in self._call_simulator(arrays).items()
            }
            return [{name: outputs[name][row] for name in outputs} for row in range(row_count)]

        arrays = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        results = _capture_failure(simulate_rows, arrays)
        if not isinstance(results, RunFailedError):
            return results
        if row_count == 1:
            return [results]
        middle = row_count // 2
        return self._evaluate_batch(rows[:middle]) + self._evaluate_batch(rows[middle:])


def _capture_failure(
    function: Callable[[Values], ResultT], inputs: Values
) -> ResultT | RunFailedError:
    """Return the result of `function`, or its exception as a `RunFailedError`."""
    try:
        return function(inputs)
    except (TransientRunError, BrokenSimulatorError):
        raise
    except RunFailedError as error:
        return error
    except Exception as error:
        return RunFailedError(_format_traceback(error))


def _format_traceback(error: Exception) -> str:
    """Return the traceback from the first frame of the user's code."""
    frame = error.__traceback__
    while frame and frame.tb_frame.f_globals.get("__name__") == __name__:
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frame)).strip()


def _call_and_await(simulate: SimulatorFunction, inputs: Values) -> Any:
    """Return the result of `simulate`. An `async` function runs in an event loop of its own."""
    result = simulate(inputs)
    if not inspect.isawaitable(result):
        return result
    import asyncio

    async def await_result(awaitable: Awaitable[Any]) -> Any:
        return await awaitable

    # The calling thread may already run an event loop, as in a notebook.
    return _start_in_thread(partial(asyncio.run, await_result(result))).result()


def _call_with_timeout(function: Callable[[], ResultT], timeout: float | None) -> ResultT:
    """Python cannot cancel a thread, so a call that times out continues in a daemon thread."""
    if timeout is None:
        return function()
    future = _start_in_thread(function)
    if not wait([future], timeout).done:
        raise RunFailedError.from_timeout(timeout)
    return future.result()


def _start_in_thread(function: Callable[[], ResultT]) -> Future[ResultT]:
    future: Future[ResultT] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[resolve_future], daemon=True).start()
    return future
