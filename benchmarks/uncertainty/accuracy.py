"""A surrogate's error in the conditional Pareto fronts and the coverage, by run count."""

from dataclasses import dataclass

import moocore
import numpy as np
import torch
from torch import Tensor

from benchmarks.uncertainty.baselines import predict_with_default_model
from benchmarks.uncertainty.problems import Simulator
from steelyard_engine.acquisition import propose_runs
from steelyard_engine.designs import is_feasible
from steelyard_engine.pareto.dominance import compute_front_mask
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate import Runs, Surrogate, fit_surrogate

DESIGN_COUNT, SCENARIO_COUNT = 512, 64
ERROR_NAMES = ("front", "coverage")
# The same Sobol runs, with our surrogate and with BoTorch's.
SOBOL, SOBOL_BOTORCH = "sobol", "sobol_botorch"
CHECKPOINT_INTERVAL = 10


@dataclass(frozen=True)
class GroundTruth:
    """The simulator's outcomes and front mask on a held-out grid."""

    designs: Tensor
    scenarios: Tensor
    weights: Tensor
    outcomes: Tensor
    front: Tensor

    @classmethod
    def from_simulator(cls, simulator: Simulator, seed: int) -> "GroundTruth":
        problem = simulator.build_problem(seed)
        designs = problem.space.sample_designs(DESIGN_COUNT, 10_000 + seed)
        scenarios, weights = problem.conditions.sample_scenarios(SCENARIO_COUNT, 20_000 + seed)
        outputs = simulator.compute_outputs(designs[:, None], scenarios)
        outcomes, violation = problem.compute_outcomes(designs[:, None], scenarios, outputs)
        front = compute_front_mask(-outcomes, is_feasible(outcomes, violation))
        return cls(designs, scenarios, weights, outcomes, front)

    def compute_errors(self, problem: Problem, outputs: Tensor) -> tuple[float, float]:
        """Return the mean distance between predicted and true fronts, and the RMSE of coverage."""
        outcomes, violation = problem.compute_outcomes(
            self.designs[:, None], self.scenarios, outputs
        )
        front = compute_front_mask(-outcomes, is_feasible(outcomes, violation))
        distances = [
            _compute_front_distance(outcomes[front[:, s], s], self.outcomes[self.front[:, s], s])
            for s in range(len(self.weights))
        ]
        coverage_errors = (front.double() - self.front.double()) @ self.weights
        return float(np.dot(distances, self.weights.numpy())), float(
            coverage_errors.square().mean().sqrt()
        )


def _compute_front_distance(predicted: Tensor, true: Tensor) -> float:
    """Return the averaged Hausdorff distance, scaled by the true front's extent."""
    if not len(predicted):
        return 1.0
    extent = true.amax(0) - true.amin(0)
    return moocore.avg_hausdorff_dist((predicted / extent).numpy(), (true / extent).numpy(), p=1)


def make_empty_runs(simulator: Simulator) -> Runs:
    column_counts = (len(simulator.variables), len(simulator.distributions))
    return simulator.simulate_runs(
        *(torch.zeros(0, count, dtype=torch.float64) for count in column_counts)
    )


def extend_runs(
    runs: Runs,
    simulator: Simulator,
    problem: Problem,
    count: int,
    acquisition: str | None = None,
    surrogate: Surrogate | None = None,
) -> Runs:
    """Return `runs` and `count` proposed runs, which are a Sobol design if `runs` is empty."""
    inputs, conditions = propose_runs(
        problem, runs, runs.points[:0], count, acquisition=acquisition, surrogate=surrogate
    )
    return simulator.simulate_runs(
        torch.cat([runs.inputs, inputs]), torch.cat([runs.conditions, conditions])
    )


def compute_error_curves(
    simulator: Simulator, method: str, seed: int, run_count: int
) -> dict[str, list[float]]:
    """Return each error at every checkpoint. The runs between two checkpoints are one batch."""
    problem, truth = simulator.build_problem(seed), GroundTruth.from_simulator(simulator, seed)
    sobol_runs = extend_runs(make_empty_runs(simulator), simulator, problem, run_count)
    runs, surrogate, errors = sobol_runs, None, []
    for count in range(CHECKPOINT_INTERVAL, run_count + 1, CHECKPOINT_INTERVAL):
        if surrogate is None or method == SOBOL:
            runs = sobol_runs[:count]
        else:
            runs = extend_runs(runs, simulator, problem, CHECKPOINT_INTERVAL, method, surrogate)
        if method == SOBOL_BOTORCH:
            outputs = predict_with_default_model(problem, runs, truth.designs, truth.scenarios)
        else:
            surrogate = fit_surrogate(problem, runs)
            outputs = surrogate.predict_mean(truth.designs, truth.scenarios)
        errors.append(truth.compute_errors(problem, outputs))
    return {
        name: [float(f"{error:.3g}") for error in curve]
        for name, curve in zip(ERROR_NAMES, zip(*errors, strict=True), strict=True)
    }
