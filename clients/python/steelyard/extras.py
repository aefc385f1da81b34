"""Importing the packages of the optional extras."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra_name: str) -> Iterator[None]:
    """Add the installation command to a `ModuleNotFoundError` in the block."""
    try:
        yield
    except ModuleNotFoundError as error:
        package_name = str(error.name).partition(".")[0]
        raise ModuleNotFoundError(
            f"This feature requires {package_name}. Run `pip install {package_name}`, or install "
            f'Steelyard with its "{extra_name}" extra.',
            name=error.name,
        ) from error
