"""Answering questions from a notebook cell, or from a script's terminal."""

from steelyard.cli.elicitation import run_question_loop
from steelyard.cli.options import DEFAULT_QUESTION_COUNT
from steelyard.session import Session
from steelyard.types import Menu


def ask_questions(
    session: Session, question_count: int = DEFAULT_QUESTION_COUNT, *, menu_size: int = 4
) -> Menu:
    """Show up to `question_count` questions, read each answer with `input`, and return the menu.

    Each answer is stored at once, so an interrupted cell loses none.
    """
    run_question_loop(session, question_count, menu_size=menu_size)
    return session.get_menu(menu_size)
