from dataclasses import replace

import pytest
import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.models import ModelListGP, SingleTaskGP
from botorch.models.deterministic import GenericDeterministicModel
from botorch.models.transforms import Log, Normalize
from botorch.optim import optimize_acqf
from botorch.utils.sampling import manual_seed
from torch.testing import assert_close

from benchmarks.uncertainty.baselines import build_equivalent_gp, remove_warps
from steelyard_engine.acquisition import ACQUISITIONS, propose_runs
from steelyard_engine.botorch_adapter import from_botorch_model, to_botorch_model
from steelyard_engine.distributions import Uniform
from steelyard_engine.space import Variable
from steelyard_engine.surrogate import fit_surrogate
from steelyard_engine.surrogate.features import encode_features
from tests.engine.surrogate.problems import MAXIMIZE, evaluate_quadratics, make_problem, run_study

pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.BotorchWarning")


def simulate(inputs, conditions):
    """Return two outputs of order 1000, for inputs in [100, 300] and conditions in [10, 20]."""
    return 1000 * evaluate_quadratics((inputs - 100) / 200, (conditions - 10) / 20)


PROBLEM = make_problem([Variable(100, 300)], [Uniform(10, 20)])
RUNS = run_study(PROBLEM, simulate, 8)
DESIGNS = PROBLEM.space.sample_designs(5, 1)
SCENARIOS, WEIGHTS = PROBLEM.conditions.sample_scenarios(4, 1)
POINTS = torch.cartesian_prod(DESIGNS[:, 0], SCENARIOS[:, 0])


@pytest.fixture(scope="module")
def surrogate():
    return fit_surrogate(PROBLEM, RUNS)


@pytest.fixture(scope="module")
def adapted_pair(surrogate):
    """An unwarped surrogate, and the adapter of its equivalent GPyTorch model."""
    native, features = (
        remove_warps(surrogate),
        encode_features(PROBLEM, RUNS.inputs, RUNS.conditions),
    )
    pairs = zip(native.output_models, RUNS.outputs.T, strict=True)
    model = ModelListGP(*(build_equivalent_gp(model.gp, features, y) for model, y in pairs))
    return native, from_botorch_model(model, PROBLEM, RUNS, uses_encoded_features=True)


