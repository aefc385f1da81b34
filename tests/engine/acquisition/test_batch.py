import subprocess
import sys
from dataclasses import replace

import moocore
import pytest
import torch

from steelyard_engine.acquisition import (
    ACQUISITIONS,
    compute_run_hypervolume,
    get_default_acquisition,
    infer_reference_point,
    propose_runs,
)
from steelyard_engine.distributions import Categorical, Normal, Uniform
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.space import Space, Variable
from steelyard_engine.surrogate import Runs
from tests.engine.surrogate.problems import (
    MAXIMIZE,
    MINIMIZE,
    UNIT_VARIABLE,
    evaluate_quadratics,
    make_empty_runs,
    make_problem,
    run_study,
)

UNIFORM_SHIFT = [Uniform(0, 0.5)]
# `ei` and `ehvi` are the class of `mean_ehvi`.
ACQUISITION_NAMES = [
    name
    for name, entry in ACQUISITIONS.items()
    if entry.requirements.supports_uncertainty and name not in ("ei", "ehvi")
]
WITH_AND_WITHOUT_UNCERTAINTY = pytest.mark.parametrize(
    "distributions", [[], UNIFORM_SHIFT], ids=["certain", "uncertain"]
)


def are_distinct(runs):
    return len(runs.points.unique(dim=0)) == len(runs)


def test_default_acquisition_depends_on_the_problem():
    assert get_default_acquisition(make_problem([UNIT_VARIABLE], objectives=[MINIMIZE])) == "ei"
    assert get_default_acquisition(make_problem([UNIT_VARIABLE])) == "ehvi"
    assert get_default_acquisition(make_problem([UNIT_VARIABLE], UNIFORM_SHIFT)) == "front_variance"


@pytest.mark.parametrize(
    ("name", "message"),
    [("ei", "at most 1, got 2"), ("qlognehvi", "uncertain conditions"), ("ucb", "got 'ucb'")],
)
def test_unsupported_acquisition_raises_value_error(name, message):
    with pytest.raises(ValueError, match=message):
        run_study(
            make_problem([UNIT_VARIABLE], UNIFORM_SHIFT), evaluate_quadratics, 1, acquisition=name
        )


@pytest.mark.parametrize("acquisition", ACQUISITION_NAMES)
def test_proposals_are_near_the_conditional_pareto_sets(acquisition):
    problem = make_problem([Variable(-2, 3), Variable(-2, 3)], UNIFORM_SHIFT)
    proposed = run_study(problem, evaluate_quadratics, 24, 4, acquisition=acquisition)[24:]
    distance = (proposed.inputs - proposed.inputs.new_tensor([0.5, 0.3])).norm(dim=-1)
    assert are_distinct(proposed)
    assert distance.median() < 1  # The median distance of a Sobol design is about 2.


@pytest.mark.parametrize(
    ("objective", "sign", "best"),
    [(MINIMIZE, 1, 1.0), (MAXIMIZE, -1, -1.0), (Objective(Goal.TARGET, 1.2), 1, 1.2)],
)
def test_expected_improvement_finds_the_optimum(objective, sign, best):
    problem = make_problem([UNIT_VARIABLE] * 2, objectives=[objective])
    runs = run_study(problem, lambda x, u: sign * evaluate_quadratics(x, u)[..., 1:], 6, *[1] * 7)
    assert (runs.outputs - best).abs().min() < 2e-3


def test_ehvi_outperforms_a_sobol_design_of_twice_the_size():
    problem = make_problem([UNIT_VARIABLE] * 4)
    ehvi_runs, sobol_runs = (
        run_study(problem, evaluate_quadratics, 12, 4, 4, 4),
        run_study(problem, evaluate_quadratics, 48),
    )
    assert compute_run_hypervolume(problem, ehvi_runs, (1.3, 1.3)) > 1.15 * compute_run_hypervolume(
        problem, sobol_runs, (1.3, 1.3)
    )


def test_density_weighting_avoids_the_tails():
    def compute_mean_deviation(acquisition):
        problem = make_problem([UNIT_VARIABLE], [Normal(0.25, 0.1)])
        return (
            (
                run_study(problem, evaluate_quadratics, 6, 4, acquisition=acquisition).conditions[
                    6:
                ]
                - 0.25
            )
            .abs()
            .mean()
        )

    assert compute_mean_deviation("profile_ehvi_weighted") < 0.7 * compute_mean_deviation(
        "profile_ehvi"
    )


