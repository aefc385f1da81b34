"""The `Surrogate` that combines one model per output with a failure model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from steelyard_engine.problem import Problem
from steelyard_engine.surrogate.failure_model import FailureModel
from steelyard_engine.surrogate.features import Features, encode_features
from steelyard_engine.surrogate.protocol import CrossValidation, JointPosterior, Sampler
from steelyard_engine.surrogate.runs import Runs


class OutputModel(Protocol):
    """The posterior of one output. Methods are those of `Surrogate` without the output axis."""

    @property
    def is_noisy(self) -> bool: ...

    def predict_mean(self, grid: Features) -> Tensor: ...

    def predict_moments(self, grid: Features) -> tuple[Tensor, Tensor]: ...

    def predict_noise_variance(self, mean: Tensor) -> Tensor: ...

    def predict_sum_variance(self, grid: Features, weights: Tensor) -> Tensor: ...

    def predict_joint(self, points: Features) -> JointPosterior: ...

    def predict_shifted(self, grid: Features, weights: Tensor, z_scores: Tensor) -> Tensor: ...

    def build_sampler(self, grid: Features) -> Sampler: ...

    def condition_on_pending(self, points: Features) -> "OutputModel": ...

    def predict_leave_one_out(self, train_targets: Tensor) -> Tensor:
        """Return the prediction and 90% bounds (3, n) of each of `train_targets` from the rest."""


@dataclass(frozen=True)
class MultiOutputSurrogate:
    """A `Surrogate` with independent outputs; the protocol documents the methods.

    The `output_models` receive encoded features if `uses_encoded_features`, and otherwise values in
    the user's units. `failure_model` is None unless the inputs explain some failures. Samples are
    drawn in blocks of about `sample_block_size` elements.
    """

    problem: Problem
    runs: Runs
    output_models: tuple[OutputModel, ...]
    failure_model: FailureModel | None
    uses_encoded_features: bool = True
    sample_block_size: int = 2**21

    @property
    def noisy_outputs(self) -> Tensor:
        flags = [model.is_noisy for model in self.output_models]
        return torch.tensor(flags, device=self.runs.outputs.device)

    def predict_mean(self, designs: Tensor, scenarios: Tensor) -> Tensor:
        grid = self._build_features(designs, scenarios)
        return self._stack_outputs([model.predict_mean(grid) for model in self.output_models])

    def predict_moments(self, designs: Tensor, scenarios: Tensor) -> tuple[Tensor, Tensor]:
        grid = self._build_features(designs, scenarios)
        moments = [model.predict_moments(grid) for model in self.output_models]
        means, stds = zip(*moments, strict=True)
        return self._stack_outputs(means), torch.stack(stds, -1)

    def predict_noise_variance(self, mean_outputs: Tensor) -> Tensor:
        pairs = zip(self.output_models, mean_outputs.unbind(-1), strict=True)
        return torch.stack([model.predict_noise_variance(mean) for model, mean in pairs], -1)

    def predict_sum_variance(
        self, designs: Tensor, scenarios: Tensor, weights: Tensor, output_index: int
    ) -> Tensor:
        grid = self._build_features(designs, scenarios)
        return self.output_models[output_index].predict_sum_variance(grid, weights)

    def predict_joint(
        self, inputs: Tensor, conditions: Tensor, output_index: int
    ) -> JointPosterior:
        points = self._build_features(inputs, conditions)
        return self.output_models[output_index].predict_joint(points)

    def predict_shifted_outputs(
        self, designs: Tensor, scenarios: Tensor, weights: Tensor, z_scores: Tensor
    ) -> Tensor:
        grid = self._build_features(designs, scenarios)
        pairs = zip(self.output_models, z_scores.T, strict=True)
        return self._stack_outputs([model.predict_shifted(grid, weights, z) for model, z in pairs])

    def sample_outputs(
        self, designs: Tensor, scenarios: Tensor, sample_count: int, seed: int
    ) -> Iterator[Tensor]:
        grid = self._build_features(designs, scenarios)
        samplers = [model.build_sampler(grid) for model in self.output_models]
        generator = torch.Generator(designs.device).manual_seed(seed)
        sample_size = max(len(designs), len(self.runs)) * len(scenarios) * len(samplers)
        block_size = max(1, self.sample_block_size // sample_size)
        for block in torch.arange(sample_count).split(block_size):
            yield self._stack_outputs([sampler(len(block), generator) for sampler in samplers])

    def predict_success_probability(self, designs: Tensor, scenarios: Tensor) -> Tensor:
        if self.failure_model is None:
            return designs.new_ones(len(designs), len(scenarios))
        grid = encode_features(self.problem, designs, scenarios.to(designs))
        return self.failure_model.predict_success_probability(grid)

    def compute_outcomes(
        self, designs: Tensor, scenarios: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        outcomes, violation = self.problem.compute_outcomes(designs[:, None], scenarios, outputs)
        if self.failure_model is not None:
            grid = encode_features(self.problem, designs, scenarios.to(designs))
            failure_mask = self.failure_model.predict_failure_mask(grid)
            outcomes = outcomes.masked_fill(failure_mask[..., None], torch.nan)
        return outcomes, violation

    def predict_outcomes(self, designs: Tensor, scenarios: Tensor) -> tuple[Tensor, Tensor]:
        return self.compute_outcomes(designs, scenarios, self.predict_mean(designs, scenarios))

    def sample_outcomes(
        self, designs: Tensor, scenarios: Tensor, sample_count: int, seed: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for outputs in self.sample_outputs(designs, scenarios, sample_count, seed):
            yield from zip(*self.compute_outcomes(designs, scenarios, outputs), strict=True)

    def condition_on_pending(self, inputs: Tensor, conditions: Tensor) -> "MultiOutputSurrogate":
        points = self._build_features(inputs, conditions)
        models = tuple(model.condition_on_pending(points) for model in self.output_models)
        return replace(self, output_models=models)

    def cross_validate(self) -> CrossValidation:
        is_observed = self.runs.outputs.isfinite()
        outputs = self.runs.outputs.masked_fill(~is_observed, torch.nan)
        columns = []
        for model, targets, mask in zip(self.output_models, outputs.T, is_observed.T, strict=True):
            columns.append(targets.repeat(3, 1))
            columns[-1][:, mask] = model.predict_leave_one_out(targets[mask])
        predicted, low, high = self._stack_outputs(columns)
        mse = (outputs - predicted).square().nanmean(0)
        variance = (outputs - outputs.nanmean(0)).square().nanmean(0)
        # A constant output has no variance to explain, and is reported as fully explained.
        r_squared = torch.where(variance > 0, 1 - mse / variance, 1)
        return CrossValidation(mse.sqrt(), r_squared, predicted, low, high)

    def _stack_outputs(self, columns: Sequence[Tensor]) -> Tensor:
        """Return the outputs (..., p), clamped to the bounds that the problem declares."""
        outputs = torch.stack(list(columns), -1)
        if not self.problem.output_bounds:
            return outputs
        return outputs.clamp_(*outputs.new_tensor(self.problem.output_bounds).T)

    def _build_features(self, inputs: Tensor, conditions: Tensor) -> Features:
        if self.uses_encoded_features:
            return encode_features(self.problem, inputs, conditions.to(inputs))
        return Features(inputs, conditions.to(inputs))
