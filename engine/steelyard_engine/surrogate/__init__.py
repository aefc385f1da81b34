"""Probabilistic models of a slow simulator.

    surrogate = fit_surrogate(problem, runs)        # requires can_fit_surrogate(runs)
    outcomes, violation = surrogate.predict_outcomes(designs, scenarios)
    surrogate.cross_validate().rmse

A surrogate models the simulator's outputs. `Problem.compute_outcomes` applies the formulas and
constraints to them. See docs/methods/uncertainty.md.
"""

from steelyard_engine.surrogate.protocol import Surrogate
from steelyard_engine.surrogate.registry import (
    SURROGATES,
    can_fit_surrogate,
    fit_surrogate,
    list_surrogates,
)
from steelyard_engine.surrogate.runs import Runs

__all__ = [
    "SURROGATES",
    "Runs",
    "Surrogate",
    "can_fit_surrogate",
    "fit_surrogate",
    "list_surrogates",
]
