"""Reporting the progress of a long-running operation to a callback or to a progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from steelyard.v1.analysis_pb2 import Operation

OperationObserver = Callable[[Operation], object]


@contextmanager
def observe_operation(
    progress: bool | Callable[[float], object] | None,
) -> Iterator[OperationObserver | None]:
    """Yield the function that receives each pending operation, or None to only log its status.

    `progress` is a callback for the completed fraction, or whether to show a progress bar. None
    shows it if standard error is a terminal.
    """
    if callable(progress):
        yield lambda operation: progress(operation.completed_fraction)
    elif progress or (progress is None and sys.stderr.isatty()):
        with ExitStack() as exit_stack:
            # An operation that finishes within the first poll shows no bar.
            get_observer = cache(lambda: exit_stack.enter_context(_open_progress_bar()))
            yield lambda operation: get_observer()(operation)
    else:
        yield None


@contextmanager
def _open_progress_bar() -> Iterator[OperationObserver]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
    )
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task_id = bar.add_task("", total=1)
        yield lambda operation: bar.update(
            task_id, completed=operation.completed_fraction, description=operation.pending
        )
