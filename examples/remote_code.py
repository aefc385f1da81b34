"""Search a design space whose objectives come from your own fast code.

Start `steelyard up`, then run this file. A simulated buyer answers the queries.
"""

import numpy as np

from steelyard import Client

SPEC = {
    "name": "water tank",
    "variables": [
        {"name": "radius", "low": 0.3, "high": 2.0, "unit": "m"},
        {"name": "height", "low": 0.5, "high": 4.0, "unit": "m"},
        {"name": "lagging", "low": 0.01, "high": 0.3, "log": True, "unit": "m"},
    ],
    "objectives": [
        {"name": "volume", "goal": "maximize", "unit": "m3"},
        {"name": "cost", "goal": "minimize", "unit": "EUR"},
        {"name": "heat_loss", "goal": "minimize", "unit": "W"},
    ],
    "constraints": ["cost <= 6000"],
    "simulator": {"speed": "fast"},
}


def simulate_tanks(inputs):
    """Return the outputs of a batch. Each input is an array with one entry per design."""
    radius, height, lagging = inputs["radius"], inputs["height"], inputs["lagging"]
    surface = 2 * np.pi * radius * (radius + height)
    return {
        "volume": np.pi * radius**2 * height,
        "cost": 300 + surface * (90 + 400 * lagging),
        "heat_loss": 45 * surface / (0.13 + lagging / 0.04),
    }


def compute_utility(design):
    """Return the true utility of the simulated buyer."""
    volume, cost, heat_loss = design.outcomes.values()
    return 4000 * np.log(volume) - cost - 4 * heat_loss


def main():
    with Client() as client:
        session = client.create_session(SPEC)
        with session.simulating(simulate_tanks, vectorised=True):
            for _ in range(8):
                query = session.next_query()
                utilities = [compute_utility(option) for option in query.options]
                session.submit_answer(query, best=np.argmax(utilities))
            for design in session.get_menu(size=3):
                values = design.inputs | design.outcomes
                print({name: round(value, 2) for name, value in values.items()})


if __name__ == "__main__":
    main()
