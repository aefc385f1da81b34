import numpy as np
import pytest
import torch

from steelyard_engine.numerics.linalg import compute_cholesky, solve_lower_triangular

MATRIX = torch.tensor([[4.0, 2, 1], [2, 3, 0], [1, 0, 5]], dtype=torch.float64)


@pytest.mark.parametrize("jitter", [0.0, 0.5])
def test_cholesky_matches_numpy_and_preserves_its_argument(jitter):
    batch = torch.stack([MATRIX, 2 * MATRIX])
    expected = np.linalg.cholesky(batch.numpy() + jitter * np.eye(3))
    np.testing.assert_allclose(compute_cholesky(batch, jitter), expected)
    assert torch.equal(batch[0], MATRIX)


@pytest.mark.filterwarnings("error")
def test_cholesky_increases_jitter_for_slightly_indefinite_matrix():
    matrix = torch.ones(3, 3).double() - 1e-8 * torch.eye(3).double()
    factor = compute_cholesky(matrix, jitter=1e-11)
    torch.testing.assert_close(factor @ factor.T, matrix, atol=2e-7, rtol=0)


def test_cholesky_rejects_nan():
    with pytest.raises(ValueError, match="not positive definite"):
        compute_cholesky(MATRIX * torch.nan)


def test_cholesky_accepts_empty_matrix():
    assert compute_cholesky(MATRIX[:0, :0], 1e-6).shape == (0, 0)


def test_triangular_solve_matches_numpy():
    expected = np.linalg.solve(MATRIX.tril(), MATRIX)
    np.testing.assert_allclose(solve_lower_triangular(MATRIX.tril(), MATRIX), expected, atol=1e-12)
