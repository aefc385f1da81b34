import pytest
import torch

from steelyard_engine.numerics.duplicates import (
    compute_row_keys,
    group_duplicate_rows,
    remove_duplicate_rows,
)

ROWS = torch.randint(-1, 3, (80, 3), generator=torch.Generator().manual_seed(0)).double()


def test_groups_match_torch_unique():
    expected_rows, expected_groups = ROWS.unique(dim=0, return_inverse=True)
    first_indices, group_indices = group_duplicate_rows(ROWS)
    assert torch.equal(ROWS[first_indices], expected_rows)
    assert torch.equal(group_indices, expected_groups)


@pytest.mark.parametrize("excluded_count", [0, 30])
def test_unique_rows_match_brute_force(excluded_count):
    excluded, rows = ROWS[:excluded_count], ROWS[excluded_count:]
    expected = [
        row
        for index, row in enumerate(rows.tolist())
        if row not in excluded.tolist() + rows[:index].tolist()
    ]
    assert remove_duplicate_rows(rows, excluded).tolist() == expected


@pytest.mark.parametrize(
    ("first", "second", "unique_count"),
    [(0.1 + 0.2, 0.3, 1), (0.0, -0.0, 1), (1, 1 + 1e-10, 2), (1e-20, 2e-20, 2)],
)
def test_keys_and_removal_share_a_relative_tolerance(first, second, unique_count):
    rows = torch.tensor([[first, 7], [second, 7]], dtype=torch.float64)
    assert len(remove_duplicate_rows(rows)) == unique_count
    assert len(set(compute_row_keys(rows))) == unique_count


@pytest.mark.parametrize(("shape", "unique_count"), [((0, 2), 0), ((3, 0), 1)])
def test_tensors_without_rows_or_columns_are_supported(shape, unique_count):
    assert len(remove_duplicate_rows(torch.zeros(shape))) == unique_count
    assert len(set(compute_row_keys(torch.zeros(shape)))) == unique_count
