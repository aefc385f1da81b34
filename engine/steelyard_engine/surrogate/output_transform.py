"""The output transforms of a warped GP: a shifted logarithm, then bounds."""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class LogWarp:
    """Maps `center` ± `half_range` to ±1. The slope falls by the factor e^(2 `skew`) in between.

    Positive skew suits an output with a long upper tail. With zero skew the map is linear.
    """

    center: float
    half_range: float
    skew: float = 0.0

    @classmethod
    def from_range(cls, values: Tensor) -> "LogWarp":
        """Return the linear warp that maps the range of `values` to [-1, 1]."""
        low, high = map(float, values.aminmax())
        return cls((low + high) / 2, (high - low) / 2 if high > low else 1.0)

    def to_latent(self, values: Tensor) -> Tensor:
        """Return the latent values of outputs in the user's units."""
        scaled = (values - self.center) / self.half_range
        if not self.skew:
            return scaled
        return ((math.tanh(self.skew) * scaled).log1p_() + self._log_offset) / self.skew

    def from_latent(self, latent: Tensor, noise_variance: float = 0.0) -> Tensor:
        """Return the expected output, given normal noise of `noise_variance` about `latent`."""
        if not self.skew:
            return self.center + self.half_range * latent
        exponent = (self.skew * latent).add_(self.skew**2 * noise_variance / 2 - self._log_offset)
        return exponent.expm1_().mul(self.half_range / math.tanh(self.skew)).add_(self.center)

    def compute_slopes(self, values: Tensor) -> Tensor:
        """Return the derivative of `from_latent` where it returns these `values`."""
        center_slope = self.half_range * (self.skew / math.tanh(self.skew) if self.skew else 1.0)
        return (values - self.center).mul_(self.skew).add_(center_slope)

    @property
    def _log_offset(self) -> float:
        return math.log(math.cosh(self.skew))


@dataclass(frozen=True)
class OutputBounds:
    """Keeps values within [`low`, `high`].

    With a nonzero `sign_margin`, values also keep its sign. Those nearer to zero than the margin,
    or beyond zero, are compressed by a hyperbola that joins the identity smoothly.
    """

    low: float = -math.inf
    high: float = math.inf
    sign_margin: float = 0.0

    def apply_bounds(self, values: Tensor) -> Tensor:
        """Return the bounded values. The map is non-decreasing, so it preserves quantiles."""
        if self.sign_margin:
            ratios = values / self.sign_margin
            values = values.where(ratios >= 1, self.sign_margin / (2 - ratios.clamp(max=1)))
        return values.clamp(self.low, self.high)
