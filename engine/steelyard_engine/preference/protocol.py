"""The interface of a utility posterior. It does not assume that the posterior is Gaussian.

Features (n, k) are in the user's units, and points (n, k) are normalized features. Only
differences of utilities are identified, and each prior has its own unit for them.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, runtime_checkable

import torch
from torch import Tensor

from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.diagnostics import Diagnostics

NormalSampler = Callable[[int, int], Tensor]
"""Maps (dimension, sample_count) to standard normal base samples of that shape."""


class UtilitySamples(NamedTuple):
    """The posterior mean (n,) of n utilities, and joint samples (n, s) of them."""

    mean: Tensor
    samples: Tensor


class UtilitySamplePaths(Protocol):
    """s utility functions drawn from a posterior. Every call evaluates the same functions."""

    @property
    def anchor_samples(self) -> Tensor:
        """The values (a, s) of the functions at the anchors."""

    def evaluate(self, features: Tensor) -> UtilitySamples:
        """Return the posterior mean and the values of the functions at finite features (n, k)."""


class UtilityDistribution(Protocol):
    """The joint posterior distribution of the utility at n points.

    A method that takes a second distribution requires it to come from the same posterior.
    """

    @property
    def points(self) -> Tensor:
        """The normalized points (n, k)."""

    @property
    def mean(self) -> Tensor:
        """The posterior mean (n,)."""

    def select(self, indices: Tensor) -> Self:
        """Return the distribution at `points[indices]`."""

    def concatenate(self, other: Self) -> Self:
        """Return the joint distribution at these points followed by those of `other`."""

    def sample(self, sample_count: int, generator: torch.Generator) -> Tensor:
        """Return joint samples (n, sample_count), for an even `sample_count`."""

    def compute_difference_moments(self, other: Self) -> tuple[Tensor, Tensor]:
        """Return the mean and variance (n, m) of each utility minus each of `other`."""

    def score_pairs(self, first_indices: Tensor, second_indices: Tensor) -> Tensor:
        """Return the acquisition values (p,) of queries that pair the points at these indices."""

    def estimate_eubo_gains(self, other: Self, generator: torch.Generator) -> Tensor:
        """Return the increase (m,) in the qEUBO of all n points from adding each of `other`."""

    def compute_win_probabilities(self, other: Self) -> Tensor:
        """Return the probability (n, m) that each point is chosen over each of `other`."""

    def compute_choice_probabilities(self, generator: torch.Generator) -> Tensor:
        """Return the probability (n,) that each point is chosen from a query of all n."""


@runtime_checkable
class UtilityPosterior(Protocol):
    """One person's posterior over utility functions."""

    @property
    def candidates(self) -> Candidates:
        """The designs that queries and menus are selected from."""

    @property
    def comparisons(self) -> Comparisons:
        """The answers that the posterior is conditioned on."""

    @property
    def shortlist(self) -> tuple[Tensor, UtilityDistribution]:
        """The indices of the candidates to score, and the distribution of their utilities."""

    @property
    def diagnostics(self) -> Diagnostics:
        """How consistent the answers are."""

    def predict_mean(self, features: Tensor) -> Tensor:
        """Return the posterior mean (n,) at features (n, k)."""

    def predict_joint(self, points: Tensor) -> UtilityDistribution:
        """Return the joint distribution at normalized points (n, k)."""

    def predict_moments(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean (..., n) and covariance (..., n, n) at normalized points (..., n, k).

        Both are computed in double precision and are differentiable in `points`.
        """

    def draw_sample_paths(
        self,
        anchor_features: Tensor,
        path_count: int,
        sampler: NormalSampler,
        relative_jitter: float = 0.0,
    ) -> UtilitySamplePaths:
        """Return an even number of sample paths, which are exact at `anchor_features` (a, k).

        Elsewhere a path may be only the posterior mean given its values at the anchors.
        `relative_jitter` regularizes that conditioning, as a fraction of the largest variance.
        """

    def with_candidates(self, candidates: Candidates) -> Self:
        """Return the same posterior over other candidates, which need the same normalization."""

    def get_parameters(self) -> dict[str, Tensor]:
        """Return the tensors that `restore` needs besides the candidates and the answers."""
