"""A pymoo problem receives the type of array that its `vtype` declares."""

import numpy as np
import pytest
from pymoo.core.problem import ElementwiseProblem

from steelyard.simulators.pymoo_problems import build_spec, create_simulator

PRICES = np.array([1.0, 10.0, 100.0])


class SelectionProblem(ElementwiseProblem):
    """Uses its design as a mask if it is Boolean, and as indices if it is integer."""

    def __init__(self, **options):
        super().__init__(n_var=3, n_obj=1, **options)

    def _evaluate(self, x, out):
        out["F"] = PRICES[x].sum()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"vtype": bool, "xl": 0, "xu": 1}, [101, 10]),
        ({"vtype": np.bool_}, [101, 10]),
        ({"vtype": int, "xl": 0, "xu": 2}, [21, 12]),
        ({"vtype": np.int64, "xl": 0, "xu": 2}, [21, 12]),
        ({"vtype": np.uint8, "xl": 0, "xu": 2}, [21, 12]),
    ],
)
def test_discrete_vtype_is_searched_and_passed_as_declared(options, expected):
    problem = SelectionProblem(**options)
    assert all(variable["integer"] for variable in build_spec(problem)["variables"])
    inputs = {"x1": np.array([1, 0]), "x2": np.array([0, 1]), "x3": np.array([1, 0])}
    assert create_simulator(problem)(inputs)["f1"].tolist() == expected


@pytest.mark.parametrize("vtype", [None, float, np.float32])
def test_other_vtypes_are_continuous(vtype):
    variables = build_spec(SelectionProblem(vtype=vtype, xl=0, xu=1))["variables"]
    assert [variable["integer"] for variable in variables] == [False] * 3
