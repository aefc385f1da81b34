"""Folding the events of queries and answers into a `SessionState`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from steelyard.v1.session_pb2 import Answer, Design
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.v1.log_pb2 import Asked, Event, Options

if TYPE_CHECKING:
    from steelyard_store.event_log.state import SessionState


@dataclass(frozen=True)
class PersonState:
    """One person's effective answers, and the id of their open query if it has been selected.

    `reopened_query_ids` are the queries whose answers were retracted, the latest retraction first.
    They are asked again before any new query.
    """

    answers: tuple[Answer, ...] = ()
    current_query_id: str | None = None
    reopened_query_ids: tuple[str, ...] = ()

    def with_answers(self, answers: Iterable[Answer], reopened_ids: Sequence[str]) -> PersonState:
        """Return the state with `answers`, whose open query is the first of `reopened_ids`."""
        return PersonState(tuple(answers), next(iter(reopened_ids), None), tuple(reopened_ids))


class DroppedAnswer(NamedTuple):
    """An answer that does not apply to the current spec, and the last spec to which it did."""

    answer: Answer
    spec: Spec


def replace_options(answer: Answer, options: Sequence[Design]) -> Answer:
    """Return a copy of `answer` about `options`."""
    revised_answer = Answer()
    revised_answer.CopyFrom(answer)
    query = revised_answer.query
    if set(options[0].outcomes) != set(query.options[0].outcomes):
        query.ClearField("possible")
        query.ClearField("baseline")
    del query.options[:]
    query.options.extend(options)
    return revised_answer


def apply_query(state: SessionState, asked: Asked) -> None:
    """Open the query, whose id is the current revision."""
    query_id = str(state.revision)
    state.query_events[query_id] = asked
    answers = state.get_person_state(asked.person).answers
    state.person_states[asked.person] = PersonState(answers, query_id)
    state.evaluation_count_before_search = state.progress.finished
    if asked.found.columns:
        state.added_designs[query_id] = asked.found


def apply_answer(state: SessionState, event: Event) -> Answer:
    """Record and return the answer to a logged query."""
    query = state.build_query(event.answered.query_id)
    answer = Answer(query=query, verdict=event.answered.verdict, create_time=event.time)
    if event.answered.revised_options:
        answer = replace_options(answer, event.answered.revised_options)
    return _append_answer(state, answer)


def apply_comparison(state: SessionState, event: Event) -> Answer:
    """Record and return an answer about options that the caller supplied."""
    answer = event.comparison_added
    answer.query.id = f"added-{state.revision}"
    answer.create_time.CopyFrom(event.time)
    return _append_answer(state, answer)


def apply_copied_answers(state: SessionState, answers: Sequence[Answer]) -> None:
    """Record the answers of another session under new query ids, since theirs could collide."""
    for number, answer in enumerate(answers, 1):
        answer.query.id = f"copied-{number}"
        _append_answer(state, answer)


def apply_retraction(state: SessionState, query_id: str) -> Answer:
    """Remove and return the answer. Its query is reopened, unless its options may be outdated."""
    answer = next(answer for answer in state.answers if answer.query.id == query_id)
    person = answer.query.person
    person_state = state.get_person_state(person)
    reopened_ids = person_state.reopened_query_ids
    was_asked = query_id in state.query_events
    if was_asked and int(query_id) > max(state.search_space_revision, state.correction_revision):
        reopened_ids = (query_id, *reopened_ids)
    remaining_answers = (other for other in person_state.answers if other is not answer)
    state.person_states[person] = person_state.with_answers(remaining_answers, reopened_ids)
    if was_asked and person_state.answers[-1] is answer:
        # Drop the designs that were found because of the answer, to restore the earlier state.
        state.added_designs = {
            other_id: designs
            for other_id, designs in state.added_designs.items()
            if int(other_id) <= int(query_id) or state.query_events[other_id].person != person
        }
    return answer


def apply_answer_revisions(
    state: SessionState, revisions: Mapping[str, Options], old_spec: Spec
) -> None:
    """Replace the options of answers, drop those without options, and restore dropped ones."""
    if not revisions:
        return
    restored_ids = [query_id for query_id in state.dropped_answers if query_id in revisions]
    restored_answers = [state.dropped_answers.pop(query_id).answer for query_id in restored_ids]
    answers_by_person: dict[str, list[Answer]] = {person: [] for person in state.person_states}
    for answer in [*state.answers, *restored_answers]:
        query_id, answers = answer.query.id, answers_by_person[answer.query.person]
        if query_id not in revisions:
            answers.append(answer)
        elif options := revisions[query_id].designs:
            answers.append(replace_options(answer, options))
        else:
            state.dropped_answers[query_id] = DroppedAnswer(answer, old_spec)
    for person, answers in answers_by_person.items():
        if restored_answers:
            answers.sort(key=lambda answer: answer.create_time.ToNanoseconds())
        state.person_states[person] = replace(state.person_states[person], answers=tuple(answers))


def _append_answer(state: SessionState, answer: Answer) -> Answer:
    person = answer.query.person
    person_state = state.get_person_state(person)
    reopened_ids = [other for other in person_state.reopened_query_ids if other != answer.query.id]
    answers = (*person_state.answers, answer)
    state.person_states[person] = person_state.with_answers(answers, reopened_ids)
    return answer
