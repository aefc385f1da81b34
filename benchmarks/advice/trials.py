"""One simulated person's elicitation on one table, with the advice compared to the truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from benchmarks.people import UTILITY_FAMILIES, SimulatedRespondent, sample_utility_function
from benchmarks.tables.methods import normalize_table
from steelyard_engine.advice import Estimate, advise, explain
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import Answer, UtilityPosterior, ask, fit, gather, recommend, widen

Record = dict[str, Any]

PAIRS, TIES, BEST_OF_FOUR, RANKING = "pairs", "pairs or 'same'", "best of four", "ranking of four"
# The number of options per query, for each answer format.
OPTION_COUNTS = {PAIRS: 2, TIES: 2, BEST_OF_FOUR: 4, RANKING: 4}
# Stopping advice is evaluated for more queries than the answer formats are compared for.
MAX_QUERY_COUNT = 25
COMPARED_QUERY_COUNT = 20
MENU_SIZE = 4
COIN, RIGHT_HAND = 0.0, -1.0
RANDOM_QUERY_COUNT = 15
STOPPING_CONFIDENCE = 0.9
EXPLANATION_CHECKPOINTS = (8, 20)
# With `TIES`, options whose normalized regrets differ by less than this are reported as tied.
INDIFFERENCE_THRESHOLD = 0.02
# A lower bound that is zero up to rounding covers a true value of zero.
COVERAGE_TOLERANCE = 1e-4
# The answer that is reversed to test conflict detection.
REVERSED_ANSWER_INDEX = 2


@dataclass(frozen=True)
class SimulatedPerson:
    """A decision maker for `table`, whose utility function and noise are seeded by `index`.

    A `sharpness` of `COIN` answers at random, and one of `RIGHT_HAND` always picks the last option.
    """

    table: Tensor
    index: int
    sharpness: float

    def compute_utility(self, outcomes: Tensor) -> Tensor:
        """Return the true utility (n,) of outcomes (n, k) in the table's units."""
        best, worst = self.table[self._pareto_rows].aminmax(dim=0)
        return sample_utility_function(self.index, len(best))((worst - outcomes) / (worst - best))

    @cached_property
    def regrets(self) -> Tensor:
        """The normalized regret of each row."""
        utilities = self.compute_utility(self.table)
        best = utilities.max()
        return (best - utilities) / (best - utilities[self._pareto_rows].median())

    def answer_query(self, rows: list[int], answer_format: str, query_index: int) -> Answer:
        """Answer with Gumbel noise: Bradley-Terry for pairs, Plackett-Luce for more options."""
        utilities = self._respondent.perceive_utilities((-self.regrets[rows]).tolist(), query_index)
        if self.sharpness == RIGHT_HAND:
            utilities = np.arange(len(rows))
        ranking = np.argsort(-utilities, kind="stable").tolist()
        answer = Answer(self.table[rows], is_shuffled=True)
        if answer_format == RANKING:
            return replace(answer, ranking=ranking)
        if answer_format == TIES and np.ptp(utilities) < INDIFFERENCE_THRESHOLD:
            return replace(answer, same=True)
        return replace(answer, best=ranking[0])

    @cached_property
    def _pareto_rows(self) -> Tensor:
        return normalize_table(self.table)[0]

    @cached_property
    def _respondent(self) -> SimulatedRespondent:
        if self.sharpness <= COIN:
            return SimulatedRespondent(0.0, self.index, lapse_rate=1.0)
        utilities = -self.regrets[self._pareto_rows]
        return SimulatedRespondent.from_sharpness(utilities, self.sharpness, self.index)


def run_elicitation(
    person: SimulatedPerson, answer_format: str, query_count: int
) -> Iterator[tuple[list[Answer], UtilityPosterior]]:
    """Yield the answers and the posterior after 0 to `query_count` queries."""
    objectives = [Objective(Goal.MINIMIZE)] * person.table.shape[1]
    candidates = gather(person.table, objectives, person.index)
    answers: list[Answer] = []
    posterior = fit(candidates, answers)
    for query_index in range(query_count):
        yield answers, posterior
        if pair := ask(posterior):
            rows = list(widen(posterior, pair, OPTION_COUNTS[answer_format]).rows)
            answers = [*answers, person.answer_query(rows, answer_format, query_index)]
            posterior = fit(candidates, answers)
    yield answers, posterior


