"""The validation rules of a spec's `preferences`."""

from steelyard.v1.spec_pb2 import Spec
from steelyard_store import limits
from steelyard_store.specs.validation import (
    require_choice,
    require_condition,
    require_distinct,
    require_known_names,
    require_value,
)

PREFERENCE_CHOICES = {
    "mode": ("interactive", "a_posteriori", "a_priori"),
    "utility_over": ("objectives", "decisions"),
    "prior": ("structured", "paper"),
}


def validate_preferences(spec: Spec) -> None:
    """Raise `InvalidArgumentError` for the first invalid field of `spec.preferences`."""
    preferences = spec.preferences
    for name, choices in PREFERENCE_CHOICES.items():
        if value := getattr(preferences, name):
            require_choice(value, choices, f"preferences.{name}")
    if preferences.HasField("options"):
        count, limit = preferences.options, limits.MAX_OPTIONS
        require_value(2 <= count <= limit, "preferences.options", f"from 2 to {limit}", count)
    if preferences.utility_over == "decisions":
        message = 'is empty, and utility_over is "decisions". Name the variables that people judge'
        require_condition(spec.variables, "variables", message)
    if not spec.objectives:
        can_use_variables = spec.variables and preferences.utility_over != "objectives"
        message = "is empty. Name what to minimize or maximize"
        require_condition(can_use_variables, "objectives", message)
        message = 'is "a_posteriori", which needs objectives for its Pareto front. Add them'
        require_condition(preferences.mode != "a_posteriori", "preferences.mode", message)
    is_over_objectives = spec.objectives and preferences.utility_over != "decisions"
    if preferences.HasField("risk_level"):
        field, risk_level = "preferences.risk_level", preferences.risk_level
        require_value(0 < risk_level < 1, field, "between 0 and 1", risk_level)
        message = f"is {risk_level}, which needs uncertainties and a utility over objectives"
        require_condition(spec.uncertainties and is_over_objectives, field, message)
    if preferences.monotonicity:
        require_condition(
            preferences.prior == "paper" and is_over_objectives,
            "preferences.monotonicity",
            'is true, which needs the "paper" prior and a utility over objectives. Remove it: the '
            "default prior is already monotone",
        )
    for name in ("exchange_rates", "importance_order"):
        if getattr(preferences, name):
            message = 'needs the "structured" prior and a utility over objectives. Remove it'
            is_supported = is_over_objectives and preferences.prior != "paper"
            require_condition(is_supported, f"preferences.{name}", message)
    _validate_stated_tradeoffs(spec)


def _validate_stated_tradeoffs(spec: Spec) -> None:
    objective_names = [objective.name for objective in spec.objectives]
    field, order = "preferences.importance_order", spec.preferences.importance_order
    require_known_names(order, objective_names, "objective", field)
    require_distinct(order, field)
    pairs = []
    for index, exchange_rate in enumerate(spec.preferences.exchange_rates):
        field = f"preferences.exchange_rates[{index}]"
        pair = (exchange_rate.objective, exchange_rate.reference_objective)
        has_all_fields = all(pair) and exchange_rate.HasField("rate")
        message = "must have an objective, a rate and a reference_objective"
        require_condition(has_all_fields, field, message)
        require_known_names(pair, objective_names, "objective", field)
        message = f'must relate two different objectives, got "{pair[0]}" twice'
        require_condition(pair[0] != pair[1], field, message)
        require_value(exchange_rate.rate > 0, f"{field}.rate", "above zero", exchange_rate.rate)
        pairs.append(tuple(sorted(pair)))
    require_distinct(pairs, "preferences.exchange_rates")
