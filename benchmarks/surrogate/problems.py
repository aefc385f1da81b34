"""Single-output test functions on the unit cube, two of each kind.

The defaults were tuned on `TUNING_FUNCTIONS`. `REPORTED_FUNCTIONS` was fixed before that.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature

import torch
from torch import Tensor, cos, exp, sin

KINDS = ("smooth", "kinked", "rippled", "mostly zero", "noisy", "heavy-tailed")


@dataclass(frozen=True)
class OutputFunction:
    """`formula` maps one column per variable to the true values. Runs add normal noise."""

    kind: str
    formula: Callable[..., Tensor]
    noise_std: float = 0.0

    @property
    def variable_count(self) -> int:
        return len(signature(self.formula).parameters)

    def compute_values(self, inputs: Tensor) -> Tensor:
        return self.formula(*inputs.unbind(-1))


def _compute_piston_cycle_time(mass, area, volume, spring, pressure):
    mass, area, volume = 30 + 30 * mass, 0.005 + 0.015 * area, 0.002 + 0.008 * volume
    spring, pressure = 1000 + 4000 * spring, 9e4 + 2e4 * pressure
    force = pressure * area + 19.62 * mass - spring * volume / area
    energy = pressure * volume * 293 / 350
    stroke_volume = area / (2 * spring) * ((force**2 + 4 * spring * energy).sqrt() - force)
    return 2 * math.pi * (mass / (spring + area**2 * energy / stroke_volume**2)).sqrt()


REPORTED_FUNCTIONS = {
    "piston": OutputFunction("smooth", _compute_piston_cycle_time),
    "friedman": OutputFunction(
        "smooth",
        lambda a, b, c, d, e: 10 * sin(math.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e,
    ),
    "peak load": OutputFunction(
        "kinked", lambda a, b, c: torch.maximum(3 * a + b * c, 2.5 - 2 * b + 0.5 * c)
    ),
    "deviations": OutputFunction(
        "kinked", lambda a, b, c, d: (a - 0.35).abs() + 2 * (b - c).abs() + 0.5 * d
    ),
    "corrugated bowl": OutputFunction(
        "rippled", lambda a, b: 4 * (a - 0.4) ** 2 + b + 0.2 * sin(19 * a + 11 * b)
    ),
    "interference": OutputFunction(
        "rippled", lambda a, b, c: a + c**2 + 0.3 * sin(14 * a) * cos(9 * b)
    ),
    "overflow": OutputFunction(
        "mostly zero", lambda a, b, c: 100 * (c - 0.35 - 0.3 * a - 0.3 * b).clamp(min=0)
    ),
    "overheating": OutputFunction(
        "mostly zero",
        lambda a, b, c, d: 50 * (a * (1.2 - b) + 0.4 * c - 0.2 * d - 0.6).clamp(min=0) ** 1.5,
    ),
    "noisy valley": OutputFunction(
        "noisy", lambda a, b, c: 20 + 30 * (a - b) ** 2 + 8 * c, noise_std=2.0
    ),
    "noisy wave": OutputFunction("noisy", lambda a, b: sin(5 * a) * (1 + b), noise_std=0.2),
    "deflection": OutputFunction(
        "heavy-tailed", lambda a, b, c, d: (0.5 + a) ** 3 * (1 + d) / ((0.2 + b) * (0.2 + c) ** 3)
    ),
    "queue": OutputFunction(
        "heavy-tailed", lambda a, b, c: (1 + c) / (1.02 - a * (0.6 + 0.4 * b)) ** 2
    ),
}

TUNING_FUNCTIONS = {
    "exchanger": OutputFunction(
        "smooth", lambda a, b, c, d: (1 - exp(-3 * a / (0.3 + b))) * (1 + c) + 0.3 * cos(3 * d * a)
    ),
    "six terms": OutputFunction(
        "smooth", lambda a, b, c, d, e, f: sin(3 * a + b) + c * d + exp(e) / (1 + 2 * f)
    ),
    "tariff": OutputFunction(
        "kinked", lambda a, b, c: a + 3 * (a + b - 1.1).clamp(min=0) + (c - 0.6).abs()
    ),
    "bottleneck": OutputFunction(
        "kinked", lambda a, b, c, d: torch.minimum(a * (1 + d), torch.minimum(b + 0.3, 1.4 - c))
    ),
    "washboard": OutputFunction("rippled", lambda a, b, c: 2 * a * b + c + 0.2 * sin(25 * a)),
    "egg crate": OutputFunction(
        "rippled", lambda a, b: (a + b) ** 2 / 2 + 0.3 * cos(13 * a - 4 * b) * sin(12 * b)
    ),
    "spill": OutputFunction("mostly zero", lambda a, b, c: (a * b + 0.5 * c - 0.65).clamp(min=0)),
    "hot spot": OutputFunction(
        "mostly zero",
        lambda a, b, c: (0.2 - (a - 0.7) ** 2 - (b - 0.8) ** 2 - 0.1 * c).clamp(min=0) ** 2,
    ),
    "noisy bowl": OutputFunction(
        "noisy", lambda a, b: 100 + 60 * (1 - a) ** 2 + 30 * (b - 0.5) ** 2, noise_std=8.0
    ),
    "noisy ridge": OutputFunction(
        "noisy", lambda a, b, c, d: cos(4 * a + b) + c * d, noise_std=0.1
    ),
    "growth": OutputFunction("heavy-tailed", lambda a, b, c, d: exp(5 * a * b + 2 * c - d)),
    "resonance": OutputFunction(
        "heavy-tailed", lambda a, b, c: (1 + c) / ((1.1 - a) ** 2 + 0.3 * b**2 + 0.01)
    ),
}
