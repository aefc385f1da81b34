"""A slow-simulator study of a wall, whose runs are imported so that it is quick to set up."""

import numpy as np
import pandas as pd

WALL_SPEC = {
    "name": "wall",
    "variables": [
        {"name": "thickness", "low": 0.05, "high": 0.4, "unit": "m"},
        {"name": "glazing", "choices": ["double", "triple"]},
    ],
    "objectives": [
        {"name": "energy", "goal": "minimize", "unit": "kWh"},
        {"name": "cost", "goal": "minimize", "unit": "EUR", "formula": "200 + 4000 * thickness"},
    ],
    "simulator": {"speed": "slow", "budget": 6},
}
RUN_COUNT = 12


def simulate_wall(inputs):
    glazing_loss = 100 if inputs["glazing"] == "double" else 0
    return {"energy": 3000 - 9000 * inputs["thickness"] * (1 - inputs["thickness"]) + glazing_loss}


def make_wall_runs():
    rows = [
        {"thickness": thickness, "glazing": ("double", "triple")[index % 2]}
        for index, thickness in enumerate(np.linspace(0.05, 0.38, RUN_COUNT).round(2))
    ]
    return pd.DataFrame([row | simulate_wall(row) for row in rows])


def create_wall_session(client):
    session = client.create_session(WALL_SPEC)
    session.import_runs(make_wall_runs())
    return session
