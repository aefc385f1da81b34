"""Conversion of a spec to the engine's `Problem`, so that the engine never sees a message.

Shapes throughout the worker: N designs, S scenarios, d variables, r sampled uncertainties,
p simulator outputs and m objectives.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from google.protobuf.struct_pb2 import Value
from torch import Tensor

from steelyard.v1 import spec_pb2
from steelyard_engine import distributions
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import ExchangeRate, PreferenceConfig, Prior
from steelyard_engine.problem import Problem
from steelyard_engine.space import ActivationRules, Space, Variable
from steelyard_store.columns import Arrays, encode_row, is_text
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_worker.conversion.columns import ColumnEncoder

GOALS_BY_NAME = {
    "minimize": Goal.MINIMIZE,
    "maximize": Goal.MAXIMIZE,
    "target": Goal.TARGET,
    "none": Goal.UNDIRECTED,
}


class SpecEncoder:
    """Converts a spec to engine objects, and its named values to and from tensors.

    `table_columns` are the values of a design table. They define the ranges and levels of its
    variables, and an uncertainty that is one of its columns is not sampled.
    """

    def __init__(self, compiled_spec: CompiledSpec, table_columns: Arrays | None = None) -> None:
        self.compiled_spec = compiled_spec
        self.spec = compiled_spec.spec
        self._table_columns = table_columns or {}
        self._choices = compiled_spec.get_choices_by_name()
        self._scenarios_by_count: dict[int, tuple[Tensor, Tensor]] = {}

        declared_names = compiled_spec.declared_uncertainty_names
        self.condition_encoder = ColumnEncoder(
            [name for name in declared_names if name not in self._table_columns],
            {name: np.unique(values) for name, values in self._choices.items() if is_text(values)},
        )
        self.variable_encoder = ColumnEncoder(compiled_spec.variable_names, self._get_levels())
        # The formulas of a table read its columns, so it has no simulator outputs.
        self.output_encoder = ColumnEncoder([] if table_columns else compiled_spec.output_names)

    @cached_property
    def problem(self) -> Problem:
        """The engine's description of the design problem."""
        compiled_spec, objectives = self.compiled_spec, self.spec.objectives
        reference_point = tuple(
            objective.reference for objective in objectives if objective.HasField("reference")
        )
        return Problem(
            Space(tuple(map(self._convert_variable, self.spec.variables)), self._activation_rules),
            tuple(map(_convert_objective, objectives)),
            self.spec.seed,
            conditions=self._build_condition_distribution(),
            outcome_function=self.compute_outcomes,
            input_violation=self._compute_input_violation
            if compiled_spec.input_constraints
            else None,
            constraint_probability=compiled_spec.constraint_probability,
            reference_point=reference_point or None,
            utility_over_inputs=compiled_spec.has_utility_over_decisions,
            output_bounds=self._get_output_bounds(),
            has_outcome_constraints=self._has_uncertain_constraints(),
        )

    @property
    def preference_config(self) -> PreferenceConfig:
        """The engine's configuration for the `preferences` of the spec."""
        preferences = self.spec.preferences
        prior = Prior.PAPER if preferences.prior == "paper" else Prior.STRUCTURED
        get_index = self.compiled_spec.objective_names.index
        return PreferenceConfig(
            prior,
            preferences.monotonicity,
            exchange_rates=tuple(
                ExchangeRate(
                    get_index(item.objective), get_index(item.reference_objective), item.rate
                )
                for item in preferences.exchange_rates
            ),
            importance_order=tuple(map(get_index, preferences.importance_order)),
        )

    @property
    def baseline_inputs(self) -> Tensor:
        """The inputs (1, d) of the baseline design, or (0, d) if the spec has none."""
        return self.encode_designs([self.spec.baseline] if self.spec.baseline else [])

    def get_scenarios(self, count: int) -> tuple[Tensor, Tensor]:
        """Return scenarios (S, r) and weights (S,). Without sampled uncertainties, S is 1."""
        if count not in self._scenarios_by_count:
            scenarios = self.problem.conditions.sample_scenarios(count, self.spec.seed)
            self._scenarios_by_count[count] = scenarios
        return self._scenarios_by_count[count]

    def encode_designs(self, rows: Sequence[Mapping[str, Value]]) -> Tensor:
        """Return the inputs (n, d) of n protobuf maps, which omit their inactive variables."""
        return self.problem.space.canonicalize_inputs(self.variable_encoder.encode_rows(rows))

    def decode_designs(self, inputs: Tensor) -> Arrays:
        """Return the named values of `inputs` (..., d), with NaN or "" where they are inactive."""
        values = self.variable_encoder.decode_columns(inputs)
        return self.compiled_spec.blank_inactive_values(values)

    def decode_points(self, points: Tensor) -> Arrays:
        """Return the named values of `points` (..., d + r), which are inputs, then conditions."""
        inputs, conditions = points.tensor_split([len(self.variable_encoder.names)], -1)
        return self.decode_designs(inputs) | self.condition_encoder.decode_columns(conditions)

    def build_input_map(self, values: Arrays, row_index: int) -> dict[str, Value]:
        """Return one row of decoded `values` as a protobuf map, without its inactive variables."""
        return self.compiled_spec.remove_inactive_inputs(encode_row(values, row_index))

    def find_dependent_objectives(self, output_names: Iterable[str]) -> list[str]:
        """Return the objectives that are one of `output_names`, or whose formulas read one."""
        compiled_spec, outputs = self.compiled_spec, set(output_names)
        return [
            name
            for name in compiled_spec.objective_names
            if outputs & compiled_spec.find_dependencies([name])
        ]

    def compute_outcomes(
        self, inputs: Tensor, conditions: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Evaluate the formulas, and return outcomes (..., m) and constraint violation (...).

        The leading dimensions of the three arguments broadcast.
        """
        values = self.variable_encoder.decode_columns(inputs)
        values |= self.condition_encoder.decode_columns(conditions)
        values |= self.output_encoder.decode_columns(outputs)
        outcomes, violation = map(torch.from_numpy, self.compiled_spec.compute_outcomes(values))
        shape = np.broadcast_shapes(inputs.shape[:-1], conditions.shape[:-1], outputs.shape[:-1])
        return outcomes.to(inputs).expand(*shape, -1), violation.to(inputs).expand(shape)

    def compute_grid_outcomes(
        self, inputs: Tensor, scenarios: Tensor, outputs: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return outcomes (N, S, m) and violation (N, S) of each design in each scenario.

        Both are NaN where `outputs` (N, S, p) has a NaN. Omit `outputs` if p is 0.
        """
        if outputs is None:
            return self.compute_outcomes(inputs[:, None], scenarios, inputs.new_zeros(0))
        outcomes, violation = self.compute_outcomes(inputs[:, None], scenarios, outputs)
        failed = outputs.isnan().any(-1)
        outcomes = outcomes.masked_fill(failed[..., None], torch.nan)
        return outcomes, violation.masked_fill(failed, torch.nan)

    def _compute_input_violation(self, inputs: Tensor) -> Tensor:
        values = self.variable_encoder.decode_columns(inputs)
        return torch.from_numpy(self.compiled_spec.compute_input_violation(values)).to(inputs)

    @property
    def _activation_rules(self) -> ActivationRules | None:
        conditions = self.compiled_spec.activation_conditions.values()
        read_names = {name for condition in conditions for name in condition.names}
        variable_names = self.variable_encoder.names
        indices = tuple(index for index, name in enumerate(variable_names) if name in read_names)
        return ActivationRules(self._compute_active_mask, indices) if conditions else None

    def _compute_active_mask(self, inputs: Tensor) -> Tensor:
        values = self.variable_encoder.decode_columns(inputs)
        is_active = np.ones(inputs.shape, dtype=bool)
        for name, mask in self.compiled_spec.compute_active_masks(values).items():
            is_active[:, self.variable_encoder.names.index(name)] = mask
        return torch.from_numpy(is_active)

    def _has_uncertain_constraints(self) -> bool:
        """Return whether a constraint depends on a sampled uncertainty or a simulator output."""
        read_names = (name for item in self.compiled_spec.constraints for name in item.names)
        uncertain_names = {*self.condition_encoder.names, *self.output_encoder.names}
        return bool(uncertain_names & self.compiled_spec.find_dependencies(read_names))

    def _get_output_bounds(self) -> tuple[tuple[float, float], ...]:
        bounds_by_name = {
            output.name: (
                output.low if output.HasField("low") else -math.inf,
                output.high if output.HasField("high") else math.inf,
            )
            for output in self.spec.outputs
        }
        unbounded = (-math.inf, math.inf)
        return tuple(bounds_by_name.get(name, unbounded) for name in self.output_encoder.names)

    def _get_levels(self) -> Arrays:
        levels = {}
        for name in self.compiled_spec.variable_names:
            if name in self._table_columns:
                if is_text(self._table_columns[name]):
                    levels[name] = np.unique(self._table_columns[name])
            elif (choices := self._choices.get(name)) is not None:
                # Numeric choices are sorted, so that their indices are ordinal.
                levels[name] = choices if is_text(choices) else np.sort(choices)
        return levels

    def _convert_variable(self, variable: spec_pb2.Variable) -> Variable:
        if (levels := self.variable_encoder.levels.get(variable.name)) is not None:
            return Variable(0, len(levels) - 1, step=1, categorical=is_text(levels))
        if (column := self._table_columns.get(variable.name)) is not None:
            return Variable(column.min(), column.max(), log=variable.log and column.min() > 0)
        default_step = 1.0 if variable.integer else 0.0
        return Variable(variable.low, variable.high, variable.step or default_step, variable.log)

    def _build_condition_distribution(self) -> distributions.ConditionDistribution:
        names, scenarios = self.condition_encoder.names, self.spec.scenarios
        if scenarios and names:
            rows = self.condition_encoder.encode_columns(self._choices, len(scenarios)).tolist()
            joint_distribution = distributions.JointCategorical(
                tuple(map(tuple, rows)),
                tuple(scenario.weight or 1.0 for scenario in scenarios),
                tuple(column for column, name in enumerate(names) if is_text(self._choices[name])),
            )
            return distributions.ConditionDistribution((joint_distribution,))
        factors = tuple(
            _convert_uncertainty(uncertainty, self._choices)
            for uncertainty in self.spec.uncertainties
            if uncertainty.name in names
        )
        return distributions.ConditionDistribution(factors)


def _convert_objective(objective: spec_pb2.Objective) -> Objective:
    goal = GOALS_BY_NAME[objective.goal]
    return Objective(goal, objective.target, objective.resolution, objective.weight or None)


def _convert_uncertainty(
    uncertainty: spec_pb2.Uncertainty, choices_by_name: Arrays
) -> distributions.Distribution:
    match uncertainty.WhichOneof("distribution"):
        case "uniform":
            return distributions.Uniform(uncertainty.uniform.low, uncertainty.uniform.high)
        case "normal":
            return distributions.Normal(uncertainty.normal.mean, uncertainty.normal.std)
        case "lognormal":
            lognormal = uncertainty.lognormal
            return distributions.LogNormal(np.log(lognormal.median), lognormal.sigma)
        case "triangular":
            triangular = uncertainty.triangular
            return distributions.Triangular(triangular.low, triangular.mode, triangular.high)
    choices = choices_by_name[uncertainty.name]
    weights = np.array(uncertainty.weights or [1.0] * len(choices))
    if is_text(choices):
        # The condition encoder numbers text choices in sorted order.
        return distributions.Categorical(tuple(weights[choices.argsort()].tolist()))
    return distributions.Categorical(tuple(weights.tolist()), tuple(choices.tolist()))
