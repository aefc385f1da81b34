"""The designs that queries and menus may show, and everything that needs no answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.numerics.duplicates import group_duplicate_rows
from steelyard_engine.numerics.sampling import create_generator
from steelyard_engine.objectives import Objective
from steelyard_engine.pareto.dominance import is_pareto_optimal
from steelyard_engine.preference.config import DEFAULT_PREFERENCE_CONFIG, PreferenceConfig
from steelyard_engine.preference.normalization import FeatureNormalizer
from steelyard_engine.preference.priors.parametric import (
    ParametricUtilities,
    ParametricUtilityPrior,
)
from steelyard_engine.preference.priors.residual import ResidualBasis


@dataclass(frozen=True)
class Candidates:
    """`points` (n, k) are the normalized features at the indices `rows` (n,) of `gather`'s input.

    They are sorted by value, so results do not depend on the order of the input rows.
    `reference_points` is a random sample of the Pareto front that `normalizer` was fitted to.
    """

    rows: Tensor
    points: Tensor
    reference_points: Tensor
    normalizer: FeatureNormalizer
    objectives: tuple[Objective, ...]
    seed: int
    config: PreferenceConfig

    @cached_property
    def parametric_prior(self) -> ParametricUtilityPrior:
        """The prior over parametric utility functions of these objectives."""
        return ParametricUtilityPrior.from_objectives(
            self.objectives, self.normalizer, self.reference_points, self.config
        )

    @cached_property
    def residual_basis(self) -> ResidualBasis:
        """The basis functions of the GP that is added to a parametric utility."""
        return ResidualBasis.from_reference_points(
            self.reference_points, self.normalizer.relevance, self.seed, self.config.residual
        )

    @cached_property
    def prior_fingerprint(self) -> bytes:
        """Bytes that determine `parametric_prior` and `residual_basis`."""
        normalizer = self.normalizer
        tensors = (normalizer.origin, normalizer.span, normalizer.relevance, self.reference_points)
        settings = repr((self.objectives, self.seed, self.config)).encode()
        return settings + b"".join(tensor.cpu().numpy().tobytes() for tensor in tensors)

    @cached_property
    def core_indices(self) -> Tensor:
        """The indices of the candidates that are scored regardless of the answers."""
        config = self.config.candidates
        if len(self.points) <= config.max_exhaustive_count:
            return torch.arange(len(self.points), device=self.points.device)
        pool = _sample_indices(self.points, config.core_pool_size, self.seed)
        prior, generator = self.parametric_prior, create_generator(self.seed, "utilities")
        latents = torch.randn(prior.latent_count, config.core_utility_count, generator=generator)
        utilities = prior.build_utilities(latents.float())(self.points[pool].float())
        min_regret = (utilities.amax(0) - utilities).amin(1)
        low_regret = pool[min_regret.argsort(stable=True)[: config.core_low_regret_count]]
        indices: Tensor = torch.unique(torch.cat([low_regret, pool[: config.core_random_count]]))
        return indices

    def evaluate_core(self, utilities: ParametricUtilities) -> tuple[Tensor, Tensor]:
        """Return the values of `utilities` and of `residual_basis` at the core set.

        Most answers only reweight the particles, so the result for the last `utilities` is kept.
        """
        for known_utilities, values in list(self._last_core_values):
            if known_utilities is utilities:
                return values, self._core_basis_values
        values = utilities(self.points[self.core_indices].float())
        self._last_core_values[:] = [(utilities, values)]
        return values, self._core_basis_values

    def find_incumbent_neighbors(self, points: Tensor, scores: Tensor) -> Tensor:
        """Return the distinct indices of the candidates nearest to the top-scoring `points`."""
        config = self.config.candidates
        incumbents = points[scores.topk(config.incumbent_count).indices]
        columns, half_squared_norms = self._search_index
        # x·y - |y|²/2 ranks the candidates y as -|x - y|² does, in one matrix product.
        closeness = torch.addmm(
            -half_squared_norms, incumbents * self.normalizer.relevance, columns
        )
        indices: Tensor = torch.unique(closeness.topk(config.neighbor_count, sorted=False).indices)
        return indices

    @cached_property
    def _last_core_values(self) -> list[tuple[ParametricUtilities, Tensor]]:
        return []

    @cached_property
    def _core_basis_values(self) -> Tensor:
        return self.residual_basis(self.points[self.core_indices])

    @cached_property
    def _search_index(self) -> tuple[Tensor, Tensor]:
        columns = (self.points * self.normalizer.relevance).T.contiguous()
        return columns, columns.square().sum(0) / 2


def gather(
    features: Tensor,
    objectives: Sequence[Objective],
    seed: int,
    config: PreferenceConfig = DEFAULT_PREFERENCE_CONFIG,
    normalization_features: Tensor | None = None,
) -> Candidates:
    """Return the distinct Pareto-optimal rows of `features` (N, k) as normalized candidates.

    The normalizer is fitted to `normalization_features` if given, so that it stays fixed while
    `features` grows.
    """
    rows = _find_pareto_rows(features, objectives)
    if normalization_features is None:
        all_features, pareto_front = features, features[rows]
    else:
        all_features = normalization_features
        pareto_front = all_features[_find_pareto_rows(all_features, objectives)]
    normalizer = FeatureNormalizer.from_features(
        pareto_front, all_features, objectives, config.normalization
    )
    indices, points = _normalize_distinct_rows(features[rows], normalizer)
    front_points = points
    if normalization_features is not None:
        _, front_points = _normalize_distinct_rows(pareto_front, normalizer)
    sampled = _sample_indices(front_points, config.candidates.reference_count, seed)
    return Candidates(
        rows[indices], points, front_points[sampled], normalizer, tuple(objectives), seed, config
    )


def _find_pareto_rows(features: Tensor, objectives: Sequence[Objective]) -> Tensor:
    if features.ndim != 2 or features.shape[1] != len(objectives) or not features.numel():
        raise ValueError(
            f"features must have shape (N, {len(objectives)}) with at least one row, "
            f"got {tuple(features.shape)}."
        )
    if not features.isfinite().all():
        raise ValueError("features must be finite: remove the rows with NaN or infinity.")
    return is_pareto_optimal(features, objectives).nonzero()[:, 0]


def _normalize_distinct_rows(
    features: Tensor, normalizer: FeatureNormalizer
) -> tuple[Tensor, Tensor]:
    """Return the first index and the value of each distinct point, sorted from the last column."""
    points = normalizer.normalize(features)
    indices, _ = group_duplicate_rows(points.flip(-1))
    return indices, points[indices]


def _sample_indices(points: Tensor, max_count: int, seed: int) -> Tensor:
    permutation = torch.randperm(len(points), generator=create_generator(seed, "sample"))
    return permutation[:max_count].to(points.device)
