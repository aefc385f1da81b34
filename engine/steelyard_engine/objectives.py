"""Objectives, and the conversion from the user's signs to maximization."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from torch import Tensor


class Goal(Enum):
    """The optimization direction of an objective. With `UNDIRECTED`, it is learned."""

    MINIMIZE = auto()
    MAXIMIZE = auto()
    TARGET = auto()
    UNDIRECTED = auto()


@dataclass(frozen=True)
class Objective:
    """One column of the outcomes. `target` and `resolution` are in the user's units.

    `resolution` is the indifference threshold: smaller differences do not matter. `weight` is the
    stated swing weight: the relative importance of moving from the worst to the best value.
    """

    goal: Goal
    target: float = 0.0
    resolution: float = 0.0
    weight: float | None = None

    @property
    def direction(self) -> int:
        """+1 for a maximized objective, -1 for a minimized one, and 0 for a non-monotonic one."""
        return {Goal.MAXIMIZE: 1, Goal.MINIMIZE: -1}.get(self.goal, 0)


def get_directions(objectives: Sequence[Objective], like: Tensor) -> Tensor:
    """Return each objective's `direction` (m,), with the dtype and device of `like`."""
    return like.new_tensor([objective.direction for objective in objectives])


def are_monotonic(objectives: Sequence[Objective]) -> bool:
    """Return whether there are objectives, and each one is minimized or maximized."""
    return len(objectives) > 0 and all(objective.direction for objective in objectives)


def apply_signs(values: Tensor, objectives: Sequence[Objective]) -> Tensor:
    """Return `values` (..., m) with all but the maximized objectives negated.

    This converts a point between signed outcomes and the user's signs, in either direction. In
    the user's signs, the value of a target objective is the distance from the target.
    """
    # Adding zero converts -0.0 to 0.0.
    return values * _get_signs(objectives, values) + 0.0


def to_signed_outcomes(outcomes: Tensor, objectives: Sequence[Objective]) -> Tensor:
    """Return `outcomes` (..., m) converted so that larger is better.

    A minimized outcome is negated, and one with a target becomes minus its distance from it.
    """
    signed_outcomes = outcomes * _get_signs(objectives, outcomes)
    for index, objective in enumerate(objectives):
        if objective.goal is Goal.TARGET:
            signed_outcomes[..., index] = -(outcomes[..., index] - objective.target).abs()
    return signed_outcomes


def _get_signs(objectives: Sequence[Objective], like: Tensor) -> Tensor:
    for index, objective in enumerate(objectives):
        if objective.goal is Goal.UNDIRECTED:
            raise ValueError(
                f"Pareto fronts need a direction, but objective {index + 1} has none: "
                "give it a goal or a target."
            )
    return like.new_tensor([objective.direction or -1 for objective in objectives])
