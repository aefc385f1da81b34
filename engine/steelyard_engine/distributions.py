"""Distributions of the uncertain conditions, and weighted scenario sets that approximate them.

Conditions are float64 tensors (S, r) in the user's units, on the CPU. A categorical column holds
the index of its choice.
"""

import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats
from torch import Tensor

from steelyard_engine.numerics.sampling import MAX_Z_SCORE, draw_sobol_samples
from steelyard_engine.space import Space, Variable

Array = NDArray[np.float64]


class _ContinuousDistribution(ABC):
    """A univariate distribution with bounded support."""

    cardinality = math.inf

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The support, as one variable."""
        low, high = self._compute_ppf(np.array([0.0, 1.0])).tolist()
        return (Variable(low, high, log=isinstance(self, LogNormal)),)

    @abstractmethod
    def _compute_ppf(self, probabilities: Array) -> Array:
        """Return the inverse distribution function at `probabilities`."""

    @abstractmethod
    def _compute_pdf(self, unit_values: Array) -> Array:
        """Return the unnormalized density on the support scaled to [0, 1]."""

    def compute_quantiles(self, probabilities: Tensor) -> Tensor:
        """Return the values (S, 1) at the cumulative `probabilities` (S,)."""
        return torch.from_numpy(self._compute_ppf(probabilities.numpy()))[:, None]

    def map_to_support(self, unit_values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values (S, 1) at `unit_values` (S,) of the support, and their density (S,)."""
        density = torch.from_numpy(self._compute_pdf(unit_values.numpy()))
        return self.variables[0].from_unit(unit_values)[:, None], density


@dataclass(frozen=True)
class Uniform(_ContinuousDistribution):
    """The uniform distribution on [`low`, `high`]."""

    low: float
    high: float

    def _compute_ppf(self, probabilities: Array) -> Array:
        return self.low + probabilities * (self.high - self.low)

    def _compute_pdf(self, unit_values: Array) -> Array:
        return np.ones_like(unit_values)


@dataclass(frozen=True)
class Normal(_ContinuousDistribution):
    """The normal distribution, clipped at `max_z_score`: by default, to its central 99.9%."""

    mean: float
    std: float
    max_z_score: float = MAX_Z_SCORE

    def _compute_ppf(self, probabilities: Array) -> Array:
        z_scores: Array = stats.norm.ppf(probabilities)
        z_scores = z_scores.clip(-self.max_z_score, self.max_z_score)
        return self.mean + self.std * z_scores

    def _compute_pdf(self, unit_values: Array) -> Array:
        return np.asarray(stats.norm.pdf((2 * unit_values - 1) * self.max_z_score))


@dataclass(frozen=True)
class LogNormal(Normal):
    """`mean` and `std` are those of the logarithm. The support is scaled logarithmically."""

    def _compute_ppf(self, probabilities: Array) -> Array:
        return np.exp(super()._compute_ppf(probabilities))


@dataclass(frozen=True)
class Triangular(_ContinuousDistribution):
    """The triangular distribution on [`low`, `high`]."""

    low: float
    mode: float
    high: float

    @property
    def _unit_mode(self) -> float:
        return (self.mode - self.low) / (self.high - self.low) if self.high > self.low else 0.0

    def _compute_ppf(self, probabilities: Array) -> Array:
        unit_values: Array = stats.triang.ppf(probabilities, self._unit_mode)
        return self.low + unit_values * (self.high - self.low)

    def _compute_pdf(self, unit_values: Array) -> Array:
        return np.asarray(stats.triang.pdf(unit_values, self._unit_mode))


