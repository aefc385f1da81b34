"""The Pareto front of an a posteriori session, by pymoo's NSGA-II or NSGA-III."""

import numpy as np
import torch
from numpy.typing import NDArray
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.core.population import Population
from pymoo.core.problem import Problem as PymooProblem
from pymoo.core.termination import NoTermination
from pymoo.util.ref_dirs import get_reference_directions

from steelyard_engine.designs import Designs
from steelyard_engine.objectives import to_signed_outcomes
from steelyard_engine.optimization.driver import Search
from steelyard_engine.problem import Problem
from steelyard_engine.search.config import NsgaConfig
from steelyard_engine.search.evaluator import BudgetedEvaluator


def run_nsga(
    evaluator: BudgetedEvaluator, population: Designs, config: NsgaConfig
) -> Search[Designs]:
    """Evolve `population`, and return the last generation. No objective may be undirected."""
    problem = evaluator.problem
    algorithm = _create_algorithm(problem, evaluator.rng, config)
    algorithm.tell(infills=_to_pymoo_population(problem, population))
    for _ in range(config.generation_count):
        inputs = problem.space.from_unit(torch.from_numpy(algorithm.ask().get("X")))
        offspring = yield from evaluator.evaluate_inputs(inputs)
        if offspring:
            algorithm.tell(infills=_to_pymoo_population(problem, offspring))
        if not evaluator.remaining_budget:
            break
    arrays = algorithm.pop.get("inputs", "outcomes", "G")
    inputs, outcomes, violation = (torch.from_numpy(array) for array in arrays)
    return Designs(inputs, outcomes, violation[:, 0])


def _create_algorithm(
    problem: Problem, rng: np.random.Generator, config: NsgaConfig
) -> NSGA2 | NSGA3:
    objective_count = len(problem.objectives)
    # The evaluator removes duplicates, after the inputs are rounded to their levels.
    if objective_count <= config.max_nsga2_objectives:
        algorithm = NSGA2(config.nsga2_population_size, eliminate_duplicates=False)
    else:
        directions = _sample_reference_directions(
            objective_count, config.nsga3_population_size, rng
        )
        algorithm = NSGA3(directions, eliminate_duplicates=False)
    unit_problem = PymooProblem(
        problem.space.variable_count, objective_count, n_ieq_constr=1, xl=0.0, xu=1.0
    )
    algorithm.setup(unit_problem, termination=NoTermination(), seed=int(rng.integers(2**31)))
    return algorithm


def _sample_reference_directions(
    objective_count: int, direction_count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return a Das-Dennis lattice on the edges of the simplex, and uniform directions inside it."""
    partition_count = 2 if objective_count < 20 else 1
    lattice = get_reference_directions("das-dennis", objective_count, n_partitions=partition_count)
    interior = rng.dirichlet(np.ones(objective_count), max(direction_count - len(lattice), 0))
    return np.concatenate([lattice, interior])


def _to_pymoo_population(problem: Problem, designs: Designs) -> Population:
    losses = -to_signed_outcomes(problem.get_objective_values(designs), problem.objectives)
    return Population.new(
        X=problem.space.to_unit(designs.inputs).numpy(),
        F=losses.numpy(),
        G=designs.violation[:, None].numpy(),
        inputs=designs.inputs.numpy(),
        outcomes=designs.outcomes.numpy(),
    )
