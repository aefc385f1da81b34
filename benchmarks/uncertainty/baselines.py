"""Reference implementations in BoTorch and GPyTorch, for tests and timing comparisons."""

import math
from dataclasses import replace
from functools import reduce
from operator import mul

import torch
from botorch.acquisition.multi_objective.analytic import ExpectedHypervolumeImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import ModelListGP, SingleTaskGP
from botorch.models.transforms.input import InputTransform
from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
from gpytorch.constraints import Positive
from gpytorch.kernels import MaternKernel, RBFKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

from steelyard_engine.problem import Problem
from steelyard_engine.surrogate import Runs
from steelyard_engine.surrogate.exact_gp import ExactGP
from steelyard_engine.surrogate.features import Features, encode_features
from steelyard_engine.surrogate.kernel import KernelFamily, ProductKernel
from steelyard_engine.surrogate.multi_output import MultiOutputSurrogate
from steelyard_engine.surrogate.output_transform import LogWarp
from steelyard_engine.surrogate.warped_gp import WarpedGP

# BoTorch computes the covariance of all points in a group, so small groups are its fastest path.
GROUP_SIZE = 32


class EmbeddingTransform(InputTransform):
    """Applies the feature maps of `kernel`."""

    transform_on_train = transform_on_eval = transform_on_fantasize = True

    def __init__(self, kernel: ProductKernel) -> None:
        super().__init__()
        self.kernel = kernel

    def transform(self, X: Tensor) -> Tensor:
        features = Features(*X.tensor_split([len(self.kernel.design_map.low)], -1))
        return torch.cat(self.kernel.embed_features(features), -1)


def build_equivalent_gp(
    gp: ExactGP, features: Features, targets: Tensor, sign: float = 1.0
) -> SingleTaskGP:
    """Return GPyTorch's model of `sign * targets`, with the hyperparameters of `gp`."""
    if gp.kernel.family is KernelFamily.RBF:
        kernels = [RBFKernel().double()]
    else:
        sizes = [part.shape[1] for part in gp.train_embeddings if part.shape[1]]
        column_groups = torch.arange(sum(sizes)).split(sizes)
        smoothness = 1.5 if gp.kernel.family is KernelFamily.MATERN32 else 2.5
        kernels = [
            MaternKernel(smoothness, active_dims=columns).double() for columns in column_groups
        ]
    for kernel in kernels:
        kernel.lengthscale = targets.new_ones(())
    model = SingleTaskGP(
        torch.cat(features, -1),
        sign * targets[:, None],
        likelihood=GaussianLikelihood(noise_constraint=Positive()),
        covar_module=ScaleKernel(reduce(mul, kernels)),
        outcome_transform=None,
        input_transform=EmbeddingTransform(gp.kernel),
    )
    model.covar_module.outputscale = targets.new_tensor(gp.prior_std**2)
    model.mean_module.constant = targets.new_tensor(sign * gp.prior_mean)
    model.likelihood.noise = targets.new_tensor(gp.noise_variance)
    return model.eval()


def remove_warps(surrogate: MultiOutputSurrogate) -> MultiOutputSurrogate:
    """Return the same kernels on unwarped outputs: BoTorch's closed forms need normal outcomes."""
    features = encode_features(surrogate.problem, surrogate.runs.inputs, surrogate.runs.conditions)
    pairs = zip(surrogate.output_models, surrogate.runs.outputs.T, strict=True)
    gps = (ExactGP.from_training_data(model.gp.kernel, features, y) for model, y in pairs)
    return replace(surrogate, output_models=tuple(WarpedGP(gp, LogWarp(0, 1)) for gp in gps))


def build_negated_model(surrogate: MultiOutputSurrogate) -> ModelListGP:
    """Return GPyTorch's model of an unwarped `surrogate`, negated because BoTorch maximizes."""
    features = encode_features(surrogate.problem, surrogate.runs.inputs, surrogate.runs.conditions)
    pairs = zip(surrogate.output_models, surrogate.runs.outputs.T, strict=True)
    return ModelListGP(*(build_equivalent_gp(model.gp, features, y, -1.0) for model, y in pairs))


def fit_default_model(problem: Problem, runs: Runs) -> ModelListGP:
    """Return BoTorch's default model of the negated outputs."""
    features = torch.cat(encode_features(problem, runs.inputs, runs.conditions), -1)
    models = [SingleTaskGP(features, -targets) for targets in runs.outputs.split(1, -1)]
    for model in models:
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return ModelListGP(*models)


def predict_with_default_model(
    problem: Problem, runs: Runs, designs: Tensor, scenarios: Tensor
) -> Tensor:
    """Return the outputs (N, S, p) that BoTorch's default model predicts."""
    model, grid = fit_default_model(problem, runs), encode_grid(problem, designs, scenarios)
    return -torch.stack([_predict_mean(model, features) for features in grid], 1)


def encode_grid(problem: Problem, designs: Tensor, scenarios: Tensor) -> list[Tensor]:
    """Return the features (N, k) of all designs, for each scenario."""
    grid = encode_features(problem, designs, scenarios)
    return [torch.cat([grid.designs, u.expand(len(designs), -1)], -1) for u in grid.conditions]


@torch.no_grad()
def compute_profile_ehvi(model: ModelListGP, grid: list[Tensor], reference_point: Tensor) -> Tensor:
    """Return Profile-EHVI (N, S), with one analytic EHVI for each scenario."""
    scores = []
    for features in grid:
        boxes = FastNondominatedPartitioning(reference_point, _predict_mean(model, features))
        ehvi = ExpectedHypervolumeImprovement(model, reference_point.tolist(), boxes)
        scores.append(ehvi(features[:, None]))
    return torch.stack(scores, 1)


@torch.no_grad()
def _predict_mean(model: ModelListGP, features: Tensor) -> Tensor:
    groups = features.view(-1, math.gcd(len(features), GROUP_SIZE), features.shape[1])
    return model.posterior(groups).mean.flatten(0, 1)
