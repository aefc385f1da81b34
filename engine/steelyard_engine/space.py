"""The design space, and its mapping to the unit cube.

Inputs are float64 tensors (n, d) in the user's units. A categorical variable holds the index of
its choice. An inactive conditional variable holds its canonical value, so that equal designs have
equal rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.numerics.decimals import round_to_decimals
from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.numerics.sampling import draw_sobol_samples

# Up to this many combinations of the controlling variables, the cardinality is exact.
_MAX_COUNTED_BRANCHES = 2**16


@dataclass(frozen=True)
class Variable:
    """A bounded variable. It is continuous if `step` is zero; an integer has `step` 1."""

    low: float
    high: float
    step: float = 0.0
    log: bool = False
    categorical: bool = False

    @classmethod
    def from_choice_count(cls, choice_count: int) -> "Variable":
        """Return a categorical variable with the values 0 to `choice_count` - 1."""
        return cls(0, choice_count - 1, step=1, categorical=True)

    @cached_property
    def level_count(self) -> float:
        """The number of valid values; infinite for a continuous range."""
        if not self.step:
            return math.inf if self.high > self.low else 1
        # In binary floating point, 0.3 / 0.1 is 2.999...
        step_count = (_to_decimal(self.high) - _to_decimal(self.low)) / _to_decimal(self.step)
        return math.floor(step_count + Decimal("1e-9")) + 1

    def from_unit(self, unit_values: Tensor) -> Tensor:
        """Return the nearest valid values. Values outside (0, 1) map exactly to a bound."""
        start, end = self._scaled_range
        values = start + unit_values * (end - start)
        if self.log:
            values = values.exp()
        if self.step:
            indices = ((values - self.low) / self.step).round().clamp(0, self.level_count - 1)
            return self.get_level_values(indices)
        values = values.clamp(self.low, self.high).masked_fill(unit_values <= 0, self.low)
        return values.masked_fill(unit_values >= 1, self.high)

    def to_unit(self, values: Tensor) -> Tensor:
        """Return the inverse of `from_unit`. Out-of-bounds values map outside [0, 1]."""
        start, end = self._scaled_range
        if self.log:
            values = values.clamp(min=1e-300).log()
        return (values - start) / (end - start if end != start else 1.0)

    def get_level_values(self, indices: Tensor) -> Tensor:
        """Return `low` + `indices` × `step`, rounded so that three steps of 0.1 equal 0.3."""
        exponents = [_to_decimal(number).as_tuple().exponent for number in (self.low, self.step)]
        decimals = -min(int(exponent) for exponent in exponents)
        values = self.low + indices * self.step
        if 0 < decimals < 15 - math.log10(max(abs(self.low), abs(self.high), self.step)):
            values = values.round(decimals=decimals)
        return values.clamp(self.low, self.high)

    def enumerate_levels(self) -> Tensor:
        """Return all valid values (level_count,) of a variable that has finitely many."""
        if not self.step:
            return torch.tensor([self.low], dtype=torch.float64)
        return self.get_level_values(torch.arange(self.level_count, dtype=torch.float64))

    @property
    def _scaled_range(self) -> tuple[float, float]:
        # A margin of half a step gives the first and last level the same probability as the rest.
        start = self.low - self.step / 2
        end = self.low + (self.level_count - 0.5) * self.step if self.step else self.high
        if self.log:
            return math.log(max(start, self.low / 2)), math.log(end)
        return start, end


@dataclass(frozen=True)
class ActivationRules:
    """The conditions under which conditional variables are active.

    Attributes:
        compute_mask: Maps inputs (n, d) on the CPU to the mask (n, d) of their active variables.
            The mask must not depend on the values of the variables that it marks as inactive.
        controlling_indices: The variables that the conditions read.
    """

    compute_mask: Callable[[Tensor], Tensor]
    controlling_indices: tuple[int, ...]


@dataclass(frozen=True)
class Space:
    """The Cartesian product of d variables, of which some may be conditional."""

    variables: tuple[Variable, ...]
    activation_rules: ActivationRules | None = None

    @property
    def variable_count(self) -> int:
        """The number of variables, d."""
        return len(self.variables)

    @cached_property
    def cardinality(self) -> float:
        """The number of distinct designs; infinite if an active variable is continuous.

        It is an upper bound if the controlling variables have too many combinations to count.
        """
        level_counts = [float(variable.level_count) for variable in self.variables]
        branch_count = math.prod(level_counts[index] for index in self._controlling_indices)
        if self.activation_rules is None or branch_count > _MAX_COUNTED_BRANCHES:
            return math.prod(level_counts)
        branches = self._enumerate_branches()
        is_free = self.compute_active_mask(branches)
        is_free[:, self._controlling_indices] = False
        return float(branches.new_tensor(level_counts).where(is_free, 1).prod(1).sum())

    @property
    def feature_count(self) -> int:
        """The number of columns that `encode_features` returns."""
        return sum(
            int(variable.level_count) if variable.categorical else 1 for variable in self.variables
        )

    @cached_property
    def canonical_values(self) -> Tensor:
        """The value (d,) that each variable holds while it is inactive: its central level."""
        # A tensor that is cached in inference mode could not be used under autograd.
        with torch.inference_mode(False):
            center = torch.tensor(0.5, dtype=torch.float64)
            return torch.stack([variable.from_unit(center) for variable in self.variables])

    def compute_active_mask(self, inputs: Tensor) -> Tensor:
        """Return the mask (..., d) of the variables that are active in `inputs` (..., d)."""
        if self.activation_rules is None or not inputs.numel():
            return torch.ones_like(inputs, dtype=torch.bool)
        rows = inputs.detach().reshape(-1, self.variable_count).cpu()
        mask = self.activation_rules.compute_mask(rows.where(~rows.isnan(), self.canonical_values))
        return mask.to(inputs.device).reshape(inputs.shape)

    def canonicalize_inputs(self, inputs: Tensor) -> Tensor:
        """Return `inputs` (..., d) with each inactive value, which may be NaN, made canonical."""
        if self.activation_rules is None:
            return inputs
        return inputs.where(self.compute_active_mask(inputs), self.canonical_values.to(inputs))

    def from_unit(self, unit_points: Tensor) -> Tensor:
        """Return valid inputs (..., d) for points of the unit cube, rounded to their levels."""
        columns = zip(self.variables, unit_points.unbind(-1), strict=True)
        values = [variable.from_unit(column) for variable, column in columns]
        return self.canonicalize_inputs(torch.stack(values, -1))

    def to_unit(self, inputs: Tensor) -> Tensor:
        """Return the points (..., d) of the unit cube that correspond to `inputs`."""
        columns = zip(self.variables, inputs.unbind(-1), strict=True)
        return torch.stack([variable.to_unit(column) for variable, column in columns], -1)

    def encode_features(self, inputs: Tensor) -> Tensor:
        """Return kernel features (..., feature_count): ranges in [0, 1], and choices one-hot.

        An inactive range has the feature 0.5, and an inactive choice has all features zero.
        """
        columns = []
        is_active = self.compute_active_mask(inputs) if self.activation_rules else None
        for index, variable in enumerate(self.variables):
            values = inputs[..., index, None]
            if variable.categorical:
                features = (values == torch.arange(variable.level_count).to(values)).to(values)
            else:
                features = variable.to_unit(values)
            if is_active is not None:
                inactive_feature = 0.0 if variable.categorical else 0.5
                features = features.where(is_active[..., index, None], inactive_feature)
            columns.append(features)
        return torch.cat(columns, -1)

    def round_values(
        self,
        inputs: Tensor,
        extra_digits: int = 0,
        round_scaled: Callable[[Tensor], Tensor] = torch.round,
    ) -> Tensor:
        """Return `inputs` (..., d) with their continuous values rounded to short decimals."""
        columns = [(item.low, item.high, item.step, item.log) for item in self.variables]
        lows, highs, steps, logs = inputs.new_tensor(columns).view(-1, 4).T
        rounded = round_to_decimals(inputs, highs - lows, logs > 0, extra_digits, round_scaled)
        is_rounded = (steps == 0) & (lows < inputs) & (inputs < highs)
        return self.canonicalize_inputs(rounded.clamp(lows, highs).where(is_rounded, inputs))

    def contains(self, inputs: Tensor) -> Tensor:
        """Return a mask (...) of the `inputs` whose active values are in bounds and on steps."""
        inputs = self.canonicalize_inputs(inputs)
        nearest = self.from_unit(self.to_unit(inputs))
        ranges = inputs.new_tensor([variable.high - variable.low for variable in self.variables])
        return ((nearest - inputs).abs() <= 1e-9 * ranges).all(-1)

    def sample_designs(self, count: int, seed: int) -> Tensor:
        """Return Sobol inputs (count, d) on the CPU. A discrete space may give duplicates."""
        return self.from_unit(draw_sobol_samples(self.variable_count, count, seed))

    def enumerate_designs(self) -> Tensor:
        """Return all distinct inputs (cardinality, d) of a finite space, on the CPU."""
        designs = self._enumerate_branches()
        for index in range(self.variable_count):
            if index not in self._controlling_indices:
                is_active = self.compute_active_mask(designs)[:, index]
                designs = self._expand_levels(designs, index, is_active)
        return designs

    @property
    def _controlling_indices(self) -> list[int]:
        return list(self.activation_rules.controlling_indices) if self.activation_rules else []

    def _enumerate_branches(self) -> Tensor:
        """Return the distinct settings (B, d) of the controlling variables alone."""
        branches = self.canonical_values[None].clone()
        for index in self._controlling_indices:
            branches = self._expand_levels(branches, index, torch.ones(len(branches)).bool())
        return remove_duplicate_rows(self.canonicalize_inputs(branches))

    def _expand_levels(self, designs: Tensor, index: int, is_expanded: Tensor) -> Tensor:
        """Replace each of `designs` that `is_expanded` by one row per level of variable `index`."""
        if not is_expanded.any():
            return designs
        levels = self.variables[index].enumerate_levels()
        expanded = designs[is_expanded].repeat_interleave(len(levels), 0)
        expanded[:, index] = levels.repeat(int(is_expanded.sum()))
        return torch.cat([designs[~is_expanded], expanded])


def _to_decimal(number: float) -> Decimal:
    return Decimal(str(number))
