import math

import numpy as np
import pytest
import torch
from scipy import stats

from steelyard_engine.distributions import (
    Categorical,
    ConditionDistribution,
    JointCategorical,
    LogNormal,
    Normal,
    Triangular,
    Uniform,
)

CONTINUOUS_CASES = [
    (Uniform(-1, 3), stats.uniform(-1, 4)),
    (Normal(5, 2), stats.norm(5, 2)),
    (LogNormal(1, 0.4), stats.lognorm(0.4, scale=math.e)),
    (Triangular(1, 2, 5), stats.triang(0.25, 1, 4)),
    (Triangular(1, 1, 5), stats.triang(0, 1, 4)),
    (Triangular(1, 5, 5), stats.triang(1, 1, 4)),
]


@pytest.mark.parametrize(("distribution", "reference"), CONTINUOUS_CASES)
def test_quantiles_match_scipy(distribution, reference):
    probabilities = torch.linspace(0.001, 0.999, 50, dtype=torch.float64)
    assert distribution.compute_quantiles(probabilities)[:, 0].numpy() == pytest.approx(
        reference.ppf(probabilities.numpy())
    )


@pytest.mark.parametrize(("distribution", "reference"), CONTINUOUS_CASES)
@pytest.mark.parametrize(
    "sample_scenarios",
    [ConditionDistribution.sample_scenarios, ConditionDistribution.sample_space_filling_scenarios],
)
def test_weighted_scenarios_match_distribution_moments(distribution, reference, sample_scenarios):
    values, weights = sample_scenarios(ConditionDistribution((distribution,)), 2048, 0)
    mean = float(weights @ values[:, 0])
    assert mean == pytest.approx(reference.mean(), rel=0.005)
    assert float(weights @ (values[:, 0] - mean) ** 2) == pytest.approx(reference.var(), rel=0.05)


@pytest.mark.parametrize(("distribution", "reference"), CONTINUOUS_CASES[1:3])
def test_unbounded_distributions_are_clipped_to_central_interval(distribution, reference):
    conditions = ConditionDistribution((distribution,))
    (variable,) = conditions.space.variables
    assert (variable.low, variable.high) == pytest.approx(reference.interval(0.999))
    assert conditions.space.contains(conditions.sample_scenarios(8192, 0)[0]).all()


def test_small_discrete_support_is_enumerated_without_zero_weights():
    conditions = ConditionDistribution(
        (Categorical((1, 0, 3)), Categorical((1, 1), values=(10, 20)))
    )
    values, weights = conditions.sample_scenarios(64, 0)
    assert values.tolist() == [[0, 10], [0, 20], [2, 10], [2, 20]]
    assert weights.tolist() == [0.125, 0.125, 0.375, 0.375]


def test_joint_rows_are_sampled_in_proportion_to_weights():
    joint = JointCategorical(((0, 1.5), (1, 2.5), (2, 4.0)), (1, 2, 5), categorical_columns=(0,))
    conditions = ConditionDistribution((joint, Uniform(0, 1)))
    values, _ = conditions.sample_scenarios(256, 3)
    rows, counts = np.unique(values[:, :2].numpy(), axis=0, return_counts=True)
    assert rows.tolist() == [list(row) for row in joint.rows]
    assert counts.tolist() == [32, 64, 160]
    assert conditions.encode_features(values.new_tensor([[1, 4.0, 0.5]])).tolist() == [
        [0, 1, 0, 1, 0.5]
    ]


def test_distribution_without_factors_has_one_empty_scenario():
    values, weights = ConditionDistribution().sample_scenarios(64, 0)
    assert (values.shape, weights.tolist(), ConditionDistribution().cardinality) == ((1, 0), [1], 1)


@pytest.mark.parametrize("distribution", [Uniform(2, 2), Normal(2, 0), Triangular(2, 2, 2)])
def test_degenerate_distribution_gives_constant_scenarios(distribution):
    conditions = ConditionDistribution((distribution,))
    for sample_scenarios in (
        conditions.sample_scenarios,
        conditions.sample_space_filling_scenarios,
    ):
        values, weights = sample_scenarios(8, 0)
        assert values.tolist() == [[2]] * 8
        assert weights.sum().item() == pytest.approx(1)
