"""One simulated person choosing from one table."""

import time
from dataclasses import dataclass

from torch import Tensor

from benchmarks.people import SimulatedRespondent, sample_utility_function
from benchmarks.tables.methods import Choice, Method, normalize_table


@dataclass(frozen=True)
class Trial:
    """Entry n is the normalized regret after n answers, and the CPU time of that step."""

    regrets: list[float]
    cpu_seconds: list[float]


def run_trial(
    method_class: type[Method],
    table: Tensor,
    person_index: int,
    sharpness: float,
    query_count: int,
) -> Trial:
    """Simulate `query_count` answers. If the method stops early, its last regret is repeated."""
    pareto_rows, normalized = normalize_table(table)
    utilities = sample_utility_function(person_index, table.shape[1])(normalized)
    regrets = (utilities.max() - utilities) / (utilities.max() - utilities[pareto_rows].median())
    respondent = SimulatedRespondent.from_sharpness(utilities[pareto_rows], sharpness, person_index)
    method, trial = method_class(table, person_index), Trial([], [])
    answers: list[Choice] = []
    for query_index in range(query_count + 1):
        start_time = time.process_time()
        best_row, pair = method.run_step(answers)
        trial.cpu_seconds.append(time.process_time() - start_time)
        trial.regrets.append(round(float(regrets[best_row]), 6))
        if pair is None:
            trial.regrets.extend(trial.regrets[-1:] * (query_count - query_index))
            break
        first_utility, second_utility = utilities[list(pair)].tolist()
        winner = respondent.choose_option(first_utility, second_utility, query_index)
        answers.append(Choice(pair, winner))
    return trial
