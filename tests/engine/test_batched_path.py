"""The batched path of accelerators: against the CPU's path, and for loops over scenarios."""

from collections import Counter
from dataclasses import replace

import moocore
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from benchmarks.uncertainty.problems import REPORTED_SIMULATORS
from steelyard_engine.acquisition import propose_runs
from steelyard_engine.acquisition.hypervolume_improvement import (
    ConditionalRegions,
    NondominatedRegion,
)
from steelyard_engine.acquisition.outcome_posterior import OutcomePosterior
from steelyard_engine.acquisition.profile_ehvi import (
    build_conditional_regions,
    compute_profile_ehvi,
)
from steelyard_engine.numerics import devices
from steelyard_engine.objectives import Goal, Objective, to_signed_outcomes
from steelyard_engine.pareto.dominance import compute_front_mask, compute_pareto_ranks
from steelyard_engine.robustness import (
    analyze_robustness,
    compute_bootstrap_intervals,
    compute_posterior_intervals,
)
from steelyard_engine.surrogate import fit_surrogate

OBJECTIVES = [Objective(Goal.MINIMIZE), Objective(Goal.MAXIMIZE), Objective(Goal.TARGET, 0.4)] * 2
HOST_TRANSFERS = {"cpu", "numpy", "tolist", "item", "nonzero", "__bool__", "__int__", "__float__"}

requires_gpu = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=requires_gpu)])
def run_batched(request, monkeypatch):
    """Returns a function that calls another on the batched path: on CUDA, or forced on the CPU."""

    def run_function(function, *tensors):
        with monkeypatch.context() as patch:
            patch.setattr(devices, "CPU_PROFILE", devices.ACCELERATOR_PROFILE)
            return function(*(tensor.to(request.param) for tensor in tensors))

    return run_function


