"""The expected utility, or its conditional value at risk (CVaR), over weighted scenarios."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor

from steelyard_engine.advice.config import DEFAULT_ADVICE_CONFIG, AdviceConfig
from steelyard_engine.advice.utility_samples import (
    center_on_median,
    normalize_utilities,
)
from steelyard_engine.advice.volatility import contract_volatile_objectives
from steelyard_engine.numerics.sampling import create_generator
from steelyard_engine.objectives import are_monotonic, get_directions
from steelyard_engine.pareto.dominance import is_nondominated
from steelyard_engine.preference import OutcomeDecomposition, UtilityPosterior, UtilitySamples
from steelyard_engine.risk.measures import compute_cvar

# Bounds the memory of a sample path evaluation, in outcomes.
_EVALUATION_BLOCK_SIZE = 4096


@dataclass(frozen=True)
class ScenarioOutcomes:
    """Outcomes in S scenarios with `weights` (S,), valued by mean utility or CVaR at `risk_level`.

    `get_outcomes` maps rows (n,) to outcomes (n, S, k), which are NaN where a design fails.
    `eligible_rows` defaults to the candidates, and may hold rows whose mean is dominated.
    """

    get_outcomes: Callable[[Tensor], Tensor]
    weights: Tensor
    risk_level: float | None = None
    eligible_rows: Tensor | None = None


@torch.inference_mode()
def compute_scenario_utilities(
    posterior: UtilityPosterior, outcomes: Tensor, weights: Tensor, risk_level: float
) -> tuple[Tensor, Tensor]:
    """Return the mean and CVaR (N,) over scenarios of the posterior mean at outcomes (N, S, k).

    Both are normalized so that the best mean is 1 and the median mean is 0.
    """
    neutral, cautious = (
        ScenarioUtility.from_outcomes(posterior, outcomes, weights, level)
        for level in (None, risk_level)
    )
    utilities = _predict_mean_utilities(posterior, neutral.outcomes)
    mean = utilities[..., 0] @ neutral.weights
    if not torch.equal(cautious.outcomes.shrunk, neutral.outcomes.shrunk):
        utilities = _predict_mean_utilities(posterior, cautious.outcomes)
    # A CVaR never exceeds its mean, so the best mean sets the scale of both.
    cvar = cautious.aggregate_scenarios(utilities)[:, 0].minimum(mean)
    normalized = normalize_utilities(torch.cat([mean, cvar]) - mean.median())
    return normalized[: len(mean)], normalized[len(mean) :]


@dataclass(frozen=True)
class ScenarioUtility:
    """One person's utility of N designs, aggregated over their `outcomes` (N, S, k).

    The three estimators take design indices (n,), and return median-centered utilities.
    """

    posterior: UtilityPosterior
    outcomes: OutcomeDecomposition
    weights: Tensor
    risk_level: float | None
    config: AdviceConfig
    person_index: int

    @classmethod
    def from_outcomes(
        cls,
        posterior: UtilityPosterior,
        outcomes: Tensor,
        weights: Tensor,
        risk_level: float | None,
        config: AdviceConfig = DEFAULT_ADVICE_CONFIG,
        person_index: int = 0,
    ) -> Self:
        """Return the evaluator of `outcomes` (N, S, k), with the worst outcome for a failure."""
        scenario_count, objective_count = len(weights), len(posterior.candidates.objectives)
        if outcomes.shape[1:] != (scenario_count, objective_count) or not len(outcomes):
            raise ValueError(
                f"outcomes must have shape (N, {scenario_count} scenarios, "
                f"{objective_count} objectives) with N > 0, got {tuple(outcomes.shape)}."
            )
        outcomes = outcomes.to(posterior.candidates.points)
        weights = (weights / weights.sum()).to(outcomes)
        succeeded = outcomes.isfinite().all(-1, keepdim=True)
        outcomes = outcomes.where(succeeded, torch.nan)
        if risk_level is not None:
            outcomes = contract_volatile_objectives(
                posterior.candidates, outcomes, weights, risk_level, config.max_cvar_range_ratio
            )
        decomposition = OutcomeDecomposition.from_outcomes(posterior, outcomes, weights)
        if not succeeded.all():
            worst = _find_worst_outcome(posterior, decomposition[succeeded[..., 0]])
            decomposition = OutcomeDecomposition(
                decomposition.shrunk.where(succeeded, worst.shrunk),
                decomposition.residual.where(succeeded, worst.residual),
            )
        return cls(posterior, decomposition, weights, risk_level, config, person_index)

    def aggregate_scenarios(self, values: Tensor) -> Tensor:
        """Return the mean (n, s) of values (n, S, s), or their CVaR if there is a `risk_level`."""
        if self.risk_level is None:
            return self.weights @ values
        return compute_cvar(values, self.weights, self.risk_level)

    def find_nondominated_designs(self) -> Tensor:
        """Return the indices of the designs that are Pareto-optimal in every mean and CVaR.

        The filter ignores the utility, which noisy answers can make non-monotonic.
        """
        shrunk, candidates = self.outcomes.shrunk, self.posterior.candidates
        if not are_monotonic(candidates.objectives):
            return torch.arange(len(shrunk), device=shrunk.device)
        signed_outcomes = shrunk / candidates.normalizer.span + self.outcomes.residual
        risk_level = self.risk_level or self.config.dominance_risk_level
        cvar = compute_cvar(signed_outcomes, self.weights, risk_level)
        # Rounding keeps floating-point error in a constant objective from deciding dominance.
        criteria = torch.cat([self.weights @ signed_outcomes, cvar], 1).round(decimals=9)
        return is_nondominated(criteria, keep_duplicates=True).nonzero()[:, 0]

    def estimate_coarse(self, design_indices: Tensor) -> UtilitySamples:
        """Sample the utility of one representative outcome per design."""
        indices = self._append_reference_designs(design_indices)
        utilities = self._sample_representative_utilities(indices, self.config.coarse_path_count)
        return center_on_median(utilities, len(design_indices))

    def estimate_with_exact_mean(self, design_indices: Tensor) -> UtilitySamples:
        """Sample as `estimate_coarse` does, around the posterior mean over all scenarios."""
        indices = self._append_reference_designs(design_indices)
        utilities = self._sample_representative_utilities(indices, self.config.path_count)
        return center_on_median(self._shift_to_exact_mean(utilities, indices), len(design_indices))

    def sample_utilities(self, design_indices: Tensor) -> UtilitySamples:
        """Sample the utility jointly in every scenario, or in a random subset if they are many."""
        indices = self._append_reference_designs(design_indices)
        unique_indices, inverse = torch.unique(indices, return_inverse=True)
        subset = self._subsample_scenarios(unique_indices)
        mean, samples = self._evaluate_sample_paths(
            subset.outcomes, subset.aggregate_scenarios, self.config.path_count
        )
        utilities = UtilitySamples(mean[inverse], samples[inverse])
        if len(subset.weights) < len(self.weights):
            utilities = self._shift_to_exact_mean(utilities, indices)
        return center_on_median(utilities, len(design_indices))

    @cached_property
    def _representative_outcomes(self) -> OutcomeDecomposition:
        """Each objective's own mean or CVaR (N, k). A non-monotonic objective takes its mean."""
        shrunk = self.outcomes.shrunk
        directions = get_directions(self.posterior.candidates.objectives, shrunk)
        aggregated = self.aggregate_scenarios(shrunk * directions) * directions
        return OutcomeDecomposition(
            aggregated.where(directions != 0, self.weights @ shrunk),
            self.aggregate_scenarios(self.outcomes.residual),
        )

    def _append_reference_designs(self, design_indices: Tensor) -> Tensor:
        generator = create_generator(self.posterior.candidates.seed, "typical")
        permutation = torch.randperm(len(self.outcomes.shrunk), generator=generator)
        reference_indices = permutation[: self.config.reference_design_count]
        return torch.cat([design_indices, reference_indices.to(design_indices)])

    def _subsample_scenarios(self, design_indices: Tensor) -> Self:
        """Return the evaluator of these designs, in scenarios drawn by weight if they are many."""
        sample_count = self.config.max_sampled_scenario_count
        if len(self.weights) <= sample_count:
            return replace(self, outcomes=self.outcomes[design_indices])
        generator = create_generator(self.posterior.candidates.seed, "scenarios")
        scenario_indices = self.weights.cpu().multinomial(
            sample_count, replacement=True, generator=generator
        )
        return replace(
            self,
            outcomes=self.outcomes[design_indices[:, None], scenario_indices.to(design_indices)],
            weights=self.weights.new_full([sample_count], 1 / sample_count),
        )

    def _shift_to_exact_mean(
        self, utilities: UtilitySamples, design_indices: Tensor
    ) -> UtilitySamples:
        mean_utilities = _predict_mean_utilities(self.posterior, self.outcomes[design_indices])
        mean = self.aggregate_scenarios(mean_utilities)
        return UtilitySamples(mean[:, 0], utilities.samples - utilities.mean[:, None] + mean)

    def _sample_representative_utilities(
        self, design_indices: Tensor, path_count: int
    ) -> UtilitySamples:
        outcomes = self._representative_outcomes[design_indices, None]
        return self._evaluate_sample_paths(outcomes, lambda values: values[:, 0], path_count)

    def _evaluate_sample_paths(
        self,
        outcomes: OutcomeDecomposition,
        aggregate_scenarios: Callable[[Tensor], Tensor],
        path_count: int,
    ) -> UtilitySamples:
        """Return the aggregated utility of `outcomes` under the posterior mean and each path."""
        generator = create_generator(self.posterior.candidates.seed, "spread", self.person_index)
        features = outcomes.shrunk.flatten(0, 1)
        anchor_features = features[torch.randperm(len(features), generator=generator)[:path_count]]
        paths = self.posterior.draw_sample_paths(
            anchor_features, path_count, partial(torch.randn, generator=generator)
        )

        def evaluate_mean_and_paths(features: Tensor) -> Tensor:
            mean, samples = paths.evaluate(features.flatten(0, -2))
            return torch.cat([mean[:, None], samples], 1).view(*features.shape[:-1], -1)

        design_count, scenario_count, _ = outcomes.shrunk.shape
        blocks = torch.arange(design_count).split(max(1, _EVALUATION_BLOCK_SIZE // scenario_count))
        block_utilities = (
            outcomes[block].compute_utilities(self.posterior, evaluate_mean_and_paths)
            for block in blocks
        )
        values = torch.cat([aggregate_scenarios(utilities) for utilities in block_utilities])
        return UtilitySamples(values[:, 0], values[:, 1:])


def _predict_mean_utilities(posterior: UtilityPosterior, outcomes: OutcomeDecomposition) -> Tensor:
    """Return the posterior mean utility (..., 1) of outcomes (..., k)."""

    def predict_mean(features: Tensor) -> Tensor:
        return posterior.predict_mean(features.flatten(0, -2)).view(*features.shape[:-1], 1)

    return outcomes.compute_utilities(posterior, predict_mean)


def _find_worst_outcome(
    posterior: UtilityPosterior, outcomes: OutcomeDecomposition
) -> OutcomeDecomposition:
    """Return the lowest-utility outcome among the nadir and the extremes of `outcomes` (n, k)."""
    normalizer, shrunk = posterior.candidates.normalizer, outcomes.shrunk
    if not len(shrunk):
        return OutcomeDecomposition(normalizer.origin, torch.zeros_like(normalizer.origin))
    minima, maxima = shrunk.min(0), shrunk.max(0)
    nadir = torch.where(normalizer.span > 0, minima.values, maxima.values)
    extremes = torch.cat([nadir[None], shrunk[minima.indices], shrunk[maxima.indices]])
    worst = extremes[posterior.predict_mean(extremes).argmin()]
    return OutcomeDecomposition(worst, outcomes.residual.amin(0))
