from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.uncertainty.baselines import build_equivalent_gp
from steelyard_engine.surrogate.censoring import EPConfig, Sites, fit_sites
from steelyard_engine.surrogate.exact_gp import ExactGP
from steelyard_engine.surrogate.features import Features
from steelyard_engine.surrogate.grid_posterior import GridPosterior
from steelyard_engine.surrogate.kernel import KernelFamily
from steelyard_engine.surrogate.marginal_likelihood import MarginalLikelihood
from steelyard_engine.surrogate.output_transform import LogWarp
from steelyard_engine.surrogate.warped_gp import WarpedGP

pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.InputDataWarning")


def make_features(design_count, scenario_count, seed):
    generator = torch.Generator().manual_seed(seed)
    shapes = ((design_count, 2), (scenario_count, 1))
    return Features(*(torch.rand(*shape, generator=generator).double() for shape in shapes))


def expand_grid(grid):
    designs, conditions = grid
    return Features(
        designs.repeat_interleave(len(conditions), 0), conditions.repeat(len(designs), 1)
    )


TRAIN_FEATURES, GRID = make_features(15, 15, 0), make_features(5, 3, 1)
TARGETS = 7 + torch.sin(4 * TRAIN_FEATURES.designs).sum(-1) * TRAIN_FEATURES.conditions[:, 0]
DEGREE = 8
LIKELIHOOD = MarginalLikelihood(
    TRAIN_FEATURES,
    TARGETS,
    torch.zeros(3).double(),
    torch.ones(3).double(),
    LogWarp.from_range(TARGETS),
    KernelFamily.RBF,
    DEGREE,
)
PARAMETERS = np.array([-0.2, -0.6, -0.4, -1, 0, -2, 0.3, -0.2, 0, 0.5, -4, 0.3])


def make_gp(family, parameters, values):
    kernel = replace(LIKELIHOOD, family=family).build_kernel(parameters)
    return ExactGP.from_training_data(kernel, TRAIN_FEATURES, values)


@pytest.fixture(params=KernelFamily)
def gp(request):
    return make_gp(request.param, PARAMETERS, TARGETS)


@pytest.fixture
def expected(gp):
    with torch.no_grad():
        return (
            build_equivalent_gp(gp, TRAIN_FEATURES, TARGETS)
            .posterior(torch.cat(expand_grid(GRID), -1))
            .distribution
        )


def test_feature_map_matches_chebyshev_polynomials():
    feature_map, points = LIKELIHOOD.build_kernel(PARAMETERS).design_map, TRAIN_FEATURES.designs
    skewed = ((2 * points - 1).atanh() + feature_map.skew).tanh()
    expected = torch.tensor(np.polynomial.chebyshev.chebvander(skewed.numpy(), DEGREE)[..., 1:])
    expected *= feature_map.amplitude[:, None] * feature_map.decay[:, None] ** torch.arange(DEGREE)
    assert_close(feature_map.embed_features(points), expected.flatten(1))


def test_feature_map_extrapolates_linearly():
    feature_map = LIKELIHOOD.build_kernel(PARAMETERS).design_map[:1]
    embeddings = feature_map.embed_features(torch.tensor([[-3.0], [0.0], [1.0], [1.5]]).double())
    assert_close(
        embeddings.diff(dim=0)[[0, 2]].norm(dim=1), feature_map.amplitude * torch.tensor([6, 1])
    )


@pytest.mark.parametrize("skew", [-2.0, 0.0, 1e-9, 0.7])
def test_warp_inverse_slope_and_mean_match_numerical_estimates(skew):
    warp = replace(LIKELIHOOD.linear_warp, skew=skew)
    latent = warp.to_latent(TARGETS)
    assert [end.item() for end in latent.aminmax()] == pytest.approx([-1, 1])
    assert_close(warp.from_latent(latent), TARGETS)
    step = 1e-6
    difference = warp.from_latent(latent + step, 0.1) - warp.from_latent(latent - step, 0.1)
    assert_close(warp.compute_slopes(warp.from_latent(latent, 0.1)), difference / (2 * step))
    noise = 0.1**0.5 * torch.randn(200_000, 1, generator=torch.Generator().manual_seed(0))
    sampled = warp.from_latent(latent + noise).mean(0)
    assert_close(warp.from_latent(latent, 0.1), sampled, atol=0.01, rtol=0)


