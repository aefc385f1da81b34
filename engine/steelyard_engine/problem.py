"""The optimization problem, shared by searches, surrogates and acquisition functions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field

import torch
from torch import Tensor

from steelyard_engine.designs import Designs
from steelyard_engine.distributions import ConditionDistribution
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.space import Space

OutcomeFunction = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
"""Maps inputs (..., d), conditions (..., r) and simulator outputs (..., p) to outcomes (..., m),
which are NaN where undefined, and the violation (...), which is zero where all constraints hold."""

InputViolation = Callable[[Tensor], Tensor]
"""Maps inputs (n, d) to their violation (n,), which is zero where all input constraints hold."""

GridEvaluator = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Maps designs (N, d) and scenarios (S, r) to outcomes (N, S, m) and violation (N, S)."""


@dataclass(frozen=True)
class Problem:
    """A constrained multi-objective problem under uncertain conditions.

    Attributes:
        outcome_function: If None, the outcomes are the outputs and are unconstrained.
        input_violation: Not counted against any budget, so it must be cheap.
        constraint_probability: The probability over `conditions` with which a design must satisfy
            the outcome constraints (a chance constraint).
        reference_point: The user's hypervolume reference point, in the user's signs.
        utility_over_inputs: Whether the utility is a function of the inputs, not of the outcomes.
        output_bounds: The (low, high) limits of each simulator output that are known beforehand,
            with an infinity for an open side. Empty if no output has any.
        has_outcome_constraints: Whether `outcome_function` can report a violation for inputs
            that satisfy the input constraints. If not, chance constraints need no verification.
    """

    space: Space
    objectives: Sequence[Objective]
    seed: int = 0
    _: KW_ONLY
    conditions: ConditionDistribution = field(default_factory=ConditionDistribution)
    outcome_function: OutcomeFunction | None = None
    input_violation: InputViolation | None = None
    constraint_probability: float = 0.95
    reference_point: tuple[float, ...] | None = None
    utility_over_inputs: bool = False
    output_bounds: tuple[tuple[float, float], ...] = ()
    has_outcome_constraints: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "objectives", tuple(self.objectives))

    @property
    def uses_input_features(self) -> bool:
        """Whether `features` encodes the inputs, as it also does without objectives."""
        return self.utility_over_inputs or not self.objectives

    @property
    def feature_objectives(self) -> tuple[Objective, ...]:
        """One objective for each column of `features`."""
        if self.uses_input_features:
            return (Objective(Goal.UNDIRECTED),) * self.space.feature_count
        return tuple(self.objectives)

    def features(self, designs: Designs) -> Tensor:
        """Return the arguments (n, k) of the utility function for `designs`."""
        if self.uses_input_features:
            return self.space.encode_features(designs.inputs)
        return self.get_objective_values(designs)

    def get_objective_values(self, designs: Designs) -> Tensor:
        """Return the columns (n, m) of the outcomes that are objectives."""
        return designs.outcomes[:, : len(self.objectives)]

    def get_output_bounds(self, output_index: int) -> tuple[float, float]:
        """Return the (low, high) limits of one simulator output, infinite where there is none."""
        return self.output_bounds[output_index] if self.output_bounds else (-math.inf, math.inf)

    def compute_outcomes(
        self, inputs: Tensor, conditions: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the outcomes (..., m) and the violation (...) for `outputs` (..., p).

        `inputs` and `conditions` are broadcast to the batch shape of `outputs`.
        """
        batch_shape = outputs.shape[:-1]
        if self.outcome_function is None:
            return outputs, outputs.new_zeros(batch_shape)
        outcomes, violation = self.outcome_function(
            inputs.expand(*batch_shape, -1), conditions.to(inputs).expand(*batch_shape, -1), outputs
        )
        return outcomes.to(outputs), violation.to(outputs).expand(batch_shape)

    def satisfies_input_constraints(self, inputs: Tensor) -> Tensor:
        """Return a mask (n,) of the `inputs` (n, d) that satisfy the input constraints."""
        if self.input_violation is None or not len(inputs):
            return torch.ones(len(inputs), dtype=torch.bool, device=inputs.device)
        return self.input_violation(inputs).to(inputs.device) <= 0

    def is_admissible(self, inputs: Tensor) -> Tensor:
        """Return a mask (n,) of the `inputs` in the space that satisfy the input constraints."""
        in_space = self.space.contains(inputs)
        return in_space.masked_scatter(in_space, self.satisfies_input_constraints(inputs[in_space]))

    def filter_feasible_inputs(self, inputs: Tensor) -> Tensor:
        """Return the rows of `inputs` that satisfy the input constraints."""
        return inputs[self.satisfies_input_constraints(inputs)]

    def filter_admissible_inputs(self, inputs: Tensor) -> Tensor:
        """Return the rows of `inputs` that are in the space and satisfy the input constraints."""
        return inputs[self.is_admissible(inputs)]
