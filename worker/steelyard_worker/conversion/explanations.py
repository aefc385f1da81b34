"""Conversion of the engine's explanations to messages, with sentences for decision makers."""

import math
from collections.abc import Mapping, Sequence

from steelyard.formatting import format_number
from steelyard.labels import format_percent
from steelyard.names import split_header
from steelyard.v1 import explanation_pb2 as pb
from steelyard.v1.session_pb2 import Design, Disagreement
from steelyard.v1.spec_pb2 import Objective
from steelyard_engine.advice import Estimate, ObjectiveExplanation

# The smallest range of an objective's importance among people that is reported.
MIN_DISAGREEMENT = 0.15
# From this probability of a negligible importance, an objective is said not to matter.
MIN_IRRELEVANCE_PROBABILITY = 0.5
# The most objectives that are named for or against a design.
MAX_NAMED_OBJECTIVES = 2


def build_objective_message(
    objective: Objective, explanation: ObjectiveExplanation
) -> pb.ObjectiveValue:
    """Return the importance, value curve and exchange rate of `objective` as a message."""
    exchange_rate = explanation.exchange_rate
    return pb.ObjectiveValue(
        name=objective.name,
        importance=_convert_estimate(explanation.importance),
        curve=[
            pb.ObjectiveValue.Point(outcome=outcome, value=_convert_estimate(value))
            for outcome, value in zip(explanation.outcomes, explanation.curve, strict=True)
        ],
        exchange_rate=_convert_estimate(exchange_rate) if exchange_rate else None,
        irrelevance_probability=explanation.irrelevance_probability,
    )


def format_objective_sentence(
    message: pb.ObjectiveValue, objective: Objective, currency: Objective, subject: str
) -> str:
    """Return the importance of `objective` to `subject`, and its exchange rate in `currency`."""
    importance, rate, name = message.importance, message.exchange_rate, _strip_unit(objective.name)
    interval = f"({format_percent(importance.low)} to {format_percent(importance.high)})"
    if message.irrelevance_probability >= MIN_IRRELEVANCE_PROBABILITY:
        return (
            f"{name} probably does not matter to {subject}: it makes up "
            f"{format_percent(importance.value)} of what matters {interval}."
        )
    sentence = f"{name} makes up {format_percent(importance.value)} of what matters {interval}."
    if not message.HasField("exchange_rate"):
        return sentence
    # The step is the largest power of ten that is at most a third of the objective's range.
    span = abs(message.curve[-1].outcome - message.curve[0].outcome)
    step = 10.0 ** math.floor(math.log10(span / 3))
    low, value, high = (
        format_number(float(f"{step * number:.2g}")) for number in (rate.low, rate.value, rate.high)
    )
    amount = f"{format_number(step)} {objective.unit}".rstrip()
    price = f"{value} {currency.unit}".rstrip()
    return (
        f"{sentence} Improving it by {amount} is worth about {price} of "
        f"{_strip_unit(currency.name)} to {subject} ({low} to {high})."
    )


def format_ranking_reason(
    objectives: Sequence[Objective], designs: Sequence[Design], parts: Sequence[float]
) -> str:
    """Return why the first of two `designs` ranks higher, given each objective's part in that."""

    def describe_objectives(sign: int) -> str:
        ranked = sorted(zip(parts, objectives, strict=True), key=lambda item: -sign * item[0])
        descriptions = []
        for part, objective in ranked[:MAX_NAMED_OBJECTIVES]:
            first, second = (design.outcomes[objective.name] for design in designs)
            if sign * part > 0 and _is_as_intended(objective, sign * (first - second)):
                values = f"{format_number(first)} against {format_number(second)} {objective.unit}"
                descriptions.append(f"{_strip_unit(objective.name)} ({values.rstrip()})")
        return " and ".join(descriptions)

    gains, losses = describe_objectives(1), describe_objectives(-1)
    if not gains or sum(parts) <= 0:
        return "The first design comes first by a narrow margin, which no one objective explains."
    sentence = f"The first design beats the second in {gains}"
    return f"{sentence}, which outweighs its {losses}." if losses else f"{sentence}."


def find_disagreements(
    objective_names: Sequence[str], importances_by_person: Mapping[str, Sequence[float]]
) -> list[Disagreement]:
    """Return the objectives whose importance differs among people, largest difference first."""
    disagreements, differences = [], {}
    for column, name in enumerate(objective_names):
        importance = {person: values[column] for person, values in importances_by_person.items()}
        lowest, *_, highest = sorted(importance, key=lambda person: importance[person])
        differences[name] = importance[highest] - importance[lowest]
        if differences[name] >= MIN_DISAGREEMENT:
            text = (
                f"{_strip_unit(name)} matters most to {highest or 'the owner'} "
                f"({format_percent(importance[highest])}), and least to {lowest or 'the owner'} "
                f"({format_percent(importance[lowest])})."
            )
            disagreements.append(Disagreement(objective=name, importance=importance, text=text))
    return sorted(disagreements, key=lambda disagreement: -differences[disagreement.objective])


def _is_as_intended(objective: Objective, difference: float) -> bool:
    """Return whether `difference` in `objective` can be an improvement under its goal."""
    return {"minimize": difference < 0, "maximize": difference > 0}.get(
        objective.goal, difference != 0
    )


def _convert_estimate(estimate: Estimate) -> pb.Estimate:
    return pb.Estimate(value=estimate.value, low=estimate.low, high=estimate.high)


def _strip_unit(header: str) -> str:
    return split_header(header)[0]
