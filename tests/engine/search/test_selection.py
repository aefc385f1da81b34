import torch

from steelyard_engine.search.decomposition import ChebyshevScalarizations
from steelyard_engine.search.selection import merge_elites, select_elites


def test_elites_are_feasible_by_score_then_infeasible_by_violation():
    scores = torch.tensor([[-5.0, 9, 1, 8, 7], [3, 9, 2, 8, 7]])
    elite_indices = select_elites(scores, torch.tensor([0, 3.0, 0, 0.1, 2]), 4)
    assert elite_indices.tolist() == [[2, 0, 3, 4], [0, 2, 3, 4]]


def test_merged_elites_are_unique_and_ordered_by_rank():
    assert merge_elites(torch.tensor([[5, 1, 2], [7, 5, 0]])).tolist() == [5, 7, 1, 2, 0]


def test_scalarization_interpolates_weighted_maximum_and_mean():
    scalarizations = ChebyshevScalarizations(
        weights=torch.tensor([[1.0, 4]] * 3),
        aspirations=torch.tensor([[0.0, 1]] * 3),
        sum_coefficients=torch.tensor([[0.0], [0.5], [1]]),
    )
    scores = scalarizations.compute_scores(torch.tensor([[1.0, 0.25]]))
    assert scores.tolist() == [[-3], [-2.5], [-2]]
