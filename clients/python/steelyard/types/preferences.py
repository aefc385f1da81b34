"""Queries, answers, menus and explanations."""

from collections.abc import Iterable, Iterator
from dataclasses import InitVar, dataclass, field
from datetime import datetime

from steelyard.tabular import Record, Tabular
from steelyard.types.designs import Design, Estimate, build_design_record, flatten_estimate


@dataclass(frozen=True)
class Query(Tabular):
    """A request to `person` to compare two to four `options`."""

    id: str
    options: list[Design]
    baseline: Design | None = None
    person: str = ""

    def iterate_records(self) -> Iterator[Record]:
        for index, option in enumerate(self.options):
            yield build_design_record(option, {"option": index}, {})


@dataclass(frozen=True)
class Answer:
    """The answer to a query. `best` and `ranking` hold indices into `query.options`.

    `best` is None for a tie (`same`) and for a skipped query (`skip`). An `added` answer is from
    `add_comparison`.
    """

    query: Query
    best: int | None
    time: datetime
    ranking: list[int] | None = None
    same: bool = False
    skip: bool = False
    added: bool = False


class AnswerList(Tabular, list[Answer]):
    """Answers, oldest first. Its table has a row for each option of each answer."""

    def iterate_records(self) -> Iterator[Record]:
        for answer_index, answer in enumerate(self):
            for index, option in enumerate(answer.query.options):
                leading = {"answer": answer_index, "option": index, "best": index == answer.best}
                trailing: Record = {"same": answer.same, "skip": answer.skip}
                if answer.ranking:
                    trailing["rank"] = answer.ranking.index(index) + 1
                trailing |= {"person": answer.query.person, "time": answer.time}
                yield build_design_record(option, leading, trailing)


@dataclass(frozen=True)
class Merit:
    """Statistics of one design on a menu.

    `chance_best` is the posterior probability that it is the best. `gives_up` is its gap to the
    menu's best value, by objective. `satisfaction`, on a joint menu, is its normalized utility by
    person.
    """

    chance_best: float
    gives_up: dict[str, float]
    satisfaction: dict[str, float]


@dataclass(frozen=True)
class Advice:
    """Whether to stop. `confidence` is the probability that the menu's regret is at most 5%.

    `has_signal` is false while the answers are indistinguishable from random choices. With a slow
    simulator, `regret_from_preferences` and `regret_from_runs` are the parts of `expected_regret`
    that further answers and further runs can remove.
    """

    expected_regret: float
    confidence: float
    enough: bool
    text: str
    has_signal: bool
    regret_from_preferences: float | None
    regret_from_runs: float | None


@dataclass(eq=False, repr=False)
class Menu(Tabular, list[Design]):
    """A list of recommended designs, with one of `merits` for each. `advice` is None if empty.

    `ranking_reason` says why the first design is ranked above the second.
    """

    designs: InitVar[Iterable[Design]]
    merits: list[Merit]
    advice: Advice | None
    baseline: Design | None
    disagreements: list[str]
    notes: list[str]
    answer_count: int
    error_rate: float | None
    ranking_reason: str = ""

    def __post_init__(self, designs: Iterable[Design]) -> None:
        self.extend(designs)

    def iterate_records(self) -> Iterator[Record]:
        for rank, (design, merit) in enumerate(zip(self, self.merits, strict=True), 1):
            trailing = {"chance_best": merit.chance_best}
            trailing |= {f"satisfaction_{name}": x for name, x in merit.satisfaction.items()}
            yield build_design_record(design, {"rank": rank}, trailing)

    def _list_captions(self) -> Iterable[str]:
        advice_text = self.advice.text if self.advice else ""
        return filter(None, [self.ranking_reason, *self.disagreements, advice_text, *self.notes])


@dataclass(frozen=True)
class Explanation(Tabular):
    """A summary of the utility posterior. The dicts are keyed by objective.

    An exchange rate is the value of one unit of improvement, in units of the objective `currency`.
    An irrelevance probability is the probability that the objective's importance is negligible.
    """

    importance: dict[str, Estimate]
    curves: dict[str, list[tuple[float, Estimate]]]
    exchange_rates: dict[str, Estimate]
    currency: str
    conflicting_query_ids: list[str]
    sentences: list[str]
    irrelevance_probabilities: dict[str, float] = field(default_factory=dict)

    def iterate_records(self) -> Iterator[Record]:
        for name, importance in self.importance.items():
            record: Record = {"objective": name} | flatten_estimate("importance", importance)
            record["irrelevance_probability"] = self.irrelevance_probabilities.get(name)
            if name in self.exchange_rates:
                record |= flatten_estimate("exchange_rate", self.exchange_rates[name])
            yield record

    def _list_captions(self) -> Iterable[str]:
        return self.sentences
