"""Posterior draws of what the designs that have not been run could attain."""

from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.numerics.sampling import draw_sobol_samples
from steelyard_engine.objectives import to_signed_outcomes
from steelyard_engine.optimization.candidates import build_candidate_designs
from steelyard_engine.optimization.evolution import evolve_pareto_designs
from steelyard_engine.pareto.bounds import compute_padded_bounds
from steelyard_engine.pareto.dominance import is_nondominated
from steelyard_engine.risk.chance_constraints import satisfies_chance_constraint
from steelyard_engine.risk.measures import compute_weighted_mean
from steelyard_engine.surrogate import Surrogate


@dataclass(frozen=True)
class UnexploredConfig:
    """The grid on which the draws are made: designs of both kinds × scenarios."""

    space_filling_design_count: int = 192
    evolved_design_count: int = 64
    scenario_count: int = 16


DEFAULT_UNEXPLORED_CONFIG = UnexploredConfig()


def sample_unexplored_outcomes(
    surrogate: Surrogate,
    seed: int,
    draw_count: int = 16,
    row_count: int = 32,
    config: UnexploredConfig = DEFAULT_UNEXPLORED_CONFIG,
) -> Tensor:
    """Return outcomes (D, R, m) spread over the Pareto front of each of D joint draws.

    The outcomes are means over the scenarios, in the user's units, of designs that have not been
    run and that satisfy the chance constraint in that draw. Rows may repeat. A draw without such a
    design is NaN.
    """
    problem, known = surrogate.problem, remove_duplicate_rows(surrogate.runs.inputs)
    scenarios, weights = problem.conditions.sample_scenarios(config.scenario_count, seed)
    scenarios, weights = scenarios.to(known), weights.to(known)
    fronts = known.new_full((draw_count, row_count, len(problem.objectives)), torch.nan)
    designs = build_candidate_designs(problem, known, seed, config.space_filling_design_count)
    if len(designs):
        evolved_designs = evolve_pareto_designs(
            problem,
            surrogate.predict_outcomes,
            designs,
            scenarios,
            config.evolved_design_count,
            seed,
        )
        designs = remove_duplicate_rows(torch.cat([designs, evolved_designs]), known)
    if not len(designs):
        return fronts

    # The rays reach every axis, so that each objective's best value is among the rows.
    rays = -draw_sobol_samples(len(problem.objectives), row_count, seed).clamp(min=1e-9).log()
    rays = torch.cat([torch.eye(len(problem.objectives)) + 1e-9, rays])[:row_count].to(known)
    draws = surrogate.sample_outcomes(designs, scenarios, draw_count, seed)
    for front, (outcomes, violation) in zip(fronts, draws, strict=True):
        means, feasible = compute_weighted_mean(outcomes, weights), is_feasible(outcomes, violation)
        is_eligible = satisfies_chance_constraint(feasible, weights, problem.constraint_probability)
        means = means[is_eligible & is_feasible(means)]
        if len(means):
            signed_means = to_signed_outcomes(means, problem.objectives)
            on_front = is_nondominated(signed_means)
            front.copy_(means[on_front][_select_along_rays(signed_means[on_front], rays)])
    return fronts


def _select_along_rays(signed_front: Tensor, rays: Tensor) -> Tensor:
    """Return the index (R,) of the point (P, m) that reaches furthest along each of the `rays`."""
    lower, upper = compute_padded_bounds(signed_front)
    return (((signed_front - lower) / (upper - lower))[:, None] / rays).amin(-1).argmax(0)
