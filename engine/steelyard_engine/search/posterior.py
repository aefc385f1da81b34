"""The utility posterior over the archive of a search."""

from collections.abc import Sequence
from dataclasses import replace

from steelyard_engine.designs import Designs
from steelyard_engine.preference import Answer, Candidates, UtilityPosterior, fit, gather
from steelyard_engine.problem import Problem
from steelyard_engine.search.config import DEFAULT_SEARCH_CONFIG, SearchConfig


def believe(
    problem: Problem,
    initial_designs: Designs,
    added_designs: Designs,
    answers: Sequence[Answer],
    config: SearchConfig = DEFAULT_SEARCH_CONFIG,
) -> UtilityPosterior:
    """Return the posterior over the feasible designs or, if none is, the least violating ones.

    The rows that `ask` and `recommend` return for it index `initial_designs + added_designs`.
    """
    return fit(gather_candidates(problem, initial_designs, added_designs, config), answers)


def gather_candidates(
    problem: Problem,
    initial_designs: Designs,
    added_designs: Designs,
    config: SearchConfig = DEFAULT_SEARCH_CONFIG,
) -> Candidates:
    """Return the presentable designs of the archive, normalized by `initial_designs` alone."""
    archive = initial_designs + added_designs
    indices = archive.get_presentable_indices()
    if not len(indices):
        raise ValueError(
            f"initial_designs + added_designs has {len(archive)} designs, and none was evaluated "
            "successfully. Run explore with a working evaluator first."
        )
    preference_config = config.preferences
    if preference_config.random_query_count is None:
        # Huber et al. count the variables, even if the utility is a function of the outcomes.
        query_count = 2 * (problem.space.variable_count + 1)
        preference_config = replace(preference_config, random_query_count=query_count)
    reference = initial_designs if initial_designs else archive
    candidates = gather(
        problem.features(archive[indices]),
        problem.feature_objectives,
        problem.seed,
        preference_config,
        normalization_features=problem.features(reference[reference.get_presentable_indices()]),
    )
    return replace(candidates, rows=indices[candidates.rows])
