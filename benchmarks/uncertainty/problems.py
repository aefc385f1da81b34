"""Simulators with uncertain conditions. Every objective is a minimized output.

The defaults were tuned on `TUNING_SIMULATORS`. `REPORTED_SIMULATORS` is held out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.distributions import (
    Categorical,
    ConditionDistribution,
    Distribution,
    LogNormal,
    Normal,
    Triangular,
    Uniform,
)
from steelyard_engine.numerics.sampling import draw_sobol_samples
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable
from steelyard_engine.surrogate import Runs

UNIT_VARIABLE = Variable(0.0, 1.0)


@dataclass(frozen=True)
class Simulator:
    """`formula` maps the columns of inputs, then of conditions, to a list of outputs.

    Outputs after the first `objective_count` are constraints, and must be at most zero.
    """

    formula: Callable[..., list[Tensor]]
    variables: tuple[Variable, ...]
    distributions: tuple[Distribution, ...]
    objective_count: int = 2

    def compute_outputs(self, inputs: Tensor, conditions: Tensor) -> Tensor:
        columns = torch.broadcast_tensors(*inputs.unbind(-1), *conditions.unbind(-1))
        return torch.stack(self.formula(*columns), -1)

    def simulate_runs(self, inputs: Tensor, conditions: Tensor) -> Runs:
        return Runs(inputs, conditions, self.compute_outputs(inputs, conditions))

    def compute_outcomes(
        self, _inputs: Tensor, _conditions: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        return outputs[..., : self.objective_count], outputs[..., self.objective_count :].clamp(
            min=0
        ).sum(-1)

    def build_problem(self, seed: int) -> Problem:
        objectives = (Objective(Goal.MINIMIZE),) * self.objective_count
        space, conditions = Space(self.variables), ConditionDistribution(self.distributions)
        return Problem(
            space, objectives, seed, conditions=conditions, outcome_function=self.compute_outcomes
        )


def _evaluate_branin_currin(x1, x2, u1, u2):
    """Return the Branin and Currin functions, with their inputs shifted by the conditions."""
    a, b = 15 * (x1 + 0.15 * u1) - 5, 15 * (x2 + 0.15 * u2)
    valley = b - 5.1 * a**2 / (4 * math.pi**2) + 5 * a / math.pi - 6
    branin = valley**2 + 10 * (1 - 1 / (8 * math.pi)) * a.cos() + 10
    c, d = 0.9 * x1 + 0.05 * (1 + u2), 0.85 * x2 + 0.1 + 0.05 * u1
    ratio = (2300 * c**3 + 1900 * c**2 + 2092 * c + 60) / (100 * c**3 + 500 * c**2 + 4 * c + 20)
    return [branin, (1 - torch.exp(-1 / (2 * d))) * ratio]


def _evaluate_truss(x1, x2, x3, x4, load, angle):
    """Return the volume and displacement of a four-bar truss under an uncertain load."""
    root = math.sqrt(2)
    volume = 200 * (2 * x1 + root * x2 + root * x3 + x4)
    compliance = 2 * (1 + angle) / x1 + 2 * root / x2 - 2 * root * (1 - 2 * angle) / x3 + 2 / x4
    return [volume, 1e-3 * load * compliance]


def _evaluate_moving_sphere(x1, x2, x3, x4, u1, u2):
    """Return DTLZ2 with three objectives, whose optimal x3 and x4 equal the conditions."""
    radius = 1 + 4 * (x3 - u1) ** 2 + 4 * (x4 - u2) ** 2
    a, b = x1 * math.pi / 2, x2 * math.pi / 2
    return [radius * a.cos() * b.cos(), radius * a.cos() * b.sin(), radius * a.sin()]


def _evaluate_cabin(insulation, window, shading, air, climate, occupants):
    """Return the cost, energy and discomfort of a room, from a steady-state heat balance."""
    loss = 60 / (0.5 + insulation / 0.04) + 30 * window + 25 * air
    sun = 900 * window * (1 - 0.8 * shading)
    winter = torch.nn.functional.softplus((18 - climate) * loss - 0.7 * sun - 80 * occupants, 0.02)
    summer = torch.nn.functional.softplus(climate - 6 + (sun + 80 * occupants) / (loss + 60 * air))
    cost = 900 + 4000 * insulation + 800 * window + 500 * shading * window + 150 * air
    lighting = 300 * torch.exp(-5 * window * (1 - 0.5 * shading))
    return [cost, winter + lighting, summer + 0.6 * occupants / air]


def _evaluate_two_bowls(x1, x2, u1, u2):
    first = (x1 - 0.2 - 0.3 * u1) ** 2 + (x2 - 0.3) ** 2 + 0.05 * torch.sin(6 * x1 + 3 * u2)
    second = (x1 - x2) ** 2 + (x2 - 0.9 + 0.4 * u2) ** 2 + 0.1 * torch.cos(5 * x2 * u1)
    return [1 + first, 1 + second]


def _evaluate_bent_zdt(x1, x2, x3, x4, u):
    distance = 1 + 3 * ((x2 - u * x1) ** 2 + (x3 - 0.5 * u) ** 2 + (x4 - 0.7) ** 2)
    return [x1 + 0.1 * u, distance * (1 - ((x1 + 0.05) / distance).sqrt())]


def _evaluate_three_wells(x1, x2, x3, u1, u2):
    centers = [(0.2 + 0.2 * u1, 0.3, 0.3), (0.7, 0.3 + 0.2 * u2, 0.5), (0.5, 0.8, 0.4 + 0.2 * u1)]
    squares = [(x1 - a) ** 2 + (x2 - b) ** 2 + (x3 - c) ** 2 for a, b, c in centers]
    return [1.1 - torch.exp(-2 * square) for square in squares]


def _evaluate_beam(width, height, length, load, material):
    stiffness = torch.where(material == 0, 1.0, 0.6) * width * height**3
    stress = load * length / (width * height**2)
    return [width * height * (2 + length), load * length**3 / stiffness + 2 / length, stress - 1.5]


def make_timing_simulator(objective_count: int, is_uncertain: bool = True) -> Simulator:
    """Return a simulator of four variables, with one perturbed quadratic per objective."""
    centers = 0.2 + 0.6 * draw_sobol_samples(4, objective_count, seed=0)

    def formula(*columns: Tensor) -> list[Tensor]:
        inputs, shift = torch.stack(columns[:4], -1), sum(columns[4:], torch.zeros(()))
        offsets = [inputs - center - shift[..., None] * (center - 0.5) for center in centers]
        return [1 + (offset.square() + 0.03 * (9 * offset).sin()).sum(-1) for offset in offsets]

    distributions = (Uniform(-0.2, 0.2), Normal(0, 0.1)) if is_uncertain else ()
    return Simulator(formula, (UNIT_VARIABLE,) * 4, distributions, objective_count)


REPORTED_SIMULATORS = {
    "branin-currin": Simulator(
        _evaluate_branin_currin, (UNIT_VARIABLE,) * 2, (Uniform(-1, 1),) * 2
    ),
    "truss": Simulator(
        _evaluate_truss,
        (Variable(1, 3), Variable(2**0.5, 3), Variable(2**0.5, 3), Variable(1, 3)),
        (LogNormal(math.log(10), 0.15), Normal(0.3, 0.15)),
    ),
    "moving-sphere": Simulator(
        _evaluate_moving_sphere,
        (UNIT_VARIABLE,) * 4,
        (Uniform(0.3, 0.7), Triangular(0.2, 0.4, 0.8)),
        3,
    ),
    "cabin": Simulator(
        _evaluate_cabin,
        (Variable(0.02, 0.4), Variable(0.1, 0.9), UNIT_VARIABLE, Variable(0.3, 2)),
        (Normal(4, 2), Categorical((1, 3, 2, 1), values=(1, 2, 3, 4))),
        3,
    ),
}

TUNING_SIMULATORS = {
    "two-bowls": Simulator(_evaluate_two_bowls, (UNIT_VARIABLE,) * 2, (Uniform(0, 1),) * 2),
    "bent-zdt": Simulator(_evaluate_bent_zdt, (UNIT_VARIABLE,) * 4, (Uniform(0.2, 0.9),)),
    "three-wells": Simulator(
        _evaluate_three_wells, (UNIT_VARIABLE,) * 3, (Normal(0, 0.5), Uniform(-1, 1)), 3
    ),
    "beam": Simulator(
        _evaluate_beam, (Variable(0.6, 2),) * 3, (LogNormal(0, 0.2), Categorical((2, 1)))
    ),
}
