"""Changes to a session, and their history."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime

from steelyard.tabular import Record, Tabular


@dataclass(frozen=True)
class SessionChange:
    """Which answers and runs still apply after a change. `notes` give the reasons."""

    kept_answer_count: int
    dropped_answer_count: int
    kept_run_count: int
    dropped_run_count: int
    notes: list[str]


@dataclass(frozen=True)
class HistoryEntry:
    """One change to a session's spec, table or runs."""

    time: datetime
    description: str


class HistoryList(Tabular, list[HistoryEntry]):
    """A session's changes, oldest first."""

    def iterate_records(self) -> Iterator[Record]:
        return map(asdict, self)
