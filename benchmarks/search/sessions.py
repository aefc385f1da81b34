"""One simulated session, which calls the engine as the worker does."""

import time
from dataclasses import dataclass, field

from torch import Tensor

from benchmarks.people import SimulatedRespondent, calibrate_noise_scale
from benchmarks.search.problems import Task
from steelyard_engine.designs import Designs, Results
from steelyard_engine.preference import Answer, recommend
from steelyard_engine.problem import Problem
from steelyard_engine.search import SearchConfig, believe, drive, explore, improve

MENU_SIZES = (1, 4, 16)
MENU_INTERVAL = 5


@dataclass
class SessionTrace:
    """The regret after 0, 1, 2... answers, and each query's cost; the first includes `explore`.

    `menu_regrets` holds the regret at each of `MENU_SIZES` after every `MENU_INTERVAL` answers.
    """

    regrets: list[float] = field(default_factory=list)
    menu_regrets: list[list[float]] = field(default_factory=list)
    evaluation_counts: list[int] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)


def create_respondent(task: Task, error_rate: float, seed: int) -> SimulatedRespondent:
    """Return a respondent with `error_rate` on pairs from the top 1% of random feasible designs."""
    if not error_rate:
        return SimulatedRespondent(0.0, seed)
    results = task.evaluate(task.space.sample_designs(2**15, seed=0))
    utilities = task.utility(results.outcomes[results.violation <= 0])
    return SimulatedRespondent(calibrate_noise_scale(utilities, error_rate), seed)


def simulate_session(
    task: Task,
    problem: Problem,
    config: SearchConfig,
    respondent: SimulatedRespondent,
    answer_count: int,
    record_menus: bool = False,
    initial_designs: Designs | None = None,
) -> SessionTrace:
    """Return the trace of `answer_count` queries. Regret is that of the recommended menu."""
    trace, evaluation_count = SessionTrace(), 0

    def evaluate_and_count(inputs: Tensor) -> Results:
        nonlocal evaluation_count
        evaluation_count += len(inputs)
        return task.evaluate(inputs)

    start_time = time.process_time()
    if initial_designs is None:
        initial_designs = drive(explore(problem, config=config), evaluate_and_count)
    added_designs, answers = initial_designs[:0], trace.answers
    for query_index in range(answer_count + 1):
        search = improve(problem, initial_designs, added_designs, answers, config=config)
        step = drive(search, evaluate_and_count)
        added_designs += step.found
        trace.cpu_seconds.append(time.process_time() - start_time)
        trace.evaluation_counts.append(evaluation_count)

        archive, posterior = initial_designs + added_designs, step.posterior
        if posterior is None:
            posterior = believe(problem, initial_designs, added_designs, answers, config)
        is_menu_step = record_menus and query_index % MENU_INTERVAL == 0
        menu = recommend(posterior, max(MENU_SIZES) if is_menu_step else 1)
        regrets = task.best_utility - task.utility(archive.outcomes[menu])
        trace.regrets.append(float(regrets[0]))
        if is_menu_step:
            trace.menu_regrets.append([float(regrets[:size].min()) for size in MENU_SIZES])
        if step.pair:
            options = archive[[step.pair.first, step.pair.second]]
            first_utility, second_utility = task.utility(options.outcomes).tolist()
            choice = respondent.choose_option(first_utility, second_utility, query_index)
            answers.append(Answer(problem.features(options), choice, is_shuffled=True))
        start_time, evaluation_count = time.process_time(), 0
    return trace
