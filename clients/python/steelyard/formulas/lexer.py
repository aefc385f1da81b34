"""Tokenizing a formula, and formatting errors that point at a span of its text."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from steelyard.errors import InvalidArgumentError

MAX_FORMULA_LENGTH = 50_000

_CONTEXT_LENGTH = 50
_KEYWORDS = frozenset({"and", "or", "not", "if", "else", "in"})
_TOKEN_PATTERN = re.compile(
    r"""(?P<space>\s+)
    | (?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?P<name>[^\W\d]\w*)
    | (?P<quoted>`[^`]+`)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol>\*\*|//|[=!]=|<=|>=|<(?![<>])|>(?!>)|[-+*/%(),\[\]])""",
    re.VERBOSE,
)
_HINTS_BY_CHARACTERS = {
    "^": "Use ** for a power, as in x ** 2.",
    "=": "Use == to test for equality, or <= or >= for a limit.",
    "&": 'Write "and" in place of &.',
    "|": 'Write "or" in place of |.',
    "!~": 'Write "not" to negate, or != for "differs from".',
    "<>≠": 'Write != for "differs from"; the other comparisons are <, <=, >, >= and ==.',
    "≤≥": "Write <= or >=.",
    "×·": "Write * to multiply.",
    "÷": "Write / to divide.",
    "−–—": "Write a plain - to subtract.",
    "“”‘’": 'Write text between straight quotes, as in "triple".',
    "\"'": "This quote is never closed.",
    "`": "Backticks go in pairs around a name, as in `cost ($)`.",
    ".": "Write functions without a prefix, as in sqrt(x), and a name with a dot in backticks.",
    "?": 'Write a condition as "a if test else b".',
}


@dataclass(frozen=True)
class Token:
    """A lexeme and its span.

    `kind` is "number", "name", "quoted" (a name in backticks), "text" (a string literal), "end",
    or the symbol or keyword itself.
    """

    kind: str
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class FormulaSource:
    """The text of a formula, and the path of the request field that holds it."""

    text: str
    field: str

    def create_error(self, message: str, start: int, end: int) -> InvalidArgumentError:
        """Return an error of three lines: `message`, the formula, and carets under the span."""
        end = min(end, start + _CONTEXT_LENGTH)
        before = _replace_unprintable(self.text[max(0, start - _CONTEXT_LENGTH) : start])
        span = _replace_unprintable(self.text[start:end])
        after = _replace_unprintable(self.text[end : end + _CONTEXT_LENGTH])
        if start > _CONTEXT_LENGTH:
            before = "..." + before
        if len(self.text) > end + _CONTEXT_LENGTH:
            after += "..."
        carets = " " * _get_display_width(before) + "^" * max(1, _get_display_width(span))
        lines = f"{message}\n  {before}{span}{after}\n  {carets}"
        return InvalidArgumentError(lines, field=self.field)

    def iterate_tokens(self) -> Iterator[Token]:
        """Yield the tokens other than whitespace, and then one of kind "end"."""
        if len(self.text) > MAX_FORMULA_LENGTH:
            message = f"The limit is {MAX_FORMULA_LENGTH:,} characters, got {len(self.text):,}."
            raise self.create_error(message, MAX_FORMULA_LENGTH, len(self.text))
        offset = 0
        while offset < len(self.text):
            match = _TOKEN_PATTERN.match(self.text, offset)
            if match is None:
                raise self.create_error(_get_character_hint(self.text[offset]), offset, offset + 1)
            text, offset = match[0], match.end()
            kind = text if match.lastgroup == "symbol" or text in _KEYWORDS else match.lastgroup
            if kind != "space":
                yield Token(str(kind), text, match.start(), offset)
        yield Token("end", "", offset, offset)


def _get_character_hint(character: str) -> str:
    for characters, hint in _HINTS_BY_CHARACTERS.items():
        if character in characters:
            return hint
    return (
        f"{character!r} has no meaning here. Write numbers without units, "
        "and unusual names in backticks, as in `cost ($)`."
    )


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _get_display_width(text: str) -> int:
    """Count terminal columns: none for a combining mark, two for a wide East Asian character."""
    spacing = (character for character in text if unicodedata.category(character) != "Mn")
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)
