from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from steelyard_engine.distributions import Categorical, Uniform
from steelyard_engine.space import ActivationRules, Space, Variable
from steelyard_engine.surrogate import Runs, can_fit_surrogate, fit_surrogate
from steelyard_engine.surrogate.config import GPConfig
from steelyard_engine.surrogate.fitting import fit_gp_surrogate
from steelyard_engine.surrogate.kernel import KernelFamily
from steelyard_engine.surrogate.scheduled_fit import get_scheduled_run_count
from tests.engine.surrogate.problems import (
    UNIT_VARIABLE,
    evaluate_quadratics,
    make_problem,
    run_study,
)

PROBLEM = make_problem([UNIT_VARIABLE], [Uniform(0, 0.5)])
RUNS = run_study(PROBLEM, evaluate_quadratics, 40)
DESIGNS, SCENARIOS = (
    PROBLEM.space.sample_designs(64, 5),
    PROBLEM.conditions.sample_scenarios(8, 5)[0],
)


def fit_and_predict(runs, problem=PROBLEM):
    return fit_surrogate(problem, runs).predict_outcomes(DESIGNS, SCENARIOS)[0]


def test_smooth_outputs_are_predicted_accurately():
    assert_close(
        fit_and_predict(RUNS), evaluate_quadratics(DESIGNS[:, None], SCENARIOS), atol=1e-3, rtol=0
    )


def test_kernel_family_is_selected_per_output():
    kinked = (RUNS.inputs - 0.4).abs() * (1 + RUNS.conditions)
    runs = replace(RUNS, outputs=torch.cat([RUNS.outputs[:, :1], kinked], -1))
    families = [model.gp.kernel.family for model in fit_surrogate(PROBLEM, runs).output_models]
    assert families[0] is KernelFamily.RBF
    assert families[1] is not KernelFamily.RBF


def test_additive_function_is_learned_from_few_runs():
    def simulate(inputs, conditions):
        return (5 * inputs).sin().sum(-1, keepdim=True)

    problem = make_problem([UNIT_VARIABLE] * 6)
    designs = problem.space.sample_designs(256, 9)
    surrogate = fit_surrogate(problem, run_study(problem, simulate, 50))
    error = surrogate.predict_mean(designs, designs[:1, :0])[:, 0] - simulate(designs, None)
    assert error.std() < 0.02 * simulate(designs, None).std()


def test_wide_range_output_has_small_relative_error():
    def simulate(inputs, conditions):
        return (inputs.prod(-1, keepdim=True) / (0.5 + conditions)) ** 2

    problem = make_problem([Variable(0.5, 2)] * 3, [Uniform(0, 0.5)])
    designs = problem.space.sample_designs(128, 9)
    mean = fit_surrogate(problem, run_study(problem, simulate, 40)).predict_mean(designs, SCENARIOS)
    assert (mean / simulate(designs[:, None], SCENARIOS) - 1).abs().median() < 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_output_that_saturates_at_zero_is_clamped(sign):
    margin = RUNS.inputs + RUNS.conditions - 0.8
    surrogate = fit_surrogate(PROBLEM, replace(RUNS, outputs=sign * margin.clamp(min=0)))
    mean = sign * surrogate.predict_mean(DESIGNS, SCENARIOS)
    assert_close(mean, (DESIGNS[:, None] + SCENARIOS - 0.8).clamp(min=0), atol=0.05, rtol=0)
    assert mean.min() == 0
    assert (sign * next(surrogate.sample_outputs(DESIGNS, SCENARIOS, 8, 0))).min() == 0


def test_linear_margin_crosses_zero_beyond_its_runs():
    runs = RUNS[RUNS.inputs[:, 0] > 0.4]
    surrogate = fit_surrogate(PROBLEM, replace(runs, outputs=runs.inputs - 0.3))
    assert surrogate.predict_mean(DESIGNS, SCENARIOS).min() < -0.1


