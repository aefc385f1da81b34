import math

import pytest
import torch
from scipy import stats

from steelyard_engine.distributions import Categorical, ConditionDistribution, Normal
from steelyard_engine.preference import Answer
from steelyard_engine.risk.measures import compute_weighted_mean
from steelyard_engine.risk.verification import verify_chance_constraint
from steelyard_engine.search import (
    DesignEstimator,
    Designs,
    Problem,
    drive,
    explore_reliably,
    improve_reliably,
)
from steelyard_engine.space import Space, Variable
from tests.engine.search.simulator import MINIMIZE

UNIT_LINE, UNIT_SQUARE = Space((Variable(0, 1),)), Space((Variable(0, 1),) * 2)


class CountingSimulator:
    """Summaries hold the mean objectives, then the lower and upper ends of their intervals."""

    def __init__(self, problem, simulate=None, output_count=0, budget=None):
        self.problem, self.simulate, self.row_count = problem, simulate, 0
        self.output_count, self.budget = output_count, budget
        scenario_count = 16 if output_count else 64
        self.scenarios, self.weights = problem.conditions.sample_scenarios(scenario_count, 0)

    def __call__(self, points):
        self.row_count += len(points)
        return self.simulate(points)

    def summarize_outputs(self, inputs, outputs, intervals):
        outcomes, _ = self.problem.compute_outcomes(inputs[:, None], self.scenarios, outputs)
        means = compute_weighted_mean(outcomes, self.weights)
        lows, highs = (means, means) if intervals is None else intervals.unbind(-1)
        return Designs(inputs, torch.cat([means, lows, highs], 1), torch.zeros_like(means[:, 0]))

    def create_estimator(self):
        arguments = (self.scenarios, self.weights, self.output_count, self.summarize_outputs)
        return DesignEstimator(self.problem, *arguments, self.budget)

    def run_initial_search(self):
        self.estimator = self.create_estimator()
        return drive(explore_reliably(self.estimator), self)


def make_load_simulator(probability, has_simulator, seed=0, budget=None):
    """A design of size x carries a load of 8x, and the load is N(3, 1)."""

    def compute_outcomes(inputs, conditions, outputs):
        load = outputs[..., 0] if has_simulator else conditions[..., 0]
        return inputs, (load - 8 * inputs[..., 0]).clamp(min=0)

    problem = Problem(
        UNIT_LINE,
        (MINIMIZE,),
        seed,
        conditions=ConditionDistribution((Normal(3, 1),)),
        outcome_function=compute_outcomes,
        constraint_probability=probability,
    )
    return CountingSimulator(problem, lambda points: points[:, 1:], int(has_simulator), budget)


def add_noise(values, std, generator):
    return values + std * torch.randn(values.shape, generator=generator, dtype=values.dtype)


