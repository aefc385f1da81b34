"""Conversion of a menu's regret to stopping advice, with sentences for decision makers."""

from steelyard.v1.session_pb2 import Advice
from steelyard_engine.advice import Recommendation

MIN_STOPPING_CONFIDENCE = 0.9
# A smaller expected regret is not worth further answers or runs.
MIN_RELEVANT_REGRET = 0.01


def build_advice_messages(
    recommendation: Recommendation, has_signal: bool, is_group: bool, has_unexplored_designs: bool
) -> list[Advice]:
    """Return the advice for each size of the menu, from 1."""
    messages = []
    for confidence, preference_regret, exploration_regret in zip(
        recommendation.confidence.tolist(),
        recommendation.preference_regret.tolist(),
        recommendation.exploration_regret.tolist(),
        strict=True,
    ):
        message = Advice(
            expected_regret=preference_regret + exploration_regret,
            confidence=confidence,
            enough=confidence >= MIN_STOPPING_CONFIDENCE,
            has_signal=has_signal,
        )
        if has_unexplored_designs:
            message.regret_from_preferences = preference_regret
            message.regret_from_runs = exploration_regret
        message.text = _format_advice(message, is_group)
        messages.append(message)
    return messages


def _format_advice(advice: Advice, is_group: bool) -> str:
    subject, owner = ("The group", "the group's") if is_group else ("You", "your")
    if not (advice.has_signal or advice.enough):
        return (
            f"So far, {owner} answers carry no signal: they cannot be told apart from random "
            "choices. The menu is only a guess until more considered answers come."
        )
    conclusion = f"{subject} can stop here" if advice.enough else _select_next_step(advice)
    text = (
        f"{conclusion}: the chance is {min(advice.confidence, 0.99):.0%} that this menu holds a "
        f"design within 5% of {owner} best. On average it would miss "
        f"{_format_regret(advice.expected_regret)} of what {owner} best design gains over a "
        "middling one."
    )
    if advice.enough or not advice.HasField("regret_from_runs"):
        return text
    return (
        f"{text} Answers could recover {_format_regret(advice.regret_from_preferences)}, and runs "
        f"of new designs {_format_regret(advice.regret_from_runs)}."
    )


def _select_next_step(advice: Advice) -> str:
    if advice.regret_from_runs < min(MIN_RELEVANT_REGRET, advice.regret_from_preferences + 1e-9):
        return "More questions would help"
    if advice.regret_from_preferences < MIN_RELEVANT_REGRET:
        return "More runs would help"
    return "More runs and more questions would help"


def _format_regret(regret: float) -> str:
    return f"{regret:.0%}" if regret >= MIN_RELEVANT_REGRET else "under 1%"