def test_warped_gp_moments_match_samples():
    warp = replace(LIKELIHOOD.linear_warp, skew=0.6)
    model = WarpedGP(make_gp(KernelFamily.RBF, PARAMETERS, warp.to_latent(TARGETS)), warp)
    samples = model.build_sampler(GRID)(20_000, torch.Generator().manual_seed(0))
    (mean, std), weights = model.predict_moments(GRID), torch.tensor([0.2, 0.5, 0.3]).double()
    assert_close(mean, samples.median(0).values, atol=0.02, rtol=0)
    assert_close(std, samples.std(0), rtol=0.08, atol=0)
    assert_close(
        model.predict_sum_variance(GRID, weights), (samples @ weights).var(0), rtol=0.15, atol=0
    )


def test_grid_posterior_matches_gpytorch(gp, expected):
    assert_close(GridPosterior.from_gp(gp, GRID).mean.flatten(), expected.mean)
    assert_close(GridPosterior.from_gp(gp, GRID).compute_variance().flatten(), expected.variance)
    assert_close(gp.predict_joint(expand_grid(GRID)), (expected.mean, expected.covariance_matrix))


def test_sum_variance_matches_gpytorch(gp, expected):
    weights = torch.arange(15.0).double().view(5, 3).cos()
    sums = torch.block_diag(*weights)
    expected = (sums @ expected.covariance_matrix @ sums.T).diagonal()
    assert_close(GridPosterior.from_gp(gp, GRID).compute_sum_variance(weights), expected)


def test_matheron_samples_match_gpytorch_moments(gp, expected):
    samples = (
        GridPosterior.from_gp(gp, GRID)
        .build_sampler()(40_000, torch.Generator().manual_seed(0))
        .flatten(1)
    )
    whitened = torch.linalg.solve_triangular(
        expected.scale_tril, (samples - expected.mean).T, upper=False
    )
    assert whitened.mean(1).abs().max() < 0.025
    assert (whitened.cov() - torch.eye(15)).abs().max() < 0.03


def test_conditioning_on_pending_keeps_mean_and_matches_refitted_variance(gp):
    pending = make_features(3, 3, 2)
    both = Features(*(torch.cat(pair) for pair in zip(TRAIN_FEATURES, pending, strict=True)))
    refitted = ExactGP.from_training_data(gp.kernel, both, torch.cat([TARGETS, TARGETS[:3]]))
    conditioned = GridPosterior.from_gp(gp.condition_on_pending(pending), GRID)
    assert_close(conditioned.mean, GridPosterior.from_gp(gp, GRID).mean)
    expected = GridPosterior.from_gp(refitted, GRID).compute_variance() / refitted.prior_std**2
    assert_close(conditioned.compute_variance() / gp.prior_std**2, expected)


def test_leave_one_out_predictions_match_refitting(gp):
    for row, actual in enumerate(zip(*gp.predict_leave_one_out(), strict=True)):
        mask = torch.arange(15) != row
        others = Features(*(part[mask] for part in gp.train_embeddings))
        matrix = gp.kernel.compute_correlation(others, others) + gp.kernel.nugget * torch.eye(14)
        coefficients = torch.linalg.solve(matrix, TARGETS[mask] - gp.prior_mean)
        cross = gp.kernel.compute_correlation(gp.train_embeddings, others)[row]
        variance = 1 + gp.kernel.nugget - cross @ torch.linalg.solve(matrix, cross)
        assert_close(actual, (gp.prior_mean + cross @ coefficients, gp.prior_std * variance.sqrt()))


def test_large_gp_without_the_inverse_factor_predicts_equally(gp):
    large = replace(gp, inverse_cholesky=None)
    assert_close(large.predict_leave_one_out(4), gp.predict_leave_one_out(4))
    variances = [GridPosterior.from_gp(each, GRID).compute_variance() for each in (large, gp)]
    assert_close(*variances)


def test_appending_observations_matches_refitting(gp):
    head = ExactGP.from_training_data(
        gp.kernel, TRAIN_FEATURES.select_rows(slice(11)), TARGETS[:11]
    )
    updated = head.condition_on_observations(
        TRAIN_FEATURES.select_rows(slice(11, 15)), TARGETS[11:]
    )
    for name in ("cholesky", "inverse_cholesky", "prior_mean", "coefficients"):
        assert_close(getattr(updated, name), getattr(gp, name))


