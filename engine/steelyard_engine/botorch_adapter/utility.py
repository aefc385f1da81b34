"""A utility posterior as a BoTorch model."""

from copy import deepcopy

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from botorch.posteriors.gpytorch import GPyTorchPosterior
from botorch.posteriors.posterior import Posterior
from gpytorch.distributions import MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor

from steelyard_engine.preference import UtilityPosterior


class UtilityModel(Model):
    """A single-output model of the utility, whose inputs are features in the user's units.

    The posterior is the normal distribution with the utility posterior's mean and covariance. It
    is differentiable in the inputs.
    """

    def __init__(self, utility_posterior: UtilityPosterior) -> None:
        super().__init__()
        # Tensors created in inference mode cannot take part in autograd, but copies of them can.
        with torch.inference_mode(False):
            self._utility_posterior = deepcopy(utility_posterior)

    @property
    def datapoints(self) -> Tensor:
        """Features (2n, k) of the compared points, whose dtype BoTorch's analytic EUBO reads."""
        normalizer = self._utility_posterior.candidates.normalizer
        return normalizer.denormalize(self._utility_posterior.comparisons.points)

    @property
    def num_outputs(self) -> int:
        """The number of outputs, which is 1."""
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        """The batch shape of the model, which is empty."""
        return torch.Size()

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Posterior:
        """Return the joint posterior of the utility at features `X` (..., q, k)."""
        normalizer = self._utility_posterior.candidates.normalizer
        if X.ndim < 2 or X.shape[-1] != len(normalizer.span):
            raise ValueError(
                f"X must have shape (..., q, {len(normalizer.span)}), got {tuple(X.shape)}."
            )
        if output_indices not in (None, [0]):
            raise ValueError(f"output_indices must be None or [0], got {output_indices}.")
        if observation_noise is not False:
            raise ValueError(
                "observation_noise must be False, since a utility is never observed directly, "
                f"got {observation_noise}."
            )
        points = normalizer.normalize_differentiably(X)
        mean, covariance = self._utility_posterior.predict_moments(points)
        # A linear operator is factorized lazily and with jitter, so `X` may repeat a row.
        posterior = GPyTorchPosterior(MultivariateNormal(mean, to_linear_operator(covariance)))
        if posterior_transform is None:
            return posterior
        return posterior_transform.forward(posterior=posterior, X=X)
