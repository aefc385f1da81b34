"""The short search before each query, guided by the utility posterior."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.designs import Designs
from steelyard_engine.optimization.driver import Search
from steelyard_engine.preference import (
    Answer,
    Pair,
    UtilityDistribution,
    UtilityPosterior,
    approximate_eubo,
    ask,
)
from steelyard_engine.problem import Problem
from steelyard_engine.search.config import (
    DEFAULT_SEARCH_CONFIG,
    IncrementalSearchConfig,
    SearchConfig,
)
from steelyard_engine.search.evaluator import BudgetedEvaluator
from steelyard_engine.search.initial_search import minimize_violation
from steelyard_engine.search.posterior import believe, gather_candidates
from steelyard_engine.search.selection import merge_elites, select_elites


@dataclass(frozen=True)
class SearchStep:
    """The result of `improve`.

    Attributes:
        found: The new designs to append to the archive.
        pair: The next query, as indices into `initial_designs + added_designs + found`. None if
            no design is feasible, or if no query is informative.
        posterior: The posterior over that extended archive; None if no design is feasible.
    """

    found: Designs
    pair: Pair | None
    posterior: UtilityPosterior | None = None


def improve(
    problem: Problem,
    initial_designs: Designs,
    added_designs: Designs,
    answers: Sequence[Answer],
    budget: int | None = None,
    config: SearchConfig = DEFAULT_SEARCH_CONFIG,
) -> Search[SearchStep]:
    """Search for designs of high utility in at most `budget` evaluations, then choose a query.

    `initial_designs` come from `explore`, and `added_designs` from the earlier calls of `improve`.
    """
    archive = initial_designs + added_designs
    if config.a_posteriori or config.is_enumerable(problem.space):
        budget = 0
    stream_id = 1 + len(answers) + len(added_designs)
    evaluator = BudgetedEvaluator(problem, archive, budget, stream_id)
    if not archive.feasible.any():
        offspring = yield from minimize_violation(
            evaluator, archive[~archive.failed], config.incremental.generation_count, config.initial
        )
        order = offspring.violation.argsort(stable=True)
        new_designs = offspring[order[: config.incremental.max_added_designs]]
        if not new_designs.feasible.any():
            return SearchStep(new_designs, None)
        posterior = believe(problem, initial_designs, added_designs + new_designs, answers, config)
        return SearchStep(new_designs, ask(posterior), posterior)

    posterior = believe(problem, initial_designs, added_designs, answers, config)
    new_designs = archive[:0]
    if evaluator.remaining_budget:
        new_designs = yield from _maximize_eubo(evaluator, posterior, archive, config.incremental)
        posterior = posterior.with_candidates(
            gather_candidates(problem, initial_designs, added_designs + new_designs, config)
        )
    return SearchStep(new_designs, ask(posterior), posterior)


def _maximize_eubo(
    evaluator: BudgetedEvaluator,
    posterior: UtilityPosterior,
    archive: Designs,
    config: IncrementalSearchConfig,
) -> Search[Designs]:
    """Return the best feasible offspring under three criteria.

    They are the posterior mean, and qEUBO when paired with each option of a provisional query.
    """

    def predict_utility(designs: Designs) -> UtilityDistribution:
        features = evaluator.problem.features(designs)
        return posterior.predict_joint(posterior.candidates.normalizer.normalize(features))

    pair = ask(posterior)
    options = predict_utility(archive[[pair.first, pair.second] if pair else []])

    def compute_scores(distribution: UtilityDistribution) -> Tensor:
        return torch.cat([distribution.mean[None], approximate_eubo(options, distribution)])

    shortlist_indices, shortlist_distribution = posterior.shortlist
    population = archive[posterior.candidates.rows[shortlist_indices]]
    initial_size, scores = len(population), compute_scores(shortlist_distribution)
    for _ in range(config.generation_count):
        elite_indices = select_elites(scores, population.violation, config.elite_count)
        offspring = yield from evaluator.evaluate_offspring(
            population, elite_indices, config.offspring_count
        )
        if offspring:
            population += offspring
            scores = torch.cat([scores, compute_scores(predict_utility(offspring))], 1)
    indices = merge_elites(select_elites(scores, population.violation, config.elite_count))
    new_designs = population[indices[indices >= initial_size]]
    return new_designs[new_designs.feasible][: config.max_added_designs]
