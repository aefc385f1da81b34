"""A precedence-climbing parser from tokens to postfix instructions, with Python's precedence.

The `ast` module is not used: it reserves names that engineers use (`yield`, `lambda`), normalizes
`µ`, and nests a sum as deeply as it is long. Postfix instructions are evaluated without recursion.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from steelyard.errors import InvalidArgumentError
from steelyard.formulas.lexer import FormulaSource, Token
from steelyard.formulas.operations import COMPARISONS, FUNCTIONS, MAX_OPERANDS
from steelyard.names import format_unknown_name_error

MAX_NESTING_DEPTH = 150

_IF, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 10)
_PRECEDENCE = {
    "if": _IF,
    "or": _OR,
    "and": _AND,
    **dict.fromkeys((*COMPARISONS, "in", "not"), _COMPARE),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
    "**": _POWER,
}
_CLOSING_BRACKETS = {"(": ")", "[": "]"}
_VALUE_KINDS = ("number", "text", "name", "quoted")

T = TypeVar("T")


@dataclass(frozen=True)
class Instruction:
    """A value, or an operation on the last `operand_count` results, from `text[start:end]`.

    `kind` is "number", "text", "name", "quoted", "call", "compare", or a key of `OPERATORS`.
    `lexeme` is the literal, the name, the function's name, or the symbols of a comparison chain.
    """

    kind: str
    lexeme: str
    operand_count: int
    start: int
    end: int


def fold_instructions(
    instructions: Sequence[Instruction], visit: Callable[[Instruction, list[T]], T]
) -> T:
    """Call `visit` on each instruction with the results of its operands. Return the root's."""
    stack: list[T] = []
    for instruction in instructions:
        first_operand = len(stack) - instruction.operand_count
        stack[first_operand:] = [visit(instruction, stack[first_operand:])]
    return stack[0]


