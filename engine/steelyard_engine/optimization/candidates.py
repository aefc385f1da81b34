"""Candidate designs that satisfy the input constraints. Finding them costs no evaluation."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.numerics.duplicates import group_duplicate_rows, remove_duplicate_rows
from steelyard_engine.numerics.sampling import create_rng
from steelyard_engine.optimization.driver import drive
from steelyard_engine.optimization.projection import project_inputs
from steelyard_engine.optimization.rounding import round_inputs
from steelyard_engine.optimization.variation import generate_offspring
from steelyard_engine.problem import Problem


@dataclass(frozen=True)
class FeasibilityConfig:
    """The constants of sampling and repair under input constraints."""

    # A finite space of up to this many designs is enumerated instead of sampled.
    max_enumerated_designs: int = 2**16
    oversampling_factor: int = 16
    # The slice sampler that spreads designs if rejection sampling finds too few.
    mixing_steps_per_variable: int = 24
    max_mixing_steps: int = 400
    corner_escape_steps: int = 32
    min_bracket_width: float = 0.02
    # The evolutionary search that takes over when projection also finds too few designs.
    max_generations: int = 300
    elite_count: int = 48
    offspring_count: int = 192
    bisection_steps: int = 10
    # Bounds the memory of a projection, which probes 2d points of d variables for each design.
    max_projection_elements: int = 2**22


DEFAULT_FEASIBILITY_CONFIG = FeasibilityConfig()


def build_candidate_designs(
    problem: Problem,
    known_inputs: Tensor,
    seed: int,
    count: int = 256,
    config: FeasibilityConfig = DEFAULT_FEASIBILITY_CONFIG,
) -> Tensor:
    """Return the admissible `known_inputs` (k, d), followed by `count` space-filling designs.

    All rows are distinct. There are fewer if the space or the input constraints admit no more.
    """
    rng = create_rng(seed)
    if problem.space.cardinality <= config.max_enumerated_designs:
        feasible_inputs = problem.filter_feasible_inputs(problem.space.enumerate_designs())
        new_inputs = feasible_inputs[rng.permutation(len(feasible_inputs))[:count]]
    else:
        new_inputs = round_inputs(problem, sample_feasible_designs(problem, count, rng, config))
    known_inputs = problem.filter_admissible_inputs(known_inputs)
    return remove_duplicate_rows(torch.cat([known_inputs, new_inputs.to(known_inputs)]))


def sample_feasible_designs(
    problem: Problem,
    count: int,
    rng: np.random.Generator,
    config: FeasibilityConfig = DEFAULT_FEASIBILITY_CONFIG,
) -> Tensor:
    """Return up to `count` space-filling inputs (n, d) that satisfy the input constraints.

    If rejection sampling finds too few, space-filling points are projected onto the feasible set,
    which reaches all of its components. A slice sampler then moves them off its boundary.
    """
    seed = int(rng.integers(2**31))
    if problem.input_violation is None:
        return problem.space.sample_designs(count, seed)
    population = problem.space.sample_designs(config.oversampling_factor * count, seed)
    feasible = problem.filter_feasible_inputs(population)
    if len(feasible) >= count:
        return feasible[:count]
    projected = _project_onto_input_constraints(problem, population[: 2 * count], rng, config)
    feasible = torch.cat([feasible, problem.filter_feasible_inputs(projected)])
    feasible = _evolve_feasible_designs(
        problem,
        torch.cat([population, projected]),
        remove_duplicate_rows(feasible),
        count,
        rng,
        config,
    )
    return _mix_by_slice_sampling(problem, feasible[:count], rng, config)


def repair_inputs(
    problem: Problem,
    inputs: Tensor,
    feasible_anchors: Tensor,
    rng: np.random.Generator,
    config: FeasibilityConfig = DEFAULT_FEASIBILITY_CONFIG,
) -> Tensor:
    """Return `inputs` (n, d), with each infeasible row moved to a constraint boundary.

    A row is projected onto the feasible set or, where that fails, moved toward its anchor.
    """
    projected = _project_onto_input_constraints(problem, inputs, rng, config)
    return repair_by_bisection(problem, projected, feasible_anchors, config)


def repair_by_bisection(
    problem: Problem,
    inputs: Tensor,
    feasible_anchors: Tensor,
    config: FeasibilityConfig = DEFAULT_FEASIBILITY_CONFIG,
) -> Tensor:
    """Return `inputs` (n, d), with each infeasible row moved toward its anchor until feasible.

    Bisection ends on the constraint boundary, where the optimum often lies.
    """
    is_infeasible = ~problem.satisfies_input_constraints(inputs)
    if not is_infeasible.any():
        return inputs
    space, repaired = problem.space, feasible_anchors[is_infeasible]
    inside, outside = space.to_unit(repaired), space.to_unit(inputs[is_infeasible])
    for _ in range(config.bisection_steps):
        midpoints = (inside + outside) / 2
        candidates = space.from_unit(midpoints)
        feasible = problem.satisfies_input_constraints(candidates)[:, None]
        repaired = torch.where(feasible, candidates, repaired)
        inside = torch.where(feasible, midpoints, inside)
        outside = torch.where(feasible, outside, midpoints)
    return inputs.index_put((is_infeasible,), repaired)


def _project_onto_input_constraints(
    problem: Problem, inputs: Tensor, rng: np.random.Generator, config: FeasibilityConfig
) -> Tensor:
    compute_violation, space = problem.input_violation, problem.space
    if compute_violation is None or not len(inputs):
        return inputs
    block_size = max(1, config.max_projection_elements // (2 * space.variable_count**2))
    projections = [
        drive(project_inputs(space, block, compute_violation(block), rng), compute_violation)[0]
        for block in inputs.split(block_size)
    ]
    return torch.cat(projections)


def _evolve_feasible_designs(
    problem: Problem,
    population: Tensor,
    feasible: Tensor,
    count: int,
    rng: np.random.Generator,
    config: FeasibilityConfig,
) -> Tensor:
    """Return `feasible`, extended toward `count` rows by minimizing the input violation."""
    for _ in range(config.max_generations):
        if len(feasible) >= count or problem.input_violation is None:
            break
        violation = problem.input_violation(population).nan_to_num(torch.inf)
        elite = population[violation.argsort(stable=True)[: config.elite_count]]
        parents = feasible if len(feasible) > config.elite_count else elite
        offspring, _ = generate_offspring(
            problem.space, parents, torch.arange(len(parents))[None], config.offspring_count, rng
        )
        population = _shuffle_unique_rows(torch.cat([elite, offspring]), rng)
        new_feasible = _shuffle_unique_rows(problem.filter_feasible_inputs(offspring), rng)
        feasible = remove_duplicate_rows(torch.cat([feasible, new_feasible]))
    return feasible


def _mix_by_slice_sampling(
    problem: Problem, designs: Tensor, rng: np.random.Generator, config: FeasibilityConfig
) -> Tensor:
    """Return feasible `designs` (n, d), each advanced as a Markov chain toward uniformity.

    This is hit-and-run with the shrinkage procedure of Neal (2003), which needs only a membership
    test, so the constraints need not be linear. A direction is an axis, or the difference of two
    chains, which stays within a linear equality.
    """
    space, chain_count = problem.space, len(designs)
    if not chain_count:
        return designs
    points = space.to_unit(designs).numpy()
    directions, brackets = np.zeros_like(points), np.zeros((chain_count, 2))
    needs_direction = np.ones(chain_count, dtype=bool)
    step_count = config.mixing_steps_per_variable * space.variable_count
    for step in range(min(step_count, config.max_mixing_steps)):
        rows = np.flatnonzero(needs_direction)
        heads, tails = points[rng.integers(chain_count, size=(2, len(rows)))]
        if step < config.corner_escape_steps:
            # Projection ends in corners, which few directions leave. One to another chain does.
            tails = points[rows]
        axes = np.eye(space.variable_count)[rng.integers(space.variable_count, size=len(rows))]
        directions[rows] = np.where(rng.random((len(rows), 1)) < 0.5, axes, heads - tails)
        brackets[rows] = rng.random((len(rows), 1)) - [1, 0]

        positions = rng.uniform(brackets[:, 0], brackets[:, 1], chain_count)
        proposals = points + positions[:, None] * directions
        candidates = space.from_unit(torch.from_numpy(proposals))
        is_inside = (np.abs(proposals - 0.5) <= 0.5 + 1e-9).all(1)
        is_accepted = is_inside & problem.satisfies_input_constraints(candidates).numpy()
        points[is_accepted] = proposals[is_accepted]
        designs = candidates.where(torch.from_numpy(is_accepted)[:, None], designs)
        brackets[np.arange(chain_count), (positions > 0).astype(int)] = positions
        # A direction that leaves a thin set at once is abandoned.
        needs_direction = is_accepted | (np.ptp(brackets, axis=1) < config.min_bracket_width)
    return designs


def _shuffle_unique_rows(rows: Tensor, rng: np.random.Generator) -> Tensor:
    first_indices, _ = group_duplicate_rows(rows)
    return rows[first_indices[rng.permutation(len(first_indices))]]
