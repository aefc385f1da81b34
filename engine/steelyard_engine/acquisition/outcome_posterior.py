"""A normal approximation of the outcomes, which formulas compute from the surrogate's outputs.

Formulas provide no gradients, so they are linearized by central differences of one posterior std.
That is exact for an outcome that is linear in the outputs.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.risk.chance_constraints import estimate_chance_constraint_probability
from steelyard_engine.risk.measures import compute_weighted_mean
from steelyard_engine.surrogate import Surrogate


@dataclass(frozen=True)
class OutcomePosterior:
    """The outcomes on `designs` (N, d) × `scenarios` (S, r). Each part is computed on first use."""

    surrogate: Surrogate
    designs: Tensor
    scenarios: Tensor
    violation_sample_count: int = 16
    noisy_feasibility_exponent: int = 8

    @cached_property
    def prediction(self) -> tuple[Tensor, Tensor]:
        """The outcomes (N, S, m) and the violation (N, S) at the mean outputs."""
        return self.surrogate.compute_outcomes(self.designs, self.scenarios, self._moments[0])

    @property
    def mean(self) -> Tensor:
        """The predicted outcomes (N, S, m)."""
        return self.prediction[0]

    @property
    def std(self) -> Tensor:
        """The posterior std (N, S, m) of the outcomes."""
        return self.sensitivities.square().sum(0).sqrt()

    @property
    def output_std(self) -> Tensor:
        """The posterior std (N, S, p) of the outputs."""
        return self._moments[1]

    @cached_property
    def sensitivities(self) -> Tensor:
        """The change (p, N, S, m) of each outcome per posterior std of each output."""
        upper, lower = self._sigma_points[0].chunk(2)
        return ((upper - lower) / 2).nan_to_num(0, 0, 0)

    @cached_property
    def violation_samples(self) -> Tensor:
        """Samples (K, N, S) of the violation, infinite where the outcomes are undefined."""
        if is_feasible(*self._sigma_points).all():
            return torch.zeros_like(self._sigma_points[1][:1])
        output_count = self.output_std.shape[-1]
        z_scores = draw_normal_samples(output_count, self.violation_sample_count, seed=0)
        outcomes, violation = self._compute_shifted_outcomes(z_scores)
        return violation.masked_fill(~is_feasible(outcomes) | violation.isnan(), torch.inf)

    @cached_property
    def success_probability(self) -> Tensor:
        """The probability (N, S) that a run succeeds."""
        return self.surrogate.predict_success_probability(self.designs, self.scenarios)

    @property
    def feasibility_probability(self) -> Tensor:
        """The probability (N, S) that a run succeeds and satisfies the constraints."""
        return self.success_probability * (self.violation_samples <= 0).to(self.designs).mean(0)

    def estimate_chance_feasibility(self, weights: Tensor, relaxed: bool) -> Tensor:
        """Return the probability (N,) that a design runs and satisfies the chance constraint.

        With a noisy output, a run does not settle feasibility, and only a design that is very
        likely feasible can be recommended. A power of the probability then favors those designs.
        """
        required_probability = self.surrogate.problem.constraint_probability
        probability = estimate_chance_constraint_probability(
            self.violation_samples <= 0, weights, required_probability, relaxed
        )
        if self.surrogate.noisy_outputs.any():
            probability = probability**self.noisy_feasibility_exponent
        return probability * (self.success_probability @ weights)

    def compute_average_moments(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and std (N, m) of the outcomes' average with scenario `weights` (S,)."""
        mean = compute_weighted_mean(self.mean, weights)
        if len(weights) == 1:
            return mean, self.std[:, 0]
        variance = torch.zeros_like(mean)
        output_stds = self.output_std.movedim(-1, 0)[..., None]
        jacobian = (self.sensitivities / output_stds).nan_to_num(0, 0, 0)
        for output_index, objective_index in jacobian.flatten(1, 2).any(1).nonzero().tolist():
            output_weights = jacobian[output_index, ..., objective_index] * weights
            variance[:, objective_index] += self.surrogate.predict_sum_variance(
                self.designs, self.scenarios, output_weights, output_index
            )
        return mean, variance.sqrt()

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        return self.surrogate.predict_moments(self.designs, self.scenarios)

    @cached_property
    def _sigma_points(self) -> tuple[Tensor, Tensor]:
        """The outcomes and violation with each output raised by one std, then lowered by one."""
        identity = torch.eye(self.output_std.shape[-1])
        return self._compute_shifted_outcomes(torch.cat([identity, -identity]))

    def _compute_shifted_outcomes(self, z_scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outcomes and violation with the outputs shifted by `z_scores` (K, p)."""
        mean, std = self._moments
        outputs = mean + z_scores.to(std)[:, None, None] * std
        problem = self.surrogate.problem
        return problem.compute_outcomes(self.designs[:, None], self.scenarios, outputs)
