import itertools
from dataclasses import replace

import moocore
import pytest
import torch

from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.pareto.bounds import compute_padded_bounds
from steelyard_engine.risk.value_at_risk import MultivariateVaR


@pytest.mark.parametrize("objective_count", [1, 2, 3])
@pytest.mark.parametrize("risk_level", [0.5, 0.8, 1.0])
def test_multivariate_var_matches_brute_force(objective_count, risk_level):
    generator = torch.Generator().manual_seed(objective_count)
    outcomes = torch.randint(1, 12, (4, 10, objective_count), generator=generator).double()
    weights = torch.randint(1, 4, (10,), generator=generator).double()
    weights /= weights.sum()
    value_at_risk = MultivariateVaR(risk_level, *compute_padded_bounds(outcomes))
    volumes = value_at_risk.compute_hypervolume(outcomes, weights)
    grid = torch.tensor(list(itertools.product(range(1, 12), repeat=objective_count))).double()
    for design_outcomes, volume in zip(outcomes, volumes, strict=True):
        probability = (design_outcomes >= grid[:, None]).all(-1).double() @ weights
        attained = grid[probability >= risk_level - 1e-9].numpy()
        expected = moocore.filter_dominated(attained, maximise=True)
        actual = value_at_risk.compute_points(design_outcomes, weights).round(decimals=9)
        assert actual.tolist() == sorted(expected.tolist())
        reference_point = value_at_risk.reference_point.numpy()
        expected_volume = moocore.hypervolume(expected, ref=reference_point, maximise=True)
        assert volume.item() == pytest.approx(expected_volume)


def test_ray_estimate_is_attained_and_close_to_exact():
    outcomes = draw_normal_samples(3, 5 * 64, 0).view(5, 64, 3) + torch.arange(5)[:, None, None] / 3
    weights = outcomes.new_full((64,), 1 / 64)
    exact = MultivariateVaR(0.7, *compute_padded_bounds(outcomes))
    estimated = replace(exact, max_grid_cells=1)
    torch.testing.assert_close(
        estimated.compute_hypervolume(outcomes, weights),
        exact.compute_hypervolume(outcomes, weights),
        rtol=0.05,
        atol=0,
    )
    points = estimated.compute_points(outcomes[2], weights)
    assert (outcomes[2] >= points[:, None] - 1e-9).all(-1).double().mean(-1).min() >= 0.7
