"""Whether a run that was made under an earlier spec can be read under the current one."""

from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard_store.columns import decode_value, is_text
from steelyard_store.specs.compiled import CompiledSpec

# The start of the exclusion reason of such a run. A later update lifts only these exclusions.
CONFLICT_PREFIX = "It does not fit the spec:"


def find_run_conflict(compiled_spec: CompiledSpec, run: Evaluation) -> str | None:
    """Return why the spec cannot represent a value of `run`. A number may be out of bounds."""
    choices_by_name = compiled_spec.get_choices_by_name()
    active_inputs = compiled_spec.remove_inactive_inputs(run.inputs)
    cells = {name: active_inputs.get(name) for name in compiled_spec.input_names}
    cells |= {name: run.outputs.get(name) for name in compiled_spec.output_names}
    for name, cell in cells.items():
        if cell is None:
            continue
        value, choices = decode_value(cell), choices_by_name.get(name)
        if choices is not None and is_text(choices):
            if value not in choices.tolist():
                return f'{CONFLICT_PREFIX} "{name}" has no choice {value!r:.80}.'
        elif isinstance(value, str):
            return f'{CONFLICT_PREFIX} "{name}" must be a number, got {value!r:.80}.'
    return None
