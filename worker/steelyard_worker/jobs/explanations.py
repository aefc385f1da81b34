"""The job that explains the utility that the answers of a person or a group imply."""

from collections.abc import Sequence
from functools import partial

from steelyard.v1.explanation_pb2 import Explanation
from steelyard_engine import advice
from steelyard_engine.preference import UtilityPosterior
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.keys import ExplanationKey
from steelyard_store.v1.log_pb2 import Learnt
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.explanations import (
    build_objective_message,
    format_objective_sentence,
)
from steelyard_worker.conversion.preferences import encode_features
from steelyard_worker.jobs.menus import parse_aggregation, recommend_designs
from steelyard_worker.jobs.notes import explain_missing_choice
from steelyard_worker.jobs.posteriors import update_cached_result
from steelyard_worker.sources.archive import Archive


def compute_explanation(context: JobContext, key: ExplanationKey) -> None:
    """Store the importances and exchange rates and, for one person, the conflicting answers."""
    people = context.state.respondents if key.aggregation else [key.person]
    update_cached_result(context, people, partial(_build_result, context.state, key, people))


def _build_result(
    state: SessionState,
    key: ExplanationKey,
    people: Sequence[str],
    archive: Archive,
    posteriors: Sequence[UtilityPosterior],
) -> Learnt:
    answers = [answer for person in people for answer in state.get_person_state(person).answers]
    message = Explanation(answer_count=len(answers))
    if reason := explain_missing_choice(state, archive, posteriors[0] if posteriors else None):
        message.sentences.append(reason)
        return Learnt(explanation=message)

    if archive.encoder.compiled_spec.has_utility_over_decisions:
        message.sentences.append("The designs are judged as a whole, so no objective has a weight.")
    else:
        objectives = state.spec.objectives
        currency = objectives[key.currency_index]
        # An owner reads a named person's explanation too, for example in a group's report.
        subject = "the group" if key.aggregation else key.person or "you"
        explanations = _explain_objectives(state, key, archive, posteriors)
        message.currency = currency.name
        message.objectives.extend(map(build_objective_message, objectives, explanations))
        if not answers:
            message.sentences.append("There are no answers yet, so this is only a guess.")
        items = zip(message.objectives, objectives, strict=True)
        for value, objective in sorted(items, key=lambda item: -item[0].importance.value):
            message.sentences.append(format_objective_sentence(value, objective, currency, subject))

    if not key.aggregation:
        # The engine's indices also count the inherited answers, which come first.
        offset = len(state.inherited_answers)
        for index in [i - offset for i in posteriors[0].diagnostics.conflicts if i >= offset]:
            message.conflicting_query_ids.append(answers[index].query.id)
            message.sentences.append(f"Answer {index + 1} conflicts with the others.")
    return Learnt(explanation=message)


def _explain_objectives(
    state: SessionState,
    key: ExplanationKey,
    archive: Archive,
    posteriors: Sequence[UtilityPosterior],
) -> Sequence[advice.ObjectiveExplanation]:
    if len(posteriors) == 1:
        return advice.explain(posteriors[0], key.currency_index).objectives
    aggregation = parse_aggregation(key.aggregation)
    rows = recommend_designs(state, archive, posteriors, aggregation, size=1).rows
    [features] = encode_features(archive.encoder, archive.build_design_messages(rows))
    return advice.explain_group(
        posteriors, aggregation, features.to(archive.device), key.currency_index
    )
