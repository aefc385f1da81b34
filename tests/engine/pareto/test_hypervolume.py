"""Hypervolume, its estimate along rays, and the box decomposition, all against BoTorch."""

import pytest
import torch
from botorch.utils.multi_objective.box_decompositions import (
    DominatedPartitioning,
    FastNondominatedPartitioning,
)

from steelyard_engine.pareto.box_decomposition import (
    decompose_nondominated_regions,
    rank_padded_fronts,
)
from steelyard_engine.pareto.hypervolume import compute_hypervolume
from steelyard_engine.pareto.rays import compute_ray_lengths, sample_rays


def sample_sphere_front(point_count, objective_count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    points = torch.randn(point_count, objective_count, generator=generator).double().abs()
    return points / points.norm(dim=-1, keepdim=True)


def compute_botorch_hypervolume(points, reference_point):
    return DominatedPartitioning(reference_point, points).compute_hypervolume().item()


def compute_box_corners(front):
    """Return the corners as values, for a reference point at zero."""
    ranks, values = rank_padded_fronts(front[None], front.new_zeros(front.shape[1]))
    levels = torch.cat([values[0], torch.full_like(values[0, :1], torch.inf)])
    return [levels.gather(0, corners[0]) for corners in decompose_nondominated_regions(ranks)]


def compute_volumes_below(points, lower, upper):
    return (upper.minimum(points[:, None]) - lower).clamp(min=0).prod(-1).sum(-1)


@pytest.mark.parametrize(
    ("objective_count", "tolerance"), [(2, 1e-9), (3, 1e-9), (5, 1e-9), (6, 0.01)]
)
def test_hypervolume_matches_botorch(objective_count, tolerance):
    points = sample_sphere_front(12, objective_count)
    reference_point = points.new_full((objective_count,), 0.05)
    expected = compute_botorch_hypervolume(points, reference_point)
    assert compute_hypervolume(points, reference_point) == pytest.approx(expected, rel=tolerance)


def test_hypervolume_is_zero_below_reference_point():
    assert compute_hypervolume(sample_sphere_front(5, 2), torch.ones(2).double()) == 0


@pytest.mark.parametrize("objective_count", [2, 3, 5])
def test_ray_estimate_converges_to_hypervolume(objective_count):
    points = sample_sphere_front(12, objective_count) * torch.arange(1, objective_count + 1)
    rays, ray_volume = sample_rays(8192, points.amax(0))
    estimate = ray_volume * compute_ray_lengths(points, rays).amax(0).pow(objective_count).sum()
    expected = compute_botorch_hypervolume(points, points.new_zeros(objective_count))
    assert estimate.item() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("objective_count", [2, 3, 4])
@pytest.mark.parametrize("point_count", [1, 15])
def test_boxes_give_same_hypervolume_improvement_as_botorch(objective_count, point_count):
    front = sample_sphere_front(point_count, objective_count)
    points = 1.2 * sample_sphere_front(50, objective_count, seed=1)
    partitioning = FastNondominatedPartitioning(front.new_zeros(objective_count), front)
    expected = compute_volumes_below(points, *partitioning.get_hypercell_bounds())
    torch.testing.assert_close(compute_volumes_below(points, *compute_box_corners(front)), expected)


@pytest.mark.parametrize(("point_count", "objective_count"), [(1, 1), (15, 2), (15, 3), (15, 5)])
def test_boxes_partition_the_nondominated_region(point_count, objective_count):
    front = sample_sphere_front(point_count, objective_count)
    lower, upper = compute_box_corners(front)
    generator = torch.Generator().manual_seed(1)
    points = 1.2 * torch.rand(2000, 1, objective_count, generator=generator).double()
    containing_box_counts = ((lower <= points) & (points < upper)).all(-1).sum(-1)
    is_dominated = (points < front).all(-1).any(-1)
    assert torch.equal(containing_box_counts, (~is_dominated).long())
