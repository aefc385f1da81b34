"""Expected hypervolume improvement (EHVI) of the objectives' means over the conditions."""

from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.acquisition.function import AcquisitionFunction
from steelyard_engine.acquisition.hypervolume_improvement import NondominatedRegion
from steelyard_engine.acquisition.outcome_posterior import OutcomePosterior
from steelyard_engine.acquisition.reference_points import infer_signed_reference_point
from steelyard_engine.designs import is_feasible
from steelyard_engine.objectives import to_signed_outcomes
from steelyard_engine.risk.chance_constraints import satisfies_chance_constraint
from steelyard_engine.risk.measures import compute_weighted_mean


class MeanEHVI(AcquisitionFunction):
    """EHVI of the expected outcomes, times the probability of satisfying the chance constraint.

    Without uncertain conditions this is plain EHVI, and with one objective it is expected
    improvement. The incumbent front is that of the known designs' predictions (plug-in).

    An inferred reference point lies `reference_margin` times the front's range beyond its nadir. A
    front of a few dozen runs needs a wide margin for its extremes to count.
    """

    reference_margin = 0.3

    def __call__(self, designs: Tensor) -> Tensor:
        scenarios, weights = self.context.scenarios
        posterior = OutcomePosterior(self.context.surrogate, designs, scenarios)
        ehvi = self.region.compute_ehvi(*posterior.compute_average_moments(weights))
        _, chance_feasible = self._predictions
        relaxed = not chance_feasible.any()
        return ehvi * posterior.estimate_chance_feasibility(weights, relaxed)

    @cached_property
    def region(self) -> NondominatedRegion:
        """The region that no known design which satisfies the chance constraint dominates."""
        problem, (means, feasible) = self.context.problem, self._predictions
        reference_point = infer_signed_reference_point(
            problem, means[:, None], feasible[:, None], self.reference_margin
        )
        known_count = len(self.context.admissible_designs)
        incumbents = means[:known_count][feasible[:known_count]]
        return NondominatedRegion.from_points(problem.objectives, reference_point, incumbents)

    @cached_property
    def _predictions(self) -> tuple[Tensor, Tensor]:
        """The signed mean outcomes and chance feasibility of the known designs, then candidates."""
        context, (scenarios, weights) = self.context, self.context.scenarios
        designs = torch.cat([context.admissible_designs, context.candidate_designs])
        outcomes, violation = context.surrogate.predict_outcomes(designs, scenarios)
        means = compute_weighted_mean(outcomes, weights)
        chance_feasible = satisfies_chance_constraint(
            is_feasible(outcomes, violation), weights, context.problem.constraint_probability
        )
        return to_signed_outcomes(means, context.problem.objectives), chance_feasible
