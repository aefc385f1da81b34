"""The inputs of an acquisition function for the selection of one run."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.optimization.candidates import build_candidate_designs
from steelyard_engine.optimization.evolution import evolve_pareto_designs
from steelyard_engine.preference import UtilityPosterior
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate import Surrogate

T = TypeVar("T")


class WeightedScenarios(NamedTuple):
    """Conditions (S, r), and weights (S,) that sum to 1."""

    values: Tensor
    weights: Tensor


@dataclass(frozen=True)
class CandidateConfig:
    """The size of the grid of designs × scenarios from which each search starts."""

    scenario_count: int = 24
    space_filling_design_count: int = 256
    recent_design_count: int = 32
    evolved_design_count: int = 96
    evolution_scenario_count: int = 8


@dataclass(frozen=True)
class AcquisitionContext:
    """`surrogate` is conditioned on the pending runs. `seed` is different for each proposed run.

    `known_designs` (k, d) are those of the successful and the pending runs. There is one of the
    `utility_posteriors` per person. With a `risk_level`, people maximize the CVaR of their utility.
    `batch_context` is the context without any pending run. Pending runs leave the predictions as
    they are, so all runs of a batch share its candidate designs.
    """

    surrogate: Surrogate
    known_designs: Tensor
    seed: int
    utility_posteriors: Sequence[UtilityPosterior] = ()
    risk_level: float | None = None
    config: CandidateConfig = field(default_factory=CandidateConfig)
    batch_context: "AcquisitionContext | None" = None

    @property
    def problem(self) -> Problem:
        """The problem of the surrogate."""
        return self.surrogate.problem

    @cached_property
    def scenarios(self) -> WeightedScenarios:
        """Scenarios that follow the distribution of the conditions."""
        return self.sample_scenarios(self.config.scenario_count)

    @cached_property
    def space_filling_scenarios(self) -> WeightedScenarios:
        """Scenarios that are uniform over the ranges of the conditions, weighted by density."""
        conditions, count = self.problem.conditions, self.config.scenario_count
        sample = conditions.sample_space_filling_scenarios(count, self.seed)
        return WeightedScenarios(*(part.to(self.known_designs) for part in sample))

    @cached_property
    def space_filling_designs(self) -> Tensor:
        """Quasi-random designs that satisfy the input constraints."""
        if self.batch_context is not None:
            return self.batch_context.space_filling_designs
        count = self.config.space_filling_design_count
        return build_candidate_designs(self.problem, self.known_designs[:0], self.seed, count)

    @cached_property
    def admissible_designs(self) -> Tensor:
        """The known designs that satisfy the current bounds and input constraints."""
        return self.problem.filter_admissible_inputs(self.known_designs)

    @cached_property
    def candidate_designs(self) -> Tensor:
        """The space-filling designs, then recent known ones, then ones on the predicted fronts."""
        if self.batch_context is not None:
            return self.batch_context.candidate_designs
        evolved_designs = evolve_pareto_designs(
            self.problem,
            self.surrogate.predict_outcomes,
            torch.cat([self.space_filling_designs, self.admissible_designs]),
            self.scenarios.values[: self.config.evolution_scenario_count],
            self.config.evolved_design_count,
            self.seed,
        )
        recent_designs = self.admissible_designs[-self.config.recent_design_count :]
        designs = torch.cat([self.space_filling_designs, recent_designs, evolved_designs])
        return remove_duplicate_rows(designs)

    def get_batch_value(self, key: Hashable, build: "Callable[[AcquisitionContext], T]") -> T:
        """Return `build` of the context without pending runs, which is computed once per `key`."""
        context = self.batch_context or self
        if key not in context._batch_values:
            context._batch_values[key] = build(context)
        return cast(T, context._batch_values[key])

    @cached_property
    def _batch_values(self) -> dict[Hashable, object]:
        return {}

    def condition_on_pending(self, points: Tensor, seed: int) -> "AcquisitionContext":
        """Return the context of the next run, with the further pending `points` (k, d + r)."""
        inputs, conditions = points.tensor_split([self.problem.space.variable_count], -1)
        return replace(
            self,
            surrogate=self.surrogate.condition_on_pending(inputs, conditions),
            known_designs=torch.cat([self.known_designs, inputs]),
            seed=seed,
            batch_context=self.batch_context or self,
        )

    def sample_scenarios(self, scenario_count: int) -> WeightedScenarios:
        """Return up to `scenario_count` scenarios that follow the distribution."""
        sample = self.problem.conditions.sample_scenarios(scenario_count, self.seed)
        return WeightedScenarios(*(part.to(self.known_designs) for part in sample))
