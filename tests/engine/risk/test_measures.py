import pytest
import torch
from torch.testing import assert_close

from steelyard_engine.risk.measures import compute_cvar, compute_weighted_mean, compute_worst_case

VALUES = torch.randint(1, 12, (6, 9, 2), generator=torch.Generator().manual_seed(0)).double()
WEIGHTS = torch.tensor([1, 3, 2, 1, 1, 3, 2, 2, 1]).double() / 16


@pytest.mark.parametrize("risk_level", [0.0, 0.55, 0.9, 1.0])
def test_cvar_matches_rockafellar_uryasev_formula(risk_level):
    # CVaR is the maximum over t of t - E[max(t - value, 0)] / (1 - risk_level).
    shortfall = WEIGHTS @ (VALUES[:, :, None] - VALUES[:, None]).clamp(min=0)
    expected = (VALUES - shortfall / max(1 - risk_level, 1e-12)).amax(1)
    assert_close(compute_cvar(VALUES, WEIGHTS, risk_level), expected)


def test_measures_are_conditional_on_success():
    values = torch.tensor([[1, torch.nan, 4, 10], [torch.nan] * 4]).double()[..., None]
    weights = torch.tensor([0.1, 0.5, 0.3, 0.1]).double()
    actual = [
        compute_weighted_mean(values, weights),
        compute_worst_case(values),
        compute_cvar(values, weights, risk_level=0.6),
    ]
    expected = torch.tensor([[4.6, 1, 2.5], [torch.nan] * 3]).double()
    assert_close(torch.cat(actual, 1), expected, equal_nan=True)
