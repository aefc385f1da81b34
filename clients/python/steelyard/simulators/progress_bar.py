"""A simulator's progress bar on the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as rich
from rich.console import Console

from steelyard.v1.session_pb2 import Progress


@contextmanager
def open_progress_bar() -> Iterator[Callable[[Progress], None]]:
    """Show a progress bar on standard error, and yield the function that updates it."""
    columns = (
        rich.TextColumn("Evaluations"),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TextColumn("{task.fields[failed]} failed"),
        rich.TimeElapsedColumn(),
        rich.TimeRemainingColumn(),
    )
    with rich.Progress(*columns, console=Console(stderr=True), speed_estimate_period=3600) as bar:
        task_id = bar.add_task("", total=None, failed=0)
        yield lambda counts: bar.update(
            task_id, completed=counts.finished, total=counts.budget or None, failed=counts.failed
        )
