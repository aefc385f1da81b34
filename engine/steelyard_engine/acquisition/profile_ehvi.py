"""Profile-EHVI (Trappler et al. 2024): EHVI over the predicted front of the run's own scenario."""

from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.acquisition.function import AcquisitionFunction
from steelyard_engine.acquisition.hypervolume_improvement import ConditionalRegions
from steelyard_engine.acquisition.outcome_posterior import OutcomePosterior
from steelyard_engine.acquisition.reference_points import infer_signed_reference_point
from steelyard_engine.acquisition.selection import select_top_runs
from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.objectives import to_signed_outcomes


def build_conditional_regions(posterior: OutcomePosterior, beta: float = 0.0) -> ConditionalRegions:
    """Return each scenario's non-dominated region, with the means worsened by `beta` std."""
    problem, feasible = posterior.surrogate.problem, is_feasible(*posterior.prediction)
    signed_outcomes = to_signed_outcomes(posterior.mean, problem.objectives)
    reference_point = infer_signed_reference_point(problem, signed_outcomes, feasible)
    signed_outcomes = signed_outcomes.masked_fill(~feasible[..., None], torch.nan)
    if beta:
        signed_outcomes -= beta * posterior.std
    return ConditionalRegions.from_points(problem.objectives, reference_point, signed_outcomes)


def compute_profile_ehvi(posterior: OutcomePosterior, regions: ConditionalRegions) -> Tensor:
    """Return Profile-EHVI (N, S), times the probability that the run succeeds and is feasible."""
    return regions.compute_ehvi(posterior.mean, posterior.std) * posterior.feasibility_probability


class ProfileEHVI(AcquisitionFunction):
    """Scores designs in scenarios that cover the whole range of the conditions."""

    beta = 0.0

    def __call__(self, designs: Tensor) -> Tensor:
        posterior = OutcomePosterior(self.context.surrogate, designs, self.scenarios)
        return compute_profile_ehvi(posterior, self._regions)

    @property
    def scenarios(self) -> Tensor:
        return self.context.space_filling_scenarios.values

    @cached_property
    def _regions(self) -> ConditionalRegions:
        surrogate, designs = self.context.surrogate, self.context.candidate_designs
        posterior = OutcomePosterior(surrogate, designs, self.scenarios)
        return build_conditional_regions(posterior, self.beta)


class PessimisticProfileEHVI(ProfileEHVI):
    """Profile-EHVI over the fronts of the means worsened by `beta` posterior std."""

    beta = 2.0


class WeightedProfileEHVI(ProfileEHVI):
    """Profile-EHVI times the density of the scenario."""

    def __call__(self, designs: Tensor) -> Tensor:
        return super().__call__(designs) * self.context.space_filling_scenarios.weights


class IntegratedProfileEHVI(ProfileEHVI):
    """The expectation of Profile-EHVI over the conditions. The run's scenario is sampled."""

    def __call__(self, designs: Tensor) -> Tensor:
        return super().__call__(designs) @ self.context.scenarios.weights

    @property
    def scenarios(self) -> Tensor:
        return self.context.scenarios.values

    def select_runs(self, designs: Tensor, scores: Tensor) -> Tensor:
        scenarios, weights = self.context.scenarios
        index = create_rng(self.context.seed).choice(len(weights), p=weights.cpu().numpy())
        scenario = scenarios[index, None]
        success_probability = self.context.surrogate.predict_success_probability(designs, scenario)
        return select_top_runs(designs, scenario, scores[:, None] * success_probability)
