"""Short evolutionary searches on functions that are cheap to evaluate."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.objectives import to_signed_outcomes
from steelyard_engine.optimization.candidates import repair_inputs
from steelyard_engine.optimization.rounding import round_inputs
from steelyard_engine.optimization.variation import generate_offspring
from steelyard_engine.pareto.dominance import compute_front_mask
from steelyard_engine.problem import GridEvaluator, Problem


@dataclass(frozen=True)
class ParetoEvolutionConfig:
    """The constants of `evolve_pareto_designs`, which adds a generation for every two variables."""

    min_generations: int = 2
    max_generations: int = 8
    # The number of least violating designs that are parents while no design is feasible.
    infeasible_parent_count: int = 8


DEFAULT_PARETO_EVOLUTION_CONFIG = ParetoEvolutionConfig()


def generate_feasible_offspring(
    problem: Problem, designs: Tensor, elite_indices: Tensor, count: int, rng: np.random.Generator
) -> Tensor:
    """Return up to about `count` offspring that are new and satisfy the input constraints.

    Each row of `elite_indices` (G, k) lists parents in `designs` (N, d), best first.
    """
    count_per_row = max(1, count // len(elite_indices))
    offspring, parents = generate_offspring(
        problem.space, designs.cpu(), elite_indices.cpu(), count_per_row, rng
    )
    offspring = round_inputs(problem, repair_inputs(problem, offspring, parents, rng))
    return remove_duplicate_rows(problem.filter_feasible_inputs(offspring).to(designs), designs)


def evolve_pareto_designs(
    problem: Problem,
    evaluate: GridEvaluator,
    designs: Tensor,
    scenarios: Tensor,
    count: int,
    seed: int,
    config: ParetoEvolutionConfig = DEFAULT_PARETO_EVOLUTION_CONFIG,
) -> Tensor:
    """Return up to `count` new designs on the conditional fronts, evolved from `designs` (N, d).

    With more than a few variables, all space-filling designs are far from the fronts.
    """

    def select_survivors(population: Tensor) -> Tensor:
        outcomes, violation = evaluate(population, scenarios)
        signed_outcomes = to_signed_outcomes(outcomes, problem.objectives)
        on_any_front = compute_front_mask(signed_outcomes, is_feasible(outcomes, violation)).any(1)
        if on_any_front.any():
            return on_any_front.nonzero()[:, 0]
        return violation.nan_to_num(torch.inf).amin(1).argsort()[: config.infeasible_parent_count]

    rng, population = create_rng(seed), designs
    generation_count = config.min_generations + problem.space.variable_count // 2
    for _ in range(min(generation_count, config.max_generations)):
        indices = select_survivors(population)
        indices = indices[rng.permutation(len(indices))[: 2 * count]]
        offspring = generate_feasible_offspring(problem, population, indices[None], count, rng)
        population = torch.cat([population[indices], offspring])
    new_designs = remove_duplicate_rows(population[select_survivors(population)], designs)
    return new_designs[rng.permutation(len(new_designs))[:count]]
