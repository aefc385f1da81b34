import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard_engine.space import ActivationRules, Space, Variable

MIXED_SPACE = Space(
    (
        Variable(-0.3, 0.1),
        Variable(0, 255, step=1),
        Variable(0.1, 0.7, step=0.1),
        Variable(1e-5, 3.0, log=True),
        Variable(1, 1000, step=1, log=True),
        Variable.from_choice_count(3),
        Variable(2.5, 2.5),
    )
)


def make_tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def test_from_unit_maps_cube_corners_exactly_to_bounds():
    corners = MIXED_SPACE.from_unit(make_tensor([[0.0] * 7, [1.0] * 7]))
    assert corners.T.tolist() == [
        [variable.low, variable.high] for variable in MIXED_SPACE.variables
    ]


def test_samples_are_valid_and_round_trip_through_unit_cube():
    inputs = MIXED_SPACE.sample_designs(256, seed=0)
    assert MIXED_SPACE.contains(inputs).all()
    torch.testing.assert_close(MIXED_SPACE.from_unit(MIXED_SPACE.to_unit(inputs)), inputs)


def test_stepped_variable_levels_are_equiprobable():
    values = Space((Variable(1, 4, step=1),)).sample_designs(1024, seed=0)
    assert values.unique(return_counts=True)[1].tolist() == [256] * 4


def test_log_variable_is_log_uniform():
    values = Space((Variable(1e-2, 1e2, log=True),)).sample_designs(1024, seed=0)
    assert values.log10().floor().unique(return_counts=True)[1].tolist() == [256] * 4


@pytest.mark.parametrize(
    ("variable", "values"),
    [
        (Variable(0, 0.3, step=0.1), [0, 0.1, 0.2, 0.3]),
        (Variable(0, 1, step=0.3), [0, 0.3, 0.6, 0.9]),
        (Variable(1e11, 1e11 + 0.5, step=0.25), [1e11, 1e11 + 0.25, 1e11 + 0.5]),
        (Variable(1e-15, 3e-15, step=1e-15), [1e-15, 2e-15, 3e-15]),
        (Variable(4, 4), [4]),
    ],
)
def test_levels_are_exact_decimals(variable, values):
    space = Space((variable,))
    assert space.enumerate_designs()[:, 0].tolist() == values
    assert space.cardinality == len(values)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(-500, 500), st.integers(1, 40), st.integers(0, 30), st.integers(0, 6))
def test_from_unit_is_surjective_onto_levels(low, step, count, digits):
    values = [(low + step * index) / 10**digits for index in range(count + 1)]
    space = Space((Variable(values[0], values[-1], step=step / 10**digits),))
    actual = space.from_unit(torch.linspace(0, 1, 100, dtype=torch.float64)[:, None])
    assert actual.unique().tolist() == values


def test_contains_rejects_out_of_bounds_and_off_step_inputs():
    space = Space((Variable(0, 1), Variable(0, 10, step=2)))
    inputs = make_tensor([[1, 10], [1.01, 2], [0.5, 3], [0.5, 12], [math.nan, 2]])
    assert space.contains(inputs).tolist() == [True, False, False, False, False]


def test_categorical_variables_are_one_hot_encoded():
    space = Space((Variable(10, 20), Variable.from_choice_count(3)))
    assert space.encode_features(make_tensor([[15, 2], [10, 0]])).tolist() == [
        [0.5, 0, 0, 1],
        [0, 1, 0, 0],
    ]
    assert space.feature_count == 4


def test_cardinality_is_product_of_level_counts():
    assert Space((Variable.from_choice_count(3), Variable(0, 255, step=1))).cardinality == 768
    assert MIXED_SPACE.cardinality == math.inf


def make_conditional_space(size_variable):
    """Variable 1 is active if choice 0 is 1, and variable 2 if variable 1 is active and is 0."""

    def compute_mask(inputs):
        has_source = inputs[:, 0] == 1
        always = torch.ones_like(has_source)
        return torch.stack([always, has_source, has_source & (inputs[:, 1] == 0), always], 1)

    choices = Variable.from_choice_count(3)
    variables = (choices, choices, size_variable, Variable(1, 2, step=1))
    return Space(variables, ActivationRules(compute_mask, (0, 1)))


def test_conditional_space_enumerates_each_distinct_design_once():
    space = make_conditional_space(Variable(4, 16, step=3))
    designs = space.enumerate_designs()
    # Two choices without a source, two sources without a size, and one source with five sizes.
    assert space.cardinality == len(designs) == (2 + 2 + 5) * 2
    assert torch.equal(designs.unique(dim=0), space.sample_designs(1024, seed=0).unique(dim=0))
    assert make_conditional_space(Variable(4, 16)).cardinality == math.inf


def test_inactive_values_do_not_affect_inputs_features_or_membership():
    space = make_conditional_space(Variable(4, 16))
    rows = [[0, 0, 5, 1], [0, math.nan, math.nan, 1], [0, 2, 99, 1], [1, 0, 7, 1], [1, 0, 99, 1]]
    inputs = torch.tensor(rows, dtype=torch.float64)
    assert space.canonicalize_inputs(inputs).tolist() == [[0, 1, 10, 1]] * 3 + rows[3:]
    assert space.contains(inputs).tolist() == [True, True, True, True, False]
    features = space.encode_features(inputs)[:4, 3:7]
    assert features.tolist() == [[0, 0, 0, 0.5]] * 3 + [[1, 0, 0, 0.25]]
