"""The adapter from a BoTorch `Model` to a `Surrogate`.

It calls only `Model.posterior`, so it accepts any model. A posterior that is not Gaussian is
replaced by the Gaussian with its sample mean and covariance.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import torch
from botorch.exceptions.errors import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models.gp_regression import SingleTaskGP
from botorch.models.model import Model, ModelList
from botorch.models.model_list_gp_regression import ModelListGP
from botorch.posteriors.gpytorch import GPyTorchPosterior
from botorch.sampling.get_sampler import get_sampler
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

from steelyard_engine.numerics.linalg import compute_cholesky, solve_lower_triangular
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate.calibration import INTERVAL_Z_SCORES
from steelyard_engine.surrogate.failure_model import fit_failure_model
from steelyard_engine.surrogate.features import Features, encode_features
from steelyard_engine.surrogate.global_seed import seed_global_generator
from steelyard_engine.surrogate.multi_output import MultiOutputSurrogate
from steelyard_engine.surrogate.noise import compare_replicates
from steelyard_engine.surrogate.protocol import JointPosterior, Sampler, draw_normals
from steelyard_engine.surrogate.runs import Runs

# BoTorch computes the covariance of all points in a group, so small groups are its fastest path.
_GROUP_SIZE = 32
_POINTS_PER_CALL = 2048
_RELATIVE_JITTER = 1e-10


@dataclass(frozen=True)
class BoTorchSurrogateConfig:
    """Joint samples are exact on up to `inducing_point_count` points.

    The moments of a non-Gaussian posterior are estimated from `moment_sample_count` samples.
    """

    inducing_point_count: int = 256
    moment_sample_count: int = 512


DEFAULT_BOTORCH_SURROGATE_CONFIG = BoTorchSurrogateConfig()


def fit_botorch_surrogate(problem: Problem, runs: Runs) -> MultiOutputSurrogate:
    """Return a surrogate with BoTorch's default `SingleTaskGP` for each output."""
    # The fit needs autograd even if the caller has disabled it. Its retries sample from the global
    # generator.
    with torch.inference_mode(False), torch.enable_grad(), seed_global_generator(problem.seed):
        features = torch.cat(encode_features(problem, runs.inputs, runs.conditions), -1)
        pairs = zip(runs.outputs.T, runs.outputs.isfinite().T, strict=True)
        models = [SingleTaskGP(features[mask], targets[mask, None]) for targets, mask in pairs]
        for model in models:
            # If every attempt fails, the model keeps its initial hyperparameters.
            with suppress(ModelFittingError):
                fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        model_list = ModelListGP(*models).eval().requires_grad_(False)
        return from_botorch_model(model_list, problem, runs, uses_encoded_features=True)


def from_botorch_model(
    model: Model,
    problem: Problem,
    runs: Runs,
    *,
    uses_encoded_features: bool = False,
    config: BoTorchSurrogateConfig = DEFAULT_BOTORCH_SURROGATE_CONFIG,
) -> MultiOutputSurrogate:
    """Return the `Surrogate` of a BoTorch `model` that was fitted to the outputs of `runs`.

    The model maps points (..., d + r) in the user's units, or their encoded features if
    `uses_encoded_features`, to the simulator's p outputs. Failed runs train the failure model.
    """
    train_runs, output_count = runs[~runs.failed], runs.outputs.shape[1]
    if model.num_outputs != output_count:
        raise ValueError(
            f"model.num_outputs must equal the {output_count} outputs of the runs, "
            f"got {model.num_outputs}."
        )
    features = Features(train_runs.inputs, train_runs.conditions)
    if uses_encoded_features:
        features = encode_features(problem, *features)
    submodels = cast(list[Model], model.models) if isinstance(model, ModelList) else [model]
    outputs = [(submodel, index) for submodel in submodels for index in range(submodel.num_outputs)]
    output_models = tuple(
        BoTorchOutputModel.from_model(*output, torch.cat(features, -1), targets, config)
        for output, targets in zip(outputs, train_runs.outputs.T, strict=True)
    )
    failure_model = fit_failure_model(problem, runs)
    # Each block of samples evaluates the posterior again, so the blocks are large.
    return MultiOutputSurrogate(
        problem,
        train_runs,
        output_models,
        failure_model,
        uses_encoded_features,
        sample_block_size=2**24,
    )


