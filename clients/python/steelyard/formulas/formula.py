"""Parsed formulas and constraints, with name resolution and type checking."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steelyard.arrays import Array, is_text
from steelyard.errors import InvalidArgumentError
from steelyard.formulas.evaluation import compute_value, compute_violation
from steelyard.formulas.lexer import FormulaSource
from steelyard.formulas.operations import CONSTANTS, replace_infinities
from steelyard.formulas.parser import Instruction, Parser, fold_instructions
from steelyard.names import format_unknown_name_error

SymbolTable: TypeAlias = Mapping[str, Sequence[str] | None]
"""The names that a formula may read: the choices of a categorical name, None for a numeric one."""

_NAME_KINDS = ("name", "quoted")


class Formula:
    """An expression over named arrays. Its errors carry `field`, the path of its request field.

    `names` lists every name in order of appearance. It includes `e` and `pi`, which are constants
    only if no value is given, so that selecting values by `names` keeps a column called `e`.
    `numeric_names` lists the names that must be given, as numbers.
    """

    def __init__(self, text: str, field: str = "") -> None:
        self.text = text
        self._source = FormulaSource(text, field)
        self._instructions = Parser(self._source).parse_formula()
        self._references = [item for item in self._instructions if item.kind in _NAME_KINDS]
        self._numeric_operands, self._equality_pairs = _classify_operands(self._instructions)
        self._check_numeric_operands(categorical_names=())
        self.names = tuple(dict.fromkeys(reference.lexeme for reference in self._references))
        numeric_names = {item.lexeme for item in self._numeric_operands if _needs_value(item)}
        self.numeric_names = tuple(name for name in self.names if name in numeric_names)

    def validate_names(self, symbols: SymbolTable) -> None:
        """Reject unknown names, unknown choices, and text where a number is required."""
        self._check_references(symbols)
        categories = {name: choices for name, choices in symbols.items() if choices is not None}
        self._check_numeric_operands(categories)
        self._check_equality_types(categories)
        for pair in self._equality_pairs:
            for reference, literal in (pair, pair[::-1]):
                if reference.kind in _NAME_KINDS and literal.kind == "text":
                    self._check_choice(literal, categories[reference.lexeme])

    def evaluate(self, values: Mapping[str, ArrayLike]) -> NDArray[np.float64]:
        """Return the result in the broadcast shape of all `values`, with NaN where undefined."""
        return self._run_interpreter(compute_value, values)

    def _run_interpreter(
        self,
        interpreter: Callable[[Sequence[Instruction], Mapping[str, Array]], Array],
        values: Mapping[str, ArrayLike],
    ) -> NDArray[np.float64]:
        self._check_references(values)
        arrays = {
            name: _convert_to_array(values[name] if name in values else CONSTANTS[name])
            for name in self.names
        }
        categorical_names = {name for name, array in arrays.items() if is_text(array)}
        if categorical_names:
            self._check_numeric_operands(categorical_names)
        self._check_equality_types(categorical_names)
        shape = np.broadcast_shapes(*{np.shape(value) for value in values.values()})
        return np.broadcast_to(interpreter(self._instructions, arrays), shape).astype(np.float64)

    def _check_references(self, known_names: Collection[str]) -> None:
        for reference in self._references:
            if reference.lexeme not in known_names and _needs_value(reference):
                message = format_unknown_name_error(reference.lexeme, list(known_names), "name")
                if any(reference == right for _, right in self._equality_pairs):
                    message += " If this is text, write it in quotes."
                raise self._create_error(message, reference)

    def _check_numeric_operands(self, categorical_names: Collection[str]) -> None:
        for operand in self._numeric_operands:
            if _is_text_operand(operand, categorical_names):
                message = (
                    f'"{operand.lexeme}" is text, not a number. Compare text with ==, != or in.'
                )
                if operand.kind == "text":
                    message += " A name goes in backticks, not quotes."
                raise self._create_error(message, operand)

    def _check_equality_types(self, categorical_names: Collection[str]) -> None:
        for left, right in self._equality_pairs:
            is_left_text = _is_text_operand(left, categorical_names)
            if is_left_text != _is_text_operand(right, categorical_names):
                message = "This compares text with a number. Write text in quotes, numbers without."
                raise self._source.create_error(message, left.start, right.end)

    def _check_choice(self, literal: Instruction, choices: Sequence[str]) -> None:
        if literal.lexeme not in choices:
            message = format_unknown_name_error(literal.lexeme, choices, "choice")
            raise self._create_error(message, literal)

    def _create_error(self, message: str, instruction: Instruction) -> InvalidArgumentError:
        return self._source.create_error(message, instruction.start, instruction.end)


class Constraint(Formula):
    """A comparison, or comparisons joined by `and`, `or` and `not`."""

    def __init__(self, text: str, field: str = "") -> None:
        super().__init__(text, field)
        if operand := fold_instructions(self._instructions, _find_non_boolean_operand):
            message = "A constraint must be a comparison, as in cost <= 2000."
            raise self._create_error(message, operand)

    def compute_violation(self, values: Mapping[str, ArrayLike]) -> NDArray[np.float64]:
        """Return 0 where satisfied, the distance to the boundary elsewhere, NaN if undefined."""
        return self._run_interpreter(compute_violation, values)


def _classify_operands(
    instructions: Sequence[Instruction],
) -> tuple[list[Instruction], list[tuple[Instruction, Instruction]]]:
    """Return the operands that must be numeric, and the pairs tested for equality."""
    numeric_operands: list[Instruction] = []
    equality_pairs: list[tuple[Instruction, Instruction]] = []

    def visit_instruction(instruction: Instruction, operands: list[Instruction]) -> Instruction:
        if instruction.kind == "in":
            equality_pairs.extend((operands[0], member) for member in operands[1:])
        elif instruction.kind == "compare":
            for symbol, pair in zip(instruction.lexeme.split(), pairwise(operands), strict=True):
                if symbol in ("==", "!="):
                    equality_pairs.append(pair)
                else:
                    numeric_operands.extend(pair)
        else:
            numeric_operands.extend(operands)
        return instruction

    root = fold_instructions(instructions, visit_instruction)
    return [*numeric_operands, root], equality_pairs


def _find_non_boolean_operand(
    instruction: Instruction, operands: list[Instruction | None]
) -> Instruction | None:
    if instruction.kind in ("and", "or", "not"):
        return next(filter(None, operands), None)
    return None if instruction.kind in ("compare", "in") else instruction


def _needs_value(operand: Instruction) -> bool:
    return operand.kind == "quoted" or (operand.kind == "name" and operand.lexeme not in CONSTANTS)


def _is_text_operand(operand: Instruction, categorical_names: Collection[str]) -> bool:
    if operand.kind in _NAME_KINDS:
        return operand.lexeme in categorical_names
    return operand.kind == "text"


def _convert_to_array(value: ArrayLike) -> Array:
    array = np.asarray(value)
    if array.dtype == object:
        array = array.astype(str if any(isinstance(item, str) for item in array.flat) else float)
    return array if is_text(array) else replace_infinities(array.astype(np.float64, copy=False))
