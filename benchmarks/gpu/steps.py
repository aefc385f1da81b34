"""The steps that are timed. Each builder does the untimed setup, and returns the timed function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import torch
from botorch.utils.multi_objective import is_non_dominated
from torch import Tensor

from benchmarks.uncertainty import baselines
from benchmarks.uncertainty.problems import REPORTED_SIMULATORS, make_timing_simulator
from steelyard_engine import robustness
from steelyard_engine.acquisition import propose_runs
from steelyard_engine.acquisition.initial_design import sample_space_filling_runs
from steelyard_engine.acquisition.outcome_posterior import OutcomePosterior
from steelyard_engine.acquisition.profile_ehvi import (
    build_conditional_regions,
    compute_profile_ehvi,
)
from steelyard_engine.surrogate import Runs, Surrogate, fit_surrogate

Timed = Callable[[], object]
Builder = Callable[[torch.device], Timed]

SIMULATORS = {"cabin": REPORTED_SIMULATORS["cabin"], "quadratics": make_timing_simulator(3)}
RUN_COUNT = 100
TOP_PERCENT = 5


@cache
def simulate_runs(name: str, device: torch.device, run_count: int = RUN_COUNT) -> Runs:
    simulator = SIMULATORS[name]
    problem, variable_count = simulator.build_problem(0), len(simulator.variables)
    no_runs = torch.zeros(0, variable_count + len(simulator.distributions), dtype=torch.float64)
    points = sample_space_filling_runs(problem, no_runs, run_count)
    runs = simulator.simulate_runs(*points.tensor_split([variable_count], 1))
    return Runs(runs.inputs.to(device), runs.conditions.to(device), runs.outputs.to(device))


@cache
def fit_simulator(name: str, device: torch.device, run_count: int = RUN_COUNT) -> Surrogate:
    problem = SIMULATORS[name].build_problem(0)
    return fit_surrogate(problem, simulate_runs(name, device, run_count))


@dataclass(frozen=True)
class Grid:
    """Sobol designs × scenarios of a simulator with three objectives."""

    simulator_name: str
    design_count: int
    scenario_count: int

    def load_inputs(self, device: torch.device) -> tuple[Surrogate, Tensor, Tensor, Tensor]:
        """Return the surrogate, the designs, the scenarios and their weights."""
        surrogate = fit_simulator(self.simulator_name, device)
        designs = surrogate.problem.space.sample_designs(self.design_count, 1)
        scenarios, weights = surrogate.problem.conditions.sample_scenarios(self.scenario_count, 1)
        return surrogate, designs.to(device), scenarios.to(device), weights.to(device)

    def build_profile_ehvi(self, device: torch.device) -> Timed:
        surrogate, designs, scenarios, _ = self.load_inputs(device)

        def compute_scores() -> Tensor:
            posterior = OutcomePosterior(surrogate, designs, scenarios)
            return compute_profile_ehvi(posterior, build_conditional_regions(posterior))

        return compute_scores

    def build_botorch_profile_ehvi(self, device: torch.device) -> Timed:
        surrogate, designs, scenarios, _ = self.load_inputs(device)
        regions = build_conditional_regions(OutcomePosterior(surrogate, designs, scenarios))
        model = baselines.fit_default_model(surrogate.problem, surrogate.runs)
        features = baselines.encode_grid(surrogate.problem, designs, scenarios)
        return partial(baselines.compute_profile_ehvi, model, features, regions.reference_point)

    def build_analysis(self, device: torch.device) -> Callable[[], robustness.RobustnessAnalysis]:
        surrogate, designs, scenarios, weights = self.load_inputs(device)
        return lambda: robustness.analyze_robustness(
            *surrogate.predict_outcomes(designs, scenarios), weights, surrogate.problem.objectives
        )

    def build_botorch_fronts(self, device: torch.device) -> Timed:
        """BoTorch has no ranks or risk measures of this kind, so it only finds the fronts."""
        surrogate, designs, scenarios, _ = self.load_inputs(device)
        model = baselines.fit_default_model(surrogate.problem, surrogate.runs)
        grid = baselines.encode_grid(surrogate.problem, designs, scenarios)

        @torch.no_grad()
        def find_fronts() -> list[Tensor]:
            groups = (features.unflatten(0, (-1, baselines.GROUP_SIZE)) for features in grid)
            return [is_non_dominated(model.posterior(group).mean.flatten(0, 1)) for group in groups]

        return find_fronts

    def build_posterior_intervals(self, device: torch.device) -> Timed:
        surrogate, designs, scenarios, _ = self.load_inputs(device)
        arguments = (*self._select_top_designs(device), surrogate, designs, scenarios)
        return partial(robustness.compute_posterior_intervals, *arguments, seed=0)

    def build_bootstrap_intervals(self, device: torch.device) -> Timed:
        arguments = self._select_top_designs(device)
        return partial(robustness.compute_bootstrap_intervals, *arguments, seed=0)

    def _select_top_designs(
        self, device: torch.device
    ) -> tuple[robustness.RobustnessAnalysis, Tensor]:
        analysis = self.build_analysis(device)()
        ranking = analysis.rank_designs(robustness.Measure.COVERAGE)
        return analysis, robustness.select_top_percent(ranking, TOP_PERCENT)


def build_fit(run_count: int, device: torch.device) -> Timed:
    problem = SIMULATORS["cabin"].build_problem(0)
    return partial(fit_surrogate, problem, simulate_runs("cabin", device, run_count))


def build_proposal(acquisition: str, run_count: int, device: torch.device) -> Timed:
    surrogate = fit_simulator("cabin", device, run_count)
    arguments = (surrogate.problem, surrogate.runs, surrogate.runs.points[:0], 1)
    return partial(propose_runs, *arguments, acquisition=acquisition, surrogate=surrogate)


SMALL_QUADRATICS, LARGE_QUADRATICS = Grid("quadratics", 512, 64), Grid("quadratics", 4096, 256)
LARGE_CABIN = Grid("cabin", 4096, 256)

STEPS: dict[str, Builder] = {
    "Profile-EHVI, 512 × 64": SMALL_QUADRATICS.build_profile_ehvi,
    "Profile-EHVI, 4,096 × 256": LARGE_QUADRATICS.build_profile_ehvi,
    "Analysis, 128 × 16": Grid("cabin", 128, 16).build_analysis,
    "Analysis, 256 × 64": Grid("cabin", 256, 64).build_analysis,
    "Analysis, 4,096 × 256": LARGE_CABIN.build_analysis,
    "Posterior intervals, 4,096 × 256": LARGE_CABIN.build_posterior_intervals,
    "Bootstrap intervals, 4,096 × 256": LARGE_CABIN.build_bootstrap_intervals,
    **{f"Fit, {count:,} runs": partial(build_fit, count) for count in (100, 1000)},
    **{
        f"Proposal by {name}, {count:,} runs": partial(build_proposal, name, count)
        for name in ("front_variance", "profile_ehvi", "proximity")
        for count in (100, 1000)
    },
}

BOTORCH_STEPS: dict[str, Builder] = {
    "Profile-EHVI, 512 × 64": SMALL_QUADRATICS.build_botorch_profile_ehvi,
    "Analysis, 256 × 64": Grid("cabin", 256, 64).build_botorch_fronts,
}
