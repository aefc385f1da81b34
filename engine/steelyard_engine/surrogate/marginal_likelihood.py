"""The log marginal likelihood of a warped GP, with its gradient and Fisher information.

The parameter vector holds k log amplitudes, k logits of the decay and k skews of the feature map,
then the skew of the output warp, the log nugget and the log of the prior std. The last one applies
only to a censored output. Otherwise the std is profiled out, as the prior mean always is.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steelyard_engine.numerics.linalg import compute_cholesky
from steelyard_engine.surrogate.censoring import Sites
from steelyard_engine.surrogate.exact_gp import estimate_mean_and_std
from steelyard_engine.surrogate.feature_map import ChebyshevFeatureMap
from steelyard_engine.surrogate.features import Features
from steelyard_engine.surrogate.kernel import KernelFamily, ProductKernel
from steelyard_engine.surrogate.output_transform import LogWarp

Array = NDArray[np.float64]

_FINITE_DIFFERENCE_STEP = 1e-6


class Linearization(NamedTuple):
    """The Fisher `information` (P, P), and each run's leave-one-out prediction to first order.

    `z_scores` (n,) are the errors divided by the predictive `stds` (n,). `error_gradients` (n, P)
    are divided by them too, and `log_std_gradients` (n, P) are the gradients of their logarithms.
    """

    information: Tensor
    noise_std: float
    stds: Tensor
    z_scores: Tensor
    error_gradients: Tensor
    log_std_gradients: Tensor


class _Factorization(NamedTuple):
    """The terms of the likelihood at one parameter vector. `precision` is R⁻¹."""

    value: float
    std: float
    coefficients: Tensor
    precision: Tensor
    correlation: Tensor
    decay_rates: tuple[Tensor | float, ...]
    embedding_derivatives: Tensor
    latent_derivatives: Tensor
    jacobian_derivative: float


@dataclass(frozen=True)
class MarginalLikelihood:
    """The likelihood of `targets` (n,) at paired `features`, which lie in [`low`, `high`] (k,).

    With `sites`, it is the likelihood of the pseudo-observations. At a fixed point of expectation
    propagation, that has the gradient of the censored likelihood's approximation.
    """

    features: Features
    targets: Tensor
    low: Tensor
    high: Tensor
    linear_warp: LogWarp
    family: KernelFamily
    degree: int
    sites: Sites | None = None

    def build_kernel(self, parameters: Array) -> ProductKernel:
        """Return the kernel of a parameter vector (3k + 3,)."""
        feature_map, boundary = self._build_feature_map(parameters), self.features.designs.shape[1]
        nugget = math.exp(parameters[-2])
        return ProductKernel(self.family, feature_map[:boundary], feature_map[boundary:], nugget)

    def build_warp(self, parameters: Array) -> LogWarp:
        """Return the output warp of a parameter vector."""
        return replace(self.linear_warp, skew=float(parameters[-3]))

    def compute_value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        """Return the log likelihood, up to a constant, and its gradient (R & W 5.9)."""
        terms = self._factorize(parameters)
        coefficients, inverse_variance = terms.coefficients, terms.std**-2
        # Twice the gradient of the value in the correlation matrix.
        matrix_gradient = terms.precision.addr_(
            coefficients, coefficients, beta=-1, alpha=inverse_variance
        )
        log_matrix_gradient, part_gradients = terms.correlation.mul_(matrix_gradient), []
        parts = self._split_parts(terms.embedding_derivatives[0])
        for part, decay_rate in zip(parts, terms.decay_rates, strict=True):
            pair_weights = log_matrix_gradient
            if isinstance(decay_rate, Tensor):
                pair_weights = decay_rate.mul_(pair_weights)
            row_terms = pair_weights.sum(1, keepdim=True) * part
            part_gradients.append(torch.addmm(row_terms, pair_weights, part, beta=-1))
        embedding_gradient = torch.cat(part_gradients, -1).view(len(coefficients), -1, self.degree)
        map_gradient = terms.embedding_derivatives.mul_(embedding_gradient).sum(1).sum(-1)

        fit_derivative = float(coefficients @ terms.latent_derivatives) * inverse_variance
        nugget_gradient = math.exp(parameters[-2]) * float(matrix_gradient.trace()) / 2
        std_gradient = 0.0
        if self.sites is not None:
            std_gradient = float(log_matrix_gradient.sum()) + 2 * nugget_gradient
        tail = [terms.jacobian_derivative - fit_derivative, nugget_gradient, std_gradient]
        return terms.value, np.append(map_gradient.cpu().numpy(), tail)

    def linearize(self, parameters: Array) -> Linearization:
        """Return the derivatives that Laplace's method and cross-validation need (R & W 5.13)."""
        terms = self._factorize(parameters)
        precision, coefficients = terms.precision, terms.coefficients
        diagonal = precision.diagonal()
        # The derivatives (P, n, n) of the covariance, divided by the prior variance.
        derivatives = precision.new_zeros(len(parameters), *precision.shape)
        self._fill_kernel_derivatives(terms, derivatives[:-3].unflatten(0, (3, -1)))
        derivatives[-2].fill_diagonal_(math.exp(parameters[-2]))
        derivatives[-1] = 2 * (terms.correlation + derivatives[-2])
        products = derivatives @ precision
        information = products.flatten(1) @ derivatives.copy_(products.mT).flatten(1).T / 2
        coefficient_gradients = -(coefficients @ products)
        log_std_gradients = products.mul_(precision).sum(1) / (2 * diagonal)

        coefficient_gradients[-3] = precision @ terms.latent_derivatives
        information[-3, -3] = terms.latent_derivatives @ coefficient_gradients[-3] / terms.std**2
        scales = terms.std * diagonal.sqrt()
        z_scores = coefficients / scales
        error_gradients = coefficient_gradients / scales + 2 * z_scores * log_std_gradients
        noise_std, stds = terms.std * math.exp(parameters[-2] / 2), scales / diagonal
        return Linearization(
            information, noise_std, stds, z_scores, error_gradients.T, log_std_gradients.T
        )

    def _fill_kernel_derivatives(self, terms: _Factorization, output: Tensor) -> None:
        """Write the derivatives (3, k, n, n) of the correlations in the feature map."""
        derivatives = terms.embedding_derivatives.transpose(1, 2)
        embeddings = derivatives[0]
        # Half the derivative of |a - b|² is a·a' + b·b' - a·b' - a'·b: one product of rank 2J + 2.
        dots = (embeddings * derivatives).sum(-1, keepdim=True)
        ones, embeddings = torch.ones_like(dots), embeddings.expand_as(derivatives)
        left = torch.cat([embeddings, derivatives, -dots, -ones], -1)
        torch.matmul(left, torch.cat([derivatives, embeddings, ones, dots], -1).mT, out=output)
        for part, rate in zip(output.split(self._part_sizes, 1), terms.decay_rates, strict=True):
            part.mul_(terms.correlation * rate)

    def _factorize(self, parameters: Array) -> _Factorization:
        feature_map, warp = self._build_feature_map(parameters), self.build_warp(parameters)
        derivatives = feature_map.embed_with_derivatives(self._unit_features)
        grams = map(self.family.compute_gram_with_decay_rate, self._split_parts(derivatives[0]))
        factors, decay_rates = zip(*grams, strict=True)
        matrix = correlation = reduce(Tensor.mul_, factors)
        next_warp = replace(warp, skew=warp.skew + _FINITE_DIFFERENCE_STEP)
        latent, log_jacobian = warp.to_latent(self.targets), self._compute_log_jacobian(warp)
        latent_derivatives = next_warp.to_latent(self.targets).sub_(latent)
        jacobian_change = self._compute_log_jacobian(next_warp) - log_jacobian
        if self.sites is not None:
            latent = latent + self.sites.offsets
            matrix = correlation + (self.sites.variances * math.exp(-2 * parameters[-1])).diag()
        cholesky = compute_cholesky(matrix, math.exp(parameters[-2]))
        _, residual_std, coefficients = estimate_mean_and_std(cholesky, latent)
        std = residual_std if self.sites is None else math.exp(parameters[-1])
        value = -len(latent) * (math.log(std) + (residual_std / std) ** 2 / 2)
        return _Factorization(
            value + log_jacobian - float(cholesky.diagonal().log().sum()),
            std,
            coefficients,
            torch.cholesky_inverse(cholesky).T,  # The transpose is equal, and row-major.
            correlation,
            decay_rates,
            derivatives,
            latent_derivatives.div_(_FINITE_DIFFERENCE_STEP),
            jacobian_change / _FINITE_DIFFERENCE_STEP,
        )

    def _build_feature_map(self, parameters: Array) -> ChebyshevFeatureMap:
        log_amplitude, decay_logit, skew = self.low.new_tensor(parameters[:-3]).view(3, -1)
        return ChebyshevFeatureMap(
            self.degree, self.low, self.high, log_amplitude.exp(), decay_logit.sigmoid(), skew
        )

    def _split_parts(self, embeddings: Tensor) -> list[Tensor]:
        """Return the columns of the designs and of the conditions in `embeddings` (n, k, J)."""
        return [part.flatten(1) for part in embeddings.split(self._part_sizes, 1)]

    def _compute_log_jacobian(self, warp: LogWarp) -> float:
        """Return the mean log slope of the warp between consecutive distinct targets, times n.

        With slopes at the targets themselves, a repeated target would bias the skew toward it.
        Censored runs have a probability, not a density, so n excludes them.
        """
        center_slope = math.tanh(warp.skew) / warp.skew if warp.skew else 1.0
        log_stretches = np.log1p(math.tanh(warp.skew) * self._target_midpoints)
        mean_log_slope = math.log(center_slope) - float(log_stretches.sum()) / len(log_stretches)
        return self._uncensored_count * mean_log_slope

    @cached_property
    def _uncensored_count(self) -> int:
        return len(self.targets) if self.sites is None else int((self.sites.variances == 0).sum())

    @cached_property
    def _part_sizes(self) -> list[int]:
        return [part.shape[1] for part in self.features if part.shape[1]]

    @cached_property
    def _target_midpoints(self) -> Array:
        unique_targets: Array = np.unique(self.linear_warp.to_latent(self.targets).cpu().numpy())
        return (unique_targets[1:] + unique_targets[:-1]) / 2

    @cached_property
    def _unit_features(self) -> Tensor:
        return (torch.cat(self.features, -1) - self.low) / (self.high - self.low)
