"""The hypervolume after each run, on BoTorch's test problems, with the engine's defaults."""

from dataclasses import replace
from typing import NamedTuple

import torch
from botorch.test_functions import multi_objective as functions
from botorch.test_functions.base import MultiObjectiveTestProblem

from steelyard_engine.acquisition import compute_run_hypervolume, propose_runs
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable
from steelyard_engine.surrogate import Runs

PEER_RUN_COUNT = 60


class HypervolumeProblem(NamedTuple):
    """`reference_point` is for the measurement; None selects BoTorch's.

    The engine infers its own unless `is_reference_given`.

    `peer_hypervolume` is the quoted mean of Optuna 5.1's `GPSampler` after 60 runs, on 3 seeds.
    """

    function: MultiObjectiveTestProblem
    reference_point: tuple[float, ...] | None
    peer_hypervolume: float
    is_reference_given: bool = False


HYPERVOLUME_PROBLEMS = {
    "ZDT1": HypervolumeProblem(functions.ZDT1(dim=20), (1.1, 4.0), 3.694),
    "ZDT3": HypervolumeProblem(functions.ZDT3(dim=8), (1.1, 4.0), 3.974),
    "DTLZ2": HypervolumeProblem(functions.DTLZ2(dim=12, num_objectives=3), (1.5,) * 3, 0.683),
    "Vehicle safety": HypervolumeProblem(functions.VehicleSafety(), None, 243.8),
    "Penicillin": HypervolumeProblem(functions.Penicillin(), None, 1_749_976),
    "Branin-Currin": HypervolumeProblem(functions.BraninCurrin(), None, 57.16),
    "Vehicle safety, given the reference point": HypervolumeProblem(
        functions.VehicleSafety(), None, 243.8, True
    ),
}


def compute_hypervolume_curve(test_problem: HypervolumeProblem, seed: int) -> list[float]:
    """Propose one run at a time, until the peer's hypervolume or its run count is reached."""
    function = test_problem.function
    bounds = function.get_buffer("bounds")
    reference_point = test_problem.reference_point or function.get_buffer("ref_point").tolist()
    space = Space(tuple(Variable(low, high) for low, high in bounds.T.tolist()))
    problem = Problem(space, [Objective(Goal.MINIMIZE)] * function.num_objectives, seed)
    if test_problem.is_reference_given:
        problem = replace(problem, reference_point=tuple(reference_point))
    runs = Runs(bounds[:0], bounds[:0, :0], bounds.new_zeros(0, function.num_objectives))
    curve: list[float] = []
    while len(runs) < PEER_RUN_COUNT and max(curve, default=0) < test_problem.peer_hypervolume:
        new_inputs, _ = propose_runs(problem, runs, runs.points[:0], 1)
        inputs = torch.cat([runs.inputs, new_inputs])
        runs = Runs(inputs, inputs[:, :0], torch.cat([runs.outputs, function(new_inputs)]))
        curve.append(float(f"{compute_run_hypervolume(problem, runs, reference_point):.7g}"))
    return curve
