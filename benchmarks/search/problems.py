"""The tasks of Huber et al.: test problems, each with a simulated decision maker's utility.

Objectives are minimized, as in pymoo. A utility is a function of those costs, and is maximized.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from pymoo.problems import get_problem
from torch import Tensor

from steelyard_engine.designs import Results
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.space import Space, Variable


@dataclass(frozen=True)
class Task:
    """`best_utility` is the best known value, which `benchmarks.search.optima` recomputes."""

    space: Space
    objectives: tuple[Objective, ...]
    evaluate: Callable[[Tensor], Results]
    utility: Callable[[Tensor], Tensor]
    best_utility: float

    @property
    def answer_count(self) -> int:
        """The length of a run in the paper: 2(d + 1) random queries, then 50 chosen ones."""
        return 2 * (self.space.variable_count + 1) + 50


def create_pymoo_task(
    name: str, utility: Callable[[Tensor], Tensor], best_utility: float, **dimensions: int
) -> Task:
    """Return a task on pymoo's problem `name`, whose violation sums those of its constraints."""
    problem = get_problem(name, **dimensions)

    def evaluate(inputs: Tensor) -> Results:
        outcomes, constraints = problem.evaluate(inputs.numpy(), return_values_of=["F", "G"])
        return Results(
            torch.from_numpy(outcomes), torch.from_numpy(np.maximum(constraints, 0).sum(1))
        )

    space = _create_box_space(problem.xl.tolist(), problem.xu.tolist())
    return Task(space, (Objective(Goal.MINIMIZE),) * problem.n_obj, evaluate, utility, best_utility)


def _create_box_space(lows: list[float], highs: list[float]) -> Space:
    return Space(tuple(Variable(*bounds) for bounds in zip(lows, highs, strict=True)))


def _compute_linear_utility(costs: Tensor) -> Tensor:
    return -costs.sum(-1)


def _compute_cubic_distance_utility(costs: Tensor) -> Tensor:
    return -(costs + costs.new_tensor([0.2, 0, 0.2, 0, 0.2, 0])).abs().pow(3).sum(-1).pow(1 / 3)


def _compute_soft_minimum_utility(costs: Tensor) -> Tensor:
    return -(4 * costs).logsumexp(-1) / 4


def _evaluate_car_cab(inputs: Tensor) -> Results:
    """The car cab design problem, scaled as in Lin et al. 2022."""
    x1, x2, x3, x4, x5, x6, x7 = inputs.T
    mass = 1.98 + 4.9 * x1 + 6.67 * x2 + 6.98 * x3 + 4.01 * x4 + 1.75 * x5 + 1e-5 * x6 + 2.73 * x7
    rib = 0.00817 * x5 + 0.03099 * x2 * x6 - 0.018 * x2 * x7 - 0.00364 * x5 * x6 - 0.018 * x2**2
    signed_outcomes = [
        -mass,
        -0.16 + 0.3717 * x2 * x4,
        0.059 + 0.0159 * x1 * x2 + 0.019 * x2 * x7 - 0.0144 * x3 * x5,
        0.106 - rib,
        -0.42 + 0.61 * x2 - 0.227 * x2**2,
        32 - (109.2 + 6.768 * x3 - 9.257 * x1 * x2 - 9.9 * x2) / 3,
        27.28 + 0.5 * x4 + 0.19 * x2 * x3,
        -6.58 + 0.674 * x1 * x2,
        -6.55 + 0.489 * x3 * x7 + 0.843 * x5 * x6,
    ]
    low = [-42.15, -0.47829, -115.63, -0.007204, -0.18255, -10.168, 27.023, -8.0731, -6.4556]
    high = [-16.0992, 0.9511, 112.7138, 0.275, 0.1909, 14.4804, 28.9855, 0.5, 0.5]
    lows, highs = inputs.new_tensor([low, high])
    return Results((lows - torch.stack(signed_outcomes, -1)) / (highs - lows), torch.zeros_like(x1))


def _compute_piecewise_linear_utility(costs: Tensor) -> Tensor:
    left_slopes = costs.new_tensor([7, 6.75, 6.5, 6.25, 6, 5.75, 5.5, 5.25, 5])
    right_slopes = costs.new_tensor([0.5, 0.4, 0.375, 0.35, 0.325, 0.3, 0.275, 0.25, 0.225])
    breakpoints = costs.new_tensor([0.55, 0.54, 0.53, 0.52, 0.51, 0.5, 0.49, 0.48, 0.47])
    return (
        -right_slopes * costs + (left_slopes - right_slopes) * (-costs - breakpoints).clamp(max=0)
    ).sum(-1)


PAPER_TASKS = {
    "DTLZ7": create_pymoo_task("dtlz7", _compute_linear_utility, -4.320018, n_var=5, n_obj=3),
    "DTLZ2": create_pymoo_task(
        "dtlz2", _compute_cubic_distance_utility, -0.844065, n_var=9, n_obj=6
    ),
    "WFG3": create_pymoo_task(
        "wfg3", _compute_soft_minimum_utility, -2.110241, n_var=14, n_obj=9, k=8
    ),
    "Car Cab": Task(
        _create_box_space(
            [0.5, 0.45, 0.5, 0.5, 0.875, 0.4, 0.4], [1.5, 1.35, 1.5, 1.5, 2.625, 1.2, 1.2]
        ),
        (Objective(Goal.MINIMIZE),) * 9,
        _evaluate_car_cab,
        _compute_piecewise_linear_utility,
        -1.810086,
    ),
}
