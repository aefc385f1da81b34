"""Answers as pairwise comparisons of normalized points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.preference.answers import Answer
from steelyard_engine.preference.normalization import FeatureNormalizer


class ComparisonSource(NamedTuple):
    """The answer that a comparison comes from, and its loser's index within that choice."""

    answer_index: int
    loser_index: int
    is_tie: bool
    winner_position: int
    loser_position: int
    option_count: int
    is_shuffled: bool


@dataclass(frozen=True)
class Comparisons:
    """n comparisons of `winners` (n, k) with `losers` (n, k).

    Each defines a utility difference, u(winner) - u(loser). Comparisons after the last of `sources`
    are virtual: nobody answered them. `queries` holds the points of every query, skipped or not.
    """

    winners: Tensor
    losers: Tensor
    sources: tuple[ComparisonSource, ...] = ()
    queries: tuple[Tensor, ...] = ()

    @classmethod
    def from_answers(cls, answers: Sequence[Answer], normalizer: FeatureNormalizer) -> Self:
        """Return one comparison for each loser of each choice in `answers`."""
        points = _normalize_options(answers, normalizer)
        option_counts = [answer.options.shape[0] for answer in answers]
        winners, losers, sources, offset = [], [], [], 0
        for answer_index, answer in enumerate(answers):
            layout = (option_counts[answer_index], answer.is_shuffled)
            for winner, choice_losers in answer.list_choices():
                for loser_index, loser in enumerate(choice_losers):
                    winners.append(offset + winner)
                    losers.append(offset + loser)
                    sources.append(
                        ComparisonSource(
                            answer_index, loser_index, answer.same, winner, loser, *layout
                        )
                    )
            offset += option_counts[answer_index]
        queries = points.split_with_sizes(option_counts)
        return cls(points[winners], points[losers], tuple(sources), queries)

    def __len__(self) -> int:
        return len(self.winners)

    @property
    def points(self) -> Tensor:
        """The winners followed by the losers, with shape (2n, k)."""
        return torch.cat([self.winners, self.losers])

    @cached_property
    def source_columns(self) -> dict[str, Tensor]:
        """Each field of `sources` as an integer tensor on the CPU."""
        table = torch.from_numpy(np.array(self.sources, dtype=np.int64))
        fields = ComparisonSource._fields
        return dict(zip(fields, table.view(-1, len(fields)).T, strict=True))

    @cached_property
    def strict_indices(self) -> list[int]:
        """The indices of the comparisons that are neither ties nor virtual."""
        return [index for index, source in enumerate(self.sources) if not source.is_tie]

    @cached_property
    def indices_by_answer(self) -> dict[int, list[int]]:
        """The indices of each answer's comparisons. Skipped queries have no entry."""
        indices: dict[int, list[int]] = {}
        for index, source in enumerate(self.sources):
            indices.setdefault(source.answer_index, []).append(index)
        return indices

    @cached_property
    def skipped_pairs(self) -> list[Tensor]:
        """Every ordered pair (2, k) of points within a skipped query."""
        return [
            torch.stack(pair)
            for answer_index, points in enumerate(self.queries)
            if answer_index not in self.indices_by_answer
            for pair in permutations(points, 2)
        ]

    def check_fitted_count(self, fitted_count: int) -> None:
        """Raise ValueError if stored parameters were fitted to another number of comparisons."""
        if fitted_count != len(self):
            raise ValueError(
                f"parameters were fitted to {fitted_count} comparisons, "
                f"but answers hold {len(self)}: call fit instead."
            )

    def compute_differences(self, values: Tensor, dim: int = 0) -> Tensor:
        """Return winner minus loser, for `values` that are ordered as `points` along `dim`."""
        return values.narrow(dim, 0, len(self)) - values.narrow(dim, len(self), len(self))


def _normalize_options(answers: Sequence[Answer], normalizer: FeatureNormalizer) -> Tensor:
    """Return the points of the options of all `answers`, concatenated."""
    feature_count = len(normalizer.origin)
    if not answers:
        return normalizer.origin.new_empty(0, feature_count)
    for index, answer in enumerate(answers):
        if answer.options.shape[1] != feature_count:
            raise ValueError(
                f"answers[{index}].options must have {feature_count} features, "
                f"got {answer.options.shape[1]}."
            )
    options = torch.cat([answer.options for answer in answers])
    if not options.isfinite().all():
        raise ValueError("The options of answers must be finite, got NaN or infinity.")
    return normalizer.normalize(options)
