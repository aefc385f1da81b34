"""Requests to a fast simulator that may fail sporadically, or return noisy outputs."""

from collections.abc import Generator
from typing import TypeAlias, TypeVar

import torch
from torch import Tensor

from steelyard_engine.search.budget import Budget
from steelyard_engine.search.config import SimulationConfig

T = TypeVar("T")

Simulation: TypeAlias = Generator[Tensor, Tensor, T]
"""Yields points (n, d + r), receives their outputs (n, p), NaN where failed, and returns a T."""


class BudgetedSimulator(Budget):
    """The mutable state of one computation's requests. Its budget counts simulated rows."""

    def __init__(self, output_count: int, budget: int | None, config: SimulationConfig) -> None:
        super().__init__(budget if output_count else None)
        self.output_count = output_count
        self.config = config
        self.is_noisy = False
        self._futile_retry_count = 0
        self._has_sporadic_failures = False

    def simulate_grid(self, inputs: Tensor, scenarios: Tensor) -> Simulation[Tensor]:
        """Return the outputs (N, S, p). Rows beyond the budget are NaN, as failed ones are."""
        shape = (len(inputs), len(scenarios), self.output_count)
        if 0 in shape:
            return inputs.new_zeros(shape)
        points = torch.cat(
            [inputs.repeat_interleave(len(scenarios), 0), scenarios.repeat(len(inputs), 1)], 1
        )
        outputs = yield from self._request_outputs(points)
        yield from self._retry_failures(points, outputs)
        return outputs.view(shape)

    def detect_noise(self, inputs: Tensor, scenario: Tensor) -> Simulation[None]:
        """Simulate `inputs` (n, d) twice in `scenario` (r,), and set `is_noisy` if they differ."""
        outputs = yield from self.simulate_grid(inputs, scenario.expand(2, -1))
        outputs = outputs[outputs.isfinite().flatten(1).all(1)]
        if not outputs.numel():
            return
        magnitudes, spreads = outputs.abs().amax(1), outputs.flatten(0, 1).std(0)
        # Thread scheduling changes the last digits of a deterministic simulator's sums.
        rounding_errors = 1e-9 * magnitudes.amax(0)
        thresholds = self.config.noise_threshold * magnitudes.minimum(spreads) + rounding_errors
        self.is_noisy |= bool(((outputs[:, 0] - outputs[:, 1]).abs() > thresholds).any())

    def _retry_failures(self, points: Tensor, outputs: Tensor) -> Simulation[None]:
        """Replace failed `outputs` in place, as long as retries show that failures are sporadic."""
        sample_size = self.config.retry_sample_size
        for _ in range(self.config.max_retries):
            rows = (~outputs.isfinite().all(1)).nonzero()[:, 0]
            if not self._has_sporadic_failures:
                if self._futile_retry_count >= 2 * sample_size:
                    return
                rows = rows[:: 1 + len(rows) // (sample_size + 1)]
            if not len(rows):
                return
            outputs[rows] = yield from self._request_outputs(points[rows])
            if outputs[rows].isfinite().all(1).any():
                self._has_sporadic_failures = True
            elif not self._has_sporadic_failures or len(rows) >= sample_size:
                self._futile_retry_count += len(rows)
                return

    def _request_outputs(self, points: Tensor) -> Simulation[Tensor]:
        outputs = points.new_full((len(points), self.output_count), torch.nan)
        if row_count := int(min(len(points), self.remaining_budget)):
            self.remaining_budget -= row_count
            outputs[:row_count] = yield points[:row_count]
        return outputs
