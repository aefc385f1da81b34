import math

import numpy as np
import pytest
import torch
from scipy import special
from scipy.spatial.distance import cdist

from steelyard_engine.numerics.kernels import (
    compute_matern52_kernel,
    compute_rbf_kernel,
    compute_squared_distances,
)

KERNELS = [compute_matern52_kernel, compute_rbf_kernel]


def sample_points(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).double()


def test_matern_kernel_matches_bessel_function_definition():
    x1, x2 = sample_points(6, 3), sample_points(40, 3)
    scaled_distances = math.sqrt(5) * cdist(x1, x2)
    expected = 2**-1.5 / math.gamma(2.5) * scaled_distances**2.5 * special.kv(2.5, scaled_distances)
    np.testing.assert_allclose(compute_matern52_kernel(x1, x2), expected, rtol=1e-10)


def test_rbf_kernel_and_squared_distances_match_scipy():
    x1, x2 = sample_points(6, 3), sample_points(40, 3)
    expected = cdist(x1, x2, "sqeuclidean")
    np.testing.assert_allclose(compute_squared_distances(x1, x2), expected, rtol=1e-10)
    np.testing.assert_allclose(compute_rbf_kernel(x1, x2), np.exp(-expected / 2), rtol=1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_broadcasts_batch_dimensions(kernel):
    x1, x2 = sample_points(4, 2, 3), sample_points(5, 3)
    torch.testing.assert_close(kernel(x1, x2), torch.stack([kernel(batch, x2) for batch in x1]))


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_accepts_empty_inputs(kernel):
    points = sample_points(4, 3)
    assert kernel(points, points[:0]).shape == (4, 0)
    assert kernel(points[:0], points).shape == (0, 4)
    assert kernel(points[:0], points[:0]).shape == (0, 0)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_passes_gradcheck_after_inference_mode_and_at_zero_distance(kernel):
    with torch.inference_mode():
        kernel(sample_points(3, 2), sample_points(4, 2))
    x1, x2 = sample_points(3, 2).requires_grad_(), sample_points(4, 2).requires_grad_()
    assert torch.autograd.gradcheck(kernel, (x1, x2))
    assert torch.autograd.gradcheck(lambda points: kernel(points, points), (x1,))
