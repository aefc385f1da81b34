"""Small test problems, and a simulated decision-maker who answers queries about them."""

import numpy as np
import pandas as pd

TABLE_SPEC = {
    "name": "cabins",
    "objectives": [
        {"name": "cost", "goal": "minimize"},
        {"name": "comfort", "goal": "maximize"},
        {"name": "energy", "goal": "minimize"},
    ],
}

# The Pareto set conditional on u is [u, u + 1/2], so the coverage of x is 1 - |2x - 1|.
KNOWN_COVERAGE_SPEC = {
    "variables": [{"name": "x", "low": 0, "high": 1}],
    "uncertainties": [{"name": "u", "uniform": {"low": 0, "high": 0.5}}],
    "objectives": [
        {"name": "f", "goal": "minimize", "formula": "1 + (x - u) ** 2"},
        {"name": "g", "goal": "minimize", "formula": "1 + (x - u - 0.5) ** 2"},
    ],
}

SLOW_SIMULATOR_SPEC = {
    "variables": [{"name": "x", "low": 0, "high": 1}],
    "objectives": [{"name": "f", "goal": "minimize"}, {"name": "g", "goal": "minimize"}],
    "simulator": {"speed": "slow", "budget": 4},
}


def evaluate_quadratics(inputs):
    """Return the outputs of a simulator for `SLOW_SIMULATOR_SPEC`."""
    return {"f": inputs["x"] ** 2, "g": (inputs["x"] - 1) ** 2}


def make_design_table(row_count=120, seed=0):
    """Return a table for `TABLE_SPEC`. Its rows lie on a sphere, so none dominates another."""
    points = np.abs(np.random.default_rng(seed).normal(size=(row_count, 3)))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return pd.DataFrame(
        {
            "name": [f"cabin {index}" for index in range(row_count)],
            "cost [EUR]": 3000 - 2000 * points[:, 0],
            "comfort": 10 * points[:, 1],
            "energy (kWh)": 900 - 500 * points[:, 2],
        }
    )


def compute_cabin_utility(outcomes):
    return -outcomes["cost"] / 2000 + outcomes["comfort"] / 5 - outcomes["energy"] / 1000


def get_preferred_index(query, utility=compute_cabin_utility):
    return int(np.argmax([utility(option.outcomes) for option in query.options]))


def answer_queries(session, query_count, utility=compute_cabin_utility):
    """Answer up to `query_count` queries according to `utility`, and return them."""
    queries = []
    while len(queries) < query_count and (query := session.next_query(timeout=90)):
        session.submit_answer(query, best=get_preferred_index(query, utility))
        queries.append(query)
    return queries
