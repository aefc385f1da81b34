"""Run steps against a service through the SDK, the CLI or the page, and record measurements."""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from numpy.random import Generator
from playwright.sync_api import Browser, Page

from benchmarks.service.measurement import Measurement, list_process_tree, measure_operation
from steelyard import Client
from tests.helpers.processes import STEELYARD_EXECUTABLE, ServiceProcesses

TIMEOUT_SECONDS = 300

# Playwright's own waits back off to 500 ms, so this script polls on every animation frame.
WAIT_FOR_TEXT_SCRIPT = """async ([pattern, timeoutSeconds]) => {
  const waitForFrame = () => new Promise(requestAnimationFrame);
  const deadline = performance.now() + timeoutSeconds * 1000;
  const isRendered = () => !document.querySelector(".loading-message, [inert]")
    && new RegExp(pattern).test(document.querySelector("main").textContent);
  do {
    await waitForFrame();
    const error = document.querySelector(".error-message")?.textContent;
    if (error || performance.now() > deadline)
      throw new Error(error ?? `Timed out waiting for "${pattern}".`);
  } while (!isRendered());
  await waitForFrame();
}"""


@dataclass
class Harness:
    """The service under test. `measurements` is keyed by step name, prefixed with the interface.

    The `measure_*` methods pass `repeat_count` and `setup` on to `measure_operation`.
    """

    service: ServiceProcesses
    browser: Browser
    rng: Generator
    quick: bool
    measurements: dict[str, Measurement] = field(default_factory=dict)
    processes: list[psutil.Process] = field(default_factory=list)

    @cached_property
    def client(self) -> Client:
        return self.service.enter_context(self.service.create_client(patience=TIMEOUT_SECONDS))

    def start_process(self, *command: str) -> psutil.Process:
        """Start a `steelyard` command whose memory counts as the service's, and return it."""
        self.processes.append(self.service.start_command(*command))
        return self.processes[-1]

    def kill_processes(self) -> None:
        """Kill descendants too, since workers would otherwise log errors when Redis stops."""
        for process in list_process_tree(self.processes):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def prepare_path(self, name: str, table: pd.DataFrame | None = None) -> Path:
        """Return a temporary path that contains `table` as CSV, or does not exist."""
        path = self.service.directory / name
        path.unlink(missing_ok=True)
        if table is not None:
            table.to_csv(path, index=False, float_format="%.7g")
        return path

    def measure_sdk(self, step: str, operation: Callable[[], Any], **options: Any) -> Any:
        """Measure an SDK call, and return the result of its last repetition."""
        results = []
        self.measure_step(
            f"SDK: {step}", lambda: results.append(operation()), [psutil.Process()], **options
        )
        return results[-1]

    def measure_cli(self, step: str, *arguments: object, **options: Any) -> None:
        """Measure a command. `step`, up to its first comma, is the subcommand."""
        command = [STEELYARD_EXECUTABLE, *step.partition(",")[0].split(), *map(str, arguments)]
        self.measure_program(f"CLI: {step}", command, **options)

    def measure_program(
        self, step: str, command: list[str], stdin_text: str = "", **options: Any
    ) -> None:
        """Measure a subprocess, including its own peak memory."""
        # A child inherits its parent's peak RSS, so the small GNU time process starts it.
        peak_path = self.prepare_path("peak")
        run_command = partial(
            subprocess.run,
            ["time", "--format", "%M", "--output", str(peak_path), *command],
            input=stdin_text.encode(),
            stdout=subprocess.DEVNULL,
            env=self.service.environment,
            check=True,
        )
        self.measure_step(step, run_command, **options)
        client_mb = int(peak_path.read_text()) / 1024
        self.measurements[step] = replace(self.measurements[step], client_mb=client_mb)

    @contextmanager
    def open_page(self) -> Iterator[Page]:
        """Yield a page in a new browser context with an empty cache, for `measure_page`."""
        with self.browser.new_context() as context:
            self.page: Page = context.new_page()
            self.page.set_default_timeout(TIMEOUT_SECONDS * 1000)
            yield self.page

    def measure_page(
        self, step: str, action: Callable[[], object], pattern: str | Iterator[str], **options: Any
    ) -> None:
        """Measure from `action` until nothing is loading and a frame shows the regex `pattern`.

        For repeated steps, `pattern` yields one regex per repetition.
        """
        patterns = iter([pattern]) if isinstance(pattern, str) else pattern

        def run_and_wait() -> None:
            action()
            self.page.evaluate(WAIT_FOR_TEXT_SCRIPT, [next(patterns), TIMEOUT_SECONDS])

        chromium_processes = list(filter(_is_chromium, list_process_tree([psutil.Process()])))
        self.measure_step(f"Page: {step}", run_and_wait, chromium_processes, **options)

    def measure_step(
        self,
        step: str,
        operation: Callable[[], object],
        client_processes: Sequence[psutil.Process] = (),
        **options: Any,
    ) -> None:
        """Measure `operation`, and record the result under the name `step`."""
        if self.quick:
            options["repeat_count"] = 1
        self.measurements[step] = measure_operation(
            operation, self._list_service_processes, client_processes, **options
        )

    def _list_service_processes(self) -> list[psutil.Process]:
        processes = list_process_tree(self.processes)
        if self.service.redis_server:
            processes.append(psutil.Process(self.service.redis_server.process.pid))
        return processes


def _is_chromium(process: psutil.Process) -> bool:
    try:
        return "chrom" in process.name()
    except psutil.NoSuchProcess:
        return False