class Parser:
    """The state of parsing one formula."""

    def __init__(self, source: FormulaSource) -> None:
        self._source = source
        self._tokens = source.iterate_tokens()
        self._next_token = self._last_token = next(self._tokens)
        self._instructions: list[Instruction] = []
        self._stack_size = 0

    def parse_formula(self) -> tuple[Instruction, ...]:
        """Return the formula's instructions in postfix order."""
        if self._next_token.kind == "end":
            raise self._create_error("The formula is empty.")
        self._parse_expression(0, 0)
        if self._next_token.kind != "end":
            raise self._create_unexpected_token_error("an operator")
        return tuple(self._instructions)

    def _parse_expression(self, min_precedence: int, depth: int) -> None:
        """Parse an operand, then every operator whose precedence is above `min_precedence`."""
        if depth > MAX_NESTING_DEPTH:
            raise self._create_error(
                f"A formula may be nested at most {MAX_NESTING_DEPTH} levels deep."
            )
        start = self._next_token.start
        self._parse_operand(min_precedence, depth + 1)
        while (precedence := _PRECEDENCE.get(self._next_token.kind, 0)) > min_precedence:
            if precedence == _IF:
                self._parse_conditional(start, depth + 1)
            elif self._next_token.kind in COMPARISONS:
                self._parse_comparison(start, depth + 1)
            elif precedence == _COMPARE:
                self._parse_membership(start, depth + 1)
            else:
                operator = self._consume_token().kind
                self._parse_expression(_SIGN if precedence == _POWER else precedence, depth + 1)
                self._emit_instruction(operator, 2, start)

    def _parse_operand(self, min_precedence: int, depth: int) -> None:
        start = self._next_token.start
        if self._next_token.kind in _VALUE_KINDS:
            token = self._consume_token()
            if token.kind == "name" and self._next_token.kind == "(":
                self._parse_call(token, self._parse_items(depth))
            else:
                self._parse_value(token)
        elif self._accept_token("("):
            self._parse_expression(0, depth)
            self._expect_token(")")
        elif self._accept_token("+") or self._accept_token("-"):
            sign = f"sign {self._last_token.kind}"
            self._parse_expression(_SIGN, depth)
            self._emit_instruction(sign, 1, start)
        elif min_precedence <= _NOT and self._accept_token("not"):
            self._parse_expression(_NOT, depth)
            self._emit_instruction("not", 1, start)
        else:
            raise self._create_error("Expected a number, a name or a bracket here.")

    def _parse_value(self, token: Token) -> None:
        if token.kind == "number" and math.isinf(float(token.text)):
            raise self._create_error("This number is too large.", token)
        if token.kind == "number" and re.match("0[0-9]", token.text):
            message = "Write numbers without leading zeros or thousands separators, as in 2000."
            raise self._create_error(message, token)
        lexeme = token.text[1:-1] if token.kind in ("text", "quoted") else token.text
        self._emit_instruction(token.kind, 0, token.start, lexeme)

    def _parse_call(self, name: Token, item_count: int) -> None:
        function = FUNCTIONS.get(name.text.lower())
        if function is None:
            message = format_unknown_name_error(name.text, sorted(FUNCTIONS), "function")
            raise self._create_error(f"{message} A name with brackets goes in backticks.", name)
        if not function.min_arguments <= item_count <= function.max_arguments:
            arity = " to ".join(map(str, sorted({function.min_arguments, function.max_arguments})))
            plural = "s" if function.max_arguments > 1 else ""
            message = f"{name.text} takes {arity} argument{plural}, not {item_count}."
            raise self._create_error(message, name)
        self._emit_instruction("call", item_count, name.start, name.text.lower())

    def _parse_conditional(self, start: int, depth: int) -> None:
        self._consume_token()
        self._parse_expression(_IF, depth)
        self._expect_token("else")
        self._parse_expression(0, depth)
        self._emit_instruction("if", 3, start)

    def _parse_comparison(self, start: int, depth: int) -> None:
        symbols = []
        while self._next_token.kind in COMPARISONS:
            symbols.append(self._consume_token().kind)
            self._parse_expression(_COMPARE, depth)
        self._emit_instruction("compare", len(symbols) + 1, start, " ".join(symbols))
        self._reject_chained_membership()

    def _parse_membership(self, start: int, depth: int) -> None:
        is_negated = self._accept_token("not")
        self._expect_token("in")
        if self._next_token.kind not in _CLOSING_BRACKETS:
            raise self._create_error('Expected a list in brackets here, as in ("a", "b").')
        item_count = self._parse_items(depth)
        if item_count == 0:
            raise self._create_error("The list is empty.", self._last_token)
        self._emit_instruction("in", item_count + 1, start)
        if is_negated:
            self._emit_instruction("not", 1, start)
        self._reject_chained_membership()

    def _reject_chained_membership(self) -> None:
        if _PRECEDENCE.get(self._next_token.kind, 0) >= _COMPARE:
            raise self._create_error('Put a test with "in" in brackets to combine it like this.')

    def _parse_items(self, depth: int) -> int:
        closing_bracket = _CLOSING_BRACKETS[self._consume_token().kind]
        item_count = 0
        while self._next_token.kind != closing_bracket:
            self._parse_expression(0, depth)
            item_count += 1
            if not self._accept_token(","):
                break
        self._expect_token(closing_bracket)
        return item_count

    def _emit_instruction(
        self, kind: str, operand_count: int, start: int, lexeme: str = ""
    ) -> None:
        self._instructions.append(
            Instruction(kind, lexeme, operand_count, start, self._last_token.end)
        )
        self._stack_size += 1 - operand_count
        if self._stack_size > MAX_OPERANDS:
            message = f"Lists, arguments and chains may hold at most {MAX_OPERANDS:,} values."
            raise self._create_error(message, self._last_token)

    def _consume_token(self) -> Token:
        self._last_token, self._next_token = self._next_token, next(self._tokens)
        return self._last_token

    def _accept_token(self, kind: str) -> bool:
        if self._next_token.kind != kind:
            return False
        self._consume_token()
        return True

    def _expect_token(self, kind: str) -> None:
        if not self._accept_token(kind):
            raise self._create_unexpected_token_error(f'"{kind}"')

    def _create_unexpected_token_error(self, expected: str) -> InvalidArgumentError:
        hint = ""
        if self._next_token.kind == "," and self._last_token.kind == "number":
            hint = " Write numbers without commas, as in 2000 or 2.5."
        elif self._next_token.kind == ",":
            hint = ' Join conditions with "and".'
        elif (
            self._next_token.text.lower() in ("and", "or", "if", "else", "in")
            and self._next_token.kind == "name"
        ):
            hint = f' Write "{self._next_token.text.lower()}" in lower case.'
        elif self._next_token.kind in (*_VALUE_KINDS, *_CLOSING_BRACKETS):
            hint = (
                " Write * to multiply, numbers without units or spaces,"
                " and a name with spaces or brackets in backticks, as in `cost ($)`."
            )
        return self._create_error(f"Expected {expected} here.{hint}")

    def _create_error(self, message: str, token: Token | None = None) -> InvalidArgumentError:
        token = token or self._next_token
        return self._source.create_error(message, token.start, token.end)
