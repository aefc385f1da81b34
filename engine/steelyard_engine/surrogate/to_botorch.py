"""The adapter from a `Surrogate` to a BoTorch `Model`."""

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from botorch.posteriors.gpytorch import GPyTorchPosterior
from botorch.posteriors.posterior import Posterior
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor

from steelyard_engine.surrogate.protocol import Surrogate

# BoTorch's own jitter is absolute, so it does not suit outputs in arbitrary units. This one is a
# fraction of the variance of the observed outputs.
_RELATIVE_JITTER = 1e-10


class SurrogateModel(Model):
    """A BoTorch model of a surrogate's p outputs, in the user's units and signs.

    Its input is (..., q, d + r): the design's inputs, then the conditions. Its posterior is the
    Gaussian of `Surrogate.predict_joint`, so it ignores the failure region.
    """

    def __init__(self, surrogate: Surrogate) -> None:
        super().__init__()
        self.surrogate = surrogate

    @property
    def num_outputs(self) -> int:
        return self.surrogate.runs.outputs.shape[1]

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size()

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Posterior:
        """Return the joint posterior (..., q, p) at `X`, differentiable in the continuous columns.

        A tensor `observation_noise` (..., q, p) holds the noise variance of each returned output.
        """
        runs = self.surrogate.runs
        column_counts = [runs.inputs.shape[1], runs.conditions.shape[1]]
        if X.shape[-1] != sum(column_counts):
            raise ValueError(
                f"X must have {sum(column_counts)} columns (the variables, then the conditions), "
                f"got {X.shape[-1]}."
            )
        inputs, conditions = X.to(runs.inputs).split(column_counts, -1)
        normals = []
        for column, output_index in enumerate(output_indices or range(self.num_outputs)):
            joint = self.surrogate.predict_joint(inputs, conditions, output_index)
            slopes = joint.slopes
            targets = runs.outputs[:, output_index]
            jitter = _RELATIVE_JITTER * targets[targets.isfinite()].var()
            diagonal = jitter.expand_as(slopes)
            if isinstance(observation_noise, Tensor):
                diagonal = diagonal + observation_noise[..., column]
            elif observation_noise:
                diagonal = diagonal + joint.latent_noise_variance * slopes.square()
            covariance = slopes[..., None] * joint.latent_covariance * slopes[..., None, :]
            covariance = covariance + diagonal.diag_embed()
            normals.append(MultivariateNormal(joint.mean, to_linear_operator(covariance)))
        if len(normals) > 1:
            normals = [MultitaskMultivariateNormal.from_independent_mvns(normals)]
        posterior = GPyTorchPosterior(normals[0])
        if posterior_transform is None:
            return posterior
        transformed: Posterior = posterior_transform(posterior=posterior, X=X)
        return transformed
