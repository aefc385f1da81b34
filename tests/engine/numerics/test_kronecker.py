import torch

from steelyard_engine.numerics.kernels import compute_rbf_kernel
from steelyard_engine.numerics.kronecker import KroneckerFactor
from steelyard_engine.numerics.linalg import compute_cholesky


def test_float32_samples_differ_from_float64_by_less_than_the_jitter():
    jitter, generator = 1e-11, torch.Generator().manual_seed(0)
    points = [torch.rand(count, 3, generator=generator).double() for count in (20, 700)]
    rows, columns = (compute_cholesky(compute_rbf_kernel(x, x), jitter) for x in points)
    normals = torch.randn(2, 20, 700, generator=generator).double()
    actual = KroneckerFactor.from_choleskys(rows, columns).correlate_normals(normals)
    errors = actual - rows @ normals @ columns.T
    assert errors.std() < 0.2 * jitter**0.5
    assert errors.abs().max() < 1e-5
