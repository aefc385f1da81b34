"""Factories for Click options, and the options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

PATH = click.Path(path_type=Path)
DEFAULT_QUESTION_COUNT = 12


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds all the options, in this order."""

    def apply_decorators(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def create_flag(name: str, help: str) -> Decorator:
    """Return a boolean option."""
    return click.option(name, is_flag=True, help=help)


def create_int_option(
    *names: str, minimum: int, maximum: int | None = None, **settings: Any
) -> Decorator:
    """Return an integer option with inclusive bounds."""
    int_range = click.IntRange(minimum, maximum)
    return click.option(*names, type=int_range, metavar="N", show_default=True, **settings)


def create_float_option(*names: str, **settings: Any) -> Decorator:
    """Return a numeric option. `settings` must have a float `default` or `type`."""
    return click.option(*names, metavar="X", show_default=True, **settings)


def create_repeated_option(*names: str, help: str, **settings: Any) -> Decorator:
    """Return an option that collects the values of all its occurrences."""
    return click.option(*names, multiple=True, help=f"{help} May be repeated.", **settings)


def create_assignment_option(*names: str, help: str) -> Decorator:
    """Return a repeated NAME=VALUE option, parsed to a dict with float values where possible."""
    return create_repeated_option(*names, metavar="NAME=VALUE", help=help, callback=_parse_pairs)


def split_assignments(texts: Iterable[str]) -> dict[str, str]:
    """Return NAME=VALUE texts as a dict."""
    values = {}
    for text in texts:
        name, _, value = map(str.strip, text.rpartition("="))
        if not name:
            raise click.BadParameter(f'"{text}" is not NAME=VALUE.')
        if name in values:
            raise click.BadParameter(f'"{name}" is given twice.')
        values[name] = value
    return values


def _parse_pairs(_context: object, _option: object, texts: list[str]) -> dict[str, float | str]:
    values: dict[str, float | str] = {}
    for name, text in split_assignments(texts).items():
        try:
            values[name] = float(text)
        except ValueError:
            values[name] = text
    return values


session_argument = click.argument(
    "session_reference", metavar="SESSION", help="An id or a name, from `steelyard sessions`."
)
output_option = click.option(
    "--output", "-o", "output_path", type=PATH, required=True, help="The file to write."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
terminal_option = create_flag("--terminal", "Ask here, not in a browser.")
person_option = click.option(
    "--person", default="", help="Whose questions and menu, when several decide."
)
joint_option = click.option(
    "--joint", default="", metavar="mean|worst_off", help="One menu for all who answered."
)
size_option = create_int_option(
    "--size", "menu_size", minimum=1, maximum=32, default=4, help="Designs on the menu."
)
questions_option = create_int_option(
    "--questions",
    "question_count",
    minimum=0,
    default=DEFAULT_QUESTION_COUNT,
    help="How many to ask this time.",
)
table_format_options = combine_options(
    click.option("--sheet", help="The workbook's sheet, if several fit."),
    click.option("--decimal", metavar=".|,", help="The decimal mark, if it is ambiguous."),
    click.option("--encoding", help="The file's encoding, such as cp1251."),
)
table_options = combine_options(
    click.option("--table", "table_path", type=PATH, help="The designs, one a row."),
    table_format_options,
)
design_options = combine_options(
    click.argument("assignments", metavar="[NAME=VALUE]...", nargs=-1, help="One design's inputs."),
    table_options,
)