@dataclass(frozen=True)
class BoTorchOutputModel:
    """The `OutputModel` of one output of `model`, conditioned on its mean at `pending_points`."""

    model: Model
    output_index: int
    train_points: Tensor
    pending_points: Tensor
    noise_variance: float
    is_noisy: bool
    config: BoTorchSurrogateConfig

    @classmethod
    @torch.no_grad()
    def from_model(
        cls,
        model: Model,
        output_index: int,
        points: Tensor,
        targets: Tensor,
        config: BoTorchSurrogateConfig,
    ) -> "BoTorchOutputModel":
        """Return the output's model, with the mean noise variance at the observed `points`."""
        train_points, targets = points[targets.isfinite()], targets[targets.isfinite()]
        noiseless = cls(model, output_index, train_points, train_points[:0], 0.0, False, config)
        _, covariance = noiseless._evaluate_posterior(train_points)
        _, noisy_covariance = noiseless._evaluate_posterior(train_points, observation_noise=True)
        noise_variance = float((noisy_covariance - covariance).diagonal().mean().clamp(min=0))
        is_noisy = bool(compare_replicates(train_points, targets))
        return replace(noiseless, noise_variance=noise_variance, is_noisy=is_noisy)

    def predict_mean(self, grid: Features) -> Tensor:
        return self.predict_moments(grid)[0]

    @torch.no_grad()
    def predict_moments(self, grid: Features) -> tuple[Tensor, Tensor]:
        points = _expand_grid(grid)
        mean, variance = self._predict_marginals(points.flatten(0, 1))
        return mean.view(points.shape[:2]), variance.sqrt().view(points.shape[:2])

    def predict_noise_variance(self, mean: Tensor) -> Tensor:
        return torch.full_like(mean, self.noise_variance)

    @torch.no_grad()
    def predict_sum_variance(self, grid: Features, weights: Tensor) -> Tensor:
        points = _expand_grid(grid)
        blocks = points.split(max(1, _POINTS_PER_CALL // max(points.shape[1], _GROUP_SIZE)))
        covariance = torch.cat([self._predict_normal(block)[1] for block in blocks])
        return (weights[..., None, :] @ covariance @ weights[..., None]).flatten().clamp(min=0)

    def predict_joint(self, points: Features) -> JointPosterior:
        mean, covariance = self._predict_normal(torch.cat(points, -1))
        return JointPosterior(mean, torch.ones_like(mean), covariance, self.noise_variance)

    def predict_shifted(self, grid: Features, weights: Tensor, z_scores: Tensor) -> Tensor:
        std = self.predict_sum_variance(grid, weights).sqrt()
        return self.predict_mean(grid) + z_scores[:, None, None] * std[:, None]

    def build_sampler(self, grid: Features) -> Sampler:
        points = _expand_grid(grid)

        def draw_samples(sample_count: int, generator: torch.Generator) -> Tensor:
            samples = self._draw_samples(points.flatten(0, 1), sample_count, generator)
            return samples.view(sample_count, *points.shape[:2])

        return draw_samples

    def condition_on_pending(self, points: Features) -> "BoTorchOutputModel":
        return replace(self, pending_points=torch.cat([self.pending_points, torch.cat(points, -1)]))

    @torch.no_grad()
    def predict_leave_one_out(self, train_targets: Tensor) -> Tensor:
        """Apply the PRESS formula: exact for a GP with constant noise, NaN without noise."""
        if not self.noise_variance:
            return train_targets.new_full((3, len(train_targets)), torch.nan)
        mean, covariance = self._evaluate_posterior(self.train_points)
        leverage = covariance.diagonal() / self.noise_variance
        predicted = train_targets - (train_targets - mean) / (1 - leverage)
        std = (self.noise_variance / (1 - leverage)).sqrt()
        return predicted + std.new_tensor(INTERVAL_Z_SCORES)[:, None] * std

    @torch.no_grad()
    def _draw_samples(
        self, points: Tensor, sample_count: int, generator: torch.Generator
    ) -> Tensor:
        """Return samples (sample_count, T) at `points` (T, k), by the FITC approximation.

        A random subset of the points is sampled jointly. Given that subset, the other points are
        independent, so all means and variances are exact.
        """
        size = min(len(points), self.config.inducing_point_count)
        inducing_points = points[
            torch.randperm(len(points), generator=generator, device=generator.device)[:size]
        ]
        inducing_normals = draw_normals((sample_count, size), generator).to(points)
        blocks = []
        for block in points.split(size):
            mean, covariance = self._predict_normal(torch.cat([inducing_points, block]))
            cholesky = _factor_covariance(covariance[:size, :size], 0.0)
            loadings = solve_lower_triangular(cholesky, covariance[:size, size:])
            residual_variance = covariance.diagonal()[size:] - loadings.square().sum(0)
            normals = draw_normals((sample_count, len(block)), generator).to(points)
            residuals = normals * residual_variance.clamp(min=0).sqrt()
            blocks.append(mean[size:] + inducing_normals @ loadings + residuals)
        return torch.cat(blocks, 1)

    def _predict_marginals(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and variance (T,) at `points` (T, k)."""
        means, variances = [points.new_zeros(0)], [points.new_zeros(0)]
        for start in range(0, len(points), _POINTS_PER_CALL):
            block = points[start : start + _POINTS_PER_CALL]
            padding = block[:1].expand(-len(block) % _GROUP_SIZE, -1)
            groups = torch.cat([block, padding]).unflatten(0, (-1, _GROUP_SIZE))
            mean, covariance = self._predict_normal(groups)
            means.append(mean.flatten()[: len(block)])
            variances.append(covariance.diagonal(0, -2, -1).flatten()[: len(block)])
        return torch.cat(means), torch.cat(variances).clamp(min=0)

    def _predict_normal(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean (..., T) and covariance (..., T, T), given the pending points."""
        size = len(self.pending_points)
        if not size:
            return self._evaluate_posterior(points)
        pending_points = self.pending_points.expand(*points.shape[:-2], -1, -1)
        mean, covariance = self._evaluate_posterior(torch.cat([pending_points, points], -2))
        cholesky = _factor_covariance(covariance[..., :size, :size], self.noise_variance)
        whitened = solve_lower_triangular(cholesky, covariance[..., :size, size:])
        return mean[..., size:], covariance[..., size:, size:] - whitened.mT @ whitened

    def _evaluate_posterior(
        self, points: Tensor, observation_noise: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Return the mean (..., T) and covariance (..., T, T) of `model` at (..., T, k)."""
        posterior = self.model.posterior(points, observation_noise=observation_noise)
        # A fully Bayesian posterior is a mixture, with an extra batch dimension.
        if type(posterior) is GPyTorchPosterior:
            normal = posterior.distribution
            if self.model.num_outputs > 1:
                normal = normal[..., self.output_index]
            return normal.mean, normal.covariance_matrix
        sample_shape = torch.Size([self.config.moment_sample_count])
        sampler = get_sampler(posterior, sample_shape, seed=0)  # type: ignore[arg-type]
        samples = sampler(posterior)[..., self.output_index].movedim(0, -2)
        samples = samples.reshape(*points.shape[:-2], -1, points.shape[-2])
        mean = samples.mean(-2)
        centered = samples - mean[..., None, :]
        return mean, centered.mT @ centered / samples.shape[-2]


def _expand_grid(grid: Features) -> Tensor:
    """Return the concatenated features (N, S, k) of every pair of a design and a scenario."""
    designs = grid.designs[:, None].expand(-1, len(grid.conditions), -1)
    return torch.cat([designs, grid.conditions.expand(len(designs), -1, -1)], -1)


def _factor_covariance(covariance: Tensor, noise_variance: float) -> Tensor:
    """Return the Cholesky factor with noise added. The covariance may be singular or zero."""
    jitter = max(_RELATIVE_JITTER * float(covariance.detach().abs().max()), 1e-300)
    return compute_cholesky(covariance, noise_variance + jitter)
