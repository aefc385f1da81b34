"""The acquisition functions that apply when the selected one cannot."""

from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.acquisition.context import AcquisitionContext
from steelyard_engine.acquisition.function import NO_LOCAL_SEARCH, AcquisitionFunction
from steelyard_engine.acquisition.outcome_posterior import OutcomePosterior
from steelyard_engine.designs import is_feasible


class ExpectedViolationImprovement(AcquisitionFunction):
    """The expected decrease of the lowest violation, while no candidate is predicted feasible."""

    def __call__(self, designs: Tensor) -> Tensor:
        posterior = OutcomePosterior(self.context.surrogate, designs, self.scenarios)
        improvement = (self._lowest_violation - posterior.violation_samples).clamp(min=0)
        return improvement.nan_to_num(0, posinf=1).mean(0) * posterior.success_probability

    @property
    def initial_points(self) -> Tensor:
        designs = self.context.candidate_designs
        if self.context.get_batch_value(_has_feasible_candidate, _has_feasible_candidate):
            return designs[:0]
        return designs

    @cached_property
    def _lowest_violation(self) -> Tensor:
        """The lowest predicted violation (S,) of a known design in each scenario."""
        context = self.context
        _, violation = context.surrogate.predict_outcomes(context.known_designs, self.scenarios)
        unbounded = violation.new_full((1, len(self.scenarios)), torch.inf)
        return torch.cat([violation.nan_to_num(torch.inf), unbounded]).amin(0)


def _has_feasible_candidate(context: AcquisitionContext) -> bool:
    grid = context.candidate_designs, context.scenarios.values
    return bool(is_feasible(*context.surrogate.predict_outcomes(*grid)).any())


class UncertaintySampling(AcquisitionFunction):
    """The sum of the outputs' posterior std, each relative to its maximum over the points."""

    maximizer_config = NO_LOCAL_SEARCH

    def __call__(self, designs: Tensor) -> Tensor:
        posterior = OutcomePosterior(self.context.surrogate, designs, self.scenarios)
        relative_std = (posterior.output_std / posterior.output_std.amax((0, 1))).nan_to_num(0)
        return relative_std.sum(-1) * posterior.success_probability
