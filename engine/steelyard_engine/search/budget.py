"""The evaluation budget of a search."""

import math
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """Holds `remaining_budget`, the number of evaluations left; infinite if `budget` is None."""

    def __init__(self, budget: int | None) -> None:
        self.remaining_budget = math.inf if budget is None else budget

    @contextmanager
    def limit_budget(self, fraction: float) -> Iterator[None]:
        """Within the context, make only `fraction` of a finite `remaining_budget` available."""
        is_finite = math.isfinite(self.remaining_budget)
        reserve = int(self.remaining_budget * (1 - fraction)) if is_finite else 0
        self.remaining_budget -= reserve
        yield
        self.remaining_budget += reserve
