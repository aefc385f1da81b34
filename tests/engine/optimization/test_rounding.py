import pytest
import torch

from steelyard_engine.optimization.rounding import round_inputs
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [
        (Variable(0, 9), 4.100000000004, 4.1),
        (Variable(0, 1), 0.47510719299316406, 0.475107),
        (Variable(-1, 1), -3e-8, 0.0),
        (Variable(0, 1e7), 1234567.89, 1234570.0),
        (Variable(0, 1e6), 51.234567, 51.2),
        (Variable(1000, 1000.02), 1000.012345678, 1000.0123457),
        (Variable(1e-15, 1, log=True), 1.23456789e-13, 1.23457e-13),
        (Variable(2**0.5, 3), 2**0.5, 2**0.5),
        (Variable(0, 1e8, step=1), 12345678, 12345678),
    ],
)
def test_rounding_keeps_the_digits_that_the_range_needs(variable, value, expected):
    inputs = torch.tensor([[value]], dtype=torch.float64)
    assert round_inputs(Problem(Space((variable,)), ()), inputs).item() == expected


def test_rounding_never_violates_an_input_constraint():
    space, inputs = Space((Variable(0, 1),)), torch.tensor([[2 / 3]], dtype=torch.float64)
    below = Problem(space, (), input_violation=lambda x: (x[:, 0] - 2 / 3).clamp(min=0))
    equal = Problem(space, (), input_violation=lambda x: (x[:, 0] - 2 / 3).abs())
    assert round_inputs(below, inputs).item() == 0.666666
    assert round_inputs(equal, inputs).item() == 2 / 3
