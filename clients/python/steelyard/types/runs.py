"""A simulator's runs, and their counts."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime

from steelyard.tabular import Record, Tabular, align_records, merge_columns
from steelyard.types.aliases import Values


@dataclass(frozen=True)
class RunMetadata:
    """How a run was executed. `output_directory` is a path on `host`."""

    start_time: datetime | None = None
    duration_seconds: float | None = None
    host: str = ""
    output_directory: str = ""
    model_tag: str = ""
    attempt: int = 0


@dataclass(frozen=True)
class Evaluation:
    """A run of a slow simulator.

    `state` is "open", "succeeded", "failed", "withdrawn" or, for a partial import, "incomplete".
    `outputs` are what the simulator reported, and `outcomes` the objectives, formulas included.
    An `excluded` run does not inform the surrogate or the menus.
    """

    id: str
    state: str
    inputs: Values
    outputs: Values
    failure: str
    imported: bool
    outcomes: dict[str, float] = field(default_factory=dict)
    excluded: bool = False
    exclusion_reason: str = ""
    notes: list[str] = field(default_factory=list)
    metadata: RunMetadata | None = None


class EvaluationList(Tabular, list[Evaluation]):
    """Runs, oldest first."""

    def iterate_records(self) -> Iterator[Record]:
        # Every record has all of the user's columns, so that ours are renamed alike in each.
        rows = align_records([run.inputs | run.outcomes | run.outputs for run in self], None)
        for run, row in zip(self, rows, strict=True):
            trailing: Record = {"imported": run.imported, "excluded": run.excluded}
            texts = {"failure": run.failure, "exclusion_reason": run.exclusion_reason}
            texts["notes"] = " ".join(run.notes)
            trailing |= {name: text or None for name, text in texts.items()}
            if run.metadata:
                trailing |= {name: x for name, x in asdict(run.metadata).items() if x != ""}
            yield merge_columns({"id": run.id, "state": run.state}, row, trailing)


@dataclass(frozen=True)
class LeasedRun:
    """A run that the caller has leased. `attempt` is 1 for its first lease, 2 for the next."""

    id: str
    inputs: Values
    attempt: int


@dataclass(frozen=True)
class Progress:
    """Evaluation counts. `finished` includes `failed`; `imported` runs do not use the budget.

    Each `open` run is queued, running, or abandoned: its lease expired without a result.
    `last_contact_time` is when a simulator last called. After a report or an import, `notes` say
    what was set aside, corrected, left open or flagged.
    """

    finished: int
    failed: int
    open: int
    imported: int
    budget: int | None
    last_failure: str
    excluded: int = 0
    queued_run_ids: list[str] = field(default_factory=list)
    running_run_ids: list[str] = field(default_factory=list)
    abandoned_run_ids: list[str] = field(default_factory=list)
    last_contact_time: datetime | None = None
    notes: list[str] = field(default_factory=list)
