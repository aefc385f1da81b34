"""Type aliases of the SDK's parameters."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

FilePath = str | PathLike[str]
Values = dict[str, Any]
"""Maps the names of variables, uncertainties, outputs or columns to their values."""
SimulatorFunction = Callable[[Values], Mapping[str, Any]]
"""Maps the inputs of an evaluation to its outputs."""