@pytest.mark.parametrize("pending_count", [0, 2])
def test_adapted_model_matches_native_surrogate(adapted_pair, pending_count):
    inputs, conditions = POINTS[:, :1], POINTS[:, 1:]

    def evaluate_methods(surrogate):
        if pending_count:
            surrogate = surrogate.condition_on_pending(
                DESIGNS[:pending_count] + 3, SCENARIOS[:pending_count]
            )
        return (
            surrogate.predict_moments(DESIGNS, SCENARIOS),
            surrogate.predict_sum_variance(DESIGNS, SCENARIOS, WEIGHTS, 1),
            surrogate.predict_joint(inputs, conditions, 1),
            surrogate.predict_shifted_outputs(DESIGNS, SCENARIOS, WEIGHTS, torch.eye(2).double()),
        )

    expected, actual = map(evaluate_methods, adapted_pair)
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_adapted_cross_validation_matches_native_surrogate(adapted_pair):
    native, adapted = adapted_pair
    assert_close(adapted.cross_validate(), native.cross_validate(), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("design_count", [5, 80], ids=["exact", "inducing_points"])
def test_adapted_samples_match_posterior_moments(adapted_pair, design_count):
    native, adapted = adapted_pair
    designs = PROBLEM.space.sample_designs(design_count, 1)
    samples = torch.cat(list(adapted.sample_outputs(designs, SCENARIOS, 4000, 0)))
    mean, std = native.predict_moments(designs, SCENARIOS)
    assert ((samples.mean(0) - mean) / std).abs().max() < 0.08
    assert_close(samples.std(0), std, rtol=0.06, atol=0)
    sum_variance = native.predict_sum_variance(designs, SCENARIOS, WEIGHTS, 0)
    assert_close((samples[..., 0] @ WEIGHTS).var(0), sum_variance, rtol=0.12, atol=0)


@pytest.mark.parametrize(
    "options", [{}, {"outcome_transform": Log()}], ids=["gaussian", "lognormal"]
)
def test_multi_output_model_keeps_its_moments(options):
    noise_variance = {} if options else {"train_Yvar": torch.ones_like(RUNS.outputs)}
    model = SingleTaskGP(
        RUNS.points, RUNS.outputs, input_transform=Normalize(2), **options, **noise_variance
    )
    mean, std = from_botorch_model(model, PROBLEM, RUNS).predict_moments(DESIGNS, SCENARIOS)
    expected = model.posterior(POINTS)
    assert_close(mean.flatten(0, 1), expected.mean, rtol=0.01, atol=0)
    assert_close(std.flatten(0, 1), expected.variance.sqrt(), rtol=0.1, atol=0)


def test_deterministic_model_has_zero_std():
    model = GenericDeterministicModel(lambda x: simulate(x[..., :1], x[..., 1:]), num_outputs=2)
    mean, std = from_botorch_model(model, PROBLEM, RUNS).predict_moments(DESIGNS, SCENARIOS)
    assert_close(mean, simulate(DESIGNS[:, None], SCENARIOS))
    assert_close(std, torch.zeros_like(std))


def test_model_with_wrong_output_count_raises_value_error():
    with pytest.raises(ValueError, match="the 2 outputs of the runs, got 1"):
        from_botorch_model(GenericDeterministicModel(lambda x: x[..., :1]), PROBLEM, RUNS)


@pytest.fixture(scope="module")
def botorch_surrogate():
    problem = make_problem([Variable(-1, 2)])
    return fit_surrogate(problem, run_study(problem, evaluate_quadratics, 10), "botorch")


# `ei` needs one objective, and `proximity` has no variance left to reduce on this problem.
@pytest.mark.parametrize("name", sorted(ACQUISITIONS.keys() - {"ei", "proximity"}))
def test_acquisition_on_botorch_surrogate_proposes_near_the_pareto_set(botorch_surrogate, name):
    problem, runs = botorch_surrogate.problem, botorch_surrogate.runs
    inputs, _ = propose_runs(
        problem, runs, runs.points[:0], 1, acquisition=name, surrogate=botorch_surrogate
    )
    assert float(inputs) == pytest.approx(0.25, abs=0.4)


def test_exported_model_is_in_user_units():
    model = to_botorch_model(fit_surrogate(PROBLEM, run_study(PROBLEM, simulate, 30)))
    expected = simulate(POINTS[:, :1], POINTS[:, 1:])
    assert_close(model.posterior(POINTS).mean, expected, rtol=5e-3, atol=0)


def test_exported_model_matches_surrogate_moments(surrogate):
    model = to_botorch_model(surrogate)
    mean, std = (part.flatten(0, 1) for part in surrogate.predict_moments(DESIGNS, SCENARIOS))
    posterior = model.posterior(POINTS)
    assert_close((posterior.mean, posterior.variance), (mean, std**2), rtol=1e-5, atol=1e-4)
    assert_close(model.posterior(POINTS, output_indices=[1]).mean, mean[:, 1:])
    noisy = model.posterior(POINTS, observation_noise=torch.full_like(mean, 7.0))
    assert_close(noisy.variance, posterior.variance + 7)


@pytest.mark.parametrize("name", ["exact_gp", "botorch"])
def test_exported_model_passes_gradcheck(name):
    kinked = 1000 * (RUNS.inputs - 180).abs() / RUNS.conditions  # Selects the Matérn kernel.
    runs = replace(RUNS, outputs=torch.cat([RUNS.outputs[:, :1], kinked], -1))
    model = to_botorch_model(fit_surrogate(PROBLEM, runs, name))

    def compute_moments(points):
        posterior = model.posterior(points)
        return posterior.mean, posterior.distribution.covariance_matrix

    points = POINTS[::7].clone().requires_grad_()
    assert torch.autograd.gradcheck(compute_moments, points, eps=1e-3, atol=1e-3)


def test_exported_model_has_finite_gradient_at_the_bounds(surrogate):
    corners = torch.tensor([[100.0, 10.0], [300.0, 20.0]]).double().requires_grad_()
    posterior = to_botorch_model(surrogate).posterior(corners)
    [gradient] = torch.autograd.grad((posterior.mean + posterior.variance).sum(), corners)
    assert gradient.isfinite().all()


@pytest.mark.parametrize("name", ["log_ei", "qlognei", "qlognehvi"])
def test_botorch_optimizer_matches_grid_search(name, monkeypatch):
    monkeypatch.setattr("botorch.acquisition.multi_objective.logei._load_attempted", True)
    problem = make_problem([Variable(100, 300)], objectives=[MAXIMIZE] * 2)
    runs = run_study(problem, lambda inputs, conditions: -simulate(inputs, conditions), 6)
    model = to_botorch_model(fit_surrogate(problem, runs))
    transform = ScalarizedPosteriorTransform(torch.tensor([0.5, 0.5]).double())
    with manual_seed(0):
        if name == "log_ei":
            function = LogExpectedImprovement(model, runs.outputs.mean(-1).max(), transform)
        elif name == "qlognei":
            function = qLogNoisyExpectedImprovement(
                model, runs.inputs, posterior_transform=transform
            )
        else:
            function = qLogNoisyExpectedHypervolumeImprovement(model, [-1300.0] * 2, runs.inputs)
        bounds = torch.tensor([[100.0], [300.0]]).double()
        _, value = optimize_acqf(function, bounds, q=1, num_restarts=4, raw_samples=32)
    with torch.no_grad():
        grid_values = function(torch.linspace(100, 300, 101).double()[:, None, None])
    assert float(value) == pytest.approx(float(grid_values.max()), abs=0.02)


def test_invalid_arguments_raise_errors(surrogate):
    with pytest.raises(ValueError, match="X must have 2 columns"):
        to_botorch_model(surrogate).posterior(DESIGNS)
    with pytest.raises(TypeError, match="got Runs"):
        to_botorch_model(RUNS)
