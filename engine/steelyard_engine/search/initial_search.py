"""The search that builds a session's initial archive."""

import torch

from steelyard_engine.designs import Designs
from steelyard_engine.numerics.duplicates import is_new_row
from steelyard_engine.objectives import Goal
from steelyard_engine.optimization.candidates import sample_feasible_designs
from steelyard_engine.optimization.driver import Search
from steelyard_engine.pareto.dominance import is_pareto_optimal
from steelyard_engine.preference import get_prior_definition
from steelyard_engine.problem import Problem
from steelyard_engine.search.config import DEFAULT_SEARCH_CONFIG, InitialSearchConfig, SearchConfig
from steelyard_engine.search.decomposition import run_decomposition_search
from steelyard_engine.search.evaluator import BudgetedEvaluator
from steelyard_engine.search.selection import select_elites


def explore(
    problem: Problem,
    known_designs: Designs | None = None,
    budget: int | None = None,
    config: SearchConfig = DEFAULT_SEARCH_CONFIG,
) -> Search[Designs]:
    """Return the archive from which the first query is chosen, in at most `budget` evaluations.

    `known_designs` must hold their violations under the current constraints. They are not
    evaluated again, and are kept only if admissible. The archive holds feasible designs if any
    were found, otherwise the least violating ones, and is empty if every evaluation failed.
    """
    space = problem.space
    if not known_designs:
        known_designs = Designs.empty(space.variable_count, len(problem.objectives))
    evaluator = BudgetedEvaluator(problem, known_designs, budget, stream_id=0)
    population = known_designs[problem.is_admissible(known_designs.inputs) & ~known_designs.failed]
    if config.is_enumerable(space) and space.cardinality <= evaluator.remaining_budget:
        population += yield from evaluator.evaluate_inputs(space.enumerate_designs())
        return select_archive(problem, population, config)

    # Designs that new bounds exclude are good starting points once projected onto the space.
    excluded = known_designs.inputs[~space.contains(known_designs.inputs)]
    projected = space.from_unit(space.to_unit(excluded[-config.initial.sample_size :]))
    population += yield from evaluator.evaluate_inputs(projected)
    sample = yield from _evaluate_initial_sample(evaluator, config.initial)
    population = sample + population
    is_thin = sample.feasible.sum() < config.initial.thin_feasible_fraction * len(sample)
    if is_thin and _needs_pareto_front(problem, config):
        population += yield from _search_thin_feasible_set(evaluator, sample, config)
    population += yield from minimize_violation(
        evaluator, population, config.initial.max_feasibility_generations, config.initial
    )
    if population.feasible.any() and _needs_pareto_front(problem, config):
        population = yield from _approximate_pareto_front(evaluator, population, config)
    return select_archive(problem, population, config)[: config.initial.max_archive_size]


def minimize_violation(
    evaluator: BudgetedEvaluator,
    population: Designs,
    max_generations: int,
    config: InitialSearchConfig,
) -> Search[Designs]:
    """Evolve the least violating designs until enough are feasible, and return the offspring."""
    initial_size = len(population)
    for _ in range(max_generations):
        if not population or population.feasible.sum() >= config.min_design_count:
            break
        tie_breakers = torch.from_numpy(evaluator.rng.random((1, len(population))))
        elite_indices = select_elites(tie_breakers, population.violation, config.min_design_count)
        population += yield from evaluator.evaluate_offspring(
            population, elite_indices, config.feasibility_offspring_count
        )
    return population[initial_size:]


def _evaluate_initial_sample(
    evaluator: BudgetedEvaluator, config: InitialSearchConfig
) -> Search[Designs]:
    """Evaluate space-filling designs, and sample again while nearly all of them fail."""
    sample_budget = evaluator.remaining_budget * config.sample_budget_fraction
    sample_size = int(min(config.sample_size, max(sample_budget, config.min_design_count)))
    designs = Designs.empty()
    for _ in range(config.max_sampling_attempts):
        inputs = sample_feasible_designs(evaluator.problem, sample_size, evaluator.rng)
        new_designs = yield from evaluator.evaluate_inputs(inputs)
        designs = new_designs + designs
        can_retry = evaluator.remaining_budget > 0 and evaluator.evaluation_count > 0
        if len(designs) >= config.min_design_count or not can_retry:
            break
    return designs


def _search_thin_feasible_set(
    evaluator: BudgetedEvaluator, sample: Designs, config: SearchConfig
) -> Search[Designs]:
    """Approximate the front under relaxed outcome constraints, then project it onto them."""
    tolerance = float(sample.violation.quantile(config.initial.tolerance_quantile))
    with evaluator.limit_budget(config.initial.relaxed_budget_fraction):
        elites = yield from run_decomposition_search(
            evaluator, sample, config.decomposition, tolerance
        )
    new_elites = elites[is_new_row(elites.inputs, sample.inputs)]
    cost = config.initial.projection_cost_per_variable * evaluator.problem.space.variable_count
    count = int(min(config.initial.max_projected_designs, evaluator.remaining_budget / cost))
    projected = yield from evaluator.project_designs(new_elites[~new_elites.feasible][:count])
    return new_elites[new_elites.feasible] + projected


def _needs_pareto_front(problem: Problem, config: SearchConfig) -> bool:
    """Return False without objectives, and for the random start of Huber et al."""
    if not problem.objectives:
        return False
    prior = get_prior_definition(config.preferences.prior)
    return config.a_posteriori or not prior.uses_random_start


def _approximate_pareto_front(
    evaluator: BudgetedEvaluator, population: Designs, config: SearchConfig
) -> Search[Designs]:
    goals = {objective.goal for objective in evaluator.problem.objectives}
    if config.a_posteriori and Goal.UNDIRECTED not in goals:
        # pymoo's algorithms are slow to import, and most sessions never use them.
        from steelyard_engine.search.nsga import run_nsga

        return run_nsga(evaluator, population, config.nsga)
    return run_decomposition_search(evaluator, population, config.decomposition)


def select_archive(problem: Problem, population: Designs, config: SearchConfig) -> Designs:
    """Return the presentable designs, and of those the front if the session needs one."""
    archive = population[population.get_presentable_indices()]
    if archive.feasible.any() and _needs_pareto_front(problem, config):
        return archive[is_pareto_optimal(problem.get_objective_values(archive), problem.objectives)]
    return archive
