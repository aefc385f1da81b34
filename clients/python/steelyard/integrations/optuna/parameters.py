"""Optuna's distributions as variables, and the conversion of their values."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from steelyard.errors import InvalidArgumentError


@dataclass(frozen=True)
class Parameter:
    """An Optuna parameter. `distribution` covers its ranges in all trials."""

    name: str
    distribution: CategoricalDistribution | FloatDistribution | IntDistribution

    @classmethod
    def from_distributions(
        cls, name: str, distributions: Sequence[BaseDistribution]
    ) -> "Parameter":
        """Return the parameter whose range is the union of those of `distributions`."""
        merged = copy(distributions[-1])
        if isinstance(merged, CategoricalDistribution):
            # Optuna rejects a change of the choices within a study.
            return cls(name, merged)
        if not isinstance(merged, FloatDistribution | IntDistribution):
            raise InvalidArgumentError(f'Parameter "{name}" has the unsupported {merged!r}.')
        ranges: Sequence[Any] = distributions
        merged.low, merged.high = min(x.low for x in ranges), max(x.high for x in ranges)
        return cls(name, merged)

    @cached_property
    def choices(self) -> list[Any]:
        """The variable's choices, parallel to Optuna's. Mixed types become their `repr`."""
        if not isinstance(self.distribution, CategoricalDistribution):
            return []
        choices = list(self.distribution.choices)
        is_supported = (
            all(isinstance(x, str) and x and x == x.strip() for x in choices)
            or all(isinstance(x, bool) for x in choices)
            or all(type(x) in (int, float) and math.isfinite(x) for x in choices)  # type: ignore[arg-type]
        )
        return choices if is_supported else [repr(choice) for choice in choices]

    def build_variable(self) -> dict[str, Any]:
        """Return the entry of the spec's `variables`."""
        distribution = self.distribution
        if isinstance(distribution, CategoricalDistribution):
            return {"name": self.name, "choices": list(dict.fromkeys(self.choices))}
        is_integer = isinstance(distribution, IntDistribution)
        variable: dict[str, Any] = {
            "name": self.name,
            "low": distribution.low,
            "high": distribution.high,
        }
        variable |= {"integer": is_integer, "log": distribution.log}
        if distribution.step != (1 if is_integer else None):
            variable["step"] = distribution.step
        return variable

    def encode_value(self, value: Any) -> Any:
        """Return the variable's value for one of Optuna's."""
        if self.choices:
            return self.choices[int(self.distribution.to_internal_repr(value))]
        return value

    def decode_value(self, value: Any) -> Any:
        """Return Optuna's value for one of the variable's."""
        return self.distribution.to_external_repr(
            self.choices.index(value) if self.choices else value
        )
