"""An external program as a simulator: JSON on standard input and output, and no shell."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from steelyard.errors import InvalidArgumentError
from steelyard.simulators.context import get_run_context
from steelyard.simulators.errors import BrokenSimulatorError, RunFailedError
from steelyard.simulators.processes import read_tail, run_process
from steelyard.types import Values

MAX_RESULT_MEBIBYTES = 32
MAX_STDERR_BYTES = 3_000
MAX_SHEBANG_BYTES = 256


class CommandSimulator:
    """A `SimulatorFunction` that starts one subprocess per run, and kills it after `timeout`."""

    def __init__(self, arguments: Sequence[str], timeout: float | None) -> None:
        path = shutil.which(arguments[0])
        if path is None:
            raise InvalidArgumentError(f'"{arguments[0]}" is not a program that can be run.')
        if _has_crlf_shebang(Path(path)):
            raise BrokenSimulatorError(
                f'Cannot start "{arguments[0]}": its #! line ends in CRLF. Save it with LF line '
                "endings."
            )
        self._arguments, self._timeout = list(arguments), timeout

    def __call__(self, inputs: Values) -> Any:
        context = get_run_context()
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(json.dumps(inputs).encode() + b"\n")
            stdin.seek(0)
            try:
                status = run_process(self._arguments, context, self._timeout, stdin, stdout, stderr)
                if status != 0:
                    raise RunFailedError(f"The program ended with status {status}.")
                return _parse_result(read_tail(stdout, MAX_RESULT_MEBIBYTES * 2**20))
            except RunFailedError as error:
                message = f"{read_tail(stderr, MAX_STDERR_BYTES)}\n{error}"
                raise RunFailedError(message.strip()) from None


def _has_crlf_shebang(path: Path) -> bool:
    """The kernel would look for an interpreter whose name ends in a carriage return."""
    with suppress(OSError), path.open("rb") as file:
        first_line = file.readline(MAX_SHEBANG_BYTES)
        return first_line.startswith(b"#!") and first_line.endswith(b"\r\n")
    return False


def _parse_result(output: str) -> Any:
    # A program may print a log before its result, which is then its last line.
    for text in (output, output.rpartition("\n")[2]):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    raise RunFailedError(
        f"The program printed no JSON of at most {MAX_RESULT_MEBIBYTES} MiB: {output[-200:]!r}"
    )