@WITH_AND_WITHOUT_UNCERTAINTY
def test_batch_equals_sequential_proposals_with_pending_runs(distributions):
    problem = make_problem([UNIT_VARIABLE] * 2, distributions)
    runs = run_study(problem, evaluate_quadratics, 10)
    batch = torch.cat(propose_runs(problem, runs, runs.points[:0], 3), -1)
    last = torch.cat(propose_runs(problem, runs, batch[:2], 1), -1)
    torch.testing.assert_close(last, batch[2:])
    assert torch.pdist(batch).min() > 0.03


def test_initial_design_is_independent_of_batch_sizes():
    problem = make_problem([UNIT_VARIABLE] * 3, UNIFORM_SHIFT)
    sequence = run_study(problem, evaluate_quadratics, 32).points
    assert torch.equal(
        torch.cat(
            propose_runs(problem, make_empty_runs(problem, evaluate_quadratics), sequence[:9], 23),
            -1,
        ),
        sequence[9:],
    )
    assert (sequence[:, 0] * 32).floor().sort().values.tolist() == list(range(32))


def test_proposals_reach_both_bounds_of_large_integer_ranges():
    def simulate(inputs, _conditions):
        x1, x2, x3, x4 = inputs.split(1, -1)
        return x1 - x2 + (x3 - 99) ** 2 / 99 + x4

    problem = make_problem([Variable(0, 255, step=1)] * 3 + [UNIT_VARIABLE], objectives=[MINIMIZE])
    runs = run_study(problem, simulate, 14, 1, 1, 1, 1)
    assert problem.space.contains(runs.inputs).all()
    assert runs.inputs[runs.outputs.argmin(), :2].tolist() == [0, 255]


@pytest.mark.parametrize("distributions", [[], [Categorical((99, 1), values=(0, 0.5))]])
def test_finite_space_is_exhausted_without_duplicates(distributions):
    problem = make_problem(
        [Variable(0, 1, step=0.5), Variable.from_choice_count(3)],
        distributions,
        input_violation=lambda inputs: (inputs.sum(-1) - 2.5).clamp(min=0),
    )
    runs = run_study(problem, evaluate_quadratics, 5, 2, 20, 1)
    assert len(runs) == 8 * problem.conditions.cardinality
    assert are_distinct(runs)
    assert not len(propose_runs(problem, runs[:6], runs.points[6:], 4)[0])


@WITH_AND_WITHOUT_UNCERTAINTY
def test_proposals_avoid_the_failure_region(distributions):
    def simulate(inputs, conditions):
        return evaluate_quadratics(inputs, conditions).masked_fill(inputs[..., 1:] > 0.5, torch.nan)

    runs = run_study(make_problem([UNIT_VARIABLE] * 2, distributions), simulate, 12, *[2] * 6)
    assert int((~runs[:12].succeeded).sum()) == 6
    assert int((~runs[12:].succeeded).sum()) <= 2


def test_front_inside_the_failure_region_causes_few_failures():
    def simulate(inputs, conditions):
        return evaluate_quadratics(inputs, conditions).masked_fill(inputs[..., :1] < 0.3, torch.nan)

    runs = run_study(make_problem([UNIT_VARIABLE] * 2), simulate, 10, *[1] * 12)
    assert int((~runs[10:].succeeded).sum()) <= 4


def test_proposals_continue_when_all_runs_fail():
    runs = run_study(
        make_problem([UNIT_VARIABLE]), lambda x, u: evaluate_quadratics(x, u) * torch.nan, 8, 4
    )
    assert len(runs) == 12
    assert are_distinct(runs)


@WITH_AND_WITHOUT_UNCERTAINTY
def test_proposals_reduce_violation_when_no_run_is_feasible(distributions):
    def simulate(inputs, conditions):
        excess = (inputs - 0.8).square().sum(-1, keepdim=True) - 0.01
        return torch.cat([evaluate_quadratics(inputs, conditions), excess], -1)

    def compute_outcomes(_inputs, _conditions, outputs):
        return outputs[..., :2], outputs[..., 2].clamp(min=0)

    problem = make_problem([UNIT_VARIABLE] * 3, distributions, outcome_function=compute_outcomes)
    runs = run_study(problem, simulate, 12, *[1] * 10)
    assert infer_reference_point(problem, runs[:12]) is None
    assert (runs.outputs[:, 2] <= 0).any()