@pytest.mark.parametrize("seed", [1, 48])
def test_single_outlier_does_not_overflow_the_fit(seed):
    generator = torch.Generator().manual_seed(seed)
    inputs, conditions = (torch.rand(25, d, generator=generator, dtype=float) for d in (2, 1))
    load = 2 * conditions - 2 * inputs[:, :1] - inputs[:, 1:]
    runs = Runs(inputs, conditions, (load == load.max()).double())
    surrogate = fit_surrogate(make_problem([UNIT_VARIABLE] * 2, [Uniform(0, 1)]), runs)
    assert surrogate.predict_mean(inputs, conditions).isfinite().all()


def test_mean_is_unbiased_under_skewed_noise():
    runs = run_study(PROBLEM, evaluate_quadratics, 300)
    normals = torch.randn(300, 1, generator=torch.Generator().manual_seed(0)).double()
    surrogate = fit_surrogate(PROBLEM, replace(runs, outputs=(runs.inputs + normals - 0.5).exp()))
    ratio = surrogate.predict_mean(DESIGNS, SCENARIOS) / DESIGNS[:, None].exp()
    assert surrogate.output_models[0].warp.skew > 1
    assert float(ratio.mean()) == pytest.approx(1, abs=0.12)


def test_runs_outside_the_bounds_inform_predictions():
    narrow = make_problem([Variable(0.45, 0.55)], [Uniform(0, 0.5)])
    designs, outside = (
        narrow.space.sample_designs(16, 1),
        RUNS[(RUNS.inputs[:, 0] - 0.5).abs() > 0.05],
    )
    mean = fit_surrogate(narrow, outside).predict_mean(designs, SCENARIOS)
    assert_close(mean, evaluate_quadratics(designs[:, None], SCENARIOS), atol=2e-3, rtol=0)


def test_predictions_are_equivariant_to_output_units():
    scaled = fit_and_predict(replace(RUNS, outputs=1e9 - 1e6 * RUNS.outputs))
    assert_close((1e9 - scaled) / 1e6, fit_and_predict(RUNS), atol=1e-4, rtol=0)


def test_replicates_identify_the_noise_variance():
    replicated = RUNS[torch.arange(40).repeat(2)]
    noise = 0.05 * torch.randn(80, 2, generator=torch.Generator().manual_seed(0))
    surrogate = fit_surrogate(PROBLEM, replace(replicated, outputs=replicated.outputs + noise))
    noise_std = surrogate.predict_noise_variance(RUNS.outputs).mean(0).sqrt()
    assert noise_std.tolist() == pytest.approx([0.05] * 2, rel=0.25)
    assert surrogate.cross_validate().rmse.tolist() == pytest.approx([0.05] * 2, rel=0.25)
    error = surrogate.predict_mean(DESIGNS, SCENARIOS) - evaluate_quadratics(
        DESIGNS[:, None], SCENARIOS
    )
    assert error.square().mean().sqrt() < 0.025


def test_cross_validation_of_signal_noise_and_constant():
    noise = torch.randn(40, 1, generator=torch.Generator().manual_seed(0)).double()
    runs = replace(RUNS, outputs=torch.cat([RUNS.outputs[:, :1], noise, 0 * noise + 3], -1))
    signal, pure_noise, constant = fit_surrogate(PROBLEM, runs).cross_validate().r_squared
    assert signal > 0.999
    assert pure_noise < 0.3
    assert constant == 1


def test_mixed_variables_and_categorical_conditions_are_learned():
    def simulate(inputs, conditions):
        offset = inputs.new_tensor([0.0, 2.0, -1.0])[inputs[..., 0].long()]
        value = offset + inputs[..., 1] / 9 + inputs[..., 2].log10() * (1 + conditions[..., 0])
        return value[..., None]

    variables = [Variable.from_choice_count(3), Variable(0, 9, step=1), Variable(0.1, 10, log=True)]
    problem = make_problem(variables, [Categorical((1, 1))])
    designs, scenarios = (
        problem.space.sample_designs(32, 9),
        problem.conditions.sample_scenarios(2, 0)[0],
    )
    mean = fit_surrogate(problem, run_study(problem, simulate, 40)).predict_mean(designs, scenarios)
    assert_close(mean, simulate(designs[:, None], scenarios), atol=0.05, rtol=0)


