"""Running the user's simulator, and exporting runs for one that has no network access."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steelyard import types
from steelyard.connection import Connection
from steelyard.session_api.handle import SessionHandle
from steelyard.simulators.errors import DEFAULT_MAX_CONSECUTIVE_FAILURES
from steelyard.simulators.leases import LeaseClient

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from steelyard.simulators.runner import SimulatorRunner


class SimulatorMethods(SessionHandle):
    """The methods that lease evaluations on the caller's behalf."""

    def run_simulator(
        self,
        simulate: types.SimulatorFunction,
        *,
        vectorised: bool = False,
        parallel: int | None = None,
        timeout: float | None = None,
        progress: bool | None = None,
        executor: "Executor | None" = None,
        model_tag: str = "",
        output_directory: types.FilePath | None = None,
        max_consecutive_failures: int = DEFAULT_MAX_CONSECUTIVE_FAILURES,
    ) -> types.Progress:
        """Run evaluations until the budget or the design space is exhausted; return the progress.

        Args:
            simulate: Maps the variables and uncertainties to the outputs. It may be `async`. An
                exception is a failed evaluation.
            vectorised: Whether `simulate` takes and returns an array for each name.
            parallel: The number of simultaneous runs. By default 1 or, with an `executor`, the size
                of its pool if it has one, and else 4.
            timeout: The seconds after which a call is a failed evaluation.
            progress: Whether to show a progress bar; by default only on a terminal.
            executor: Runs the calls, for example on a cluster. It is not shut down.
            model_tag: The version of the simulation model, recorded with each run.
            output_directory: Holds the directories of `steelyard.simulators.get_run_context()`.
            max_consecutive_failures: The failures after which the simulator is checked, or 0.

        Raises:
            BrokenSimulatorError: The simulator fails whatever the design. The runs that it failed
                since its last success are queued again.
        """
        runner = self._create_runner(
            simulate,
            vectorised=vectorised,
            parallel=parallel,
            timeout=timeout,
            executor=executor,
            model_tag=model_tag,
            output_directory=output_directory,
            max_consecutive_failures=max_consecutive_failures,
        )
        runner.run_until_finished(progress)
        return self.progress()

    @contextmanager
    def simulating(
        self, simulate: types.SimulatorFunction, **options: Any
    ) -> Iterator[Callable[[], types.Progress]]:
        """Like `run_simulator`, in background threads for the duration of a `with` block.

        It takes the same `options`, except `progress`. It yields a function that waits until no
        evaluation is left, and returns the progress. On exit, the leases of unfinished runs are
        released, so that another simulator repeats them.
        """
        runner, connection = self._create_runner(simulate, **options), self.connection

        def wait_until_idle() -> types.Progress:
            runner.wait_until_idle()
            return self.progress()

        self.connection = wrapper = _RunnerAwareConnection(connection, runner)
        try:
            with runner.run_in_background():
                yield wait_until_idle
        finally:
            # A handle from `as_person` may outlive the block, and keeps the wrapper.
            self.connection, wrapper.runner = connection, None

    def export_runs(self, path: types.FilePath, count: int, days: float = 30) -> int:
        """Lease up to `count` runs for `days`, write them to a new CSV file; return how many."""
        from steelyard.simulators.run_export import export_runs

        lease_client = LeaseClient(self.connection, self.message)
        return export_runs(lease_client, self.decoder, Path(path), count, days)

    def _create_runner(
        self, simulate: types.SimulatorFunction, **options: Any
    ) -> "SimulatorRunner":
        # Imported lazily, so that commands which run no simulator start faster.
        from steelyard.simulators.factory import create_runner

        return create_runner(self.connection, self.message, simulate, **options)


@dataclass
class _RunnerAwareConnection:
    """Raises a background runner's error from a call that would otherwise wait for it forever."""

    connection: Connection
    runner: "SimulatorRunner | None"

    def call_rpc(self, method_name: str, request: Any, max_retry_seconds: float = math.inf) -> Any:
        response = self.connection.call_rpc(method_name, request, max_retry_seconds)
        if self.runner is not None and getattr(response, "pending", None):
            self.runner.raise_thread_error()
        return response

    def __getattr__(self, name: str) -> Any:
        return getattr(self.connection, name)
