"""Validating the designs that callers supply, to run, predict or compare them."""

import math
from collections.abc import Mapping, Sequence

from google.protobuf.struct_pb2 import Value

from steelyard.v1.session_pb2 import Design
from steelyard.v1.spec_pb2 import Variable
from steelyard_store.columns import decode_value, encode_values, validate_values
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.validation import require_condition, require_known_names, require_value


def resolve_inputs(
    compiled_spec: CompiledSpec, inputs: Mapping[str, Value], field: str
) -> dict[str, Value]:
    """Return the active variables, which must all be given, and the given uncertainties."""
    require_known_names(inputs, compiled_spec.input_names, "variable", field)
    choices_by_name = compiled_spec.get_choices_by_name()
    # A value of the wrong type is reported before a condition reads it.
    validate_values(inputs, inputs, choices_by_name, field)
    names = compiled_spec.get_active_names(inputs)
    names += [name for name in compiled_spec.uncertainty_names if name in inputs]
    validate_values(inputs, names, choices_by_name, field)
    return encode_values((name, decode_value(inputs[name])) for name in names)


def resolve_designs(
    compiled_spec: CompiledSpec, designs: Sequence[Design], max_count: int
) -> list[Design]:
    """Return `designs` with only their resolved inputs, which must lie in the design space."""
    count = len(designs)
    require_value(0 < count <= max_count, "designs", f"from 1 to {max_count:,} designs", count)
    resolved_designs = []
    for index, design in enumerate(designs):
        field = f"designs[{index}].inputs"
        inputs = resolve_inputs(compiled_spec, design.inputs, field)
        for variable in compiled_spec.spec.variables:
            if variable.name in inputs:
                _validate_domain(variable, decode_value(inputs[variable.name]), field)
        resolved_designs.append(Design(inputs=inputs))
    return resolved_designs


def resolve_options(
    compiled_spec: CompiledSpec, options: Sequence[Design], max_count: int
) -> list[Design]:
    """Return `options` with only what the utility is a function of: outcomes, or inputs."""
    count = len(options)
    require_value(2 <= count <= max_count, "options", f"from 2 to {max_count} designs", count)
    if compiled_spec.has_utility_over_decisions:
        return [
            Design(inputs=resolve_inputs(compiled_spec, option.inputs, f"options[{index}].inputs"))
            for index, option in enumerate(options)
        ]
    for index, option in enumerate(options):
        field = f"options[{index}].outcomes"
        require_known_names(option.outcomes, compiled_spec.objective_names, "objective", field)
        for name in compiled_spec.objective_names:
            require_condition(name in option.outcomes, field, f'has no value for "{name}". Add one')
            value = option.outcomes[name]
            require_value(math.isfinite(value), field, "finite", f'{value} for "{name}"')
    return [Design(outcomes=option.outcomes) for option in options]


def _validate_domain(variable: Variable, value: float | str, field: str) -> None:
    if isinstance(value, str):  # `resolve_inputs` has checked it against the choices.
        return
    if variable.choices:
        choices = [decode_value(choice) for choice in variable.choices]
        is_valid, expected = value in choices, f"one of {choices!r:.200}"
    else:
        is_whole = not variable.integer or value.is_integer()
        is_valid = is_whole and variable.low <= value <= variable.high
        noun = "an integer " if variable.integer else ""
        expected = f"{noun}from {variable.low:.12g} to {variable.high:.12g}"
    message = f'must have "{variable.name}" {expected}, got {value:.12g}'
    require_condition(is_valid, field, message)