@pytest.mark.parametrize("name", ["exact_gp", "botorch"])
@pytest.mark.parametrize("missing_value", [torch.nan, torch.inf])
def test_run_that_lacks_an_output_informs_the_others(missing_value, name):
    outputs, is_partial = RUNS.outputs.clone(), RUNS.inputs[:, 0] > 0.5
    outputs[is_partial, 1] = missing_value
    runs = replace(RUNS, outputs=outputs)
    surrogate = fit_surrogate(PROBLEM, runs, name)
    outcomes, _ = surrogate.predict_outcomes(DESIGNS, SCENARIOS)
    expected = evaluate_quadratics(DESIGNS[:, None], SCENARIOS)
    assert not runs.failed.any()
    assert outcomes.isfinite().all()
    assert_close(outcomes[..., 0], expected[..., 0], atol=0.03, rtol=0)
    cross_validation = surrogate.cross_validate()
    assert torch.equal(cross_validation.predicted.isnan(), ~outputs.isfinite())
    assert (cross_validation.r_squared > 0.95).all()


def sample_extremes(surrogate):
    """Return the lowest and highest of the predictions, samples and leave-one-out bounds."""
    values = [
        surrogate.predict_mean(DESIGNS, SCENARIOS),
        *surrogate.sample_outputs(DESIGNS, SCENARIOS, 32, 0),
        *surrogate.cross_validate()[2:],
    ]
    return torch.cat([each.flatten() for each in values]).aminmax()


@pytest.mark.parametrize("sign", [1, -1])
def test_output_that_never_changed_sign_keeps_it(sign):
    runs = RUNS[:10]
    errors = (runs.inputs - 1.5 * runs.conditions).abs() + 0.01
    low, high = sample_extremes(fit_surrogate(PROBLEM, replace(runs, outputs=sign * errors)))
    assert min(sign * low, sign * high) > 0
    unsigned = replace(PROBLEM, output_bounds=((-5, 5),))
    low, high = sample_extremes(fit_surrogate(unsigned, replace(runs, outputs=sign * errors)))
    assert low < 0 < high


@pytest.mark.parametrize("name", ["exact_gp", "botorch"])
def test_declared_bounds_hold_for_every_prediction(name):
    runs = replace(RUNS[:10], outputs=3 + (9 * RUNS.points[:10]).sum(-1, keepdim=True).sin())
    low, high = sample_extremes(
        fit_surrogate(replace(PROBLEM, output_bounds=((2, 4),)), runs, name)
    )
    assert (low, high) == (2, 4)


def test_plateau_is_predicted_exactly():
    efficiency = (70 + 40 * RUNS.inputs + 30 * RUNS.conditions).clamp(max=100)
    mean = fit_surrogate(PROBLEM, replace(RUNS, outputs=efficiency)).predict_mean(
        DESIGNS, SCENARIOS
    )
    expected = (70 + 40 * DESIGNS[:, None] + 30 * SCENARIOS).clamp(max=100)
    assert_close(mean, expected, atol=0.1, rtol=0)
    assert mean.max() == 100


def test_zeros_at_the_end_of_a_range_are_not_censored():
    inputs = torch.cat([torch.zeros(4, 1).double(), RUNS.inputs[4:]])
    outputs = torch.cat([inputs * (1 + RUNS.conditions), (inputs - 0.3).clamp(min=0)], -1)
    surrogate = fit_surrogate(PROBLEM, Runs(inputs, RUNS.conditions, outputs))
    assert [bool(model.gp.site_variances.any()) for model in surrogate.output_models] == [
        False,
        True,
    ]


def test_ties_of_a_rounded_output_are_no_bound():
    runs = RUNS[RUNS.inputs[:, 0] > 0.45]
    surrogate = fit_surrogate(PROBLEM, replace(runs, outputs=10 + (5 * runs.inputs).round()))
    assert sample_extremes(surrogate)[0] < 11.5


