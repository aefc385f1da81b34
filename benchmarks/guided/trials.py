"""One trial: alternating answers and batches of runs, on the same schedule for every method."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from steelyard_engine.numerics.sampling import draw_sobol_samples

from .problems import SimulatedPerson

INITIAL_RUN_COUNT, RUN_COUNT, BATCH_SIZE = 10, 40, 2
INITIAL_ANSWER_COUNT = 6


class Method(Protocol):
    """Inputs are (n, d) in the unit cube. Outcomes are (n, m), and minimized."""

    def observe_runs(self, inputs: Tensor, outcomes: Tensor) -> None:
        """Update the model with all runs so far."""

    def ask_query(self, choose_option: Callable[[Tensor, int], int]) -> None:
        """Ask at most one query. `choose_option` takes outcomes (2, m) and the query index."""

    def propose_inputs(self, count: int) -> Tensor: ...

    def recommend_outcomes(self) -> Tensor | None:
        """Return the outcomes (m,) of the recommended run, or None without a utility model."""


@dataclass(frozen=True)
class Trial:
    """The regret of each run in order, and of the recommended run after each batch."""

    regrets: list[float]
    recommended: list[float]
    seconds: float


def run_trial(
    create_method: Callable[[int], Method], person: SimulatedPerson, run_count: int = RUN_COUNT
) -> Trial:
    problem = person.problem
    inputs = draw_sobol_samples(problem.variable_count, INITIAL_RUN_COUNT, person.seed)
    outcomes, recommendations = problem.simulate(inputs), []
    person.choose_option(outcomes[:2], 0)  # Calibrates the person outside the timed section.
    start_time = time.process_time()
    method = create_method(person.seed)
    method.observe_runs(inputs, outcomes)
    while len(inputs) < run_count:
        for _ in range(INITIAL_ANSWER_COUNT if len(inputs) == INITIAL_RUN_COUNT else 1):
            method.ask_query(person.choose_option)
        inputs = torch.cat([inputs, method.propose_inputs(BATCH_SIZE)])
        outcomes = problem.simulate(inputs)
        method.observe_runs(inputs, outcomes)
        if (recommendation := method.recommend_outcomes()) is not None:
            recommendations.append(recommendation)
    seconds = time.process_time() - start_time
    recommended = (
        person.compute_regret(torch.stack(recommendations)).tolist() if recommendations else []
    )
    return Trial(person.compute_regret(outcomes).tolist(), recommended, seconds)
