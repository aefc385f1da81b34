"""A spec with parsed formulas, which maps the values of a design to its outcomes and violation."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, reduce
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

import numpy as np
from google.protobuf.struct_pb2 import Value

from steelyard.errors import InvalidArgumentError
from steelyard.formulas.formula import Constraint, Formula, SymbolTable
from steelyard.formulas.operations import CONSTANTS
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.columns import Array, Arrays, is_text, stack_rows, values_to_array
from steelyard_store.specs.validation import require_condition, require_known_names

FormulaT = TypeVar("FormulaT", bound=Formula)

DEFAULT_CONSTRAINT_PROBABILITY = 0.95


class CompiledSpec:
    """A spec with its formulas and constraints parsed.

    Attributes:
        input_names: The variables, then the uncertainties.
        declared_uncertainty_names: The uncertainties whose values or distribution the spec gives.
        output_names: The names that a table or a simulator must supply.
        constant_names: The constants (`e`, `pi`) that formulas read, unless a column shadows them.
        formulas: The objectives' formulas by objective name, in dependency order.
        input_constraints: The constraints that read only variables and constants.
        activation_conditions: The `active_if` of each conditional variable, in dependency order.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.variable_names = [variable.name for variable in spec.variables]
        self.uncertainty_names = [uncertainty.name for uncertainty in spec.uncertainties]
        self.declared_uncertainty_names = [
            uncertainty.name
            for uncertainty in spec.uncertainties
            if spec.scenarios or uncertainty.choices or uncertainty.WhichOneof("distribution")
        ]
        self.input_names = self.variable_names + self.uncertainty_names
        self.objective_names = [objective.name for objective in spec.objectives]
        self.formulas = _sort_by_dependency(
            {
                objective.name: Formula(objective.formula, f"objectives[{index}].formula")
                for index, objective in enumerate(spec.objectives)
                if objective.formula
            },
            "objectives",
        )
        self.activation_conditions = self._compile_activation_conditions()
        self._text_variable_names = {
            variable.name
            for variable in spec.variables
            if variable.choices and variable.choices[0].HasField("string_value")
        }
        self.constraints = [
            Constraint(text, f"constraints[{index}]") for index, text in enumerate(spec.constraints)
        ]
        self.output_names, self.constant_names = self._find_external_names()
        design_names = {*self.variable_names, *self.constant_names}
        self.input_constraints = [
            constraint for constraint in self.constraints if design_names >= set(constraint.names)
        ]

    @staticmethod
    def from_spec(spec: Spec) -> "CompiledSpec":
        """Return the compiled form of a copy of `spec`, cached by content."""
        return _compile_serialized_spec(spec.SerializeToString(deterministic=True))

    @property
    def constraint_probability(self) -> float:
        """The probability with which a design must satisfy the constraints."""
        if self.spec.HasField("constraint_probability"):
            return self.spec.constraint_probability
        return DEFAULT_CONSTRAINT_PROBABILITY

    @property
    def has_utility_over_decisions(self) -> bool:
        """Whether the utility is a function of the variables rather than of the objectives."""
        return self.spec.preferences.utility_over == "decisions" or not self.objective_names

    def get_choices_by_name(self) -> Arrays:
        """Return the values of each discrete input: its choices, or its value in each scenario."""
        choices_by_name = {
            variable.name: values_to_array(variable.choices)
            for variable in self.spec.variables
            if variable.choices
        }
        for uncertainty in self.spec.uncertainties:
            scenario_values = [
                scenario.values[uncertainty.name] for scenario in self.spec.scenarios
            ]
            if values := uncertainty.choices or scenario_values:
                choices_by_name[uncertainty.name] = values_to_array(values)
        return choices_by_name

    def validate_formulas(self, supplied_symbols: SymbolTable) -> None:
        """Type-check formulas and objectives, given the names of a table or a simulator."""
        categories = {
            name: list(choices)
            for name, choices in self.get_choices_by_name().items()
            if is_text(choices)
        }
        symbols = dict.fromkeys(self.input_names) | categories | dict(supplied_symbols)
        for condition in self.activation_conditions.values():
            condition.validate_names(symbols)
        for name, formula in self.formulas.items():
            formula.validate_names(symbols)
            symbols[name] = None
        for constraint in self.constraints:
            constraint.validate_names(symbols)
        for index, name in enumerate(self.objective_names):
            field = f"objectives[{index}]"
            message = f'("{name}") needs a formula, a table with that column, or a simulator'
            require_condition(name in symbols, field, message)
            require_condition(
                symbols[name] is None, field, f'must be a number, but "{name}" is text'
            )

    def find_dependencies(self, names: Iterable[str]) -> set[str]:
        """Return `names` and every name that their formulas read, directly or indirectly."""
        dependencies = set(names)
        for name, formula in reversed(self.formulas.items()):
            if name in dependencies:
                dependencies.update(formula.names)
        return dependencies

    def compute_active_masks(self, values: Mapping[str, Array]) -> Arrays:
        """Return where each conditional variable is active, given the variables' `values`.

        A variable is inactive if its condition is false or undefined, or reads an inactive one.
        """
        masks: Arrays = {}
        for name, condition in self.activation_conditions.items():
            parent_names = [parent for parent in condition.names if parent in self.variable_names]
            parents = {parent: self._get_typed_array(values, parent) for parent in parent_names}
            masks[name] = condition.evaluate(parents) == 1
            for parent in masks.keys() & parent_names:
                masks[name] = masks[name] & masks[parent]
        return masks

    def get_active_names(self, inputs: Mapping[str, Value]) -> list[str]:
        """Return the names of the variables that are active in the design with these `inputs`."""
        if not self.activation_conditions:
            return list(self.variable_names)
        masks = self.compute_active_masks(stack_rows([inputs], self.variable_names))
        return [name for name in self.variable_names if name not in masks or masks[name].all()]

    def remove_inactive_inputs(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Return `inputs` without the variables that are inactive in that design."""
        inactive_names = self.activation_conditions.keys() - self.get_active_names(inputs)
        return {name: value for name, value in inputs.items() if name not in inactive_names}

    def blank_inactive_values(self, values: Mapping[str, Array]) -> Arrays:
        """Return `values` with NaN, or an empty text, where a variable is inactive."""
        return self._fill_inactive_values(values, self.compute_active_masks(values), np.nan)

    def compute_outcomes(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """Return the outcomes (..., objective_count) and the total constraint violation (...).

        `values` holds inputs and outputs by name, and `...` is their broadcast shape. The
        violation is 0 where all constraints are satisfied. Both results are NaN where undefined.
        Formulas read an inactive variable as 0, or as an empty text.
        """
        shape = np.broadcast_shapes(*(array.shape for array in values.values()))
        masks = self.compute_active_masks(values)
        scope = self._fill_inactive_values(values, masks, 0.0)
        for name, formula in self.formulas.items():
            scope[name] = formula.evaluate(scope)
        outcomes = np.empty((*shape, len(self.objective_names)))
        for index, name in enumerate(self.objective_names):
            outcomes[..., index] = scope[name]
        outcomes[np.isinf(outcomes)] = np.nan
        violations = (_compute_violation(item, scope, masks) for item in self.constraints)
        return outcomes, sum(violations, np.zeros(shape))

    def compute_input_violation(self, values: Mapping[str, Array]) -> Array:
        """Return the total violation of `input_constraints`, with infinity where undefined."""
        masks = self.compute_active_masks(values)
        scope = self._fill_inactive_values(values, masks, 0.0)
        violations = [_compute_violation(item, scope, masks) for item in self.input_constraints]
        violation = np.sum(violations, axis=0)
        return np.where(np.isnan(violation), np.inf, violation)

    def find_undefined_rows(self, values: Mapping[str, Array]) -> dict[int, str]:
        """Return, by row index of `values` (row_count,), which formula is undefined there."""
        outcomes, violation = self.compute_outcomes(values)
        reasons = dict.fromkeys(
            np.flatnonzero(np.isnan(violation)).tolist(), "a limit is undefined"
        )
        # In reverse order, so that each row ends up with its first undefined objective.
        for index, name in reversed(list(enumerate(self.objective_names))):
            row_indices = np.flatnonzero(np.isnan(outcomes[:, index])).tolist()
            reasons |= dict.fromkeys(row_indices, f'the formula for "{name}" is undefined')
        return reasons

    def _compile_activation_conditions(self) -> dict[str, Constraint]:
        conditions = {}
        for index, variable in enumerate(self.spec.variables):
            if not variable.active_if:
                continue
            field = f"variables[{index}].active_if"
            condition = conditions[variable.name] = Constraint(variable.active_if, field)
            message = f'must not read its own variable, "{variable.name}"'
            require_condition(variable.name not in condition.names, field, message)
            names = [name for name in condition.names if name not in CONSTANTS]
            require_known_names(names, self.variable_names, "variable", field)
            reads_variable = set(condition.names) & set(self.variable_names)
            require_condition(reads_variable, field, "must read another variable")
        return _sort_by_dependency(conditions, "variables")

    def _get_typed_array(self, values: Mapping[str, Array], name: str) -> Array:
        """A variable that is absent from every row arrives as NaN, even if its choices are text."""
        array = values.get(name, np.asarray(np.nan))
        if name in self._text_variable_names and not is_text(array):
            return np.full(array.shape, "")
        return array

    def _fill_inactive_values(
        self, values: Mapping[str, Array], masks: Arrays, fill_number: float
    ) -> Arrays:
        filled_values = dict(values)
        for name, mask in masks.items():
            array = self._get_typed_array(values, name)
            filled_values[name] = np.where(mask, array, "" if is_text(array) else fill_number)
        return filled_values

    def _find_external_names(self) -> tuple[list[str], list[str]]:
        """Return the output names and the constant names."""
        read_names = [name for name in self.objective_names if name not in self.formulas]
        required_names = set(read_names)
        constraints = [(None, constraint) for constraint in self.constraints]
        for objective_name, formula in [*self.formulas.items(), *constraints]:
            # In an objective's own formula, its name refers to the output or column of that name.
            read_names += [
                name
                for name in formula.names
                if name == objective_name or name not in self.formulas
            ]
            required_names.update(formula.numeric_names)
        names = [name for name in dict.fromkeys(read_names) if name not in self.input_names]
        constants = [name for name in names if name in CONSTANTS and name not in required_names]
        return [name for name in names if name not in constants], constants


@lru_cache(maxsize=256)
def _compile_serialized_spec(serialized_spec: bytes) -> CompiledSpec:
    return CompiledSpec(Spec.FromString(serialized_spec))


def _compute_violation(constraint: Constraint, scope: Arrays, masks: Arrays) -> Array:
    """A constraint is satisfied where all the names that it reads are inactive variables."""
    violation = constraint.compute_violation(scope)
    names = [name for name in constraint.names if name in scope]
    if not names or not masks.keys() >= set(names):
        return violation
    return np.where(reduce(np.logical_or, (masks[name] for name in names)), violation, 0.0)


def _sort_by_dependency(formulas: dict[str, FormulaT], field: str) -> dict[str, FormulaT]:
    dependencies = {
        name: [other for other in formula.names if other in formulas and other != name]
        for name, formula in formulas.items()
    }
    try:
        return {name: formulas[name] for name in TopologicalSorter(dependencies).static_order()}
    except CycleError as error:
        message = f"{field} must have no cyclic formulas, got {' -> '.join(error.args[1])}."
        raise InvalidArgumentError(message, field=field) from None
