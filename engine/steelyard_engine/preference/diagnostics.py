"""Checks of whether a person's answers carry a signal, and of which ones contradict the others."""

import math
from collections import Counter
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np
from scipy.special import expit, logit
from torch import Tensor

from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.config import DiagnosticsConfig

# The concentration of the Jeffreys prior over the frequencies of positions.
_POSITION_CONCENTRATION = 0.5


@dataclass(frozen=True)
class Diagnostics:
    """The consistency of one person's answers.

    Attributes:
        signal_probability: The probability that the answers depend on the options' outcomes.
        has_signal: False once the answers are better explained as random or by position.
        error_rate: The expected fraction of strict comparisons that the lower utility won.
        is_inconsistent: Whether the answers contradict each other by more than occasional errors.
        conflicts: The indices of the answers that are probably errors, the most probable first.
    """

    signal_probability: float
    has_signal: bool
    error_rate: float
    is_inconsistent: bool
    conflicts: tuple[int, ...]

    @classmethod
    def from_error_probabilities(
        cls,
        comparisons: Comparisons,
        error_probabilities: Tensor,
        signal_probability: float,
        config: DiagnosticsConfig,
    ) -> Self:
        """Summarize the posterior probabilities (n,) that each comparison is an error."""
        probabilities = error_probabilities.tolist()
        strict_count = len(comparisons.strict_indices)
        error_rate = float(error_probabilities[comparisons.strict_indices].sum()) / max(
            1, strict_count
        )
        has_signal = signal_probability >= config.min_signal_probability
        has_many_errors = error_rate > config.max_error_rate and (
            strict_count >= config.min_comparison_count or _has_cycle(comparisons)
        )
        conflicts = dict.fromkeys(
            comparisons.sources[index].answer_index
            for index in error_probabilities.argsort(descending=True, stable=True).tolist()
            if probabilities[index] >= config.min_conflict_probability
        )
        return cls(
            signal_probability,
            has_signal,
            error_rate,
            has_many_errors or not has_signal,
            tuple(conflicts),
        )


def compute_signal_probability(
    comparisons: Comparisons, log_evidence: float, config: DiagnosticsConfig
) -> float:
    """Return the probability that the answers follow a utility, by Bayesian model comparison.

    `log_evidence` is their log marginal likelihood under a utility, minus that under uniformly
    random choices. The alternative is, with equal odds, uniform choices or favorite positions.
    """
    choices = Counter(
        (source.option_count, source.winner_position)
        for source in (
            comparisons.sources[rows[0]] for rows in comparisons.indices_by_answer.values()
        )
        if source.is_shuffled and not source.is_tie
    )
    position_log_evidence = sum(
        _compute_position_log_evidence(
            [choices[option_count, index] for index in range(option_count)]
        )
        for option_count in {option_count for option_count, _ in choices}
    )
    null_log_evidence = np.logaddexp(0, position_log_evidence) - math.log(2)
    return float(expit(log_evidence - null_log_evidence - logit(config.random_answer_probability)))


def _compute_position_log_evidence(counts: list[int]) -> float:
    """Return the Dirichlet-categorical log likelihood of `counts`, minus the uniform one."""
    alpha, total = _POSITION_CONCENTRATION, sum(counts)
    log_likelihood = sum(math.lgamma(count + alpha) - math.lgamma(alpha) for count in counts)
    log_likelihood += math.lgamma(alpha * len(counts)) - math.lgamma(total + alpha * len(counts))
    return log_likelihood + total * math.log(len(counts))


def _has_cycle(comparisons: Comparisons) -> bool:
    graph: TopologicalSorter[tuple[float, ...]] = TopologicalSorter()
    winners = comparisons.winners[comparisons.strict_indices].tolist()
    losers = comparisons.losers[comparisons.strict_indices].tolist()
    for winner, loser in zip(winners, losers, strict=True):
        if winner != loser:
            graph.add(tuple(loser), tuple(winner))
    try:
        graph.prepare()
    except CycleError:
        return True
    return False
