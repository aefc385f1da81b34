"""`explore` and `improve` for simulators with noise, and for chance constraints.

Under a chance constraint, searches alternate with verifications on fresh scenarios. Each rejected
design contributes a critical scenario, which the next search treats as a hard constraint.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from steelyard_engine.designs import Designs, Results
from steelyard_engine.numerics.duplicates import is_new_row
from steelyard_engine.optimization.driver import drive_nested
from steelyard_engine.preference import Answer, ask
from steelyard_engine.risk.chance_constraints import compute_feasibility_probability
from steelyard_engine.search.config import DEFAULT_SEARCH_CONFIG, SearchConfig
from steelyard_engine.search.estimator import DesignEstimator
from steelyard_engine.search.incremental_search import SearchStep, improve
from steelyard_engine.search.initial_search import explore, select_archive
from steelyard_engine.search.posterior import gather_candidates
from steelyard_engine.search.racing import race_designs
from steelyard_engine.search.simulation import Simulation


def explore_reliably(
    estimator: DesignEstimator,
    known_designs: Designs | None = None,
    config: SearchConfig = DEFAULT_SEARCH_CONFIG,
) -> Simulation[Designs]:
    """Return the archive of `explore`, with noise averaged out and chance constraints verified."""
    simulator, known_designs = estimator.simulator, known_designs or Designs.empty()
    search = _search_and_verify if estimator.needs_verification else _search_once
    yield from estimator.detect_noise()
    initial_budget = simulator.remaining_budget
    archive = yield from search(estimator, known_designs, config)
    if not estimator.is_noisy and simulator.remaining_budget >= initial_budget / 2:
        # Noise can be confined to the region of the best designs.
        sample = _take_evenly(archive, simulator.config.noise_sample_size)
        yield from simulator.detect_noise(sample.inputs, estimator.scenarios[0])
        if estimator.is_noisy:
            known_designs = yield from estimator.estimate_designs(archive.inputs)
            archive = yield from search(estimator, known_designs, config)
    return archive


def improve_reliably(
    estimator: DesignEstimator,
    initial_designs: Designs,
    added_designs: Designs,
    answers: Sequence[Answer],
    config: SearchConfig = DEFAULT_SEARCH_CONFIG,
) -> Simulation[SearchStep]:
    """Return the step of `improve`, whose feasible new designs meet the chance constraint."""
    problem, reliability = estimator.problem, estimator.config.reliability
    search = partial(improve, problem, initial_designs, added_designs, answers, config=config)
    evaluate = partial(_evaluate_inputs, estimator)
    if not estimator.supports_improvement:
        return (yield from drive_nested(search(budget=0), evaluate))
    if not estimator.needs_verification:
        return (yield from drive_nested(search(budget=_count_designs(estimator)), evaluate))

    design_count = estimator.count_verifiable_designs(reliability.incremental_row_fraction)
    archive = initial_designs + added_designs
    probes = _take_evenly(
        archive[archive.feasible], min(design_count // 4, reliability.probe_design_count)
    )
    yield from _recover_critical_scenarios(estimator, probes)
    with estimator.simulator.limit_budget(reliability.full_budget_fraction):
        step = yield from drive_nested(search(budget=_count_designs(estimator)), evaluate)
    if step.posterior is None or not step.found:
        return step
    count = min(design_count - len(probes), estimator.count_verifiable_designs())
    tested, _ = yield from _verify_designs(estimator, step.found[step.found.feasible][:count])
    if len(tested) == len(step.found) and tested.feasible.all():
        return step
    if not (archive + tested).feasible.any():
        return SearchStep(tested, None)
    accepted = tested[tested.feasible]
    candidates = gather_candidates(problem, initial_designs, added_designs + accepted, config)
    posterior = step.posterior.with_candidates(candidates)
    return SearchStep(accepted, ask(posterior), posterior)


def _search_and_verify(
    estimator: DesignEstimator, known_designs: Designs, config: SearchConfig
) -> Simulation[Designs]:
    """Run short pilot searches until their designs pass the test, and then full searches."""
    reliability, tested = estimator.config.reliability, Designs.empty()
    test = estimator.chance_test  # Its size depends on the budget before the searches.
    archive = known_designs
    for is_pilot in (True, False):
        fractions = (
            reliability.pilot_failure_fractions if is_pilot else reliability.full_failure_fractions
        )
        budget_fraction = (
            reliability.pilot_budget_fraction if is_pilot else reliability.full_budget_fraction
        )
        max_design_count = reliability.pilot_design_count if is_pilot else math.inf
        for failure_fraction in fractions:
            with estimator.simulator.limit_budget(budget_fraction):
                if tested:
                    archive = yield from _estimate_again(estimator, archive)
                archive = yield from _search_once(estimator, archive, config, max_design_count)
            with estimator.simulator.limit_budget(2 * budget_fraction):
                count = estimator.count_verifiable_designs()
            count = min(count, reliability.probe_design_count) if is_pilot else count
            sample = _take_evenly(archive[archive.feasible], count)
            sample, test_violation = yield from _verify_designs(estimator, sample)
            tested = sample + tested
            estimator.add_critical_scenarios(test_violation[~sample.feasible], failure_fraction)
            rejected_count = int((~sample.feasible).sum())
            is_exhausted = estimator.simulator.remaining_budget < 4 * len(test.scenarios)
            if rejected_count <= reliability.max_rejected_fraction * len(sample) or is_exhausted:
                break
    designs = tested + archive[~archive.feasible]
    designs = designs[is_new_row(designs.inputs)] if designs else archive[:0]
    return select_archive(estimator.problem, designs, config)


def _search_once(
    estimator: DesignEstimator,
    known_designs: Designs,
    config: SearchConfig,
    max_design_count: float = math.inf,
) -> Simulation[Designs]:
    """Run `explore` and, if the simulator is noisy, race all the designs that it evaluated."""
    problem, replication = estimator.problem, estimator.config.replication
    if not estimator.is_noisy:
        search = explore(
            problem, known_designs, _count_designs(estimator, max_design_count), config
        )
        return (yield from drive_nested(search, partial(_evaluate_inputs, estimator)))

    replicate_count = estimator.count_replicates(replication.search_replicate_count, 1)
    history = Designs.empty()

    def evaluate_and_record(inputs: Tensor) -> Simulation[Results]:
        nonlocal history
        designs = yield from estimator.replicate_designs(
            inputs, replicate_count, replication.selection_z_score
        )
        history += designs
        return Results(designs.outcomes, designs.violation)

    with estimator.simulator.limit_budget(replication.search_budget_fraction):
        budget = _count_designs(estimator, max_design_count, replicate_count)
        archive = yield from drive_nested(
            explore(problem, known_designs, budget, config), evaluate_and_record
        )
    if not archive:
        return archive
    candidates = archive + history
    return (yield from race_designs(estimator, candidates[is_new_row(candidates.inputs)], config))


def _verify_designs(
    estimator: DesignEstimator, designs: Designs
) -> Simulation[tuple[Designs, Tensor]]:
    """Return `designs` with the violation of the test, and that (N, M) in each of its scenarios."""
    test = estimator.chance_test
    if not designs:
        return designs, test.weights.new_zeros(0, len(test.weights))
    test_violation = yield from estimator.simulate_test_scenarios(designs.inputs)
    return replace(designs, violation=test.compute_violation(test_violation)), test_violation


def _recover_critical_scenarios(estimator: DesignEstimator, designs: Designs) -> Simulation[None]:
    """Derive the critical scenarios of earlier searches from `designs` on the boundary."""
    test, reliability = estimator.chance_test, estimator.config.reliability
    _, test_violation = yield from _verify_designs(estimator, designs)
    risks = compute_feasibility_probability(test_violation > 0, test.weights)
    is_on_boundary = risks >= reliability.boundary_failure_fraction * test.max_failure_probability
    failure_fraction = reliability.pilot_failure_fractions[-1]
    estimator.add_critical_scenarios(test_violation[is_on_boundary], failure_fraction)


def _estimate_again(estimator: DesignEstimator, designs: Designs) -> Simulation[Designs]:
    """Return `designs`, or as many as half of the budget affords, under new critical scenarios."""
    replicate_count = estimator.count_replicates(0, 1)
    count = _count_designs(estimator, len(designs), 2 * replicate_count) or 0
    inputs = _take_evenly(designs, count).inputs
    return (yield from estimator.replicate_designs(inputs, replicate_count))


def _evaluate_inputs(estimator: DesignEstimator, inputs: Tensor) -> Simulation[Results]:
    designs = yield from estimator.replicate_designs(inputs)
    return Results(designs.outcomes, designs.violation)


def _count_designs(
    estimator: DesignEstimator, max_count: float = math.inf, replicate_count: int = 1
) -> int | None:
    """Return the number of designs that the budget affords, or None if it is unlimited."""
    row_count = estimator.scenario_count * replicate_count
    count = min(max_count, estimator.simulator.remaining_budget / row_count)
    return int(count) if math.isfinite(count) else None


def _take_evenly(designs: Designs, count: int) -> Designs:
    if len(designs) <= count:
        return designs
    return designs[torch.linspace(0, len(designs) - 1, count).round().long()]
