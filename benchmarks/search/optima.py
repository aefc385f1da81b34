"""Recompute each task's best utility with SciPy, independently of the engine's search."""

import numpy as np
import torch
from scipy.optimize import differential_evolution

from benchmarks.search.problems import Task
from benchmarks.search.runs import TASKS


def maximize_utility(task: Task, seed: int, generation_count: int = 600) -> float:
    """Return the best feasible utility that one run of differential evolution finds."""

    def compute_penalized_loss(unit_points: np.ndarray) -> np.ndarray:
        results = task.evaluate(task.space.from_unit(torch.from_numpy(unit_points.T)))
        losses = -task.utility(results.outcomes)
        return losses.where(results.violation <= 0, 1e3 + results.violation).numpy()

    result = differential_evolution(
        compute_penalized_loss,
        [(-0.01, 1.01)] * task.space.variable_count,
        strategy="randtobest1bin" if seed % 2 else "rand1bin",
        maxiter=generation_count,
        tol=1e-10,
        rng=seed,
        polish=False,
        updating="deferred",
        vectorized=True,
    )
    return -float(result.fun)


if __name__ == "__main__":
    for name, task in TASKS.items():
        best_utility = max(maximize_utility(task, seed) for seed in range(4))
        print(f"{name}: computed {best_utility:.6f}, listed {task.best_utility:.6f}")
