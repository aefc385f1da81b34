"""Simulators and simulated people. Inputs lie in the unit cube, and outcomes are minimized."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import moocore
import torch
from botorch.test_functions.base import MultiObjectiveTestProblem
from botorch.test_functions.multi_objective import DTLZ2, CarSideImpact, VehicleSafety
from scipy.optimize import differential_evolution
from torch import Tensor

from benchmarks.people import TYPICAL_SHARPNESS, SimulatedRespondent, sample_utility_function
from steelyard_engine.numerics.sampling import draw_sobol_samples

SAMPLE_COUNT = 2**14


@dataclass(frozen=True)
class Problem:
    """`first_person_index` offsets the seeds, so that problems get different utility families."""

    simulate: Callable[[Tensor], Tensor]
    variable_count: int
    first_person_index: int

    @cached_property
    def sample_outcomes(self) -> Tensor:
        """The outcomes of a Sobol sample of designs."""
        return self.simulate(draw_sobol_samples(self.variable_count, SAMPLE_COUNT, seed=0))

    @cached_property
    def front_outcomes(self) -> Tensor:
        """The Pareto front of the sample."""
        return self.sample_outcomes[moocore.is_nondominated(self.sample_outcomes.numpy())]


@dataclass(frozen=True)
class SimulatedPerson:
    problem: Problem
    seed: int

    def compute_utility(self, outcomes: Tensor) -> Tensor:
        best, worst = self.problem.front_outcomes.aminmax(dim=0)
        utility_function = sample_utility_function(
            self.problem.first_person_index + self.seed, len(best)
        )
        return utility_function((worst - outcomes) / (worst - best))

    def choose_option(self, options: Tensor, query_index: int) -> int:
        first, second = self.compute_utility(options).tolist()
        return self._respondent.choose_option(first, second, query_index)

    def compute_regret(self, outcomes: Tensor) -> Tensor:
        """Return the regret, in units of the maximum utility minus the median utility."""
        median = self.compute_utility(self.problem.sample_outcomes).median()
        return (
            (self._max_utility - self.compute_utility(outcomes)) / (self._max_utility - median)
        ).clamp(min=0)

    @cached_property
    def _respondent(self) -> SimulatedRespondent:
        utilities = self.compute_utility(self.problem.front_outcomes)
        return SimulatedRespondent.from_sharpness(utilities, TYPICAL_SHARPNESS, self.seed)

    @cached_property
    def _max_utility(self) -> float:
        problem = self.problem
        top_indices = self.compute_utility(problem.sample_outcomes).topk(100).indices
        result = differential_evolution(
            lambda columns: (
                -self.compute_utility(problem.simulate(torch.tensor(columns.T))).numpy()
            ),
            [(0, 1)] * problem.variable_count,
            init=draw_sobol_samples(problem.variable_count, SAMPLE_COUNT, seed=0)[
                top_indices
            ].numpy(),
            maxiter=300,
            tol=1e-7,
            rng=0,
            polish=False,
            vectorized=True,
            updating="deferred",
        )
        return -float(result.fun)


def build_problem(function: MultiObjectiveTestProblem, first_person_index: int) -> Problem:
    low, high = function.get_buffer("bounds")

    def simulate(unit: Tensor) -> Tensor:
        outcomes: Tensor = function(torch.lerp(low, high, unit).clamp(low, high))
        return outcomes

    return Problem(simulate, len(low), first_person_index)


REPORTED_PROBLEMS = {
    "Vehicle safety": build_problem(VehicleSafety(), 0),
    "DTLZ2": build_problem(DTLZ2(dim=6, num_objectives=3), 5),
    "Car side impact": build_problem(CarSideImpact(), 10),
}
