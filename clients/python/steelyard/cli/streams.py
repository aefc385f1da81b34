"""Standard streams that survive characters outside the console's encoding."""

import codecs
import io
import sys

ERROR_HANDLER_NAME = "steelyard_ascii_fallback"
ASCII_BY_SYMBOL = {"±": "+/-", "…": "...", "–": "-", "−": "-", "²": "^2", "≈": "~", "×": "x"}


def configure_streams() -> None:
    """Replace unencodable output and undecodable input, instead of raising a `UnicodeError`."""
    codecs.register_error(ERROR_HANDLER_NAME, _replace_character)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=ERROR_HANDLER_NAME)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")


def _replace_character(error: UnicodeError) -> tuple[str, int]:
    """Return ASCII for one of our symbols, and an escape such as \\u2082 for any other."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    escape = character.encode("ascii", "backslashreplace").decode()
    return ASCII_BY_SYMBOL.get(character, escape), error.start + 1
