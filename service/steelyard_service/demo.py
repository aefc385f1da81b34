"""`steelyard demo`: a table of simulated houses, which examples/building/table.py generates."""

import sys
from importlib.resources import as_file, files

from steelyard import Client, Design, Query
from steelyard.cli import display, elicitation
from steelyard.cli.options import DEFAULT_QUESTION_COUNT

DEMO_SPEC = {
    "name": "Demo: a house near Denver",
    "objectives": [
        {"name": "cost", "goal": "minimize"},
        {"name": "energy", "goal": "minimize"},
        {"name": "discomfort", "goal": "minimize"},
    ],
}
SIMULATED_QUESTION_COUNT = 8
ENERGY_PRICE = 5
DISCOMFORT_PRICE = 0.5


def run_demo(client: Client, use_terminal: bool) -> None:
    """Create the demo session, and ask the user or, without a TTY, a simulated person."""
    with as_file(files(__package__) / "demo.csv") as table_path:
        session = client.create_session(DEMO_SPEC, table_path)
    display.print_session(session)
    if sys.stdin.isatty():
        elicitation.elicit_preferences(client, session, use_terminal, DEFAULT_QUESTION_COUNT)
        return
    display.print_message(
        "There is no terminal, so a simulated person answers. They add up the cost, "
        f"{ENERGY_PRICE} EUR a yearly kWh, and {DISCOMFORT_PRICE} EUR a yearly degree-hour."
    )
    elicitation.elicit_in_terminal(session, SIMULATED_QUESTION_COUNT, _simulate_reply)


def _compute_total_cost(design: Design) -> float:
    cost, energy, discomfort = design.outcomes.values()
    return cost + ENERGY_PRICE * energy + DISCOMFORT_PRICE * discomfort


def _simulate_reply(query: Query) -> str:
    """Return the number of the option with the lowest total cost, as a user would type it."""
    best_option = min(query.options, key=_compute_total_cost)
    reply = str(query.options.index(best_option) + 1)
    display.print_message(f"The simulated person prefers option {reply}.")
    return reply
