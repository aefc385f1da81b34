"""Confirm a menu by running all of its designs in the same scenarios."""

from collections.abc import Callable

from steelyard import Session
from steelyard.types import Menu, Values

MAX_ROUNDS = 4


def get_confirmed_menu(
    session: Session, menu_size: int, scenario_count: int, run_pending: Callable[[], object]
) -> Menu:
    """Return the menu after confirmation runs. `run_pending` blocks until queued runs finish.

    The runs can bring new designs onto the menu, so this repeats for up to `MAX_ROUNDS` rounds.
    """
    confirmed_inputs: list[Values] = []
    for _ in range(MAX_ROUNDS):
        menu = session.get_menu(menu_size)
        unconfirmed = [design for design in menu if design.inputs not in confirmed_inputs]
        if not unconfirmed:
            return menu
        session.confirm_menu(unconfirmed, scenario_count)
        run_pending()
        confirmed_inputs += [design.inputs for design in unconfirmed]
    return session.get_menu(menu_size)
