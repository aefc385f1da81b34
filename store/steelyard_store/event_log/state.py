"""The state of a session, computed by folding its events."""

import copy
import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import NamedTuple

from google.protobuf.message import Message

from steelyard.session_kind import SessionKind
from steelyard.v1.changes_pb2 import HistoryEntry
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import (
    Answer,
    Design,
    Progress,
    Query,
    Session,
    Study,
    Table,
    TableSummary,
)
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.backends.contract import UnsupportedFormatError, check_format_version
from steelyard_store.event_log import answer_events, run_events, spec_events
from steelyard_store.event_log.answer_events import DroppedAnswer, PersonState
from steelyard_store.v1.log_pb2 import Asked, Basis, Confirming, Event, Explored

FINISHED_RUN_STATES = (Evaluation.STATE_SUCCEEDED, Evaluation.STATE_FAILED)
PACKAGE_VERSION = version("steelyard")
# The history entries of events without a description, such as those of format 1.
DEFAULT_DESCRIPTIONS = {"created": "Created the session.", "updated": "Updated the spec."}


class Receipt(NamedTuple):
    """The digest of an applied request, and the reply to return if the request is repeated."""

    request_digest: bytes
    reply: Message


@dataclass
class SessionState:
    """A session after `revision` events. Only the fold mutates one, so threads can share it.

    Each `*_revision` field is the revision at which something last changed.
    """

    id: str
    revision: int = 0
    last_serialized_event: bytes = b""
    format_version: int = 0
    creation_event: Event = field(default_factory=Event)
    history: tuple[HistoryEntry, ...] = ()
    # Set by the first event. It selects a `SessionPolicy`, and a design source in the worker.
    kind: SessionKind = SessionKind.FORMULAS
    spec: Spec = field(default_factory=Spec)
    table_summary: TableSummary | None = None
    table_revision: int = 0
    spec_revision: int = 0
    # Each spec so far, by the revision at which it took effect.
    spec_history: dict[int, Spec] = field(default_factory=dict)
    # Covers the table, and the fields of the spec that can alter the designs or their outcomes.
    search_space_revision: int = 0
    # Covers all that queries are selected from, except `added_designs`.
    design_revision: int = 0
    receipts: dict[str, Receipt] = field(default_factory=dict)

    person_states: dict[str, PersonState] = field(default_factory=dict)
    query_events: dict[str, Asked] = field(default_factory=dict)
    dropped_answers: dict[str, DroppedAnswer] = field(default_factory=dict)
    # The id of the latest token of each invited person.
    invitations: dict[str, str] = field(default_factory=dict)

    # The result of the initial search, and the designs that each query's search added to it.
    explored: Explored | None = None
    initial_search_revision: int = 0
    added_designs: dict[str, Table] = field(default_factory=dict)
    evaluation_count_before_search: int = 0

    # The runs of a slow simulator by id, and the revision at which each was proposed.
    evaluations: dict[str, Evaluation] = field(default_factory=dict)
    proposal_revisions: dict[str, int] = field(default_factory=dict)
    is_space_exhausted: bool = False
    pending_confirmations: tuple[Confirming, ...] = ()
    # The ids of the runs that have a result, in the order in which they got it.
    result_run_ids: dict[str, None] = field(default_factory=dict)
    # Covers `usable_runs`.
    run_revision: int = 0
    # Covers the exclusion, inclusion and correction of successful runs.
    correction_revision: int = 0
    # The runs that extend the budget, and those that are used despite their model tag.
    extra_run_ids: set[str] = field(default_factory=set)
    included_run_ids: set[str] = field(default_factory=set)
    # The number of attempts that a run had made when it was last given a new allowance of them.
    requeue_attempts: dict[str, int] = field(default_factory=dict)
    # `simulator.model_tag`, or else the tag of the first successful run that has one.
    model_tag: str = ""
    study: Study | None = None
    progress: Progress = field(default_factory=Progress)

    def with_serialized_events(self, serialized_events: Iterable[bytes]) -> "SessionState":
        """Return the state after the events. An unknown one raises `UnsupportedFormatError`."""
        state = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | set | Progress):
                setattr(state, name, copy.copy(value))
        for serialized_event in serialized_events:
            event = Event.FromString(serialized_event)
            state.revision += 1
            state.last_serialized_event = serialized_event
            reply = state._apply_event(event)
            if event.request_id and reply is not None:
                state.receipts[event.request_id] = Receipt(event.request_digest, reply)
        return state

    def with_event(self, event: Event) -> "SessionState":
        """Return the state that would follow `event`, without committing it."""
        return self.with_serialized_events([event.SerializeToString()])

    @property
    def respondents(self) -> list[str]:
        """The people with an answer that is not a skip, or the unnamed person if there is none."""
        return [
            person
            for person, state in self.person_states.items()
            if not all(answer.verdict.skip for answer in state.answers)
        ] or [""]

    @property
    def inherited_answers(self) -> list[Answer]:
        """The answers that `answers_from` copied in format 1, where they belong to no person.

        They count for everybody, as long as they have a value for each argument of the utility.
        """
        created, spec = self.creation_event.created, self.spec
        if created.format != 1:
            return []

        def has_arguments(option: Design) -> bool:
            if spec.preferences.utility_over == "decisions" or not spec.objectives:
                return all(variable.name in option.inputs for variable in spec.variables)
            return all(objective.name in option.outcomes for objective in spec.objectives)

        return [item for item in created.inherited if all(map(has_arguments, item.query.options))]

    @property
    def answers(self) -> list[Answer]:
        """The effective answers of all people, grouped by person."""
        return [answer for state in self.person_states.values() for answer in state.answers]

    @property
    def usable_runs(self) -> list[Evaluation]:
        """The runs that inform the surrogate, in the order of their results."""
        required_names = {
            *(variable.name for variable in self.spec.variables if not variable.active_if),
            *(uncertainty.name for uncertainty in self.spec.uncertainties),
        }
        runs = (self.evaluations[run_id] for run_id in self.result_run_ids)
        return [run for run in runs if not run.excluded and required_names <= run.inputs.keys()]

    @property
    def answer_count(self) -> int:
        """The number of unretracted answers of all people."""
        return sum(len(state.answers) for state in self.person_states.values())

    @property
    def is_initial_search_empty(self) -> bool:
        """Whether the initial search has finished without any design."""
        return self.explored is not None and not self.explored.designs.columns

    @property
    def archive_version(self) -> str:
        """A cache key that changes whenever the evaluated designs do."""
        last_query_id = max(map(int, self.added_designs), default=0)
        return f"{self.design_revision}-{len(self.added_designs)}-{last_query_id}"

    @property
    def search_budget(self) -> float:
        """The evaluations that the current search may use; constant, so that a replay agrees."""
        if not self.progress.HasField("budget"):
            return math.inf
        return max(self.progress.budget - self.evaluation_count_before_search, 0)

    @property
    def remaining_run_budget(self) -> int:
        """The number of runs that may still be proposed."""
        if self.is_space_exhausted:
            return 0
        return max(self.progress.budget - self.progress.finished - self.progress.open, 0)

    def get_person_state(self, person: str) -> PersonState:
        """Return the state of `person`, which is empty if they have not been asked."""
        return self.person_states.get(person, PersonState())

    def get_open_query(self, person: str) -> Asked | None:
        """Return the event of the open query, or None if a worker has yet to select one.

        An event without options records why nothing is left to ask.
        """
        query_id = self.get_person_state(person).current_query_id
        return None if query_id is None else self.query_events[query_id]

    def get_input_version(self, *people: str) -> Basis:
        """Return the cache key of results computed from the designs and the answers of `people`."""
        serialized_answers = b" ".join(
            answer.query.id.encode() + answer.verdict.SerializeToString()
            for person in people
            for answer in self.get_person_state(person).answers
        )
        answer_digest = hashlib.sha256(serialized_answers).hexdigest()[:32]
        return Basis(designs=self.design_revision, answers=answer_digest)

    def build_query(self, query_id: str) -> Query:
        """Return the public message of a logged query."""
        asked = self.query_events[query_id]
        return Query(
            id=query_id,
            options=asked.options,
            person=asked.person,
            possible=asked.possible,
            baseline=asked.baseline if asked.HasField("baseline") else None,
        )

    def build_session_message(self) -> Session:
        """Return the public message of the session."""
        return Session(
            id=self.id,
            spec=self.spec,
            create_time=self.creation_event.time,
            answer_count=self.answer_count,
            table=self.table_summary,
            progress=self.progress if self.kind.has_simulator else None,
            study=self.study,
            version=PACKAGE_VERSION,
            people={name: len(state.answers) for name, state in self.person_states.items() if name},
        )

    def mark_designs_changed(self, withdraw_queries: bool = False) -> None:
        """Invalidate what was computed from the designs. Only the fold may call this."""
        self.design_revision = self.revision
        for person, person_state in self.person_states.items():
            asked = self.get_open_query(person)
            if asked is not None and (withdraw_queries or asked.finished):
                self.person_states[person] = PersonState(person_state.answers)

    def _apply_event(self, event: Event) -> Message | None:
        """Fold in one event, and return the reply to the request that caused it, if any."""
        kind = event.WhichOneof("kind")
        if kind == "created":
            check_format_version(event.created.format, f"Session {self.id}")
            self.format_version = event.created.format
            if self.revision > 1:
                return None
        if description := event.description or DEFAULT_DESCRIPTIONS.get(kind or ""):
            self.history += (HistoryEntry(time=event.time, description=description),)
        match kind:
            case "created":
                return spec_events.apply_creation(self, event)
            case "updated":
                return spec_events.apply_update(self, event.updated)
            case "explored":
                spec_events.apply_initial_search(self, event.explored)
            case "asked":
                answer_events.apply_query(self, event.asked)
            case "answered":
                return answer_events.apply_answer(self, event)
            case "comparison_added":
                return answer_events.apply_comparison(self, event)
            case "retracted":
                return answer_events.apply_retraction(self, event.retracted)
            case "invited":
                self.invitations[event.invited.person] = event.invited.token_id
            case "proposed":
                run_events.apply_proposal(self, event.proposed)
            case "confirming":
                self.pending_confirmations += (event.confirming,)
                return copy.copy(self.progress)
            case "evaluated":
                run_events.apply_evaluation(self, event.evaluated)
            case "runs_changed":
                return run_events.apply_run_changes(self, event.runs_changed)
            case "batch_evaluated":
                run_events.apply_batch(self, event.batch_evaluated)
            case _:
                # Skipping the event would yield a state that differs from its writer's.
                raise UnsupportedFormatError(
                    f"Event {self.revision} of session {self.id} is of a kind that this version "
                    "of Steelyard does not know. Upgrade Steelyard."
                )
        return None
