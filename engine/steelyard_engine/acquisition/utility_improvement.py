"""Expected improvement under utility uncertainty (EI-UU; Astudillo and Frazier, Lin et al. 2022).

The expectation is over the surrogate's posterior, the utility's posterior and the conditions. See
docs/methods/guidance.md.
"""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.acquisition.context import WeightedScenarios
from steelyard_engine.acquisition.function import AcquisitionFunction
from steelyard_engine.acquisition.outcome_posterior import OutcomePosterior
from steelyard_engine.acquisition.utility_samples import StandardizedUtility, UtilityPathConfig
from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.normal import compute_expected_improvement
from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.preference import fit, gather
from steelyard_engine.risk.chance_constraints import satisfies_chance_constraint
from steelyard_engine.risk.measures import compute_cvar, compute_weighted_mean


@dataclass(frozen=True)
class UtilityImprovementConfig:
    """`scenario_count` serves the expected utility; CVaR needs all of the context's scenarios.

    Only a shortlist of the designs is scored. `unconstrained_shortlist_size` of its entries ignore
    the predicted feasibility, so that an uncertain constraint boundary is still explored.
    """

    outcome_sample_count: int = 12
    scenario_count: int = 8
    shortlist_size: int = 80
    unconstrained_shortlist_size: int = 20
    paths: UtilityPathConfig = field(default_factory=UtilityPathConfig)


@dataclass(frozen=True)
class ExpectedUtilityImprovement(AcquisitionFunction):
    """EI-UU averaged over people, times the probability of satisfying the chance constraint.

    A design's value is its expected utility over the conditions, or the CVaR at the context's risk
    level. Without a utility posterior, the prior is used. K counts the sample paths of all people.
    """

    config: UtilityImprovementConfig = field(default_factory=UtilityImprovementConfig)

    def __call__(self, designs: Tensor) -> Tensor:
        """Return the scores (N,), which are zero outside the shortlist."""
        indices = self._select_shortlist(designs)
        values = self._compute_values(self._sample_outcomes(designs[indices]))
        improvement = estimate_upside_improvement(values, self._incumbent_values).nan_to_num(0)
        scenarios, weights = self.context.scenarios
        posterior = OutcomePosterior(self.context.surrogate, designs[indices], scenarios)
        feasibility = posterior.estimate_chance_feasibility(weights, self._is_constraint_relaxed)
        return designs.new_zeros(len(designs)).index_put(
            (indices,), improvement.mean(-1) * feasibility
        )

    @property
    def initial_points(self) -> Tensor:
        designs = self.context.candidate_designs
        return designs if len(self._candidate_outcomes) else designs[:0]

    @cached_property
    def utilities(self) -> list[StandardizedUtility]:
        """Each person's sample paths."""
        context, problem, outcomes = self.context, self.context.problem, self._candidate_outcomes
        posteriors = context.utility_posteriors
        if not posteriors:
            posteriors = [fit(gather(outcomes, problem.objectives, problem.seed), [])]
        return [
            StandardizedUtility.from_posterior(posterior, outcomes, context.seed, self.config.paths)
            for posterior in posteriors
        ]

    @cached_property
    def value_scenarios(self) -> WeightedScenarios:
        """The scenarios over which a design's value is computed."""
        context = self.context
        is_enumerated = context.problem.conditions.cardinality <= context.config.scenario_count
        if is_enumerated or context.risk_level is not None:
            return context.scenarios
        return context.sample_scenarios(self.config.scenario_count)

    def predict_values(self, designs: Tensor) -> Tensor:
        """Return the values (N, K) of `designs` at the surrogate's predicted outcomes."""
        outcomes, _ = self.context.surrogate.predict_outcomes(designs, self.value_scenarios.values)
        return self._compute_values(outcomes[None])[0]

    @cached_property
    def _candidate_outcomes(self) -> Tensor:
        """The predicted mean outcomes of the candidate designs for which they are defined."""
        context, (scenarios, weights) = self.context, self.context.scenarios
        outcomes, _ = context.surrogate.predict_outcomes(context.candidate_designs, scenarios)
        means = compute_weighted_mean(outcomes, weights)
        return means[is_feasible(means)]

    @cached_property
    def _incumbent_values(self) -> Tensor:
        """Each path's best value (K,) among the known designs that satisfy the chance constraint.

        While there is none, every design should count as an improvement, so it is the worst value.
        """
        designs = self.context.admissible_designs
        designs = designs[self._is_chance_feasible(designs)]
        if len(designs):
            return self.predict_values(designs).nan_to_num(-torch.inf).amax(0)
        return self.predict_values(self.context.space_filling_designs).nan_to_num(torch.inf).amin(0)

    @cached_property
    def _is_constraint_relaxed(self) -> bool:
        designs = torch.cat([self.context.admissible_designs, self.context.candidate_designs])
        return not self._is_chance_feasible(designs).any()

    def _is_chance_feasible(self, designs: Tensor) -> Tensor:
        context, (scenarios, weights) = self.context, self.context.scenarios
        feasible = is_feasible(*context.surrogate.predict_outcomes(designs, scenarios))
        return satisfies_chance_constraint(
            feasible, weights, context.problem.constraint_probability
        )

    def _select_shortlist(self, designs: Tensor) -> Tensor:
        """Return the indices of the designs with the highest predicted improvement on some path."""
        if len(designs) <= self.config.shortlist_size:
            return torch.arange(len(designs), device=designs.device)
        improvement = (self.predict_values(designs) - self._incumbent_values).amax(-1)
        order = improvement.nan_to_num(-torch.inf).argsort(descending=True, stable=True)
        has_priority = self._is_chance_feasible(designs)[order]
        has_priority[: self.config.unconstrained_shortlist_size] = True
        return torch.cat([order[has_priority], order[~has_priority]])[: self.config.shortlist_size]

    def _sample_outcomes(self, designs: Tensor) -> Tensor:
        """Return antithetic samples (D, N, S, m) in which all scenarios shift together."""
        surrogate, (scenarios, weights) = self.context.surrogate, self.value_scenarios
        pair_count = self.config.outcome_sample_count // 2
        z_scores = draw_normal_samples(
            surrogate.runs.outputs.shape[1], pair_count, self.context.seed
        )
        z_scores = (z_scores / z_scores.square().mean(0).sqrt()).to(designs)
        z_scores = torch.cat([z_scores, -z_scores])
        outputs = surrogate.predict_shifted_outputs(designs, scenarios, weights, z_scores)
        return surrogate.problem.compute_outcomes(designs[:, None], scenarios, outputs)[0]

    def _compute_values(self, outcomes: Tensor) -> Tensor:
        """Return the values (D, N, K) of `outcomes` (D, N, S, m)."""
        weights, risk_level = self.value_scenarios.weights, self.context.risk_level
        by_person = [person.evaluate_scenarios(outcomes, weights) for person in self.utilities]
        utilities = torch.cat(by_person, -1).flatten(0, 1)
        if risk_level is None:
            values = compute_weighted_mean(utilities, weights)
        else:
            values = compute_cvar(utilities, weights, risk_level)
        return values.view(*outcomes.shape[:2], -1)


def estimate_upside_improvement(samples: Tensor, threshold: Tensor) -> Tensor:
    """Return E[max(V - threshold, 0)] from a few `samples` (D, ...) of V.

    A normal is fitted to the samples above the median. A concave utility has a long lower tail,
    which carries no information about the improvement.
    """
    median = samples.nanquantile(0.5, dim=0)
    upside_std = (2 * (samples - median).clamp(min=0).square().nanmean(0)).sqrt()
    return compute_expected_improvement(median, upside_std, threshold)
