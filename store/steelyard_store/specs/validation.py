"""The validation rules of a spec that hold for every session kind.

Each error starts with the path of the invalid field. `specs.preferences` adds the rules of the
preferences, `SessionPolicy.validate_spec` those of one kind, and `specs.registry` those of the
named acquisition function and surrogate.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Value

from steelyard.errors import InvalidArgumentError
from steelyard.limits import MAX_OUTPUT_COUNT
from steelyard.names import format_unknown_name_error
from steelyard.v1.spec_pb2 import Objective, Spec, Uncertainty, Variable
from steelyard_store import limits
from steelyard_store.columns import decode_value

GOALS = ("minimize", "maximize", "target", "none")
RANGE_FIELDS = ("low", "high", "integer", "step", "log")
FORMULA_FIELDS = ("formula", "constraints", "active_if")
UNCERTAINTY_SOURCES = "uniform, normal, lognormal, triangular, choices and scenarios"
MAX_LIST_LENGTHS = {
    "objectives": limits.MAX_OBJECTIVES,
    "variables": limits.MAX_VARIABLES,
    "uncertainties": limits.MAX_UNCERTAINTIES,
    "scenarios": limits.MAX_SCENARIOS,
    "constraints": limits.MAX_CONSTRAINTS,
    "outputs": MAX_OUTPUT_COUNT,
    "keep_rows": limits.MAX_KEPT_VALUES,
    "keep_values": limits.MAX_KEPT_VALUES,
}


def validate_common_fields(spec: Spec) -> None:
    """Raise `InvalidArgumentError` for the first field that no session kind accepts."""
    for field, max_length in MAX_LIST_LENGTHS.items():
        limits.check_request_limit(len(getattr(spec, field)), max_length, field, field)
    _validate_scalars(spec, path_prefix="")
    _validate_names(spec)
    for index, variable in enumerate(spec.variables):
        _validate_variable(variable, f"variables[{index}]")
    for index, uncertainty in enumerate(spec.uncertainties):
        _validate_uncertainty(uncertainty, f"uncertainties[{index}]", bool(spec.scenarios))
    for index, objective in enumerate(spec.objectives):
        _validate_objective(objective, f"objectives[{index}]")
    for name in ("weight", "reference"):
        count = sum(objective.HasField(name) for objective in spec.objectives)
        message = f"must all have a {name} or none, got {count} of {len(spec.objectives)} with one"
        require_condition(count in (0, len(spec.objectives)), "objectives", message)
    if spec.HasField("constraint_probability"):
        value = spec.constraint_probability
        require_value(0 < value <= 1, "constraint_probability", "above 0 and at most 1", value)
    _validate_scenarios(spec)
    _validate_outputs(spec)


def require_condition(condition: object, field: str, message: str) -> None:
    """Unless `condition` is truthy, raise `InvalidArgumentError` with the text "field message."."""
    if not condition:
        raise InvalidArgumentError(f"{field} {message}.", field=field)


def require_value(is_valid: object, field: str, expected: str, actual: object) -> None:
    """Unless `is_valid` is truthy, raise the error "field must be expected, got actual."."""
    require_condition(is_valid, field, f"must be {expected}, got {actual}")


def require_choice(value: str, choices: Collection[str], field: str) -> None:
    """Raise `InvalidArgumentError` unless `value` is one of `choices`."""
    require_value(value in choices, field, f"one of {', '.join(choices)}", f'"{value:.80}"')


def require_known_names(
    names: Iterable[str], known_names: Sequence[str], noun: str, field: str
) -> None:
    """Raise `InvalidArgumentError`, which suggests the closest known name, if a name is unknown."""
    if unknown_names := set(names) - set(known_names):
        message = format_unknown_name_error(min(unknown_names), known_names, noun)
        raise InvalidArgumentError(f"{field}: {message}", field=field)


def require_distinct(items: Iterable[Hashable], field: str) -> None:
    """Raise `InvalidArgumentError` if an item occurs more than once."""
    for item, count in Counter(items).items():
        require_value(count == 1, field, "distinct", f"{item!r:.80} {count} times")


def _require_positive(owner: Message, name: str, owner_path: str) -> None:
    """Require the optional numeric field `name` to be positive if it is present."""
    if owner.HasField(name):
        value = getattr(owner, name)
        require_value(value > 0, f"{owner_path}.{name}", "above zero", value)


def _validate_scalars(owner: Message, path_prefix: str) -> None:
    """Recursively require finite numbers, and strings within the length limit of a name."""
    for field, content in owner.ListFields():
        items = content if field.is_repeated else [content]
        if field.name in ("values", "baseline"):  # Map fields.
            items = content.values()
        for index, item in enumerate(items):
            path = path_prefix + field.name + (f"[{index}]" if field.is_repeated else "")
            if isinstance(item, Value):
                cell = decode_value(item)
                actual = cell if item.HasField("number_value") else f"a {item.WhichOneof('kind')}"
                is_valid = isinstance(cell, str) or math.isfinite(cell)
                require_value(is_valid, path, "a text, a finite number, true or false", actual)
            elif field.type == FieldDescriptor.TYPE_MESSAGE:
                _validate_scalars(item, path + ".")
            elif isinstance(item, float):
                require_value(math.isfinite(item), path, "finite", item)
            elif isinstance(item, str) and field.name not in FORMULA_FIELDS:
                limits.check_request_limit(len(item), limits.MAX_NAME_LENGTH, "characters", path)


def _validate_names(spec: Spec) -> None:
    input_names: set[str] = set()
    for group in ("variables", "uncertainties", "objectives"):
        used_names: set[str] = set() if group == "objectives" else input_names
        for index, item in enumerate(getattr(spec, group)):
            field = f"{group}[{index}].name"
            require_condition(item.name.strip(), field, f'must not be blank, got "{item.name}"')
            # An objective without a formula may be an input; one with a formula would shadow it.
            is_duplicate = item.name in used_names or (item.name in input_names and item.formula)
            message = f'must be unique, but "{item.name}" is used twice'
            require_condition(not is_duplicate, field, message)
            used_names.add(item.name)


def _validate_value_types(values: Sequence[Value], field: str) -> None:
    for value in values:
        if value.WhichOneof("kind") != values[0].WhichOneof("kind"):
            raise InvalidArgumentError(
                f"{field} must be all text or all numbers, got {decode_value(values[0])!r:.80} and "
                f"{decode_value(value)!r:.80}. In YAML, put text in quotes.",
                field=field,
            )


def _validate_choices(choices: Sequence[Value], field: str) -> None:
    limits.check_request_limit(len(choices), limits.MAX_CHOICES, "choices", field)
    _validate_value_types(choices, field)
    require_distinct(map(decode_value, choices), field)


def _validate_variable(variable: Variable, field: str) -> None:
    if variable.choices:
        range_names = ", ".join(
            key.name for key, _ in variable.ListFields() if key.name in RANGE_FIELDS
        )
        message = f"must have choices or a range, not both, got choices and {range_names}"
        require_condition(not range_names, field, message)
        _validate_choices(variable.choices, f"{field}.choices")
        return
    low, high, step = variable.low, variable.high, variable.step
    if variable.HasField("low") and variable.HasField("high"):
        require_condition(low <= high, field, f"must have low <= high, got {low} and {high}")
        message = f"must have a range of finite width, got {low} to {high}"
        require_condition(math.isfinite(high - low), field, message)
    if variable.log:
        require_condition(low > 0, field, f"must have low above zero for a log scale, got {low}")
    if variable.HasField("step"):
        require_condition(step > 0, field, f"must have step above zero, got {step}")
    if variable.integer:
        for name, value in (("low", low), ("high", high), ("step", step)):
            message = f"is an integer, so {name} must be a whole number, got {value}"
            require_condition(value.is_integer(), field, message)


def _validate_uncertainty(uncertainty: Uncertainty, field: str, has_scenarios: bool) -> None:
    distribution_name = uncertainty.WhichOneof("distribution")
    source_names: list[str] = [distribution_name] if distribution_name else []
    if uncertainty.choices:
        source_names.append("choices")
    if has_scenarios:
        source_names.append("scenarios")
    message = f"must have only one of {UNCERTAINTY_SOURCES}, got {' and '.join(source_names)}"
    require_condition(len(source_names) <= 1, field, message)
    _validate_choices(uncertainty.choices, f"{field}.choices")
    if weights := list(uncertainty.weights):
        choice_count = len(uncertainty.choices)
        message = f"must have one weight for each choice, got {len(weights)} for {choice_count}"
        require_condition(len(weights) == choice_count, f"{field}.weights", message)
        message = f"must be zero or more and not all zero, got {weights!r:.200}"
        require_condition(min(weights) >= 0 and max(weights) > 0, f"{field}.weights", message)
    if distribution_name is not None:
        _validate_distribution(
            getattr(uncertainty, distribution_name), f"{field}.{distribution_name}"
        )


def _validate_distribution(distribution: Message, field: str) -> None:
    names = [parameter.name for parameter in distribution.DESCRIPTOR.fields]
    parameters = {parameter.name: value for parameter, value in distribution.ListFields()}
    message = f"must have {' and '.join(names)}, got {parameters}"
    require_condition(len(parameters) == len(names), field, message)
    if "low" in parameters:
        values = list(parameters.values())
        is_ascending = values == sorted(values) and parameters["low"] < parameters["high"]
        message = f"must have {', '.join(names)} in ascending order, got {parameters}"
        require_condition(is_ascending, field, message)
    else:
        for name in sorted(parameters.keys() - {"mean"}):
            _require_positive(distribution, name, field)


def _validate_scenarios(spec: Spec) -> None:
    names = sorted(uncertainty.name for uncertainty in spec.uncertainties)
    for index, scenario in enumerate(spec.scenarios):
        field, actual_names = f"scenarios[{index}]", sorted(scenario.values)
        message = f"must name exactly the uncertainties {names}, got {actual_names!r:.200}"
        require_condition(names and actual_names == names, f"{field}.values", message)
        _require_positive(scenario, "weight", field)
    for name in names:
        _validate_value_types([scenario.values[name] for scenario in spec.scenarios], "scenarios")


def _validate_objective(objective: Objective, field: str) -> None:
    if objective.HasField("target"):
        message = f'has a target, so its goal must be "target" or absent, got "{objective.goal}"'
        require_condition(objective.goal in ("", "target"), field, message)
    else:
        message = f'is missing. Say whether to minimize or maximize "{objective.name}"'
        require_condition(objective.goal, f"{field}.goal", message)
        require_choice(objective.goal, GOALS, f"{field}.goal")
        message = 'is missing, and the goal is "target". Give the best value'
        require_condition(objective.goal != "target", f"{field}.target", message)
    resolution = objective.resolution
    require_value(resolution >= 0, f"{field}.resolution", "zero or more", resolution)
    _require_positive(objective, "weight", field)


def _validate_outputs(spec: Spec) -> None:
    require_distinct((output.name for output in spec.outputs), "outputs")
    for index, output in enumerate(spec.outputs):
        if output.HasField("low") and output.HasField("high"):
            message = f"must have low < high, got {output.low} and {output.high}"
            require_condition(output.low < output.high, f"outputs[{index}]", message)
