"""Run selection by expected improvement in people's utilities."""

from collections.abc import Sequence

from torch import Tensor

from steelyard_engine.acquisition import propose_runs
from steelyard_engine.preference import UtilityPosterior
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate import Runs, Surrogate


def propose_for(
    posteriors: Sequence[UtilityPosterior],
    study: Problem,
    runs: Runs,
    pending: Tensor,
    count: int,
    surrogate: Surrogate | None = None,
    risk_level: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return `propose_runs` with the `utility` acquisition function, for these `posteriors`."""
    return propose_runs(
        study,
        runs,
        pending,
        count,
        acquisition="utility",
        surrogate=surrogate,
        utility_posteriors=posteriors,
        risk_level=risk_level,
    )
