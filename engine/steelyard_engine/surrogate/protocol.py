"""The interface through which acquisition functions and analyses use a surrogate."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from steelyard_engine.problem import Problem
from steelyard_engine.surrogate.runs import Runs

Sampler = Callable[[int, torch.Generator], Tensor]
"""Maps a sample count K and a generator to joint samples (K, N, S) of one output."""


def draw_normals(shape: Sequence[int], generator: torch.Generator) -> Tensor:
    """Return standard normals on the generator's device, in float32, which is four times faster."""
    return torch.randn(shape, generator=generator, device=generator.device, dtype=torch.float32)


class CrossValidation(NamedTuple):
    """The leave-one-out RMSE (p,) in the user's units, and R² (p,), of each output.

    `predicted` (n, p) holds each run's prediction from all the others. `low` and `high` bound the
    central 90% interval of its simulated value. All three are NaN where an output is missing.
    """

    rmse: Tensor
    r_squared: Tensor
    predicted: Tensor
    low: Tensor
    high: Tensor


class JointPosterior(NamedTuple):
    """The joint posterior of one output at T points, linearized by the delta method.

    The output is `mean` (..., T) plus `slopes` (..., T) times a zero-mean normal vector with
    `latent_covariance` (..., T, T). An observation adds `latent_noise_variance` to that vector's
    variance. The slopes are 1 for a model that is Gaussian in the user's units.
    """

    mean: Tensor
    slopes: Tensor
    latent_covariance: Tensor
    latent_noise_variance: float


@runtime_checkable
class Surrogate(Protocol):
    """An immutable posterior over the p outputs of a simulator, in the user's units.

    Methods that take `designs` (N, d) and `scenarios` (S, r) evaluate all N × S pairs. Methods that
    take `inputs` and `conditions` pair them row by row. Outputs are treated as independent.
    """

    @property
    def problem(self) -> Problem:
        """The problem whose simulator is modeled."""

    @property
    def runs(self) -> Runs:
        """The runs on which the surrogate was fitted: those that have at least one output."""

    @property
    def noisy_outputs(self) -> Tensor:
        """The mask (p,) of the outputs that differ between repeated runs."""

    def predict_mean(self, designs: Tensor, scenarios: Tensor) -> Tensor:
        """Return the predicted outputs (N, S, p)."""

    def predict_moments(self, designs: Tensor, scenarios: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predicted outputs and their posterior std (N, S, p), without noise."""

    def predict_noise_variance(self, mean_outputs: Tensor) -> Tensor:
        """Return the variance (..., p) of an observation about `mean_outputs` (..., p)."""

    def predict_sum_variance(
        self, designs: Tensor, scenarios: Tensor, weights: Tensor, output_index: int
    ) -> Tensor:
        """Return the variance (N,) of one output's sum over scenarios with `weights` (N, S)."""

    def predict_joint(
        self, inputs: Tensor, conditions: Tensor, output_index: int
    ) -> JointPosterior:
        """Return one output's posterior at `inputs` (..., T, d) and `conditions` (..., T, r).

        The result is differentiable in both.
        """

    def predict_shifted_outputs(
        self, designs: Tensor, scenarios: Tensor, weights: Tensor, z_scores: Tensor
    ) -> Tensor:
        """Return outputs (K, N, S, p) that deviate from the mean equally in all scenarios.

        The deviation is `z_scores` (K, p) posterior standard deviations of the design's average
        over the scenarios with `weights` (S,), on the model's latent scale.
        """

    def sample_outputs(
        self, designs: Tensor, scenarios: Tensor, sample_count: int, seed: int
    ) -> Iterator[Tensor]:
        """Yield `sample_count` joint samples of the outputs, in blocks (K, N, S, p)."""

    def predict_success_probability(self, designs: Tensor, scenarios: Tensor) -> Tensor:
        """Return the probability (N, S) that a run succeeds; 0 in the failure region."""

    def compute_outcomes(
        self, designs: Tensor, scenarios: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the outcomes (..., N, S, m) and violation (..., N, S) of `outputs` (..., N, S, p).

        The outcomes are NaN in the failure region.
        """

    def predict_outcomes(self, designs: Tensor, scenarios: Tensor) -> tuple[Tensor, Tensor]:
        """Return `compute_outcomes` of the predicted outputs."""

    def sample_outcomes(
        self, designs: Tensor, scenarios: Tensor, sample_count: int, seed: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the outcomes (N, S, m) and violation (N, S) of each of `sample_count` samples."""

    def condition_on_pending(self, inputs: Tensor, conditions: Tensor) -> "Surrogate":
        """Return the surrogate conditioned on its own mean at these points (Kriging believer)."""

    def cross_validate(self) -> CrossValidation:
        """Return the leave-one-out predictions, with the hyperparameters held fixed."""
