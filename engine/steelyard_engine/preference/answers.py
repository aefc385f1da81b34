"""A person's answer to one query."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

from torch import Tensor

MAX_OPTION_COUNT = 4


@dataclass(frozen=True)
class Answer:
    """The features (q, k) of a query's options, in the user's units, and the response.

    The response is the index of the `best` option, a `ranking` of all indices from best to worst,
    or a tie (`same`). With none of these, the query was skipped. `is_shuffled` says that the person
    saw the options in this order and that it was random, so the response can reveal a side bias.
    """

    options: Tensor
    best: int | None = None
    ranking: Sequence[int] | None = None
    same: bool = False
    is_shuffled: bool = False

    def __post_init__(self) -> None:
        shape = tuple(self.options.shape)
        if len(shape) != 2 or not 2 <= shape[0] <= MAX_OPTION_COUNT:
            raise ValueError(
                f"options must have shape (q, k) with 2 to {MAX_OPTION_COUNT} options, got {shape}."
            )
        if sum([self.best is not None, self.ranking is not None, self.same]) > 1:
            raise ValueError(
                "Set at most one of best, ranking and same, "
                f"got best={self.best}, ranking={self.ranking}, same={self.same}."
            )
        if self.best is not None and not 0 <= self.best < shape[0]:
            raise ValueError(f"best must be from 0 to {shape[0] - 1}, got {self.best}.")
        if self.ranking is not None and sorted(self.ranking) != list(range(shape[0])):
            raise ValueError(
                f"ranking must be a permutation of 0 to {shape[0] - 1}, got {list(self.ranking)}."
            )

    def list_choices(self) -> list[tuple[int, Sequence[int]]]:
        """Return the response as (winner, losers) choices of option indices.

        A ranking is a sequence of choices (Plackett-Luce). In a tie, each option beats each other.
        """
        indices = range(len(self.options))
        if self.best is not None:
            return [(self.best, [index for index in indices if index != self.best])]
        if self.ranking is not None:
            return [(self.ranking[rank], self.ranking[rank + 1 :]) for rank in indices[:-1]]
        if self.same:
            return [(winner, [loser]) for winner, loser in permutations(indices, 2)]
        return []