class OperationCounter(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.counts["transfers" if function.__name__ in HOST_TRANSFERS else "operations"] += 1
        return function(*args, **(kwargs or {}))


def sample_grid(objective_count, decimals=9, design_count=150, scenario_count=7):
    """Return outcomes with failures, and violations with one scenario in which none is feasible."""
    generator = torch.Generator().manual_seed(objective_count)
    shape = (design_count, scenario_count, objective_count + 2)
    values = torch.rand(shape, generator=generator, dtype=torch.float64).round(decimals=decimals)
    outcomes = values[..., 2:].masked_fill(values[..., :1] < 0.03, torch.nan)
    violation = (values[..., 1] - 0.9).clamp(min=0)
    violation[:, 2] = 1
    return outcomes, violation


def simulate_cabin(device):
    simulator = REPORTED_SIMULATORS["cabin"]
    problem = simulator.build_problem(0)
    inputs, (conditions, _) = (
        problem.space.sample_designs(24, 0),
        problem.conditions.sample_scenarios(24, 1),
    )
    return problem, simulator.simulate_runs(inputs.to(device), conditions.to(device))


def assert_fields_close(actual, expected):
    assert_close(
        vars(actual), vars(expected), check_device=False, equal_nan=True, rtol=1e-6, atol=1e-7
    )


@pytest.mark.parametrize("objective_count", [1, 2, 3, 6])
@pytest.mark.parametrize("decimals", [1, 9])
def test_batched_fronts_and_ranks_match_moocore(run_batched, objective_count, decimals):
    outcomes, violation = sample_grid(objective_count, decimals)
    feasible = outcomes.isfinite().all(-1) & (violation == 0)
    ranks = run_batched(compute_pareto_ranks, outcomes, feasible).cpu()
    for scenario in (0, 1, 6):
        mask = feasible[:, scenario]
        expected = moocore.pareto_rank(outcomes[mask, scenario].numpy(), maximise=True)
        assert ranks[mask, scenario].tolist() == expected.tolist()
    assert torch.equal(ranks, compute_pareto_ranks(outcomes, feasible))
    assert torch.equal(run_batched(compute_front_mask, outcomes, feasible).cpu(), ranks == 0)


@pytest.mark.parametrize("objective_count", [2, 3, 6])
def test_batched_analysis_matches_cpu_path(run_batched, objective_count):
    def analyze_grid(outcomes, violation, weights):
        analysis = analyze_robustness(outcomes, violation, weights, OBJECTIVES[:objective_count])
        ranking, _ = analysis.rank_by_utility(outcomes[:, 0, 0].nan_to_num(0))
        return analysis, compute_bootstrap_intervals(analysis, ranking[:9], seed=0)

    arguments = (*sample_grid(objective_count), torch.arange(1.0, 8).double())
    analysis, intervals = run_batched(analyze_grid, *arguments)
    expected_analysis, expected_intervals = analyze_grid(*arguments)
    assert_fields_close(analysis.measures, expected_analysis.measures)
    assert_fields_close(intervals.low, expected_intervals.low)
    assert_fields_close(intervals.high, expected_intervals.high)


@pytest.mark.parametrize("objective_count", [1, 2, 3, 4, 6])
@pytest.mark.parametrize(("decimals", "scale"), [(1, 1.0), (9, 1e-12), (9, 1e15)])
def test_padded_float32_ehvi_matches_float64_in_each_scenario(
    run_batched, objective_count, decimals, scale
):
    objectives = [
        replace(item, target=scale * (1e4 + item.target)) for item in OBJECTIVES[:objective_count]
    ]
    outcomes, violation = sample_grid(objective_count, decimals, design_count=40)
    mean, std = scale * (1e4 + outcomes), scale * 0.05 * outcomes.flip(0).nan_to_num(0)
    points = to_signed_outcomes(mean, objectives).masked_fill(violation[..., None] > 0, torch.nan)
    reference_point = points.nan_to_num(torch.inf).amin((0, 1)) - 0.1 * scale

    def compute_ehvi(reference_point, points, mean, std):
        regions = ConditionalRegions.from_points(objectives, reference_point, points)
        return regions.compute_ehvi(mean, std)

    regions = [
        NondominatedRegion.from_points(objectives, reference_point, part)
        for part in points.unbind(1)
    ]
    expected = torch.stack(
        list(map(NondominatedRegion.compute_ehvi, regions, mean.unbind(1), std.unbind(1))), 1
    )
    actual = run_batched(compute_ehvi, reference_point, points, mean, std).cpu()
    assert (expected.amax(0) > 0).all()
    assert_close(actual, expected, rtol=1e-4, atol=3e-7 * scale**objective_count)


@pytest.mark.parametrize("objective_count", [1, 2, 3, 4, 6])
def test_ehvi_without_any_front_is_the_volume_above_the_reference_point(objective_count):
    mean = torch.rand(5, 2, objective_count, dtype=torch.float64)
    objectives, origin = [Objective(Goal.MAXIMIZE)] * objective_count, torch.zeros_like(mean[0, 0])
    regions = ConditionalRegions.from_points(objectives, origin, mean * torch.nan)
    assert_close(regions.compute_ehvi(mean, 0 * mean), mean.prod(-1), rtol=1e-5, atol=0)
    assert regions.compute_ehvi(mean[:0], mean[:0]).shape == (0, 2)


def test_operations_and_transfers_do_not_grow_with_the_scenario_count(run_batched):
    def count_operations(designs, scenarios):
        surrogate = fit_surrogate(*simulate_cabin(designs.device))
        weights = torch.ones_like(scenarios[:, 0])
        counts = []
        # Repeating the scenarios keeps the number of fronts, each of which takes one pass.
        for repeat_count in (1, 1, 8):
            grid = (designs, scenarios.repeat(repeat_count, 1))
            posterior = OutcomePosterior(surrogate, *grid)
            # The posterior variance is computed in blocks that fit the cache.
            assert posterior.std.isfinite().all()
            with OperationCounter() as counter:
                compute_profile_ehvi(posterior, build_conditional_regions(posterior))
                analysis = analyze_robustness(
                    *surrogate.predict_outcomes(*grid),
                    weights.repeat(repeat_count),
                    surrogate.problem.objectives,
                )
                indices = torch.arange(4, device=designs.device)
                compute_bootstrap_intervals(analysis, indices, seed=0)
            with OperationCounter() as sampling_counter:
                compute_posterior_intervals(analysis, indices, surrogate, *grid, seed=0)
            counts.append((counter.counts, sampling_counter.counts))
        return counts[1:]

    problem, _ = simulate_cabin("cpu")
    grid = (problem.space.sample_designs(64, 1), problem.conditions.sample_scenarios(8, 2)[0])
    (few, few_sampled), (many, many_sampled) = run_batched(count_operations, *grid)
    assert many == few
    assert 0 < few["transfers"] < 100
    # More posterior samples can have one or two more fronts, but a loop would add 56 transfers.
    assert many_sampled["transfers"] <= few_sampled["transfers"] + 4
    assert many_sampled["operations"] <= few_sampled["operations"] + 50


def test_small_jobs_stay_on_the_cpu():
    accelerator = torch.device("cuda")
    assert devices.select_device(accelerator, 128 * 16 * 3).type == "cpu"
    assert devices.select_device(accelerator, 4096 * 256 * 3) == accelerator


@requires_gpu[0]
@requires_gpu[1]
class TestSurrogateOnCuda:
    def test_profile_ehvi_and_posterior_intervals_match_cpu(self):
        results = []
        for device in ("cpu", "cuda"):
            problem, runs = simulate_cabin(device)
            surrogate = fit_surrogate(problem, runs)
            scenarios, weights = problem.conditions.sample_scenarios(16, 2)
            grid = (problem.space.sample_designs(200, 1).to(device), scenarios.to(device))
            posterior = OutcomePosterior(surrogate, *grid)
            scores = compute_profile_ehvi(posterior, build_conditional_regions(posterior))
            analysis = analyze_robustness(*posterior.prediction, weights, problem.objectives)
            indices = torch.arange(20, device=device)
            intervals = compute_posterior_intervals(analysis, indices, surrogate, *grid, 0, 200)
            assert scores.device.type == intervals.low.cvar.device.type == device
            results.append((scores.cpu(), (intervals.high.cvar - intervals.low.cvar).mean(0).cpu()))
        (cpu_scores, cpu_widths), (cuda_scores, cuda_widths) = results
        assert_close(cuda_scores, cpu_scores, rtol=0, atol=0.01 * float(cpu_scores.max()))
        # The devices draw different random numbers.
        assert_close(cuda_widths, cpu_widths, rtol=0.25, atol=0)

    @pytest.mark.parametrize("name", ["mean_ehvi", "profile_ehvi", "front_variance", "proximity"])
    def test_proposals_are_new_admissible_and_reproducible(self, name):
        problem, runs = simulate_cabin("cuda")
        first, second = (
            propose_runs(problem, runs, runs.points[:0], 2, acquisition=name)[0] for _ in range(2)
        )
        assert first.is_cuda
        assert len(first) == 2
        assert problem.is_admissible(first).all()
        assert torch.equal(first, second)
