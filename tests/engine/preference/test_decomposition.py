"""Scenario outcomes outside the range that the answers cover."""

import pytest
import torch

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import OutcomeDecomposition, fit, gather
from tests.engine.preference.elicitation import MAXIMIZE, MINIMIZE, make_pareto_front

OBJECTIVES = [MINIMIZE, MAXIMIZE, Objective(Goal.TARGET, 30.0)]
WEIGHTS = torch.tensor([0.1, 0.2, 0.3, 0.4], dtype=torch.float64)


@pytest.fixture
def means():
    return make_pareto_front(40, 3) * torch.tensor([-5, 1, 100])


@pytest.fixture
def posterior(means):
    return fit(gather(means, OBJECTIVES, 0), [])


def compute_linear_utilities(outcomes):
    cost, comfort, temperature = outcomes.unbind(-1)
    return torch.stack([comfort - 2 * cost - (temperature - 30).abs(), 3 * comfort], -1)


def test_linear_utility_is_extrapolated_exactly(means, posterior):
    outcomes = means[:, None] + 500 * torch.randn(40, 4, 3)
    outcomes -= (WEIGHTS @ outcomes - means)[:, None]
    decomposition = OutcomeDecomposition.from_outcomes(posterior, outcomes, WEIGHTS)
    actual = decomposition.compute_utilities(posterior, compute_linear_utilities)
    torch.testing.assert_close(actual, compute_linear_utilities(outcomes))
    span = posterior.candidates.normalizer.span.abs()
    assert ((decomposition.shrunk - means[:, None]).abs() < 0.34 * span).all()


def test_single_scenario_is_unchanged(means, posterior):
    outcomes = 7.3 * means[:, None]
    decomposition = OutcomeDecomposition.from_outcomes(posterior, outcomes, WEIGHTS.new_ones(1))
    assert torch.equal(decomposition.compute_utilities(posterior, torch.sin), outcomes.sin())


def test_nan_affects_only_its_own_scenario(means, posterior):
    outcomes = means[:, None] + 500 * torch.randn(40, 4, 3)
    outcomes[0, 1], outcomes[1] = torch.nan, torch.nan
    decomposition = OutcomeDecomposition.from_outcomes(posterior, outcomes, WEIGHTS)
    actual = decomposition.compute_utilities(posterior, compute_linear_utilities)
    torch.testing.assert_close(actual, compute_linear_utilities(outcomes), equal_nan=True)
