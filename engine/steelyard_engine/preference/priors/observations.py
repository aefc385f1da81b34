"""The marginal likelihood of answers under a hypothesis, with the residual integrated out.

The residual is integrated out of each answer separately (a composite likelihood). It then acts as
further noise, which vanishes between options that are close.
"""

import hashlib
import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.likelihood import MAX_LOGIT
from steelyard_engine.preference.priors.respondents import Respondents

# The variance of the normal distribution that is closest to the standard logistic.
_LOGISTIC_VARIANCE = 2.9


@dataclass(frozen=True)
class Observations:
    """n comparisons, in single precision on the CPU. Every tensor's first dimension is n.

    Attributes:
        pairs: The winner and the loser, (n, 2, k).
        basis_differences: The residual's basis at the winner minus that at the loser, (n, D).
        sides: From 1 if the winner came first and the loser last, to -1 for the opposite; 0 if the
            order was not random.
        margins: The tie margin for the comparisons of a tie, and otherwise 0.
        choice_indices, answer_indices: They count the choices, and the answers that were not skips.
        log_chances: Terms that sum to each answer's log likelihood under indifference.
    """

    pairs: Tensor
    basis_differences: Tensor
    sides: Tensor
    margins: Tensor
    choice_indices: Tensor
    answer_indices: Tensor
    log_chances: Tensor

    @classmethod
    def from_comparisons(cls, candidates: Candidates, comparisons: Comparisons) -> Self:
        """Return the observations of `comparisons`, which must hold no virtual ones."""
        columns, margin = comparisons.source_columns, candidates.config.responses.tie_margin
        pairs = torch.stack([comparisons.winners, comparisons.losers], 1).cpu()
        basis_values = candidates.residual_basis(pairs)
        distances = columns["loser_position"] - columns["winner_position"]
        loser_indices, is_tie = columns["loser_index"], columns["is_tie"].bool()
        # A choice among q options has q - 1 comparisons, whose factors j / (j + 1) multiply to 1/q.
        log_chances = ((loser_indices + 1) / (loser_indices + 2)).log()
        return cls(
            pairs.float(),
            (basis_values[:, 0] - basis_values[:, 1]).float(),
            (columns["is_shuffled"] * distances / (columns["option_count"] - 1)).float(),
            margin * is_tie.float(),
            (loser_indices == 0).cumsum(0) - 1,
            torch.unique(columns["answer_index"], return_inverse=True)[1],
            log_chances.masked_fill(is_tie, -math.log1p(math.exp(-margin))).float(),
        )

    @cached_property
    def answer_starts(self) -> list[int]:
        """The index of each answer's first comparison, followed by n."""
        counts = torch.bincount(self.answer_indices)
        return [0, *counts.cumsum(0).tolist()]

    @property
    def answer_count(self) -> int:
        """The number of answers that were not skips."""
        return len(self.answer_starts) - 1

    def select_answers(self, start: int, stop: int) -> "Observations":
        """Return the observations of the answers from `start` up to `stop`."""
        rows = slice(self.answer_starts[start], self.answer_starts[min(stop, self.answer_count)])
        columns = {field.name: getattr(self, field.name)[rows] for field in fields(self)}
        for name in ("choice_indices", "answer_indices"):
            columns[name] = columns[name] - columns[name][:1]
        return Observations(**columns)

    def compute_prefix_digests(self, salt: bytes) -> list[bytes]:
        """Return a hash of `salt` and the first j answers, for each j from 0 to `answer_count`."""
        columns = [self.sides, self.margins, self.log_chances]
        rows = torch.cat([self.pairs.flatten(1), torch.stack(columns, 1)], 1).numpy()
        digests = [hashlib.blake2b(salt, digest_size=16).digest()]
        for start, stop in zip(self.answer_starts, self.answer_starts[1:], strict=False):
            data = digests[-1] + rows[start:stop].tobytes()
            digests.append(hashlib.blake2b(data, digest_size=16).digest())
        return digests

    def compute_logits(self, respondents: Respondents) -> Tensor:
        """Return the log odds (n, m) of each winner over its loser, without the residual."""
        winners, losers = respondents.utilities(self.pairs).unbind(1)
        return (
            (winners - losers).mul_(respondents.sharpness).addr_(self.sides, respondents.side_bias)
        )

    def compute_likelihood_ratios(self, respondents: Respondents, logits: Tensor) -> Tensor:
        """Return each answer's likelihood (answers, m) without a lapse, over that with one."""
        amplitudes = respondents.sharpness * respondents.residual_amplitude
        variances = torch.outer(self._basis_variances, amplitudes.square_())
        logits = variances.add_(1).rsqrt_().mul_(logits).add_(self.margins[:, None])
        loser_odds = logits.clamp_(-MAX_LOGIT, MAX_LOGIT).neg_().exp_()
        if len(loser_odds) == self.answer_count:
            return 2 / loser_odds.add_(1)
        choice_terms = -_sum_groups(loser_odds, self.choice_indices).log1p_()
        choice_counts = torch.bincount(self.choice_indices)
        terms = (choice_terms / choice_counts[:, None])[self.choice_indices]
        log_ratios = _sum_groups(terms - self.log_chances[:, None], self.answer_indices)
        return log_ratios.clamp_(min=-MAX_LOGIT).exp_()

    def compute_log_likelihoods(self, respondents: Respondents) -> Tensor:
        """Return each answer's log likelihood (answers, m), minus that of a random answer."""
        ratios = self.compute_likelihood_ratios(respondents, self.compute_logits(respondents))
        return ratios.mul_(1 - respondents.lapse_rate).add_(respondents.lapse_rate).log_()

    @cached_property
    def _basis_variances(self) -> Tensor:
        return self.basis_differences.square().sum(1) / _LOGISTIC_VARIANCE


def _sum_groups(values: Tensor, group_indices: Tensor) -> Tensor:
    """Return the sums of the rows of `values` that share one of the ascending `group_indices`."""
    sums = values.new_zeros(int(group_indices[-1]) + 1, values.shape[1])
    return sums.index_add_(0, group_indices, values)
