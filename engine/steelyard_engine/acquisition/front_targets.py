"""The points at which `FrontVarianceReduction` integrates the posterior variance."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.acquisition.context import AcquisitionContext
from steelyard_engine.designs import is_feasible
from steelyard_engine.objectives import to_signed_outcomes
from steelyard_engine.pareto.dominance import compute_front_mask


@dataclass(frozen=True)
class FrontTargets:
    """3T points of the context's grid: T front members, T borderline designs and their T rivals.

    A borderline design is Pareto-optimal in either the prediction or a posterior sample, but not in
    both. Its rival is the design that is closest to dominating it in the same scenario.

    Attributes:
        design_indices: The indices (3T,) in the context's candidate designs.
        points: The inputs and conditions (3T, d + r).
        mean_outputs: The predicted outputs (3T, p).
        deciding_objectives: The objective (T,) in which a borderline design leads its rival most.
        objective_scales: The spread (m,) of the fronts.
    """

    design_indices: Tensor
    points: Tensor
    mean_outputs: Tensor
    deciding_objectives: Tensor
    objective_scales: Tensor


def sample_front_targets(
    context: AcquisitionContext, target_count: int, sample_count: int, rng: np.random.Generator
) -> FrontTargets | None:
    """Return targets from `sample_count` joint samples, or None if none has a feasible design."""
    surrogate, designs = context.surrogate, context.candidate_designs
    scenarios, weights = context.scenarios
    mean_outputs = surrogate.predict_mean(designs, scenarios)
    prediction = surrogate.compute_outcomes(designs, scenarios, mean_outputs)
    samples = surrogate.sample_outcomes(designs, scenarios, sample_count, context.seed)
    # Axis 1 holds the prediction, then each sample: (N, 1 + sample_count, S, m).
    outcomes, violation = (torch.stack(part, 1) for part in zip(prediction, *samples, strict=True))
    signed = to_signed_outcomes(outcomes, context.problem.objectives)
    feasible = is_feasible(outcomes, violation)
    sampled_fronts = _compute_front_masks(signed[:, 1:], feasible[:, 1:])
    if not sampled_fronts.any():
        return None
    membership = (sampled_fronts.to(signed) / sampled_fronts.sum(0).clamp(min=1)).mean(1)
    member_rows, member_columns = _sample_cells(membership * weights, target_count, rng)

    # Coverage compares space-filling designs, which the evolved candidates would dominate.
    design_count = len(context.space_filling_designs)
    fronts = _compute_front_masks(signed[:design_count], feasible[:design_count])
    disagreement = (fronts[:, 1:] != fronts[:, :1]).to(signed).mean(1)
    rows, columns = member_rows, member_columns
    if disagreement.any():
        rows, columns = _sample_cells(disagreement * weights, target_count, rng)

    front_std = signed[:, 1:][sampled_fronts].std(0, correction=0)
    errors = (signed[:, 1:] - signed[:, :1])[sampled_fronts].nan_to_num(0)
    rms_error = errors.square().mean(0).sqrt()
    standardized = signed[:, 0] / (rms_error + 1e-9 * front_std).clamp(min=1e-300)
    rivals, objectives = _find_rivals(standardized, feasible[:design_count, 0], rows, columns)

    rows = torch.cat([member_rows, rows, rivals])
    columns = torch.cat([member_columns, columns, columns])
    points = torch.cat([designs[rows], scenarios[columns]], -1)
    scales = front_std.maximum(rms_error)
    return FrontTargets(rows, points, mean_outputs[rows, columns], objectives, scales)


def _compute_front_masks(signed_outcomes: Tensor, feasible: Tensor) -> Tensor:
    """Return the front mask (N, K, S) of each sample and scenario."""
    mask = compute_front_mask(signed_outcomes.flatten(1, 2), feasible.flatten(1))
    return mask.view(feasible.shape)


def _sample_cells(weights: Tensor, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Return the rows and columns (count,) of cells sampled in proportion to `weights` (N, S)."""
    probabilities = (weights / weights.sum()).flatten().cpu().numpy()
    indices = rng.choice(len(probabilities), count, p=probabilities)
    cells = torch.as_tensor(indices, device=weights.device)
    return cells // weights.shape[1], cells % weights.shape[1]


def _find_rivals(
    signed_outcomes: Tensor, eligible: Tensor, rows: Tensor, columns: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the eligible design that each cell leads least, and the objective of that lead."""
    other_rows = torch.arange(len(eligible), device=rows.device)[:, None]
    differences = signed_outcomes[rows, columns] - signed_outcomes[other_rows, columns]
    leads, objectives = differences.nan_to_num(0).max(-1)
    rivals = leads.masked_fill(~eligible[:, columns] | (other_rows == rows), torch.inf).argmin(0)
    return rivals, objectives.gather(0, rivals[None])[0]
