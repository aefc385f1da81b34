"""Validation of a simulator's result, shared by the simulator runner and the store."""

import math
from collections.abc import Iterable, Mapping

from steelyard.names import format_name_list


def get_result_error(
    outputs: Mapping[str, float | str], required_outputs: Iterable[str]
) -> str | None:
    """Return why the result of one evaluation is invalid, or None if it is valid.

    Each of `required_outputs` must be a number, and every number must be finite. An invalid result
    is recorded as a failed evaluation: a missing output is never read as zero.
    """
    for name in required_outputs:
        if name not in outputs:
            actual_names = format_name_list(list(outputs)) or "nothing"
            return f'The result has no number "{name}". It holds {actual_names}.'
        if isinstance(outputs[name], str):
            return f'The result has no number "{name}": its value is {outputs[name]!r:.80}.'
    for name, value in outputs.items():
        if not isinstance(value, str) and not math.isfinite(value):
            return f'The result\'s "{name}" is {value}, not a finite number.'
    return None
