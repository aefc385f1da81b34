"""The model of Huber et al.: a zero-mean variational GP with a Matérn 5/2 ARD kernel."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.numerics.linalg import compute_cholesky
from steelyard_engine.numerics.sampling import create_generator, draw_sobol_samples
from steelyard_engine.objectives import get_directions
from steelyard_engine.preference.base_posterior import BasePosterior
from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.diagnostics import Diagnostics
from steelyard_engine.preference.gaussian import GaussianUtilityDistribution, ScaledMaternKernel
from steelyard_engine.preference.likelihood import create_likelihood
from steelyard_engine.preference.priors import structured
from steelyard_engine.preference.priors.variational_gp import VariationalPreferenceGP, train_model
from steelyard_engine.preference.protocol import NormalSampler, UtilitySamples

_COMPARISON_COUNT_KEY = "comparison_count"


@dataclass(frozen=True)
class PaperPosterior(BasePosterior[GaussianUtilityDistribution]):
    """The predictive distribution of a trained `model`.

    It is evaluated in factored form, so that a cross-covariance needs no joint call of `model`.
    """

    model: VariationalPreferenceGP

    @cached_property
    def kernel(self) -> ScaledMaternKernel:
        """The prior covariance of normalized points, with the fitted hyperparameters."""
        lengthscales = self.model.lengthscales / self.model.relevance
        return ScaledMaternKernel(self.model.amplitude, lengthscales)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        # This GP can absorb any answers, so the structured prior judges their consistency.
        return structured.fit_posterior(self.candidates, self.comparisons).diagnostics

    def predict_joint(self, points: Tensor) -> GaussianUtilityDistribution:
        inducing_cholesky, variational_mean, variational_cholesky = self._whitened_parameters
        cross_covariance = self.kernel(points, self.model.variational_strategy.inducing_points)
        whitened = torch.linalg.solve_triangular(
            inducing_cholesky.T, cross_covariance.flatten(0, -2), upper=True, left=False
        ).reshape_as(cross_covariance)
        return GaussianUtilityDistribution(
            points,
            whitened @ variational_mean,
            added_factors=whitened @ variational_cholesky,
            subtracted_factors=whitened,
            kernel=self.kernel,
            config=self.candidates.config.queries,
        )

    def predict_moments(self, points: Tensor) -> tuple[Tensor, Tensor]:
        distribution = self.predict_joint(points)
        return distribution.mean, distribution.compute_covariance(distribution)

    def draw_sample_paths(
        self,
        anchor_features: Tensor,
        path_count: int,
        sampler: NormalSampler,
        relative_jitter: float = 0.0,
    ) -> "GaussianSamplePaths":
        anchors = self.predict_joint(self.candidates.normalizer.normalize(anchor_features))
        samples, weights = anchors.draw_path_weights(path_count, sampler, relative_jitter)
        return GaussianSamplePaths(self, anchors, samples, weights)

    def get_parameters(self) -> dict[str, Tensor]:
        parameters = {name: values.clone() for name, values in self.model.named_parameters()}
        return parameters | {_COMPARISON_COUNT_KEY: torch.tensor(len(self.comparisons))}

    @cached_property
    def _whitened_parameters(self) -> tuple[Tensor, Tensor, Tensor]:
        """The Cholesky factor L of Cov(u), and the mean and Cholesky factor of q(L⁻¹u)."""
        strategy = self.model.variational_strategy
        covariance = self.kernel(strategy.inducing_points, strategy.inducing_points)
        distribution = strategy.variational_distribution
        return (
            compute_cholesky(covariance, strategy.jitter_val),
            distribution.mean,
            distribution.lazy_covariance_matrix.cholesky().to_dense(),
        )


@dataclass(frozen=True)
class GaussianSamplePaths:
    """The posterior mean conditioned on each of `anchor_samples`. See `UtilitySamplePaths`."""

    posterior: PaperPosterior
    anchors: GaussianUtilityDistribution
    anchor_samples: Tensor
    weights: Tensor

    def evaluate(self, features: Tensor) -> UtilitySamples:
        points = self.posterior.candidates.normalizer.normalize(features)
        distribution = self.posterior.predict_joint(points)
        deviations = distribution.compute_covariance(self.anchors) @ self.weights
        return UtilitySamples(distribution.mean, deviations.add_(distribution.mean[:, None]))


@torch.inference_mode(False)
@torch.enable_grad()
def fit_posterior(candidates: Candidates, comparisons: Comparisons) -> PaperPosterior:
    """Return the posterior whose variational parameters and hyperparameters maximize the ELBO."""
    training_comparisons = _add_virtual_comparisons(candidates, comparisons)
    model = _build_model(candidates, training_comparisons)
    if len(training_comparisons):
        likelihood = create_likelihood(training_comparisons, candidates.config.responses.tie_margin)
        train_model(model, training_comparisons, likelihood)
    return PaperPosterior(candidates, comparisons, model.requires_grad_(False).eval())


@torch.inference_mode(False)
def restore_posterior(
    candidates: Candidates, comparisons: Comparisons, parameters: dict[str, Tensor]
) -> PaperPosterior:
    """Return the posterior whose `get_parameters` gave `parameters`.

    Parameters with other names come from another version of the model, which is then refitted.
    """
    model = _build_model(candidates, _add_virtual_comparisons(candidates, comparisons))
    model_parameters = dict(model.requires_grad_(False).named_parameters())
    if parameters.keys() != {*model_parameters, _COMPARISON_COUNT_KEY}:
        return fit_posterior(candidates, comparisons)
    comparisons.check_fitted_count(int(parameters[_COMPARISON_COUNT_KEY]))
    for name, values in model_parameters.items():
        values.copy_(parameters[name])
    return PaperPosterior(candidates, comparisons, model.eval())


def _build_model(candidates: Candidates, comparisons: Comparisons) -> VariationalPreferenceGP:
    """Return the untrained model, with the compared points and Sobol points as inducing points."""
    config, points = candidates.config.paper_prior, remove_duplicate_rows(comparisons.points)
    point_count = min(len(points), config.max_compared_inducing_count)
    points = points[torch.linspace(0, len(points) - 1, point_count).round().long()]
    sobol_points = draw_sobol_samples(points.shape[1], config.sobol_inducing_count, candidates.seed)
    # The clone can take part in autograd even if `candidates` was created in inference mode.
    relevance = candidates.normalizer.relevance.clone()
    return VariationalPreferenceGP(torch.cat([points, sobol_points.to(points)]), relevance, config)


def _add_virtual_comparisons(candidates: Candidates, comparisons: Comparisons) -> Comparisons:
    """Append comparisons whose winner dominates, if `monotonicity` is set (their Algorithm 2).

    The two points of a comparison are equal in every non-monotonic feature.
    """
    if not candidates.config.monotonicity:
        return comparisons
    config, points = candidates.config.paper_prior, candidates.points
    shape = (2, config.virtual_comparison_count, points.shape[1])
    uniform = torch.rand(shape, generator=create_generator(candidates.seed, "monotonicity"))
    margin = config.virtual_box_margin
    first, second = uniform.to(points) * (1 + 2 * margin) - margin
    second = torch.where(get_directions(candidates.objectives, points) != 0, second, first)
    winners = torch.cat([comparisons.winners, first.maximum(second)])
    losers = torch.cat([comparisons.losers, first.minimum(second)])
    return replace(comparisons, winners=winners, losers=losers)
