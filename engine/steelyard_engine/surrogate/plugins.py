"""Surrogates and acquisition functions that installed packages declare as entry points."""

from collections.abc import Collection
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any


def find_plugins(group: str, builtin_names: Collection[str]) -> dict[str, EntryPoint]:
    """Return the entry points of `group` by name. A package cannot replace a built-in name."""
    return {entry.name: entry for entry in _scan_group(group) if entry.name not in builtin_names}


def load_plugin(entry: EntryPoint) -> Any:
    """Import the object of `entry`. Raise ValueError, with the cause, if that fails."""
    try:
        return entry.load()
    except Exception as error:  # Importing runs the package's code, which may raise anything.
        raise ValueError(
            f"The entry point {entry.name} = {entry.value} in {entry.group} cannot be loaded: "
            f"{type(error).__name__}: {error}"
        ) from error


@cache  # A scan reads the metadata of every installed package.
def _scan_group(group: str) -> list[EntryPoint]:
    return sorted(entry_points(group=group), key=lambda entry: (entry.name, entry.value))
