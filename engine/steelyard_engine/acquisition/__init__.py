"""Acquisition functions, which select the runs of a slow simulator.

    inputs, conditions = propose_runs(problem, runs, pending, run_count, acquisition="ehvi")
    reference_point = infer_reference_point(problem, runs)      # None until a run is feasible
    compute_run_hypervolume(problem, runs, reference_point)

Hold an inferred reference point fixed to plot progress, but leave it out of the `Problem`: without
one, acquisition functions track the predicted fronts. See docs/methods/uncertainty.md.
"""

from steelyard_engine.acquisition.batch import propose_runs
from steelyard_engine.acquisition.function import AcquisitionFunction
from steelyard_engine.acquisition.initial_design import get_initial_run_count
from steelyard_engine.acquisition.reference_points import (
    compute_run_hypervolume,
    infer_reference_point,
)
from steelyard_engine.acquisition.registry import (
    ACQUISITIONS,
    AcquisitionRequirements,
    get_default_acquisition,
    list_acquisitions,
)

__all__ = [
    "ACQUISITIONS",
    "AcquisitionFunction",
    "AcquisitionRequirements",
    "compute_run_hypervolume",
    "get_default_acquisition",
    "get_initial_run_count",
    "infer_reference_point",
    "list_acquisitions",
    "propose_runs",
]
