"""Interactive preference elicitation, in the browser or in the terminal."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from steelyard.cli import display
from steelyard.cli.browser import open_page
from steelyard.client import Client
from steelyard.session import Session
from steelyard.types import Query

SHORTCUT_BY_ACTION = {"same": "=", "skip": "s", "undo": "u", "menu": "m", "quit": "q"}
ACTION_BY_SHORTCUT = {shortcut: action for action, shortcut in SHORTCUT_BY_ACTION.items()}


def prompt_for_reply(query: Query) -> str:
    """Return an option's number, all the numbers as a ranking, or the name of an action."""
    numbers = [str(number) for number in range(1, len(query.options) + 1)]
    accepts_ranking = len(numbers) > 2
    hint = "/".join(numbers)
    if accepts_ranking:
        hint += f" or a ranking like {''.join(reversed(numbers))}"
    shortcuts = ", ".join(f"{key} {action}" for action, key in SHORTCUT_BY_ACTION.items())
    while True:
        try:
            line = input(f"Which do you prefer? [{hint}, {shortcuts}] ")
        except (EOFError, KeyboardInterrupt):
            print()
            return "quit"
        reply = "".join(line.lower().replace(",", " ").split())
        reply = ACTION_BY_SHORTCUT.get(reply, reply)
        is_ranking = accepts_ranking and sorted(reply) == numbers
        if reply in numbers or reply in SHORTCUT_BY_ACTION or is_ranking:
            return reply
        message = f"Type {' or '.join(numbers)}, or one of the keys, and press Enter."
        display.print_message(message, "yellow")


def elicit_preferences(
    client: Client, session: Session, use_terminal: bool, question_count: int, menu_size: int = 4
) -> None:
    """Ask on the decision page if a browser opens, else in the terminal. Then print the menu."""
    if not use_terminal and sys.stdin.isatty():
        with open_page(client, session) as is_open:
            if is_open:
                with suppress(EOFError, KeyboardInterrupt):
                    input("The page is open in your browser. Press Enter here when you are done. ")
                question_count = 0
    elicit_in_terminal(session, question_count, menu_size=menu_size)


def elicit_in_terminal(
    session: Session,
    question_count: int,
    get_reply: Callable[[Query], str] = prompt_for_reply,
    menu_size: int = 4,
) -> None:
    """Ask up to `question_count` questions. Then print the menu."""
    run_question_loop(session, question_count, get_reply, menu_size)
    menu = session.get_menu(menu_size)
    if session.finished and session.finished not in menu.notes:
        display.print_message(session.finished)
    display.print_menu(session, menu)


def run_question_loop(
    session: Session,
    question_count: int,
    get_reply: Callable[[Query], str] = prompt_for_reply,
    menu_size: int = 4,
) -> None:
    """Print up to `question_count` questions, and store each answer at once."""
    answer_count = len(session.answers())
    target_count = answer_count + question_count
    while answer_count < target_count and (query := session.next_query()):
        display.print_query(session, query, answer_count + 1)
        reply = get_reply(query)
        if reply == "quit":
            break
        if reply == "menu":
            display.print_menu(session, session.get_menu(menu_size))
        elif reply != "undo":
            session.submit_answer(query, **_parse_verdict(reply))
            answer_count += 1
        elif answer_count:
            session.undo()
            answer_count -= 1
        else:
            display.print_message("There is no answer to undo.", "yellow")


def _parse_verdict(reply: str) -> dict[str, Any]:
    """Return the keyword arguments of `Session.submit_answer`."""
    if reply in ("same", "skip"):
        return {reply: True}
    indices = [int(digit) - 1 for digit in reply]
    return {"ranking": indices} if len(indices) > 1 else {"best": indices[0]}
