"""The optimizer of acquisition functions. It uses no gradients, since formulas provide none."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.optimization.evolution import generate_feasible_offspring
from steelyard_engine.problem import Problem


@dataclass(frozen=True)
class MaximizerConfig:
    """The constants of `maximize_acquisition`. `offspring_count` is per generation."""

    generation_count: int = 3
    elite_count: int = 8
    offspring_count: int = 64


DEFAULT_MAXIMIZER_CONFIG = MaximizerConfig()


def maximize_acquisition(
    acquisition_function: Callable[[Tensor], Tensor],
    problem: Problem,
    initial_designs: Tensor,
    seed: int,
    config: MaximizerConfig = DEFAULT_MAXIMIZER_CONFIG,
) -> tuple[Tensor, Tensor]:
    """Return all designs (N, d) that an elitist evolutionary search scored, and their scores.

    `acquisition_function` maps designs (n, d) to scores (n,), or to one score for each scenario
    (n, S), of which the maximum counts. A NaN score becomes zero. The result starts with
    `initial_designs`; the other designs are distinct and satisfy the input constraints.
    """
    designs, rng = initial_designs, create_rng(seed)
    scores = acquisition_function(designs).nan_to_num(0)
    for _ in range(config.generation_count):
        fitness = scores.reshape(len(designs), -1).amax(1)
        elite_indices = fitness.argsort(descending=True, stable=True)[None, : config.elite_count]
        offspring = generate_feasible_offspring(
            problem, designs, elite_indices, config.offspring_count, rng
        )
        if len(offspring):
            designs = torch.cat([designs, offspring])
            scores = torch.cat([scores, acquisition_function(offspring).nan_to_num(0)])
    return designs, scores
