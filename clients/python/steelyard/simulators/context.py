"""The identity and the output directory of the run that a simulator is evaluating."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from urllib.parse import quote

from steelyard.environment import get_data_directory
from steelyard.errors import FailedPreconditionError
from steelyard.simulators.errors import BrokenSimulatorError

_current_context: ContextVar["RunContext"] = ContextVar("steelyard_run_context")


@dataclass
class RunContext:
    """One call of a simulator. It is pickled to the process that makes the call.

    Attributes:
        attempt: 1 for the first lease of the run, 2 for the next, and so on.
        output_names: The outputs that the spec requires.
        output_root: The parent of the sessions' directories; by default, in the data directory.
        is_temporary: Whether the output directory is deleted after the call, as for a batch.
        notes: Remarks that the simulator appends, which are recorded with a slow run.
        created_directory: The output directory, if the simulator has requested it.
    """

    run_id: str = ""
    attempt: int = 1
    output_names: tuple[str, ...] = ()
    session_id: str = ""
    output_root: Path | None = None
    is_temporary: bool = False
    notes: list[str] = field(default_factory=list, init=False)
    created_directory: Path | None = field(default=None, init=False)

    @property
    def output_directory(self) -> Path:
        """The absolute path of a directory that no other call uses. The first access creates it."""
        if self.created_directory is None:
            try:
                self.created_directory = self._create_directory()
            except OSError as error:
                raise BrokenSimulatorError(f"Cannot create the output directory: {error}") from None
        return self.created_directory

    @contextmanager
    def activate(self) -> Iterator["RunContext"]:
        """Make `get_run_context` return this context during the block."""
        token = _current_context.set(self)
        try:
            yield self
        finally:
            _current_context.reset(token)
            if self.is_temporary and self.created_directory:
                shutil.rmtree(self.created_directory, ignore_errors=True)
                self.created_directory = None

    def _create_directory(self) -> Path:
        if self.is_temporary:
            return Path(tempfile.mkdtemp(prefix="steelyard-"))
        root = (self.output_root or get_data_directory() / "runs").absolute()
        run_directory = root / _encode_path_part(self.session_id) / _encode_path_part(self.run_id)
        run_directory.mkdir(parents=True, exist_ok=True)
        # An attempt number recurs after a session is restored from a backup.
        for copy_number in count(1):
            suffix = f"-{copy_number}" if copy_number > 1 else ""
            directory = run_directory / f"attempt-{self.attempt}{suffix}"
            with suppress(FileExistsError):
                directory.mkdir()
                break
        return directory


def get_run_context() -> RunContext:
    """Return the context of the current run. Call it from inside a simulator function."""
    context = find_run_context()
    if context is None:
        raise FailedPreconditionError(
            "get_run_context() must be called from a function that run_simulator is calling."
        )
    return context


def find_run_context() -> RunContext | None:
    """Return the context of the current run, or None outside a simulator function."""
    return _current_context.get(None)


def _encode_path_part(identifier: str) -> str:
    return quote(identifier, safe="").replace(".", "%2E")