def run_trial(person: SimulatedPerson, answer_format: str) -> Record:
    """Return the trial's record. Advice and explanations are evaluated for `PAIRS` only.

    `advice` holds (confidence, expected regret, true regret) of each menu until the advice to stop.
    """
    record: Record = {"objectives": person.table.shape[1], "person": person.index}
    record |= {"answer_format": answer_format, "sharpness": str(person.sharpness)}
    record |= {"regrets": [], "advice": [], "rates": [], "importances": []}
    query_count = MAX_QUERY_COUNT if answer_format == PAIRS else COMPARED_QUERY_COUNT
    if person.sharpness <= COIN:
        query_count = RANDOM_QUERY_COUNT
    steps = run_elicitation(person, answer_format, query_count)
    for step, (answers, posterior) in enumerate(steps):
        record["regrets"].append(_round_value(person.regrets[recommend(posterior, 1)[0]]))
        if answer_format != PAIRS:
            continue
        if all(confidence < STOPPING_CONFIDENCE for confidence, *_ in record["advice"]):
            menu = advise([posterior], MENU_SIZE)
            values = (
                menu.confidence[-1],
                menu.expected_regret[-1],
                person.regrets[menu.rows].min(),
            )
            record["advice"].append([_round_value(value) for value in values])
        if step in EXPLANATION_CHECKPOINTS and person.sharpness > COIN:
            rates, importances = _evaluate_explanation(person, posterior)
            record["rates"].append(rates)
            record["importances"].append(importances)
        can_reverse = math.isinf(person.sharpness) and len(answers) > REVERSED_ANSWER_INDEX
        if step == COMPARED_QUERY_COUNT and can_reverse:
            record |= _evaluate_conflict_detection(answers, posterior)
    return record | {"has_signal": posterior.diagnostics.has_signal}


def _evaluate_explanation(
    person: SimulatedPerson, posterior: UtilityPosterior
) -> tuple[list[Any], list[Any]]:
    """Return `_evaluate_interval` of each exchange rate, and of each importance."""
    currency = person.index // len(UTILITY_FAMILIES) % person.table.shape[1]
    explanation = explain(posterior, currency)
    slopes, ranges = [], []
    for column, objective in enumerate(explanation.objectives):
        outcomes = person.table[explanation.row].repeat(2 + len(objective.outcomes), 1)
        outcomes[:, column] = outcomes.new_tensor([*objective.step, *objective.outcomes])
        values = person.compute_utility(outcomes)
        slopes.append((values[1] - values[0]) / abs(objective.step[1] - objective.step[0]))
        ranges.append(values[2:].max() - values[2:].min())
    rates, importances = [], []
    for column, objective in enumerate(explanation.objectives):
        importances.append(_evaluate_interval(objective.importance, ranges[column] / sum(ranges)))
        if column != currency:
            true_rate = slopes[column] / slopes[currency]
            rates.append(_evaluate_interval(objective.exchange_rate, true_rate))
    return rates, importances


def _evaluate_interval(estimate: Estimate | None, true_value: Tensor) -> list[float] | None:
    """Return whether the interval covers `true_value`, and the ratio of its bounds, low / high."""
    if estimate is None:
        return None
    is_covered = estimate.low - COVERAGE_TOLERANCE <= true_value <= estimate.high
    return [int(is_covered), _round_value(estimate.low / estimate.high if estimate.high else 1)]


def _evaluate_conflict_detection(answers: list[Answer], posterior: UtilityPosterior) -> Record:
    corrupted, answer = list(answers), answers[REVERSED_ANSWER_INDEX]
    corrupted[REVERSED_ANSWER_INDEX] = replace(answer, best=0 if answer.best else 1)
    conflicts = fit(posterior.candidates, corrupted).diagnostics.conflicts
    return {
        "false_positives": len(posterior.diagnostics.conflicts),
        "is_detected": REVERSED_ANSWER_INDEX in conflicts,
    }


def _round_value(value: Tensor | float) -> float:
    return round(float(value), 5)
