"""A simulated decision-maker for the study in spec.yaml, with a logit choice model."""

from collections.abc import Mapping

import numpy as np

from steelyard import Query, Session

RUNS_PER_ANSWER = 6
# The scale, in EUR, of the logistic error in each comparison.
NOISE_SCALE = 150.0


def compute_disutility(outcomes: Mapping[str, float]) -> float:
    """Return the negative of the true utility, in EUR. It is convex in discomfort."""
    return outcomes["cost"] + 5 * outcomes["energy"] + outcomes["discomfort"] ** 2 / 40_000


def choose_option(query: Query, seed: int) -> int:
    """Return the index of the option with the highest utility plus Gumbel noise."""
    disutilities = np.array([compute_disutility(option.outcomes) for option in query.options])
    noise = np.random.default_rng(seed).gumbel(scale=NOISE_SCALE, size=len(disutilities))
    return int((disutilities - noise).argmin())


def answer_query_if_due(session: Session, successful_run_count: int) -> None:
    """Answer one query per `RUNS_PER_ANSWER` runs, starting after twice that many runs."""
    answer_count = len(session.answers())
    if successful_run_count < RUNS_PER_ANSWER * (answer_count + 2):
        return
    if query := session.next_query():
        session.submit_answer(query, best=choose_option(query, seed=answer_count))