@WITH_AND_WITHOUT_UNCERTAINTY
def test_proposals_satisfy_tight_input_constraints(distributions):
    def compute_violation(inputs):
        return (inputs.sum(-1) - 0.3).clamp(min=0)

    runs = run_study(
        make_problem([UNIT_VARIABLE] * 5, distributions, input_violation=compute_violation),
        evaluate_quadratics,
        9,
        2,
    )
    assert len(runs) == 11
    assert not compute_violation(runs.inputs).any()


def test_unsatisfiable_input_constraints_give_no_runs():
    problem = make_problem([UNIT_VARIABLE], input_violation=lambda inputs: 1 + inputs[:, 0])
    assert not len(run_study(problem, evaluate_quadratics, 3))


def test_runs_outside_new_bounds_inform_proposals():
    old = make_problem([Variable(0, 0.45)], objectives=[MINIMIZE])
    new = replace(old, space=Space((Variable(0.46, 1),)))
    runs = run_study(old, lambda x, u: evaluate_quadratics(x, u)[..., 1:], 10)
    inputs, _ = propose_runs(new, runs, runs.points[:0], 3)
    assert new.space.contains(inputs).all()
    assert float(inputs[0]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("acquisition", ACQUISITION_NAMES)
def test_constant_and_undefined_formulas_give_valid_proposals(acquisition):
    def compute_outcomes(inputs, conditions, outputs):
        cost = (outputs[..., 0] - 1.05).sqrt() * conditions[..., 0]
        return torch.stack([-inputs[..., 0], cost], -1), 0 * cost

    def simulate(inputs, conditions):
        return torch.cat([evaluate_quadratics(inputs, 0 * conditions), 0 * conditions], -1)

    problem = make_problem([UNIT_VARIABLE], [Uniform(1, 2)], outcome_function=compute_outcomes)
    runs = run_study(problem, simulate, 6, 2, acquisition=acquisition)
    assert len(runs) == 8
    assert are_distinct(runs)
    assert problem.space.contains(runs.inputs).all()


def test_reference_point_is_inferred_in_user_signs():
    problem = make_problem([UNIT_VARIABLE], objectives=[MINIMIZE, MAXIMIZE])
    outputs = torch.tensor([[-4, -30], [-2, -10], [torch.nan, 0], [-3, -15.0]]).double()
    runs = Runs(outputs[:, :1].nan_to_num(), outputs[:, :0], outputs)
    reference = infer_reference_point(problem, runs)
    assert reference == pytest.approx((-1.8, -32))
    assert compute_run_hypervolume(problem, runs, reference) == pytest.approx(
        2.2 * 2 + 1.2 * 15 + 0.2 * 5
    )
    assert infer_reference_point(replace(problem, reference_point=(0.0, -99.0)), runs) == (0, -99)


def test_hypervolume_estimate_of_seven_objectives_matches_moocore():
    problem = make_problem([UNIT_VARIABLE] * 7, objectives=[MINIMIZE] * 7)
    runs = run_study(problem, lambda inputs, _conditions: inputs, 20)
    exact = moocore.hypervolume(runs.outputs.numpy(), ref=[1.1] * 7)
    assert compute_run_hypervolume(problem, runs, [1.1] * 7) == pytest.approx(exact, rel=0.02)


LARGE_BATCH_SCRIPT = """
import resource, torch
from tests.engine.surrogate.problems import *
torch.set_num_threads(1)
def simulate(inputs, conditions):
    return (inputs[..., None, :] - torch.eye(9)[:, :4] - torch.arange(9)[:, None] / 20).norm(dim=-1)
runs = run_study(make_problem([UNIT_VARIABLE] * 4, objectives=[MINIMIZE] * 9), simulate, 40, 32)
print(len(runs.points.unique(dim=0)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes only on Linux")
def test_batch_of_32_with_nine_objectives_uses_under_two_gigabytes(pytestconfig):
    command = [sys.executable, "-c", LARGE_BATCH_SCRIPT]
    result = subprocess.run(command, capture_output=True, check=True, cwd=pytestconfig.rootpath)
    designs, kilobytes = map(int, result.stdout.split())
    assert designs == 72
    assert kilobytes < 2e6


def test_qlognehvi_compiles_no_extension(monkeypatch):
    calls = []
    monkeypatch.setattr("torch.utils.cpp_extension.load", lambda **options: calls.append(options))
    runs = run_study(
        make_problem([UNIT_VARIABLE]), evaluate_quadratics, 5, 1, acquisition="qlognehvi"
    )
    assert len(runs) == 6
    assert not calls
