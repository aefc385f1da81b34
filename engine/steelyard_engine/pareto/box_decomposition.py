"""Box decomposition of the region that a Pareto front does not dominate.

Coordinates are ranks: for a front of P points, 0 is the reference point, 1 to P are the front's
values in ascending order, and P + 1 is infinity. Ranks have no ties, and they let callers tabulate
expensive functions of the values once.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

Ranks = NDArray[np.int64]


def rank_padded_fronts(fronts: Tensor, reference_point: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ranks (S, P, m) of `fronts` (S, P, m), and the values (S, P + 1, m) of 0 to P.

    NaN rows are padding. They become points that dominate no volume and that nothing dominates:
    worst in all objectives but the last, and best in that one.
    """
    padding = reference_point.expand_as(fronts).clone()
    values = fronts.fmax(padding)
    if fronts.shape[-1] > 1 and fronts.shape[1]:
        padding[..., -1] = values[..., -1].amax(1, keepdim=True)
    values = fronts.where(~fronts.isnan(), padding)
    # Among tied values, a later row ranks higher in the last objective, and lower in the others.
    values[..., :-1] = values[..., :-1].flip(1)
    sorted_values, order = values.sort(dim=1, stable=True)
    ranks = order.argsort(1) + 1
    ranks[..., :-1] = ranks[..., :-1].flip(1)
    return ranks, torch.cat([reference_point.expand(len(fronts), 1, -1), sorted_values], 1)


def decompose_nondominated_regions(ranks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lower and upper corners (S, B, m) of disjoint boxes, given fronts (S, P, m).

    Up to three objectives have closed forms. With more, each front is swept on the host, and its
    boxes are padded with empty ones.
    """
    front_count, point_count, objective_count = ranks.shape
    if objective_count == 3:
        return _decompose_three_objectives(ranks)
    if objective_count > 3:
        corners = [_sweep_front(front) for front in ranks.cpu().numpy()]
        box_count = max(corner.shape[1] for corner in corners)
        padded = [
            np.pad(part, ((0, 0), (0, box_count - part.shape[1]), (0, 0))) for part in corners
        ]
        lower, upper = torch.as_tensor(np.stack(padded, 1), device=ranks.device)
        return lower, upper
    ascending = torch.arange(point_count + 1, device=ranks.device)
    lower = torch.stack([ascending, point_count - ascending], -1)
    upper = torch.stack([torch.full_like(ascending, point_count + 1), lower[:, 1] + 1], -1)
    if objective_count == 1:
        lower, upper = lower[-1:, :1], upper[-1:, :1]
    return lower.expand(front_count, -1, -1), upper.expand(front_count, -1, -1)


def _decompose_three_objectives(ranks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the 2P + 1 boxes of Yang et al. (2017), from pairwise comparisons instead of a sweep.

    In descending order of z, each point covers new area in the (x, y) plane, above which nothing is
    dominated. That area has one strip above each earlier point that it is the first to cover, and
    one that ends at its own x. A last point at (∞, ∞, 0) covers the rest of the plane.
    """
    point_count = ranks.shape[1]
    infinity = point_count + 1
    order = ranks[..., 2].argsort(1, descending=True)
    dtype = torch.int16 if infinity < 2**15 else torch.int32
    x, y = (
        pad(ranks[..., axis].gather(1, order), (0, 1), value=infinity).to(dtype) for axis in (0, 1)
    )
    steps = torch.arange(infinity, device=ranks.device, dtype=dtype).expand_as(x)
    z = point_count - steps

    def find_maxima(values: Tensor, keys: Tensor, key_limits: Tensor, end_steps: Tensor) -> Tensor:
        """Return the greatest value, or 0, of the points before each end step with a higher key."""
        # Clamped differences are masks; on the CPU they are several times faster than comparisons.
        mask = (keys[:, None] - key_limits[..., None]).clamp_(0, 1)
        mask *= (end_steps[..., None] - steps[:, None]).clamp_(0, 1)
        return mask.mul_(values[:, None]).amax(-1)

    covers = torch.minimum(x[:, None] - x[:, :-1, None], y[:, None] - y[:, :-1, None]).clamp_(0, 1)
    covering_steps = point_count - covers.mul_(z[:, None]).amax(-1)
    floors = torch.cat([y[:, :-1], find_maxima(y, x, x, steps)], 1)
    end_steps = torch.cat([covering_steps, steps], 1)
    lower = [find_maxima(x, y, floors, end_steps), floors, point_count - end_steps]
    upper = [
        torch.cat([x[:, :-1], x], 1),
        y.gather(1, end_steps.long()),
        torch.full_like(floors, infinity),
    ]
    return torch.stack(lower, -1).long(), torch.stack(upper, -1).long()


def _sweep_front(ranks: Ranks) -> Ranks:
    """Return the lower and upper corners (2, B, m) for one front (P, m).

    There is one box for each local lower bound (Lacour, Klamroth and Fonseca 2017).
    """
    point_count, objective_count = ranks.shape
    defining_points = _find_defining_points(ranks)
    above_diagonal = np.triu(np.ones((objective_count, objective_count), dtype=bool), 1)
    upper = np.where(above_diagonal, defining_points, point_count + 1).min(1)
    return np.stack([defining_points.diagonal(0, 1, 2), upper])


def _find_defining_points(ranks: Ranks) -> Ranks:
    """Return the m defining points (B, m, m) of each local lower bound, which is their diagonal."""
    point_count, objective_count = ranks.shape
    last_axis = objective_count - 1
    infinite_diagonal = np.eye(objective_count, dtype=np.int64) * (point_count + 1)
    active, finalized = (point_count + 1 - infinite_diagonal)[None], []
    # In descending order of the last objective, no later point dominates a bound set on that axis.
    for point in ranks[np.argsort(-ranks[:, -1])]:
        is_dominated = (active.diagonal(0, 1, 2) < point).all(-1)
        dominated = active[is_dominated]
        bound_indices, axes = np.nonzero(point < (dominated + infinite_diagonal).min(1))
        updated = dominated[bound_indices]
        updated[np.arange(len(updated)), axes] = point
        finalized.append(updated[axes == last_axis])
        active = np.concatenate([active[~is_dominated], updated[axes < last_axis]])
    return np.concatenate([active, *finalized])
