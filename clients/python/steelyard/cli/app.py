"""The root Click group, on which every command is registered."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import click

CommandT = TypeVar("CommandT", bound=click.Command)

HELP_SECTIONS = (
    "Decide",
    "Manage sessions",
    "Share",
    "Simulate",
    "Analyze",
    "Run a service",
    "Operate",
)


class SectionedGroup(click.Group):
    """A group whose help lists its commands by section, in order of registration."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._commands_by_section: dict[str, list[click.Command]] = defaultdict(list)

    def register_command(
        self, section: str, name: str, **settings: Any
    ) -> Callable[[Callable[..., None]], click.Command]:
        """Return a decorator that registers a function as the command `name`."""
        create_command = click.command(name, **settings)
        return lambda function: self._add_to_section(section, create_command(function))

    def register_group(self, section: str, name: str, help: str) -> click.Group:
        """Register a group of subcommands, and return it."""
        return self._add_to_section(section, click.Group(name, help=help))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section in sorted(self._commands_by_section, key=HELP_SECTIONS.index):
            commands = self._commands_by_section[section]
            with formatter.section(section):
                formatter.write_dl([(f"{item.name:11}", item.help or "") for item in commands])

    def _add_to_section(self, section: str, command: CommandT) -> CommandT:
        self.add_command(command)
        self._commands_by_section[section].append(command)
        return command


app = SectionedGroup(
    help="Choose a design when objectives conflict, by answering a few questions.",
    context_settings={"max_content_width": 100},
)
