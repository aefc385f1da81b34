"""Inferring a parameter's `active_if` from the trials in which it was and was not suggested.

Optuna records no conditions, since they are `if` statements in the objective function.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from optuna.distributions import FloatDistribution

from steelyard.integrations.optuna.parameters import Parameter
from steelyard.types import Values


class _Clause(NamedTuple):
    """A test that every active trial passes, and the indices of the inactive ones that fail it."""

    formula: str
    rejected_indices: frozenset[int]


def infer_condition(name: str, parents: Sequence[Parameter], rows: Sequence[Values]) -> str | None:
    """Return a formula over `parents` that holds in exactly those `rows` that have `name`.

    The formula is "" if all rows have it, and None if no formula is found. It is a conjunction of
    tests of discrete parents, chosen by greedy set cover, or else one threshold on a real parent.
    """
    active_rows = [row for row in rows if name in row]
    inactive_rows = [row for row in rows if name not in row]
    discrete_clauses: list[_Clause] = []
    real_clauses: list[_Clause] = []
    for parent in parents:
        if inactive_rows and all(parent.name in row for row in active_rows):
            is_real = isinstance(parent.distribution, FloatDistribution)
            clauses = real_clauses if is_real else discrete_clauses
            clauses.extend(_iterate_clauses(parent, active_rows, inactive_rows))
    remaining = frozenset(range(len(inactive_rows)))
    if remaining <= frozenset().union(*(x.rejected_indices for x in discrete_clauses)):
        return " and ".join(_cover_greedily(discrete_clauses, remaining))
    return next((x.formula for x in real_clauses if x.rejected_indices == remaining), None)


def _cover_greedily(clauses: Sequence[_Clause], remaining: frozenset[int]) -> Iterator[str]:
    while remaining:
        counts = [len(clause.rejected_indices & remaining) for clause in clauses]
        best_clause = clauses[counts.index(max(counts))]
        remaining -= best_clause.rejected_indices
        yield best_clause.formula


def _iterate_clauses(
    parent: Parameter, active_rows: Sequence[Values], inactive_rows: Sequence[Values]
) -> Iterator[_Clause]:
    """Yield the narrowest tests of `parent`. A row that lacks the parent fails each of them."""
    name = f"`{parent.name}`"
    values = {row[parent.name] for row in active_rows}
    others = [row.get(parent.name) for row in inactive_rows]
    if parent.choices:
        literals = [_format_literal(choice) for choice in parent.choices if choice in values]
        test = f"== {literals[0]}" if len(literals) == 1 else f"in ({', '.join(literals)})"
        failures_by_test = {test: [x not in values for x in others]}
    else:
        low, high = min(values), max(values)
        failures_by_test = {
            f">= {low!r}": [x is None or x < low for x in others],
            f"<= {high!r}": [x is None or x > high for x in others],
        }
    for test, failures in failures_by_test.items():
        rejected_indices = frozenset(index for index, fails in enumerate(failures) if fails)
        yield _Clause(f"{name} {test}", rejected_indices)


def _format_literal(choice: Any) -> str:
    if isinstance(choice, str):
        return f"'{choice}'" if '"' in choice else f'"{choice}"'
    return str(int(choice) if isinstance(choice, bool) else choice)
