"""The three-step search for the design of highest mean proximity ρ (Trappler et al. 2024)."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.acquisition.function import NO_LOCAL_SEARCH, AcquisitionFunction
from steelyard_engine.acquisition.selection import index_unique_rows
from steelyard_engine.designs import is_feasible
from steelyard_engine.objectives import to_signed_outcomes
from steelyard_engine.pareto.dominance import compute_front_mask
from steelyard_engine.pareto.proximity import compute_proximity, infer_origin


@dataclass(frozen=True)
class ProximityConfig:
    """`beta` is the number of standard deviations in the upper confidence bound of step 1."""

    beta: float = 2.0
    target_sample_count: int = 16
    lookahead_sample_count: int = 256


@dataclass(frozen=True)
class ProximityVarianceReduction(AcquisitionFunction):
    """The variance of ρ(x*, u*) that a run in scenario u* removes (stepwise uncertainty reduction).

    Step 1 selects the candidate x* by an upper confidence bound of its mean proximity, step 2
    selects the scenario u* in which its proximity varies most, and step 3 scores the designs.
    """

    config: ProximityConfig = field(default_factory=ProximityConfig)
    maximizer_config = NO_LOCAL_SEARCH

    def __call__(self, designs: Tensor) -> Tensor:
        context, scenario = self.context, self.scenarios
        surrogate, candidate_count = context.surrogate, len(context.candidate_designs)
        designs, indices = index_unique_rows(torch.cat([context.candidate_designs, designs]))
        sample_count = self.config.lookahead_sample_count
        blocks = surrogate.sample_outputs(designs, scenario, sample_count, context.seed + 1)
        # The samples of the one scenario take the scenario axis: (N, sample_count, p).
        outputs = torch.cat(list(blocks))[:, :, 0].transpose(0, 1)
        success_probability = surrogate.predict_success_probability(designs, scenario)
        outcomes, violation = context.problem.compute_outcomes(designs[:, None], scenario, outputs)
        violation = violation.masked_fill(success_probability == 0, torch.inf)
        target_proximity = self._compute_proximity(
            outcomes[:candidate_count], violation[:candidate_count], self.target[0][None]
        )[0]
        mean_outputs = surrogate.predict_mean(designs, scenario)[:, 0]
        noise_variance = surrogate.predict_noise_variance(mean_outputs)
        reduction = compute_explained_variance(target_proximity, outputs, noise_variance)
        return (reduction[:, None] * success_probability)[indices[candidate_count:]]

    @property
    def scenarios(self) -> Tensor:
        return self.context.scenarios.values[self.target[1], None]

    @cached_property
    def target(self) -> tuple[Tensor, Tensor]:
        """The index of x* in the context's candidate designs, and of u* in its scenarios."""
        context, (scenarios, weights) = self.context, self.context.scenarios
        designs, sample_count = context.candidate_designs, self.config.target_sample_count
        all_indices = torch.arange(len(designs), device=designs.device)
        surrogate = context.surrogate
        blocks = surrogate.sample_outputs(designs, scenarios, sample_count, context.seed)
        samples = surrogate.compute_outcomes(designs, scenarios, torch.cat(list(blocks)))
        # Each scenario of each sample has its own front, so the samples join the scenario axis.
        outcomes, violation = (part.transpose(0, 1).flatten(1, 2) for part in samples)
        proximity = self._compute_proximity(outcomes, violation, all_indices)
        proximity = proximity.unflatten(1, (sample_count, -1)).transpose(0, 1)
        std, mean = torch.std_mean(proximity @ weights, 0)
        design_index = (mean + self.config.beta * std).argmax()
        return design_index, proximity[:, design_index].var(0).argmax()

    @cached_property
    def origin(self) -> Tensor:
        """The signed origin (m,) from which proximity is measured."""
        context, objectives = self.context, self.context.problem.objectives
        designs, scenarios = context.candidate_designs, context.scenarios.values
        outcomes, violation = context.surrogate.predict_outcomes(designs, scenarios)
        feasible_outcomes = outcomes[is_feasible(outcomes, violation)]
        return infer_origin(to_signed_outcomes(feasible_outcomes, objectives), objectives)

    def _compute_proximity(self, outcomes: Tensor, violation: Tensor, indices: Tensor) -> Tensor:
        signed_outcomes = to_signed_outcomes(outcomes, self.context.problem.objectives)
        feasible = is_feasible(outcomes, violation)
        front_mask = compute_front_mask(signed_outcomes, feasible)
        return compute_proximity(signed_outcomes, feasible, front_mask, self.origin, indices)


def compute_explained_variance(values: Tensor, outputs: Tensor, noise_variance: Tensor) -> Tensor:
    """Return the variance (N,) of `values` (K,) explained by regression on `outputs` (N, K, p).

    The outputs are observed with `noise_variance` (N, p). The regression is linear, so the result
    is a lower bound on the variance that running each design removes.
    """
    centered = outputs - outputs.mean(1, keepdim=True)
    covariance = (values - values.mean()) @ centered / len(values)
    explained = covariance.square() / (centered.square().mean(1) + noise_variance)
    return explained.nan_to_num(0).sum(-1)