@pytest.mark.parametrize("family", KernelFamily)
def test_marginal_likelihood_and_gradient_match_gpytorch(family):
    def compute_expected(parameters):
        warp, ordered = LIKELIHOOD.build_warp(parameters), TARGETS.sort().values
        latent, midpoints = warp.to_latent(TARGETS), (ordered[1:] + ordered[:-1]) / 2
        model = build_equivalent_gp(
            make_gp(family, parameters, latent), TRAIN_FEATURES, latent
        ).train()
        density = model.likelihood(model(*model.train_inputs)).log_prob(latent).item()
        return density - 15 * warp.compute_slopes(midpoints).log().mean().item()

    likelihood = replace(LIKELIHOOD, family=family)
    value, gradient = likelihood.compute_value_and_gradient(PARAMETERS)
    shifted_value, _ = likelihood.compute_value_and_gradient(PARAMETERS + 0.3)
    assert shifted_value - value == pytest.approx(
        compute_expected(PARAMETERS + 0.3) - compute_expected(PARAMETERS)
    )
    steps = 1e-4 * np.eye(len(PARAMETERS))
    slopes = [
        (compute_expected(PARAMETERS + step) - compute_expected(PARAMETERS - step)) / 2e-4
        for step in steps
    ]
    assert gradient == pytest.approx(slopes, abs=1e-4)


def differentiate(function, step=1e-5):
    """Return the central differences (P, ...) of `function` at `PARAMETERS`."""
    steps = step * np.eye(len(PARAMETERS))
    differences = [function(PARAMETERS + each) - function(PARAMETERS - each) for each in steps]
    return torch.as_tensor(np.stack(differences)) / (2 * step)


def test_gradient_with_sites_matches_finite_differences():
    variances = torch.arange(15.0).double() % 3
    likelihood = replace(LIKELIHOOD, sites=Sites(-0.2 * variances, variances))
    expected = differentiate(lambda point: likelihood.compute_value_and_gradient(point)[0])
    assert likelihood.compute_value_and_gradient(PARAMETERS)[1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", KernelFamily)
def test_linearization_matches_finite_differences(family):
    latent = LIKELIHOOD.build_warp(PARAMETERS).to_latent(TARGETS)
    gp = make_gp(family, PARAMETERS, latent)

    def compute_matrix(parameters):
        cholesky = make_gp(family, parameters, latent).cholesky
        return cholesky @ cholesky.T * np.exp(2 * parameters[-1])

    def compute_errors(parameters):
        precision = compute_matrix(parameters).inverse()
        targets = LIKELIHOOD.build_warp(parameters).to_latent(TARGETS)
        return precision @ (targets - gp.prior_mean) / precision.diagonal()

    actual = replace(LIKELIHOOD, family=family).linearize(PARAMETERS)
    assert_close(actual.stds, gp.predict_leave_one_out()[1])
    assert_close(actual.z_scores * actual.stds, compute_errors(PARAMETERS))
    error_gradients = (differentiate(compute_errors) / actual.stds).T
    assert_close(actual.error_gradients, error_gradients, atol=1e-4, rtol=0)
    products = compute_matrix(PARAMETERS).inverse() @ differentiate(compute_matrix)
    information = torch.einsum("pij,qji->pq", products, products) / 2
    information[-3, -3] = actual.information[-3, -3]  # The warp does not enter the covariance.
    assert_close(actual.information, information, atol=1e-5, rtol=0)


def test_censored_posterior_matches_rejection_sampling():
    points = torch.linspace(0, 1, 7).double()
    covariance = (-4 * (points[:, None] - points) ** 2).exp() + 0.01 * torch.eye(7)
    targets = torch.tensor([0, 0, 0, 0.4, 1, 1, 1]).double()
    sides = torch.tensor([-1, -1, -1, 0, 1, 1, 1]).double()
    sites = fit_sites(covariance, targets, sides, config=EPConfig(sweep_count=30, mean_variance=0))
    gain = covariance @ (covariance + sites.variances.diag()).inverse()

    normals = torch.randn(400_000, 7, generator=torch.Generator().manual_seed(0)).double()
    samples = normals @ torch.linalg.cholesky(covariance).T
    samples += (0.4 - samples[:, 3:4]) * covariance[3] / covariance[3, 3]
    samples = samples[(sides * (samples - targets) >= 0).all(-1)]
    assert_close(gain @ (targets + sites.offsets), samples.mean(0), atol=0.03, rtol=0)
    # EP understates the variance of strongly correlated sites.
    assert_close((covariance - gain @ covariance).diagonal(), samples.var(0), atol=1e-9, rtol=0.2)
