import math

import pytest
import torch
from torch.testing import assert_close

from steelyard_engine.distributions import JointCategorical, Normal, Uniform
from steelyard_engine.guidance import compute_sobol_indices, compute_surrogate_sobol_indices
from steelyard_engine.space import Variable
from steelyard_engine.surrogate import fit_surrogate
from tests.engine.surrogate.problems import MINIMIZE, UNIT_VARIABLE, make_problem, run_study

ANGLE = Variable(-math.pi, math.pi)
ISHIGAMI_PROBLEM = make_problem([ANGLE] * 2, [Uniform(-math.pi, math.pi)], [MINIMIZE])
# The closed-form variances of the Ishigami function's terms, for a = 7 and b = 0.1.
FIRST, SECOND, INTERACTION = (1 + 0.1 * math.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * math.pi**8 / 225
ISHIGAMI_INDICES = torch.tensor([[FIRST + INTERACTION], [SECOND], [INTERACTION]]).double() / (
    FIRST + SECOND + INTERACTION
)


def evaluate_ishigami(inputs, conditions):
    first, second = inputs.split(1, -1)
    return first.sin() * (1 + 0.1 * conditions**4) + 7 * second.sin() ** 2


def test_indices_of_the_ishigami_function_match_the_closed_form():
    estimates = [
        compute_sobol_indices(ISHIGAMI_PROBLEM, evaluate_ishigami, seed) for seed in range(20)
    ]
    value, low, high = map(torch.stack, zip(*estimates, strict=True))
    assert (value - ISHIGAMI_INDICES).abs().max() < 0.05
    assert_close(value.mean(0), ISHIGAMI_INDICES, atol=0.01, rtol=0)
    is_covered = (low <= ISHIGAMI_INDICES) & (high >= ISHIGAMI_INDICES)
    assert 0.78 < is_covered.double().mean() < 1


def test_surrogate_intervals_hold_the_indices_and_narrow_with_more_runs():
    widths = []
    for run_count in (40, 100):
        runs = run_study(ISHIGAMI_PROBLEM, evaluate_ishigami, run_count)
        _, low, high = compute_surrogate_sobol_indices(fit_surrogate(ISHIGAMI_PROBLEM, runs), 0)
        assert ((low - 0.01 <= ISHIGAMI_INDICES) & (high + 0.01 >= ISHIGAMI_INDICES)).all()
        widths.append((high - low).mean())
    assert widths[1] < min(0.1, widths[0] / 2)


def test_surrogate_indices_without_conditions():
    def simulate(inputs, _conditions):
        return inputs @ torch.tensor([[1.0], [2.0], [0.0]]).double()

    problem = make_problem([UNIT_VARIABLE] * 3, objectives=[MINIMIZE])
    surrogate = fit_surrogate(problem, run_study(problem, simulate, 15))
    for part in compute_surrogate_sobol_indices(surrogate, 0):
        assert part[:, 0].tolist() == pytest.approx([0.2, 0.8, 0], abs=0.02)


def test_joint_factor_constant_objective_and_failed_rows():
    def evaluate(inputs, conditions):
        total = conditions[:, 0] + conditions[:, 1] + conditions[:, 2]
        total = total.masked_fill(inputs[:, 0] > 0.9, torch.inf)
        return torch.stack([total, 0.1 + 0 * total], -1)

    joint = JointCategorical(((0, 0), (1, 3)), (1, 1))
    problem = make_problem([UNIT_VARIABLE], [joint, Normal(0, 1)])
    expected = torch.tensor([[0, 0], [0.8, 0], [0.8, 0], [0.2, 0]]).double()
    assert_close(compute_sobol_indices(problem, evaluate, 0).value, expected, atol=0.02, rtol=0)


def test_only_feasible_designs_are_evaluated():
    def compute_violation(inputs):
        return (inputs[:, :2].sum(-1) - 1).clamp(min=0)

    def evaluate(inputs, _conditions):
        assert not compute_violation(inputs).any()
        return inputs[:, 1:2] + inputs[:, 2:]

    problem = make_problem([UNIT_VARIABLE] * 3, [], [MINIMIZE], input_violation=compute_violation)
    first, second, third = compute_sobol_indices(problem, evaluate, 0).value[:, 0]
    assert first == 0
    assert second > 0.2
    # The variances are 1/18 on the triangle, and 1/12.
    assert float(third) == pytest.approx(0.6, abs=0.05)
