"""The benchmark tables: engineering models and DTLZ fronts. Every column is minimized."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.space import Space, Variable


def _sample_designs(row_count: int, variable_count: int) -> Tensor:
    return Space((Variable(0, 1),) * variable_count).sample_designs(row_count, seed=variable_count)


def make_beam_table() -> Tensor:
    """Return the mass and the heavy-tailed deflection of an I-beam."""
    a, b, c, d = _sample_designs(4000, 4).T
    height, width, web, flange = 20 + 60 * a, 10 + 40 * b, 0.9 + 0.6 * c, 0.9 + 4 * d
    inner = height - 2 * flange
    stiffness = (width * height**3 - (width - web) * inner**3) / 12
    return torch.stack([2 * width * flange + web * inner, 5000 / stiffness], 1)


def make_islands_table() -> Tensor:
    """Return DTLZ7's four disconnected Pareto regions, and the dominated points between them."""
    position = _sample_designs(3000, 2)
    height = 6 - (position * (1 + (3 * torch.pi * position).sin())).sum(1, keepdim=True)
    return torch.cat([position, height], 1)


def make_house_table() -> Tensor:
    """Return the cost, heating demand, overheating and daylight deficit of a house."""
    insulation, window, shade, panes, mass = _sample_designs(3000, 5).T
    solar_gain = (0.1 + window) * (1 - 0.7 * shade) * (1 - 0.25 * panes)
    loss = 1 / (1 + 6 * insulation) + (0.1 + window) * (0.9 - 0.55 * panes)
    cost = 90 + 35 * insulation + window * (15 + 40 * panes) + 12 * shade + 18 * mass
    heating = 120 * loss / (1 + solar_gain * (0.5 + mass))
    overheating = 400 * solar_gain.square() / ((0.4 + loss) * (1 + 1.5 * mass))
    return torch.stack([cost, heating, overheating, (-3 * solar_gain).exp()], 1)


def make_battery_table() -> Tensor:
    """Return the price, mass, range, charging time and wear of an electric car's battery."""
    size, nickel, cooling, rate, depth, casing = _sample_designs(2500, 6).T
    energy = 40 + 70 * size
    mass = energy * (7 - 2.2 * nickel) * (1.15 - 0.2 * casing) + 60 * cooling
    price = energy * (85 + 45 * nickel + 20 * casing) + 1500 * cooling + 900 * rate
    driving_range = energy * (0.75 + 0.23 * depth) / (0.1 + mass / 9000)
    wear = (1 + nickel) * (1 + 2 * rate.square() / (0.5 + cooling)) * (1 + depth**3) / energy.sqrt()
    return torch.stack([price, mass, -driving_range, 50 / (1 + 2.5 * rate), wear], 1)


def make_sphere_table() -> Tensor:
    """Return DTLZ2's concave Pareto front in six objectives."""
    directions = torch.special.ndtri(0.5 + 0.499 * _sample_designs(2000, 6))
    return torch.nn.functional.normalize(directions, dim=1)


def make_surfaces_table() -> Tensor:
    """Return nine random quadratic response surfaces of seven variables."""
    rng, designs = np.random.default_rng(9), 2 * _sample_designs(3000, 7) - 1
    slopes = torch.from_numpy(rng.normal(size=(7, 9)))
    curvatures = torch.from_numpy(rng.normal(scale=0.2, size=(7, 7, 9)))
    return designs @ slopes + torch.einsum("ni,ijk,nj->nk", designs, curvatures, designs)


TABLE_FACTORIES: dict[str, Callable[[], Tensor]] = {
    "beam": make_beam_table,
    "islands": make_islands_table,
    "house": make_house_table,
    "battery": make_battery_table,
    "sphere": make_sphere_table,
    "surfaces": make_surfaces_table,
}


def read_table(path: Path) -> Tensor:
    """Return the numbers below the header row of a CSV file."""
    return torch.from_numpy(np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2))