@pytest.mark.parametrize(
    ("probability", "has_simulator", "min_risk_fraction"),
    [
        (0.5, False, 0.7),
        (0.95, False, 0.7),
        (0.999, False, 0.5),
        (0.95, True, 0.5),
        (0.999, True, 0),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_best_design_meets_the_probability_narrowly(
    probability, has_simulator, min_risk_fraction, seed
):
    best = make_load_simulator(probability, has_simulator, seed).run_initial_search()
    assert best.feasible.all()
    risk = stats.norm.sf(8 * best.inputs.item() - 3)
    assert min_risk_fraction < risk / (1 - probability) <= 1


@pytest.mark.parametrize("budget", [640, 5000])
def test_verification_stays_within_the_budget(budget):
    simulator = make_load_simulator(0.95, has_simulator=True, budget=budget)
    best = simulator.run_initial_search()
    assert simulator.row_count <= budget
    assert best.feasible.all()
    assert stats.norm.sf(8 * best.inputs.item() - 3) <= 0.05


def test_front_and_later_designs_meet_the_probability_under_three_loads():
    def compute_outcomes(inputs, conditions, _):
        """The designs share out two loads, whose sum with a third must not exceed the capacity."""
        share, capacity = inputs[..., 0], 10 * inputs[..., 1]
        load = (conditions * torch.stack([share, 1 - share, share * 0 + 0.5], -1)).sum(-1)
        return inputs, (load - capacity).clamp(min=0)

    def compute_risks(inputs):
        share, capacity = inputs[:, 0], 10 * inputs[:, 1]
        std = (share**2 + (2 * (1 - share)) ** 2 + 0.25).sqrt()
        return torch.from_numpy(stats.norm.sf(capacity / std))

    conditions = ConditionDistribution((Normal(0, 1), Normal(0, 2), Normal(0, 1)))
    problem = Problem(
        UNIT_SQUARE,
        (MINIMIZE, MINIMIZE),
        conditions=conditions,
        outcome_function=compute_outcomes,
        constraint_probability=0.99,
    )
    simulator = CountingSimulator(problem)
    front = simulator.run_initial_search()
    assert front.inputs[:, 0].min() < 0.02 < 0.6 < front.inputs[:, 0].max()
    assert compute_risks(front.inputs).max() <= 0.01
    assert compute_risks(front.inputs).median() > 0.005

    answers = [Answer(problem.features(front[[0, 1]]), 0)]
    search = improve_reliably(simulator.create_estimator(), front, front[:0], answers)
    step = drive(search, simulator)
    assert (compute_risks(step.found.inputs) <= 0.01).all()
    assert (front + step.found)[[step.pair.first, step.pair.second]].feasible.all()


def test_unattainable_probability_leaves_only_infeasible_designs():
    simulator = make_load_simulator(0.999, has_simulator=False)
    space = Space((Variable(0, 0.72),))  # The risk is 0.003 at best.
    simulator.problem = Problem(**vars(simulator.problem) | {"space": space})
    archive = simulator.run_initial_search()
    assert len(archive) > 0
    assert not archive.feasible.any()


def test_verification_is_exact_for_enumerable_conditions():
    conditions = ConditionDistribution((Categorical((1,) * 100, tuple(range(1, 101))),))
    problem = Problem(UNIT_LINE, (MINIMIZE,), conditions=conditions, constraint_probability=0.97)

    def evaluate_grid(inputs, scenarios):
        violation = (scenarios.T - 100 * inputs).clamp(min=0)
        return violation[..., None], violation

    inputs = torch.tensor([[0.965], [0.975]], dtype=torch.float64)
    assert (verify_chance_constraint(problem, evaluate_grid, inputs) == 0).tolist() == [False, True]


@pytest.mark.parametrize("budget", [None, 3000])
def test_noisy_optimum_has_unbiased_mean_and_valid_interval(budget):
    covered_count = 0
    for seed in range(6):
        generator = torch.Generator().manual_seed(seed)
        simulator = CountingSimulator(
            Problem(UNIT_LINE, (MINIMIZE,), seed),
            lambda x, generator=generator: add_noise(2 + (x - 0.4) ** 2, 0.25, generator),
            output_count=1,
            budget=budget,
        )
        best = simulator.run_initial_search()
        mean, low, high = best.outcomes[0].tolist()
        expected = 2 + (best.inputs.item() - 0.4) ** 2
        assert not simulator.estimator.supports_improvement
        assert simulator.row_count <= (budget or math.inf)
        assert expected < (2.08 if budget else 2.02)
        assert abs(mean - expected) < 0.04
        assert 0 < high - low < 0.06
        covered_count += low <= expected <= high
    assert covered_count >= 4


def test_noisy_front_meets_a_constraint_on_the_true_mean():
    def compute_outcomes(inputs, _, outputs):
        return torch.cat([inputs[..., :1], outputs], -1), (outputs[..., 0] - 20).clamp(min=0)

    def compute_energy(inputs):
        return 50 * (1 - inputs[:, :1]) ** 2 + 30 * (inputs[:, 1:] - 0.5) ** 2

    generator = torch.Generator().manual_seed(0)
    problem = Problem(UNIT_SQUARE, (MINIMIZE, MINIMIZE), outcome_function=compute_outcomes)
    simulator = CountingSimulator(problem, lambda x: add_noise(compute_energy(x), 5, generator), 1)
    front = simulator.run_initial_search()
    energy = compute_energy(front.inputs)[:, 0]
    assert len(front) > 20
    assert 15 < energy.max() <= 20
    assert (
        (front.outcomes[:, 3] <= energy) & (energy <= front.outcomes[:, 5])
    ).double().mean() > 0.8
    assert torch.equal(front.outcomes[:, 2], front.outcomes[:, 4])


def test_intervals_cover_the_designs_that_a_utility_selects_from_a_noisy_front():
    def compute_outcomes(inputs, _, outputs):
        return torch.cat([inputs, outputs], -1), outputs[..., 0] * 0

    generator, is_covered = torch.Generator().manual_seed(0), []
    for seed in range(36):
        problem = Problem(UNIT_LINE, (MINIMIZE,) * 2, seed, outcome_function=compute_outcomes)
        simulator = CountingSimulator(
            problem, lambda x: add_noise((x - 0.6) ** 2, 0.2, generator), 1
        )
        front = simulator.run_initial_search()
        for slope in (0.1, 0.35, 0.6, 0.85, 1.1):
            best = front[int((slope * front.outcomes[:, 0] + front.outcomes[:, 1]).argmin())]
            is_covered.append(best.outcomes[3] <= (best.inputs[0] - 0.6) ** 2 <= best.outcomes[5])
    assert sum(is_covered) >= 0.82 * len(is_covered)


def test_noise_near_the_optimum_alone_is_detected():
    generator = torch.Generator().manual_seed(0)
    simulator = CountingSimulator(
        Problem(UNIT_LINE, (MINIMIZE,)), lambda x: add_noise(1 + x, 0.1 * (x < 0.01), generator), 1
    )
    assert simulator.run_initial_search().outcomes[0, 0] == pytest.approx(1, abs=0.015)


def test_sporadic_failures_lose_no_design_and_deterministic_ones_are_not_repeated():
    generator = torch.Generator().manual_seed(0)

    def simulate_front(inputs):
        return torch.cat([inputs, 1000 - inputs], 1).masked_fill(inputs > 500, math.nan)

    def simulate_unreliably(inputs):
        has_crashed = torch.rand(len(inputs), 1, generator=generator) < 0.1
        return simulate_front(inputs).masked_fill(has_crashed, math.nan)

    problem = Problem(Space((Variable(1, 1000, step=1),)), (MINIMIZE, MINIMIZE))
    assert len(CountingSimulator(problem, simulate_unreliably, 2).run_initial_search()) == 500
    reliable = CountingSimulator(problem, simulate_front, 2)
    assert len(reliable.run_initial_search()) == 500
    assert reliable.row_count < 1100
    assert reliable.estimator.supports_improvement


@pytest.mark.parametrize(("budget", "expected_count"), [(1, 1), (100, 100), (103, 100)])
def test_noise_detection_leaves_the_budget_that_a_small_space_needs(budget, expected_count):
    problem = Problem(Space((Variable(1, 100, step=1),)), (MINIMIZE, MINIMIZE))
    simulator = CountingSimulator(problem, lambda x: torch.cat([x, -x], 1), 2, budget)
    assert len(simulator.run_initial_search()) == expected_count
    assert simulator.row_count <= budget
