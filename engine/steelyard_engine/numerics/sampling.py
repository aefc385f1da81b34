"""Seeded random number generators and quasi-Monte Carlo samples.

All samples are drawn on the CPU, so that results do not depend on the device.
"""

import hashlib

import numpy as np
import torch
from botorch.utils.sampling import draw_sobol_normal_samples
from scipy import stats
from torch import Tensor
from torch.quasirandom import SobolEngine

# Normal samples and normal conditions are clipped to their central 99.9%.
MAX_Z_SCORE = float(stats.norm.ppf(0.9995))


def create_generator(seed: int, *labels: str | int) -> torch.Generator:
    """Return a PyTorch generator for the independent stream that `labels` identify.

    The labels are hashed into the seed, so renaming one changes the samples.
    """
    digest = hashlib.blake2b(repr((seed, *labels)).encode(), digest_size=7).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest))


def create_rng(seed: int, *stream_ids: int) -> np.random.Generator:
    """Return a NumPy generator for the stream that `stream_ids` identify. Any seed is valid."""
    return np.random.default_rng([seed % 2**64, *stream_ids])


def draw_sobol_samples(dimension: int, count: int, seed: int) -> Tensor:
    """Return scrambled Sobol points (count, dimension) in the unit cube, as float64."""
    return SobolEngine(dimension, scramble=True, seed=seed).draw(count, dtype=torch.float64)


def draw_normal_samples(dimension: int, count: int, seed: int) -> Tensor:
    """Return quasi-Monte Carlo samples (count, dimension) of a standard normal, as float64."""
    samples: Tensor = draw_sobol_normal_samples(dimension, count, dtype=torch.float64, seed=seed)
    return samples.clamp(-MAX_Z_SCORE, MAX_Z_SCORE)


def select_farthest_points(points: Tensor, count: int) -> list[int]:
    """Return the indices of up to `count` of `points` (n, k), each farthest from those before."""
    distances, indices = points.new_full((len(points),), torch.inf), []
    for _ in range(min(count, len(points))):
        indices.append(int(distances.argmax()))
        distances = distances.minimum((points - points[indices[-1]]).norm(dim=1))
    return indices
