"""Hypervolume scalarizations: the length of a ray from the origin that a point dominates.

The hypervolume of a set is a constant times the mean, over uniform directions, of its greatest
length to the power m. This estimate needs little memory for any number of objectives.
"""

import math

import torch
from torch import Tensor

from steelyard_engine.numerics.sampling import draw_normal_samples


def compute_ray_lengths(points: Tensor, rays: Tensor) -> Tensor:
    """Return the largest multiple (..., N, K) of each ray that a point (..., N, m) dominates.

    `rays` is (K, m), or (..., K, m) for different rays in each batch entry.
    """
    reciprocals = rays.reciprocal().movedim(-1, 0).contiguous()[..., None, :]
    lengths = points[..., :1] * reciprocals[0]
    for index in range(1, len(reciprocals)):
        torch.minimum(lengths, points[..., index, None] * reciprocals[index], out=lengths)
    return lengths


def sample_rays(ray_count: int, box_size: Tensor) -> tuple[Tensor, float]:
    """Return fixed rays (ray_count, m) scaled by `box_size` (m,), and the volume per ray.

    A hypervolume is approximately the volume per ray times the sum of the lengths to the power m.
    """
    dimension = len(box_size)
    normals = draw_normal_samples(dimension, ray_count, seed=0)
    directions = normals.abs().clamp(min=1e-6).to(box_size)
    unit_ball_volume = math.pi ** (dimension / 2) / math.gamma(dimension / 2 + 1)
    rays = box_size * directions / directions.norm(dim=-1, keepdim=True)
    return rays, unit_ball_volume / 2**dimension * float(box_size.prod()) / ray_count
