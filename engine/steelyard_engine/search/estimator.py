"""Estimates of designs over scenarios and replicates, from formulas or a fast simulator."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
from scipy import stats
from torch import Tensor

from steelyard_engine.designs import Designs
from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.optimization.candidates import sample_feasible_designs
from steelyard_engine.optimization.rounding import round_inputs
from steelyard_engine.problem import Problem
from steelyard_engine.risk.chance_constraints import (
    compute_chance_violation,
    compute_scenario_violation,
)
from steelyard_engine.risk.measures import compute_weighted_mean
from steelyard_engine.risk.verification import ChanceConstraintTest, needs_verification
from steelyard_engine.search.config import DEFAULT_ESTIMATION_CONFIG, EstimationConfig
from steelyard_engine.search.simulation import BudgetedSimulator, Simulation

Summarizer = Callable[[Tensor, Tensor, Tensor | None], Designs]
"""Maps inputs (N, d), mean outputs (N, S, p) and intervals (N, m, 2) or None to one row for each
design, whose outcomes start with the objectives' means."""

_NOISE_STREAM_ID = 2**31 + 1
# Bounds the memory of a verification, in designs × scenarios.
_VERIFICATION_BLOCK_SIZE = 2**18


class DesignEstimator:
    """The mutable state of one search over `scenarios` (S, r) with `weights` (S,).

    `budget` counts simulator rows. While searching, a design is feasible if it nearly meets the
    chance constraint on `scenarios`, and meets the constraints in all `critical_scenarios`.
    """

    def __init__(
        self,
        problem: Problem,
        scenarios: Tensor,
        weights: Tensor,
        output_count: int,
        summarize: Summarizer,
        budget: int | None = None,
        config: EstimationConfig = DEFAULT_ESTIMATION_CONFIG,
    ) -> None:
        self.problem, self.scenarios, self.weights = problem, scenarios, weights
        self.config, self._summarize = config, summarize
        self.simulator = BudgetedSimulator(output_count, budget, config.simulation)
        self.critical_scenarios = scenarios[:0]
        self.needs_verification = needs_verification(problem, len(scenarios))
        self._needs_noise_detection = output_count > 0

    @property
    def is_noisy(self) -> bool:
        """Whether replicates of the simulator have differed."""
        return self.simulator.is_noisy

    @property
    def supports_improvement(self) -> bool:
        """Whether an incremental search can estimate and verify its designs in a query's time."""
        if self.is_noisy or not self.needs_verification:
            return not self.is_noisy
        fraction = self.config.reliability.incremental_row_fraction
        return self.count_verifiable_designs(fraction) >= self.config.reliability.probe_design_count

    @property
    def scenario_count(self) -> int:
        """The number of scenarios in which each design is simulated, critical ones included."""
        return len(self.scenarios) + len(self.critical_scenarios)

    @cached_property
    def chance_test(self) -> ChanceConstraintTest:
        """The test that verifies designs, with as many scenarios as the budget affords."""
        row_count = min(self._verification_row_count, self.simulator.remaining_budget / 2)
        design_count = self.config.reliability.verified_design_count
        return ChanceConstraintTest.from_problem(self.problem, row_count / design_count)

    def count_verifiable_designs(self, row_fraction: float = 1.0) -> int:
        """Return the designs that `row_fraction` of a verification can test within the budget."""
        rows = min(row_fraction * self._verification_row_count, self.simulator.remaining_budget)
        return int(rows // len(self.chance_test.scenarios))

    def simulate_grid(self, inputs: Tensor, scenarios: Tensor) -> Simulation[Tensor]:
        """Return the outputs (N, S, p), after sporadic failures are retried."""
        return self.simulator.simulate_grid(inputs, scenarios)

    def detect_noise(self) -> Simulation[None]:
        """Replicate a few space-filling designs, unless that has been done."""
        if not self._needs_noise_detection:
            return
        self._needs_noise_detection = False
        size, budget = self.config.simulation.noise_sample_size, self.simulator.remaining_budget
        count = min(size, budget / (4 * size))
        # A budget that covers a finite space must still do so afterwards.
        enumeration_cost = self.problem.space.cardinality * len(self.scenarios)
        if enumeration_cost <= budget < math.inf:
            count = min(count, (budget - enumeration_cost) / 2)
        if count := int(count):
            rng = create_rng(self.problem.seed, _NOISE_STREAM_ID)
            inputs = round_inputs(self.problem, sample_feasible_designs(self.problem, count, rng))
            yield from self.simulator.detect_noise(inputs, self.scenarios[0])

    def estimate_designs(self, inputs: Tensor) -> Simulation[Designs]:
        """Return the summaries of `inputs` (N, d), replicated if the simulator is noisy."""
        if len(inputs):
            yield from self.detect_noise()
        config = self.config.replication
        row_count = min(config.stage_row_count, self.simulator.remaining_budget / 8)
        replicate_count = self.count_replicates(row_count, len(inputs))
        return (yield from self.replicate_designs(inputs, replicate_count, config.final_z_score))

    def count_replicates(self, row_count: float, design_count: int) -> int:
        """Return the replicates that divide about `row_count` rows among the designs."""
        if not self.is_noisy:
            return 1
        return max(2, int(row_count // (max(1, design_count) * self.scenario_count)))

    def replicate_designs(
        self, inputs: Tensor, replicate_count: int = 1, z_score: float = 0.0, rival_count: int = 1
    ) -> Simulation[Designs]:
        """Return summaries of the mean outputs of `replicate_count` fresh simulations.

        The constraints must also hold about `z_score` standard errors away from those means. The
        intervals hold simultaneously for `rival_count` designs.
        """
        scenarios, base_count = (
            torch.cat([self.scenarios, self.critical_scenarios]),
            len(self.weights),
        )
        batch_count = min(replicate_count, self.config.replication.batch_count)
        batch_size = replicate_count // batch_count
        replicates = yield from self.simulate_grid(
            inputs, scenarios.repeat(batch_count * batch_size, 1)
        )
        shape = (batch_count, batch_size, len(scenarios))
        batch_means = replicates.unflatten(1, shape).nanmean(2).transpose(0, 1)
        outputs = batch_means.nanmean(0)
        outcomes, violation = self._compute_outcomes(inputs, scenarios, outputs)
        intervals = None
        if batch_count > 1:
            # Each deviation has the variance of the mean, and keeps the outputs' correlations.
            deviations = (batch_means - outputs).nan_to_num(0) / math.sqrt(batch_count - 1)
            intervals = self._compute_intervals(inputs, outputs, outcomes, deviations, rival_count)
            deviations *= z_score / stats.norm.isf(0.5 / (batch_count + 1))
            shifted_outputs = outputs + torch.cat([deviations, -deviations])
            violation = self._compute_outcomes(inputs, scenarios, shifted_outputs)[1].amax(0)

        summaries = self._summarize(inputs, outputs[:, :base_count], intervals)
        required_probability = self.problem.constraint_probability
        if self.needs_verification:
            # So few scenarios err on both sides, and verification corrects only optimism.
            required_probability -= 1 / base_count
        total = compute_chance_violation(
            violation[:, :base_count], self.weights, required_probability
        )
        total += violation[:, base_count:].sum(1) / base_count
        return replace(summaries, violation=total.masked_fill(summaries.failed, torch.nan))

    def simulate_test_scenarios(self, inputs: Tensor) -> Simulation[Tensor]:
        """Return the violation (N, M) of `inputs` (N, d) in the scenarios of `chance_test`."""
        scenarios, violations = self.chance_test.scenarios, []
        for block in inputs.split(max(1, _VERIFICATION_BLOCK_SIZE // len(scenarios))):
            outputs = yield from self.simulate_grid(block, scenarios)
            violations.append(self._compute_outcomes(block, scenarios, outputs)[1])
        return torch.cat(violations)

    def add_critical_scenarios(self, test_violation: Tensor, failure_fraction: float) -> None:
        """Exclude designs like those with `test_violation` (N, M) from the rest of the search."""
        scenarios = self.chance_test.find_critical_scenarios(test_violation, failure_fraction)
        self.critical_scenarios = torch.cat([self.critical_scenarios, scenarios])

    @property
    def _verification_row_count(self) -> int:
        config = self.config.reliability
        has_simulator = self.simulator.output_count > 0
        return config.simulator_row_count if has_simulator else config.formula_row_count

    def _compute_outcomes(
        self, inputs: Tensor, scenarios: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return outcomes (..., N, S, m), and the violation (..., N, S), which is 1 on failure."""
        outcomes, violation = self.problem.compute_outcomes(inputs[:, None], scenarios, outputs)
        violation = violation.masked_fill(outputs.isnan().any(-1), torch.nan)
        return outcomes, compute_scenario_violation(outcomes, violation)

    def _compute_intervals(
        self,
        inputs: Tensor,
        outputs: Tensor,
        outcomes: Tensor,
        deviations: Tensor,
        rival_count: int,
    ) -> Tensor:
        """Return the t intervals (N, m, 2) of the mean outcomes, by the method of batch means."""
        batch_count, base = len(deviations), slice(len(self.weights))
        shifted, _ = self._compute_outcomes(
            inputs, self.scenarios, (outputs + deviations)[:, :, base]
        )
        means = compute_weighted_mean(outcomes[:, base], self.weights)
        shifted_means = compute_weighted_mean(shifted.flatten(0, 1), self.weights)
        errors = shifted_means.unflatten(0, (batch_count, len(inputs))) - means
        confidence = self.config.replication.confidence ** (1 / max(1, rival_count))
        quantile = stats.t.ppf((1 + confidence) / 2, batch_count - 1)
        half_widths = float(quantile) * errors.square().nanmean(0).sqrt()
        return torch.stack([means - half_widths, means + half_widths], -1)
