"""The data of a report, fetched lazily."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from steelyard.connection import poll_pages
from steelyard.errors import PermissionDeniedError
from steelyard.session import Session
from steelyard.types import Answer, Menu
from steelyard.v1.service_pb2 import ListDesignsRequest, ListDesignsResponse


@dataclass(frozen=True)
class ReportData:
    """The data for the session's person or, with `joint`, for everyone who answered.

    `timeout` applies to each call that waits for a worker.
    """

    session: Session
    menu_size: int = 4
    joint: str = ""
    timeout: float | None = None

    @cached_property
    def menu(self) -> Menu:
        """The menu that the report presents."""
        return self.session.get_menu(self.menu_size, self.timeout, joint=self.joint)

    @cached_property
    def answers_by_person(self) -> dict[str, list[Answer]]:
        """Everyone's answers in an owner's joint or unnamed report, and else the person's own."""
        session = self.session
        if self.joint or not session.person:
            with suppress(PermissionDeniedError):
                answers_by_person: dict[str, list[Answer]] = {}
                for answer in session.as_person("").answers(all_people=True):
                    answers_by_person.setdefault(answer.query.person, []).append(answer)
                return dict(sorted(answers_by_person.items()))
        answers = session.answers()
        return {answers[0].query.person: answers} if answers else {}

    def iterate_design_pages(self) -> Iterator[ListDesignsResponse]:
        """Yield the archive: non-dominated designs, then other feasible ones, then the rest."""
        request = ListDesignsRequest(session_id=self.session.id)
        return poll_pages(self.session.connection, "ListDesigns", request, self.timeout)
