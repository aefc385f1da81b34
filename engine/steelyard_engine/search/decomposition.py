"""A fast Pareto front approximation: the best designs for many random scalarizations.

Dominance loses selection pressure as the number of objectives grows, and scalarizations do not.
This is a generational decomposition search in the manner of MOEA/D (Zhang and Li 2007).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.designs import Designs
from steelyard_engine.objectives import Goal, Objective, to_signed_outcomes
from steelyard_engine.optimization.driver import Search
from steelyard_engine.pareto.dominance import is_pareto_optimal
from steelyard_engine.problem import Problem
from steelyard_engine.search.config import DecompositionSearchConfig
from steelyard_engine.search.evaluator import BudgetedEvaluator
from steelyard_engine.search.selection import merge_elites, select_elites


@dataclass(frozen=True)
class ChebyshevScalarizations:
    """G augmented Chebyshev scalarizations: convex combinations of a weighted maximum and mean.

    `weights` and `aspirations` are (G, m), and `sum_coefficients` (G, 1) weigh the mean. An
    aspiration is a normalized loss: zero, or a random level for an undirected objective.
    """

    weights: Tensor
    aspirations: Tensor
    sum_coefficients: Tensor

    @classmethod
    def sample_randomly(
        cls, problem: Problem, rng: np.random.Generator, config: DecompositionSearchConfig
    ) -> "ChebyshevScalarizations":
        """Return one scalarization with log-normal weights for each subproblem."""
        count, objective_count = config.subproblem_count, len(problem.objectives)
        log_weight_stds = rng.uniform(*config.log_weight_std_range, (count, 1))
        weights = np.exp(log_weight_stds * rng.normal(size=(count, objective_count)))
        sum_coefficients = np.maximum(rng.random((count, 1)) ** 3, config.min_sum_coefficient)
        # Up to a quarter optimize a single objective, to find the extreme points of the front.
        axes = np.tile(np.eye(objective_count), (config.single_objective_repeats, 1))[: count // 4]
        weights[: len(axes)], sum_coefficients[: len(axes)] = axes + 1e-3, 1
        is_undirected = [objective.goal is Goal.UNDIRECTED for objective in problem.objectives]
        aspirations = np.where(is_undirected, rng.uniform(-0.1, 1.1, weights.shape), 0)
        arrays = (weights, aspirations, sum_coefficients)
        return cls(*(torch.from_numpy(array).float() for array in arrays))

    def compute_scores(self, normalized_losses: Tensor) -> Tensor:
        """Return the scores (G, n) of `normalized_losses` (n, m). Larger is better."""
        design_count, objective_count = normalized_losses.shape
        total = maximum = normalized_losses.new_zeros(len(self.weights), design_count)
        for index, losses in enumerate(normalized_losses.T.contiguous()):
            deviations = (losses - self.aspirations[:, index, None]).abs_()
            terms = deviations.mul_(self.weights[:, index, None])
            total, maximum = total + terms, maximum.maximum(terms)
        return -torch.lerp(maximum, total / objective_count, self.sum_coefficients)


def run_decomposition_search(
    evaluator: BudgetedEvaluator,
    population: Designs,
    config: DecompositionSearchConfig,
    initial_tolerance: float = 0.0,
) -> Search[Designs]:
    """Evolve `population`, and return the elites of all subproblems, their incumbents first.

    A violation counts as none up to a tolerance, which decays from `initial_tolerance`. This is the
    ε-constrained method (Takahama and Sakai 2006), which moves along thin feasible sets.
    """
    problem = evaluator.problem
    scalarizations = ChebyshevScalarizations.sample_randomly(problem, evaluator.rng, config)

    def rank_population(designs: Designs, nadir_designs: Designs, progress: float) -> Tensor:
        scores = scalarizations.compute_scores(_normalize_losses(problem, designs, nadir_designs))
        tolerance = initial_tolerance * config.final_tolerance_fraction**progress
        return select_elites(
            scores, (designs.violation - tolerance).clamp(min=0), config.elite_count
        )

    # A nadir point estimated from the incumbents alone contracts until they all share one corner.
    # The initial designs therefore contribute to it until an incumbent dominates them.
    tolerated = replace(population, violation=population.violation - initial_tolerance)
    initial_designs = population[tolerated.get_presentable_indices()]
    elite_indices = rank_population(population, initial_designs, progress=0)
    initial_budget = evaluator.remaining_budget
    extra_generations = config.generations_per_variable * problem.space.variable_count
    generation_count = min(config.base_generations + extra_generations, config.max_generations)
    for generation in range(generation_count):
        offspring = yield from evaluator.evaluate_offspring(
            population, elite_indices, config.offspring_count
        )
        incumbents = population[merge_elites(elite_indices[:, :1])]
        if generation % config.nadir_update_interval == 0:
            outcomes = problem.get_objective_values(initial_designs + incumbents)
            is_optimal = is_pareto_optimal(outcomes, problem.objectives)
            initial_designs = initial_designs[is_optimal[: len(initial_designs)]]
        population = population[merge_elites(elite_indices)] + offspring
        progress = (generation + 1) / generation_count
        if 0 < initial_budget < math.inf:
            progress = max(progress, 1 - evaluator.remaining_budget / initial_budget)
        elite_indices = rank_population(population, initial_designs + incumbents, progress)
        if not evaluator.remaining_budget:
            break
    return population[merge_elites(elite_indices)]


def _normalize_losses(problem: Problem, designs: Designs, nadir_designs: Designs) -> Tensor:
    """Return losses (n, m) that are zero at the ideal point, and one at the nadir point."""
    # The sign of an undirected objective is arbitrary, since its aspirations cover its range.
    objectives = [
        Objective(Goal.MINIMIZE) if objective.goal is Goal.UNDIRECTED else objective
        for objective in problem.objectives
    ]
    losses = -to_signed_outcomes(problem.get_objective_values(designs), objectives)
    nadir = -to_signed_outcomes(problem.get_objective_values(nadir_designs), objectives).amin(0)
    ideal = losses.amin(0)
    ranges = torch.where(nadir > ideal, nadir, losses.amax(0)) - ideal
    return ((losses - ideal) / ranges.where(ranges > 0, 1.0)).clamp(max=1e9).float()
