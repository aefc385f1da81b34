"""Variation operators on the unit cube: differential mutation, crossover and Gaussian mutation."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steelyard_engine.space import Space

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class VariationConfig:
    """The constants of `generate_offspring`. Steps are fractions of a variable's range."""

    # Differential mutation, crossover and Gaussian mutation, in that order.
    operator_probabilities: tuple[float, float, float] = (0.4, 0.2, 0.4)
    # For the parent and the two ends of the difference vector. One is uniform over the elite.
    selection_pressures: tuple[int, int, int] = (4, 2, 1)
    differential_weight_range: tuple[float, float] = (0.3, 1.2)
    differential_crossover_rates: tuple[float, ...] = (0.5, 1.0)
    mutation_step_range: tuple[float, float] = (1e-3, 0.6)
    # One gives log-uniform steps, and a lower value favors large steps.
    mutation_step_exponent: float = 0.6
    # The per-variable mutation probability, times the number of variables.
    mutation_rate: float = 0.7
    reset_probability: float = 0.1
    # Resets overshoot the cube by this much, so that they can land exactly on a bound.
    reset_margin: float = 0.05


DEFAULT_VARIATION_CONFIG = VariationConfig()


def generate_offspring(
    space: Space,
    population: Tensor,
    elite_indices: Tensor,
    offspring_count: int,
    rng: np.random.Generator,
    config: VariationConfig = DEFAULT_VARIATION_CONFIG,
) -> tuple[Tensor, Tensor]:
    """Return the inputs (G × `offspring_count`, d) of new designs, and those of their parents.

    Each row of `elite_indices` (G, k) lists the best of `population` (n, d) for one subproblem,
    best first. Each offspring comes from one randomly chosen operator. The operators are stateless.
    """
    points = space.to_unit(population).numpy()
    elites = np.repeat(elite_indices.numpy(), offspring_count, axis=0)
    parent_pressure, head_pressure, tail_pressure = config.selection_pressures
    parent_indices = _select_by_rank(elites, parent_pressure, rng)
    parents = points[parent_indices]
    is_active = space.compute_active_mask(population[parent_indices]).numpy()
    if not is_active.all():
        # A variable that a mutation activates starts from a random value, not the canonical one.
        parents = np.where(is_active, parents, rng.random(parents.shape))
    mates = points[rng.integers(len(points), size=len(parents))]
    heads = points[_select_by_rank(elites, head_pressure, rng)]
    tails = points[_select_by_rank(elites, tail_pressure, rng)]

    differentials = _apply_differential_mutation(parents, heads - tails, rng, config)
    crossovers = _apply_crossover(parents, mates, rng)
    mutants = _apply_gaussian_mutation(space, parents, is_active, rng, config)
    operators = rng.choice(3, size=(len(parents), 1), p=config.operator_probabilities)
    offspring = np.choose(operators, [differentials, crossovers, mutants])
    # In a converged population, only the Gaussian mutation still changes the parent.
    is_unchanged = ((offspring == parents) | ~is_active).all(1, keepdims=True)
    offspring = np.where(is_unchanged, mutants, offspring)
    return space.from_unit(torch.from_numpy(offspring)), population[parent_indices]


def _select_by_rank(
    elites: NDArray[np.int64], pressure: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return one entry of each row. A higher `pressure` favors the first columns."""
    row_count, elite_count = elites.shape
    ranks = (rng.random(row_count) ** pressure * elite_count).astype(int)
    return np.asarray(elites[np.arange(row_count), ranks])


def _apply_differential_mutation(
    parents: Array, differences: Array, rng: np.random.Generator, config: VariationConfig
) -> Array:
    """Step along a difference of elite designs, which follows ridges and constraint boundaries."""
    weights = rng.uniform(*config.differential_weight_range, (len(parents), 1))
    rates = rng.choice(config.differential_crossover_rates, (len(parents), 1))
    return np.where(_sample_mask(parents, rates, rng), parents + weights * differences, parents)


def _apply_crossover(parents: Array, mates: Array, rng: np.random.Generator) -> Array:
    """Apply uniform crossover to half of the parents, and blend crossover to the rest."""
    weights = np.minimum(rng.uniform(0, 2, (len(parents), 1)), 1)
    rates = rng.random((len(parents), 1)) ** 2
    blends = parents + weights * (mates - parents)
    return np.where(_sample_mask(parents, rates, rng), blends, parents)


def _apply_gaussian_mutation(
    space: Space, parents: Array, is_active: Mask, rng: np.random.Generator, config: VariationConfig
) -> Array:
    """Perturb or reset a few active variables. The random step size needs no adaptation."""
    min_step, max_step = config.mutation_step_range
    exponents = rng.random((len(parents), 1)) ** config.mutation_step_exponent
    steps = min_step * (max_step / min_step) ** exponents * rng.standard_normal(parents.shape)
    level_widths = np.array([1 / variable.level_count for variable in space.variables])
    mutants = parents + np.copysign(np.maximum(np.abs(steps), level_widths), steps)

    is_categorical = np.array([variable.categorical for variable in space.variables])
    is_reset = is_categorical | (rng.random(parents.shape) < config.reset_probability)
    resets = rng.uniform(-config.reset_margin, 1 + config.reset_margin, parents.shape)
    mask = _sample_mask(parents, config.mutation_rate / space.variable_count, rng, is_active)
    return np.where(mask, np.where(is_reset, resets, mutants), parents)


def _sample_mask(
    points: Array, rates: Array | float, rng: np.random.Generator, is_eligible: Mask | bool = True
) -> Mask:
    """Return a Bernoulli mask of the eligible entries of `points`, at least one in each row."""
    uniforms = np.where(is_eligible, rng.random(points.shape), np.inf)
    return np.asarray((uniforms < rates) | (uniforms == uniforms.min(1, keepdims=True)))
