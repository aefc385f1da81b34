"""Targeted integrated variance reduction on the conditional Pareto fronts.

Profile-EHVI values what a run adds to the front of its own scenario. This function values what the
run reveals about the fronts of all scenarios, which a robustness analysis reads. It needs no
reference point, and its cost is linear in the number of objectives.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from steelyard_engine.acquisition.context import AcquisitionContext
from steelyard_engine.acquisition.front_targets import FrontTargets, sample_front_targets
from steelyard_engine.acquisition.function import NO_LOCAL_SEARCH, AcquisitionFunction
from steelyard_engine.acquisition.selection import index_unique_rows
from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.optimization.evolution import generate_feasible_offspring


@dataclass(frozen=True)
class FrontVarianceConfig:
    """The numbers of joint samples, of targets of each kind, and of further candidate runs."""

    sample_count: int = 3
    target_count: int = 128
    offspring_count: int = 256


@dataclass(frozen=True)
class FrontVarianceReduction(AcquisitionFunction):
    """The fraction of the variance at the `targets` that a run removes. Points are runs (d + r).

    The score is the fraction removed from the front members' outcomes, plus the mean fraction
    removed from the quantities that decide whether a borderline design is on its front.
    """

    config: FrontVarianceConfig = field(default_factory=FrontVarianceConfig)
    maximizer_config = NO_LOCAL_SEARCH

    def __call__(self, runs: Tensor) -> Tensor:
        """Return the scores (C,) of `runs` (C, d + r)."""
        targets = self.targets
        if targets is None:
            return runs.new_zeros(len(runs))
        points, indices = index_unique_rows(torch.cat([targets.points, runs]))
        target_indices, run_indices = indices.split([len(targets.points), len(runs)])
        inputs, conditions = points.tensor_split([self.context.problem.space.variable_count], -1)
        scores = self._compute_variance_reduction(targets, target_indices, inputs, conditions)
        designs, rows = index_unique_rows(inputs)
        scenarios, columns = index_unique_rows(conditions)
        success_probability = self.context.surrogate.predict_success_probability(designs, scenarios)
        return (scores * success_probability[rows, columns])[run_indices]

    @property
    def targets(self) -> FrontTargets | None:
        """The points whose variance counts; None if no posterior sample has a front."""
        return self.context.get_batch_value(self.config, self._sample_points)[0]

    @property
    def initial_points(self) -> Tensor:
        """The targets, then offspring of their designs in conditions from the whole range."""
        return self.context.get_batch_value(self.config, self._sample_points)[1]

    def select_runs(self, runs: Tensor, scores: Tensor) -> Tensor:
        order = scores.argsort(descending=True, stable=True)
        return runs[order[scores[order] > 0]]

    def _sample_points(self, context: AcquisitionContext) -> tuple[FrontTargets | None, Tensor]:
        config, rng = self.config, create_rng(context.seed)
        targets = sample_front_targets(context, config.target_count, config.sample_count, rng)
        if targets is None:
            return None, context.surrogate.runs.points[:0]
        offspring = generate_feasible_offspring(
            context.problem,
            context.candidate_designs,
            targets.design_indices[None],
            config.offspring_count,
            rng,
        )
        scenarios = context.space_filling_scenarios.values
        conditions = scenarios[torch.arange(len(offspring)) % len(scenarios)]
        return targets, torch.cat([targets.points, torch.cat([offspring, conditions], -1)])

    def _compute_variance_reduction(
        self, targets: FrontTargets, target_indices: Tensor, inputs: Tensor, conditions: Tensor
    ) -> Tensor:
        """Return the score (C,) of each point. `target_indices` (3T,) locates the targets."""
        members, borderline, rivals = target_indices.chunk(3)
        member_reduction = inputs.new_zeros(len(inputs))
        decision_reduction = torch.zeros_like(member_reduction)
        total_member_variance = 0.0
        for output_index in range(targets.mean_outputs.shape[1]):
            joint = self.context.surrogate.predict_joint(inputs, conditions, output_index)
            covariance = joint.latent_covariance
            variance = covariance.diagonal().clamp(min=0)
            observed_variance = variance + joint.latent_noise_variance
            output_std = (variance.sqrt() * joint.slopes)[target_indices]
            member_variance, decides_dominance, decides_feasibility = self._compute_target_weights(
                targets, output_index, output_std
            )
            total_member_variance += float(member_variance.sum())
            member_reduction += member_variance @ _compute_squared_correlations(
                covariance[members], variance[members], observed_variance
            )
            lead_covariance = covariance[borderline] - covariance[rivals]
            lead_variance = (lead_covariance[:, borderline] - lead_covariance[:, rivals]).diagonal()
            decision_reduction += decides_dominance @ _compute_squared_correlations(
                lead_covariance, lead_variance, observed_variance
            )
            decision_reduction += decides_feasibility @ _compute_squared_correlations(
                covariance[borderline], variance[borderline], observed_variance
            )
        if total_member_variance > 0:
            member_reduction /= total_member_variance
        return member_reduction + decision_reduction / len(borderline)

    def _compute_target_weights(
        self, targets: FrontTargets, output_index: int, output_std: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return three weights (T,) of one output, from differences of ± `output_std` (3T,).

        They are the variance that it causes in each member's scaled outcomes, and the indicators
        that it decides a borderline design's dominance, and its feasibility.
        """
        problem, step = self.context.problem, torch.zeros_like(targets.mean_outputs)
        step[:, output_index] = output_std
        inputs, conditions = targets.points.tensor_split([problem.space.variable_count], -1)
        outputs = targets.mean_outputs + torch.stack([step, -step])
        (upper, lower), violation = problem.compute_outcomes(inputs, conditions, outputs)
        sensitivities = ((upper - lower) / (2 * targets.objective_scales)).nan_to_num(0, 0, 0)
        member_sensitivities, borderline_sensitivities, _ = sensitivities.chunk(3)
        deciding = borderline_sensitivities.gather(1, targets.deciding_objectives[:, None])[:, 0]
        _, crosses_constraint, _ = ((violation[0] > 0) != (violation[1] > 0)).chunk(3)
        member_variance = member_sensitivities.square().sum(-1)
        return member_variance, (deciding != 0).to(step), crosses_constraint.to(step)


def _compute_squared_correlations(
    covariance: Tensor, target_variance: Tensor, observed_variance: Tensor
) -> Tensor:
    """Return the fraction (T, C) of each target's variance that each observation removes."""
    fractions = covariance.square() / target_variance[:, None] / observed_variance
    return fractions.nan_to_num_(0, 0, 0).clamp_(0, 1)
