"""The base class of acquisition functions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from steelyard_engine.acquisition.context import AcquisitionContext
from steelyard_engine.acquisition.selection import select_informative_runs, select_top_runs
from steelyard_engine.optimization.maximize import DEFAULT_MAXIMIZER_CONFIG, MaximizerConfig

# The optimizer only scores the initial points.
NO_LOCAL_SEARCH = MaximizerConfig(generation_count=0)


@dataclass(frozen=True)
class AcquisitionFunction(ABC):
    """Maps points to scores, for the selection of one run. Only `__call__` is required.

    `propose_runs` passes the function and its `initial_points` to the optimizer, and the scored
    points to `select_runs`. Points are designs, unless a subclass overrides both of those.
    """

    context: AcquisitionContext
    maximizer_config: ClassVar[MaximizerConfig] = DEFAULT_MAXIMIZER_CONFIG

    @abstractmethod
    def __call__(self, designs: Tensor, /) -> Tensor:
        """Return scores (N,) of `designs` (N, d), or (N, S) for each of the `scenarios`.

        Higher is better. A point whose score is not positive is never proposed.
        """

    @property
    def scenarios(self) -> Tensor:
        """The scenarios (S, r) to which the columns of the scores refer."""
        return self.context.scenarios.values

    @property
    def initial_points(self) -> Tensor:
        """The optimizer's first generation. It is empty if the function does not apply."""
        return self.context.candidate_designs

    def select_runs(self, designs: Tensor, scores: Tensor, /) -> Tensor:
        """Return runs (K, d + r), best first. Scores (N,) get informative conditions."""
        if scores.ndim == 1:
            return select_informative_runs(self.context, designs, scores)
        return select_top_runs(designs, self.scenarios, scores)
