"""The conversion of scored designs to runs, and the indexing that scores need."""

import torch
from torch import Tensor

from steelyard_engine.acquisition.context import AcquisitionContext
from steelyard_engine.numerics.duplicates import group_duplicate_rows


def select_top_runs(designs: Tensor, scenarios: Tensor, scores: Tensor, count: int = 256) -> Tensor:
    """Return up to `count` runs (K, d + r) with positive `scores` (N, S), best first."""
    top_scores, indices = scores.flatten().nan_to_num(0).topk(min(count, scores.numel()))
    indices = indices[top_scores > 0]
    return torch.cat([designs[indices // len(scenarios)], scenarios[indices % len(scenarios)]], -1)


def select_informative_runs(
    context: AcquisitionContext, designs: Tensor, scores: Tensor, design_count: int = 4
) -> Tensor:
    """Return runs (K, d + r) of the top designs by `scores` (N,), most informative first."""
    scenarios = context.scenarios.values
    if len(scenarios) == 1:
        success_probability = context.surrogate.predict_success_probability(designs, scenarios)
        return select_top_runs(designs, scenarios, scores[:, None] * (success_probability > 0))
    top_designs = select_top_runs(designs, designs.new_zeros(1, 0), scores, design_count)
    runs = [designs.new_zeros(0, designs.shape[1] + scenarios.shape[1])]
    for design in top_designs[:, None]:
        success_probability = context.surrogate.predict_success_probability(design, scenarios)
        scenario_scores = compute_scenario_variance_reduction(context, design) * success_probability
        runs.append(select_top_runs(design, scenarios, scenario_scores))
    return torch.cat(runs)


def compute_scenario_variance_reduction(context: AcquisitionContext, design: Tensor) -> Tensor:
    """Return the fraction (S,) of the variance of a design's expected outputs that a run removes.

    `design` is (1, d), the expectation is over the scenarios, and the fractions are summed over the
    outputs. This is the variance reduction of Bayesian quadrature.
    """
    surrogate, (scenarios, weights) = context.surrogate, context.scenarios
    # The offset keeps every scenario eligible when no variance is left.
    scores = torch.full_like(weights, 1e-12)
    for output_index in range(surrogate.runs.outputs.shape[1]):
        joint = surrogate.predict_joint(design.expand(len(scenarios), -1), scenarios, output_index)
        covariance, latent_weights = joint.latent_covariance, weights * joint.slopes
        observed_variance = covariance.diagonal() + joint.latent_noise_variance
        reduction = (covariance @ latent_weights).square() / observed_variance
        total_variance = latent_weights @ covariance @ latent_weights
        scores += (reduction / total_variance).nan_to_num(0, 0, 0).clamp(0, 1)
    return scores


def index_unique_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the unique `rows` in their order of appearance, and each row's index (n,) in them."""
    first_indices, group_indices = group_duplicate_rows(rows)
    first_indices, order = first_indices.sort()
    return rows[first_indices], order.argsort()[group_indices]
