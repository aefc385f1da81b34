"""Query selection by qEUBO, the expected utility of the best option (Astudillo et al. 2023)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.numerics.normal import compute_expected_maximum
from steelyard_engine.numerics.sampling import create_generator
from steelyard_engine.preference.answers import MAX_OPTION_COUNT
from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.fitting import get_prior_definition
from steelyard_engine.preference.protocol import UtilityDistribution, UtilityPosterior


@dataclass(frozen=True)
class Pair:
    """Two rows of the gathered features, and the probability that the first is chosen."""

    first: int
    second: int
    first_probability: float


@dataclass(frozen=True)
class Query:
    """Rows of the gathered features, and the probability that each is chosen."""

    rows: tuple[int, ...]
    choice_probabilities: tuple[float, ...]


@torch.inference_mode()
def ask(posterior: UtilityPosterior) -> Pair | None:
    """Return the new pair with the highest score, in random order, or None if none has a gain."""
    candidates, comparison_count = posterior.candidates, len(posterior.comparisons)
    generator = create_generator(candidates.seed, "question", comparison_count)
    if comparison_count < _get_random_query_count(candidates):
        selection = _sample_random_pair(posterior, generator)
    else:
        selection = _select_best_pair(posterior, generator)
    if selection is None:
        return None
    indices, distribution = selection
    first, second = torch.randperm(2, generator=generator).tolist()
    probability = distribution.compute_win_probabilities(distribution)[first, second]
    rows = candidates.rows[indices].tolist()
    return Pair(rows[first], rows[second], float(probability))


@torch.inference_mode()
def widen(posterior: UtilityPosterior, pair: Pair, size: int) -> Query:
    """Return `pair` extended to `size` options by greedy maximization of qEUBO, in random order.

    The query is smaller if every further option would duplicate an option or an earlier query.
    """
    if not 2 <= size <= MAX_OPTION_COUNT:
        raise ValueError(f"size must be from 2 to {MAX_OPTION_COUNT} options, got {size}.")
    rows, candidates = [pair.first, pair.second], posterior.candidates
    if size == 2:
        return Query(tuple(rows), (pair.first_probability, 1 - pair.first_probability))
    points = torch.cat([candidates.points[candidates.rows == row] for row in rows])
    if len(points) != 2:
        raise ValueError(f"pair has rows {rows}, which are not both candidates: call ask again.")
    generator = create_generator(candidates.seed, "widening", len(posterior.comparisons.queries))
    options = posterior.predict_joint(points)
    indices, shortlist = posterior.shortlist
    while len(rows) < size:
        is_excluded = _find_excluded_options(posterior, options.points, shortlist.points)
        if is_excluded.all():
            break
        gains = options.estimate_eubo_gains(shortlist, generator)
        best_index = gains.masked_fill(is_excluded, -torch.inf).argmax()
        rows.append(int(candidates.rows[indices[best_index]]))
        options = options.concatenate(shortlist.select(best_index[None]))
    probabilities = options.compute_choice_probabilities(generator).tolist()
    order = torch.randperm(len(rows), generator=generator).tolist()
    return Query(
        tuple(rows[index] for index in order), tuple(probabilities[index] for index in order)
    )


@torch.inference_mode()
def predict_choice_probabilities(posterior: UtilityPosterior, features: Tensor) -> Tensor:
    """Return the probability (q,) that the person chooses each option of `features` (q, k)."""
    candidates = posterior.candidates
    options = posterior.predict_joint(candidates.normalizer.normalize(features))
    return options.compute_choice_probabilities(create_generator(candidates.seed, "choice"))


def _get_random_query_count(candidates: Candidates) -> int:
    config = candidates.config
    if not get_prior_definition(config.prior).uses_random_start:
        return 0
    if config.random_query_count is None:
        return 2 * (len(candidates.objectives) + 1)
    return config.random_query_count


def _sample_random_pair(
    posterior: UtilityPosterior, generator: torch.Generator
) -> tuple[Tensor, UtilityDistribution] | None:
    points, config = posterior.candidates.points, posterior.candidates.config.queries
    pool = torch.randperm(len(points), generator=generator)[: config.random_pool_size]
    pool = pool.to(points.device)
    is_eligible = ~_find_excluded_pairs(posterior, points[pool], points[pool])
    if not is_eligible.any():
        return None
    indices = pool[is_eligible.nonzero()[0]]
    return indices, posterior.predict_joint(points[indices])


def _select_best_pair(
    posterior: UtilityPosterior, generator: torch.Generator
) -> tuple[Tensor, UtilityDistribution] | None:
    """Return the candidate indices (2,) and the distribution of the best eligible pair.

    Two steps of coordinate ascent from the incumbent select finalists, whose pairs are all scored.
    """
    candidate_indices, shortlist = posterior.shortlist
    config = posterior.candidates.config.queries
    incumbent = shortlist.mean.argmax()[None]
    partners = _find_best_partners(posterior, shortlist, incumbent)
    second_partners = _find_best_partners(posterior, shortlist, partners[:1])
    others = torch.randperm(len(candidate_indices), generator=generator).to(incumbent)
    finalist_indices = torch.unique(
        torch.cat([incumbent, partners, second_partners, others[: config.random_finalist_count]])
    )
    finalists = shortlist.select(finalist_indices)
    is_eligible = ~_find_excluded_pairs(posterior, finalists.points, finalists.points)
    first, second = is_eligible.triu(1).nonzero().T
    gains = approximate_eubo(finalists, finalists)[first, second] - shortlist.mean[incumbent]
    if not (gains > config.min_eubo_gain).any():
        return None
    best = finalists.score_pairs(first, second).argmax()
    indices = finalist_indices[torch.stack([first[best], second[best]])]
    return candidate_indices[indices], shortlist.select(indices)


def approximate_eubo(first: UtilityDistribution, second: UtilityDistribution) -> Tensor:
    """Return noise-free qEUBO (n, m) under normal differences with the posterior's moments.

    Unlike an average over samples, it ranks the points that improve on no sample too.
    """
    _, variance = first.compute_difference_moments(second)
    return compute_expected_maximum(first.mean[:, None], second.mean, variance.sqrt())


def _find_best_partners(
    posterior: UtilityPosterior, shortlist: UtilityDistribution, index: Tensor
) -> Tensor:
    """Return the indices in `shortlist` with the highest qEUBO when paired with `index` (1,)."""
    option = shortlist.select(index)
    is_excluded = _find_excluded_pairs(posterior, shortlist.points, option.points)
    eubo = approximate_eubo(shortlist, option).masked_fill(is_excluded, -torch.inf)[:, 0]
    return eubo.topk(min(posterior.candidates.config.queries.partner_count, len(eubo))).indices


def _find_excluded_pairs(posterior: UtilityPosterior, points_a: Tensor, points_b: Tensor) -> Tensor:
    """Return a mask (a, b) of the pairs that are indistinguishable, answered or near a skip."""
    comparisons, candidates = posterior.comparisons, posterior.candidates
    are_indistinguishable = candidates.normalizer.are_indistinguishable
    matches_b = are_indistinguishable(comparisons.points, points_b)
    involves_b = matches_b.any(1)
    counterparts = torch.cat([comparisons.losers, comparisons.winners])[involves_b]
    matches_a = are_indistinguishable(points_a, counterparts)
    is_answered = matches_a.float() @ matches_b[involves_b].float() > 0
    is_excluded = are_indistinguishable(points_a, points_b) | is_answered
    if comparisons.skipped_pairs:
        skipped_a, skipped_b = torch.stack(comparisons.skipped_pairs).unbind(1)
        distances = torch.linalg.vector_norm(skipped_a - skipped_b, dim=1)
        radii = candidates.config.queries.skip_radius * distances
        is_near_a = torch.cdist(points_a, skipped_a) <= radii
        is_near_b = torch.cdist(points_b, skipped_b) <= radii
        is_excluded |= is_near_a.float() @ is_near_b.float().T > 0
    return is_excluded


def _find_excluded_options(posterior: UtilityPosterior, options: Tensor, points: Tensor) -> Tensor:
    """Return a mask (n,) of the `points` that duplicate an option or complete an earlier query."""
    are_indistinguishable = posterior.candidates.normalizer.are_indistinguishable
    superset_queries = [
        query
        for query in posterior.comparisons.queries
        if len(query) == len(options) + 1 and are_indistinguishable(options, query).any(1).all()
    ]
    return are_indistinguishable(points, torch.cat([options, *superset_queries])).any(1)
