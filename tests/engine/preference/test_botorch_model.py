"""A utility posterior as a BoTorch model, under BoTorch's acquisition functions and optimizer."""

import pytest
import torch
from botorch.acquisition import PosteriorMean
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.acquisition.preference import (
    AnalyticExpectedUtilityOfBestOption,
    qExpectedUtilityOfBestOption,
)
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler

from steelyard_engine.botorch_adapter import to_botorch_model
from steelyard_engine.numerics.normal import compute_expected_maximum
from steelyard_engine.preference import Answer, ask, fit, gather
from tests.engine.preference.elicitation import (
    DEFAULT_CONFIG,
    MAXIMIZE,
    MINIMIZE,
    PAPER_CONFIG,
    compute_log_utility,
    make_pareto_front,
    predict_at_features,
)

UNITS = torch.tensor([-4000, 1, 0.05], dtype=torch.float64)


@pytest.fixture(scope="module", params=[DEFAULT_CONFIG, PAPER_CONFIG], ids=["structured", "paper"])
def fitted(request):
    """Features in unequal units with one minimized objective, and their posterior."""
    torch.manual_seed(0)
    front = make_pareto_front(40, 3)
    features, utilities = front * UNITS, compute_log_utility(front)
    pairs = torch.randperm(40)[:20].view(10, 2)
    answers = [Answer(features[pair], int(utilities[pair].argmax())) for pair in pairs]
    with torch.inference_mode():
        candidates = gather(features, [MINIMIZE, MAXIMIZE, MAXIMIZE], 0, request.param)
        posterior = fit(candidates, answers)
        # This fills the posterior's caches with inference tensors.
        ask(posterior)
    return features, posterior


def test_batched_moments_match_engine_in_user_units(fitted):
    features, posterior = fitted
    batches = features[:12].view(2, 2, 3, 3)
    actual = to_botorch_model(posterior).posterior(batches)
    assert actual.mean.shape == (2, 2, 3, 1)
    expected_mean = posterior.predict_mean(features[:12])
    torch.testing.assert_close(actual.mean.flatten(), expected_mean, atol=1e-3, rtol=1e-4)
    options = predict_at_features(posterior, batches[1, 0])
    covariance = actual.distribution.covariance_matrix[1, 0]
    torch.testing.assert_close(
        covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance,
        options.compute_difference_moments(options)[1],
        atol=1e-2,
        rtol=1e-2,
    )


def test_moments_pass_gradcheck(fitted):
    _, posterior = fitted
    model = to_botorch_model(posterior)

    def predict_moments(points):
        distribution = model.posterior(points * UNITS).distribution
        return distribution.mean, distribution.covariance_matrix

    # Some points lie outside the range of the candidates.
    points = (1.4 * torch.rand(2, 3, 3, dtype=torch.float64) - 0.2).requires_grad_()
    assert torch.autograd.gradcheck(predict_moments, points, atol=1e-4)
    # A model that is piecewise constant would also pass gradcheck.
    [gradient] = torch.autograd.grad(predict_moments(points)[0].sum(), points)
    assert (gradient != 0).all()


def test_botorch_eubo_matches_engine_eubo(fitted):
    features, posterior = fitted
    model, pairs = to_botorch_model(posterior), features[:20].view(10, 2, 3)
    first, second = (predict_at_features(posterior, options) for options in pairs.unbind(1))
    std = first.compute_difference_moments(second)[1].diagonal().sqrt()
    expected = compute_expected_maximum(first.mean, second.mean, std)
    sampler = SobolQMCNormalSampler(torch.Size([4096]), seed=0)
    monte_carlo = qExpectedUtilityOfBestOption(model, sampler=sampler)(pairs)
    torch.testing.assert_close(monte_carlo, expected, atol=0.01 * float(expected.std()), rtol=0)
    analytic = AnalyticExpectedUtilityOfBestOption(model)(pairs)
    torch.testing.assert_close(analytic, expected, atol=1e-2, rtol=1e-3)


def test_optimize_acqf_improves_on_random_search(fitted):
    features, posterior = fitted
    sampler = SobolQMCNormalSampler(torch.Size([64]), seed=0)
    eubo = qExpectedUtilityOfBestOption(to_botorch_model(posterior), sampler=sampler)
    low, high = features.aminmax(dim=0)
    _, value = optimize_acqf(
        eubo, torch.stack([low, high]), q=2, num_restarts=2, raw_samples=8, options={"maxiter": 60}
    )
    assert value > eubo(low + (high - low) * torch.rand(200, 2, 3)).max()


def test_repeated_point_can_be_sampled(fitted):
    features, posterior = fitted
    samples = to_botorch_model(posterior).posterior(features[[0, 0]]).rsample(torch.Size([32]))
    assert samples.diff(dim=1).abs().max() < 0.01 * samples.std()


def test_posterior_transform_is_applied(fitted):
    features, posterior = fitted
    transform = ScalarizedPosteriorTransform(features.new_tensor([-2]))
    actual = PosteriorMean(to_botorch_model(posterior), transform)(features[:, None])
    torch.testing.assert_close(actual, -2 * posterior.predict_mean(features), atol=1e-3, rtol=1e-4)


def test_unsupported_arguments_are_rejected(fitted):
    features, posterior = fitted
    model = to_botorch_model(posterior)
    with pytest.raises(ValueError, match=r"\(\.\.\., q, 3\), got \(40, 2\)"):
        model.posterior(features[:, :2])
    with pytest.raises(ValueError, match="output_indices"):
        model.posterior(features, output_indices=[1])
    with pytest.raises(ValueError, match="observation_noise"):
        model.posterior(features, observation_noise=True)