class _DiscreteDistribution(ABC):
    """A distribution over weighted rows. Rows of weight zero are not in the support."""

    weights: tuple[float, ...]

    @abstractmethod
    def _get_rows(self) -> Tensor:
        """Return one row (K, columns) for each weight."""

    @property
    def cardinality(self) -> float:
        """The number of rows in the support."""
        return sum(weight > 0 for weight in self.weights)

    def get_support(self) -> tuple[Tensor, Tensor]:
        """Return the rows (K, columns) of positive weight, and their probabilities (K,)."""
        weights = torch.tensor(self.weights, dtype=torch.float64)
        return self._get_rows()[weights > 0], weights[weights > 0] / weights.sum()

    def compute_quantiles(self, probabilities: Tensor) -> Tensor:
        """Return the rows (S, columns) at the cumulative `probabilities` (S,)."""
        rows, weights = self.get_support()
        return rows[torch.bucketize(probabilities.contiguous(), weights.cumsum(0)[:-1], right=True)]

    def map_to_support(self, unit_values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows (S, columns) at `unit_values` (S,), and their probabilities (S,)."""
        rows, weights = self.get_support()
        indices = Variable.from_choice_count(len(rows)).from_unit(unit_values).long()
        return rows[indices], weights[indices]


@dataclass(frozen=True)
class Categorical(_DiscreteDistribution):
    """A weighted choice. The column holds its entry in `values` if given, or else its index."""

    weights: tuple[float, ...]
    values: tuple[float, ...] | None = None

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The support, as one variable."""
        if self.values is None:
            return (Variable.from_choice_count(len(self.weights)),)
        return (Variable(min(self.values), max(self.values)),)

    def _get_rows(self) -> Tensor:
        values = range(len(self.weights)) if self.values is None else self.values
        return torch.tensor(values, dtype=torch.float64)[:, None]


@dataclass(frozen=True)
class JointCategorical(_DiscreteDistribution):
    """Weighted scenarios that each set several columns."""

    rows: tuple[tuple[float, ...], ...]
    weights: tuple[float, ...]
    categorical_columns: tuple[int, ...] = ()

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The range of each column."""
        return tuple(
            Variable.from_choice_count(int(max(column)) + 1)
            if index in self.categorical_columns
            else Variable(min(column), max(column))
            for index, column in enumerate(zip(*self.rows, strict=True))
        )

    def _get_rows(self) -> Tensor:
        return torch.tensor(self.rows, dtype=torch.float64)


Distribution = Uniform | Normal | LogNormal | Triangular | Categorical | JointCategorical


@dataclass(frozen=True)
class ConditionDistribution:
    """The product of zero or more independent `factors`, whose columns are concatenated."""

    factors: tuple[Distribution, ...] = ()

    @cached_property
    def space(self) -> Space:
        """The range of each of the r columns."""
        return Space(tuple(variable for factor in self.factors for variable in factor.variables))

    @property
    def cardinality(self) -> float:
        """The number of distinct scenarios; infinite if a factor is continuous."""
        return math.prod(float(factor.cardinality) for factor in self.factors)

    def with_max_z_score(self, max_z_score: float) -> "ConditionDistribution":
        """Return the distribution with its normal and log-normal factors clipped elsewhere."""
        factors = (
            replace(factor, max_z_score=max_z_score) if isinstance(factor, Normal) else factor
            for factor in self.factors
        )
        return ConditionDistribution(tuple(factors))

    def encode_features(self, conditions: Tensor) -> Tensor:
        """Return the kernel features of `conditions` (..., r), as `Space.encode_features` does."""
        return self.space.encode_features(conditions) if self.factors else conditions

    def compute_quantiles(self, probabilities: Tensor) -> Tensor:
        """Return conditions (S, r) by the inverse transform of `probabilities` (S, factors)."""
        columns = [
            factor.compute_quantiles(probabilities[:, index])
            for index, factor in enumerate(self.factors)
        ]
        return torch.cat([probabilities[:, :0], *columns], -1)

    def round_conditions(self, conditions: Tensor) -> Tensor:
        """Return `conditions` (S, r) with those of continuous factors made short decimals."""
        is_continuous = [
            isinstance(factor, _ContinuousDistribution)
            for factor in self.factors
            for _ in factor.variables
        ]
        rounded = self.space.round_values(conditions)
        return rounded.where(conditions.new_tensor(is_continuous).bool(), conditions)

    def sample_scenarios(self, count: int, seed: int) -> tuple[Tensor, Tensor]:
        """Return scenarios (S, r) and weights (S,) that sum to one.

        They are exact if `cardinality <= count`, and otherwise `count` quasi-Monte Carlo samples.
        """
        if self.cardinality <= count:
            return self._enumerate_scenarios()
        scenarios = self.compute_quantiles(draw_sobol_samples(len(self.factors), count, seed))
        return self.round_conditions(scenarios), scenarios.new_full((count,), 1 / count)

    def sample_space_filling_scenarios(self, count: int, seed: int) -> tuple[Tensor, Tensor]:
        """Return scenarios (S, r) uniform over the support, and their importance weights (S,)."""
        if self.cardinality <= count:
            return self._enumerate_scenarios()
        unit_points = draw_sobol_samples(len(self.factors), count, seed)
        samples = [
            factor.map_to_support(unit_points[:, index])
            for index, factor in enumerate(self.factors)
        ]
        density = torch.stack([density for _, density in samples]).prod(0)
        scenarios = torch.cat([values for values, _ in samples], -1)
        return self.round_conditions(scenarios), density / density.sum()

    def _enumerate_scenarios(self) -> tuple[Tensor, Tensor]:
        supports = [
            factor.get_support()
            for factor in self.factors
            if isinstance(factor, _DiscreteDistribution)
        ]
        rows = itertools.product(*(rows.tolist() for rows, _ in supports))
        weights = itertools.product(*(weights.tolist() for _, weights in supports))
        return (
            torch.tensor([list(itertools.chain(*parts)) for parts in rows], dtype=torch.float64),
            torch.tensor([math.prod(parts) for parts in weights], dtype=torch.float64),
        )