def test_inactive_variable_has_no_effect():
    def compute_mask(inputs):
        return torch.stack([inputs[:, 0] >= 0, inputs[:, 0] == 1, inputs[:, 0] >= 0], -1)

    def simulate(inputs, _conditions):
        return (inputs[:, 2] + inputs[:, 0] * (4 * inputs[:, 1]).sin())[:, None]

    variables = (Variable.from_choice_count(2), UNIT_VARIABLE, UNIT_VARIABLE)
    problem = make_problem(variables)
    problem = replace(problem, space=Space(variables, ActivationRules(compute_mask, (0,))))
    surrogate = fit_surrogate(problem, run_study(problem, simulate, 30))
    designs = Space(variables).sample_designs(64, 3)
    mean = surrogate.predict_mean(designs, designs[:1, :0])[:, 0]
    assert_close(mean, simulate(designs, None), atol=0.03, rtol=0)


def test_refit_schedule_grows_geometrically():
    counts = [get_scheduled_run_count(count, GPConfig()) for count in range(2, 4001)]
    assert counts[:99] == list(range(2, 101))
    assert all(1 <= total / count <= 1.1 for total, count in enumerate(counts, 2))
    assert len(set(counts[99:])) < 40


@pytest.mark.parametrize("floor", [0, 1.05], ids=["exact", "censored"])
def test_previous_surrogate_saves_the_refit_and_changes_no_prediction(floor):
    config = GPConfig(min_schedule_run_count=24, schedule_growth_factor=1.5)
    runs = replace(RUNS, outputs=(RUNS.outputs - floor).clamp(min=0))
    previous = fit_gp_surrogate(PROBLEM, runs[:27], config)
    corrected = replace(runs, outputs=runs.outputs * torch.linspace(1, 1.1, 40)[:, None])
    for new_runs, is_reused in [(runs[:30], True), (runs, False), (corrected[:30], False)]:
        updated = fit_gp_surrogate(PROBLEM, new_runs, config, previous)
        expected = fit_gp_surrogate(PROBLEM, new_runs, config).predict_moments(DESIGNS, SCENARIOS)
        assert_close(updated.predict_moments(DESIGNS, SCENARIOS), expected, atol=1e-6, rtol=1e-3)
        kernels = [surrogate.output_models[0].gp.kernel for surrogate in (updated, previous)]
        assert (kernels[0] is kernels[1]) == is_reused


def test_value_outside_the_domain_of_the_warp_forces_a_refit():
    runs = replace(RUNS[:26], outputs=(8 * RUNS.inputs[:26]).exp())
    runs.outputs[-1] = -500
    config = GPConfig(min_schedule_run_count=24, schedule_growth_factor=1.5)
    assert fit_gp_surrogate(PROBLEM, runs, config).predict_mean(DESIGNS, SCENARIOS).isfinite().all()


def test_outcome_function_is_applied_to_predictions():
    def compute_outcomes(inputs, conditions, outputs):
        outcomes = torch.stack([3 * inputs[..., 0], outputs[..., 0] * conditions[..., 0]], -1)
        return outcomes, (outputs[..., 1] - 1.1).clamp(min=0)

    problem = replace(PROBLEM, outcome_function=compute_outcomes)
    expected = problem.compute_outcomes(
        DESIGNS[:, None], SCENARIOS, evaluate_quadratics(DESIGNS[:, None], SCENARIOS)
    )
    assert_close(
        fit_surrogate(problem, RUNS).predict_outcomes(DESIGNS, SCENARIOS),
        expected,
        atol=1e-3,
        rtol=0,
    )


def test_too_few_runs_raise_value_error():
    assert not can_fit_surrogate(Runs(RUNS.inputs, RUNS.conditions, RUNS.outputs * torch.nan))
    with pytest.raises(ValueError, match="at least 2 values of each output"):
        fit_surrogate(PROBLEM, RUNS[:1])


def test_unknown_surrogate_name_raises_value_error():
    with pytest.raises(ValueError, match="exact_gp, botorch, got 'forest'"):
        fit_surrogate(PROBLEM, RUNS, "forest")
