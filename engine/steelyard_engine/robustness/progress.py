"""Progress reports of a long computation, through which its caller can also cancel it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

T = TypeVar("T")

ProgressCallback = Callable[[float], None]
"""Receives the completed fraction. An exception that it raises ends the computation."""


@dataclass(frozen=True)
class Progress:
    """The part of a computation between the completed fractions `start` and `end`."""

    callback: ProgressCallback | None = None
    start: float = 0.0
    end: float = 1.0

    def split_range(self, fraction: float) -> tuple[Self, Self]:
        """Return the first `fraction` of this part, and the rest."""
        middle = self._interpolate(fraction)
        return replace(self, end=middle), replace(self, start=middle)

    def track_steps(self, steps: Sequence[T]) -> Iterator[T]:
        """Yield `steps` of equal cost, and report the completion of each."""
        for index, step in enumerate(steps):
            yield step
            if self.callback:
                self.callback(self._interpolate((index + 1) / len(steps)))

    def _interpolate(self, fraction: float) -> float:
        return self.end - (1 - fraction) * (self.end - self.start)


NO_PROGRESS = Progress()
