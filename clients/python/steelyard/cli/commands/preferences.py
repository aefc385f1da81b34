"""The commands `compare`, `answers` and `undo`."""

import click

from steelyard.cli import options
from steelyard.cli.app import app
from steelyard.cli.json_output import print_json
from steelyard.cli.lookup import resolve_session
from steelyard.errors import InvalidArgumentError


@app.register_command("Decide", "compare")
@options.session_argument
@click.argument(
    "option_texts", metavar="OPTION...", nargs=-1, required=True, help='Such as "cost=900,mass=4".'
)
@options.create_int_option("--best", minimum=1, help="Record that you prefer this option.")
@options.create_flag("--same", "Record that the options are about equally good.")
@options.person_option
@options.json_option
def compare_options(
    session_reference: str,
    option_texts: list[str],
    best: int | None,
    same: bool,
    person: str,
    as_json: bool,
) -> None:
    """Record a choice among your own options, or predict it."""
    from steelyard.cli.assignments import parse_value_list
    from steelyard.labels import format_percent

    if best and best > len(option_texts):
        raise click.UsageError(f"--best must be from 1 to {len(option_texts)}, got {best}.")
    session = resolve_session(session_reference, person)
    outcomes = [parse_value_list(session, text) for text in option_texts]
    result: object
    if best or same:
        result = session.add_comparison(outcomes, best - 1 if best else None, same=same)
        lines = ["Recorded the answer."]
    else:
        result = probabilities = session.predict_choice_probabilities(outcomes)
        lines = [
            f"Option {number} is chosen with probability {format_percent(probability)}."
            for number, probability in enumerate(probabilities, 1)
        ]
    if as_json:
        print_json(result)
    else:
        print(*lines, sep="\n")


@app.register_command("Decide", "answers")
@options.session_argument
@options.person_option
@click.option("--all", "all_people", is_flag=True, help="Everyone's answers.")
@options.json_option
def list_answers(session_reference: str, person: str, all_people: bool, as_json: bool) -> None:
    """List the answers."""
    session = resolve_session(session_reference, person)
    answers = session.answers(all_people=all_people)
    if as_json:
        print_json(answers)
    else:
        from steelyard.cli import preference_display

        preference_display.print_answers(session, answers)


@app.register_command("Decide", "undo")
@options.session_argument
@options.create_int_option(
    "--answer", "number", minimum=1, help="Its number in `steelyard answers`. Default: the latest."
)
@options.person_option
def undo_answer(session_reference: str, number: int | None, person: str) -> None:
    """Retract an answer."""
    session = resolve_session(session_reference, person)
    answers = session.answers()
    if number and number > len(answers):
        raise InvalidArgumentError(f"--answer must be at most {len(answers)}, got {number}.")
    session.undo(answers[number - 1].query if number else None)
    print(f"Retracted answer {number or len(answers)}.")
