"""The designs of a prediction request, grouped by the uncertainties that they fix."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from steelyard.v1.session_pb2 import Design
from steelyard_engine.numerics.duplicates import group_duplicate_rows
from steelyard_store.columns import decode_value
from steelyard_worker.conversion.spec import SpecEncoder


class DesignGroup(NamedTuple):
    """A request's designs at `indices`: `inputs` (N, d), `scenarios` (S, r), `weights` (S,)."""

    indices: list[int]
    inputs: Tensor
    scenarios: Tensor
    weights: Tensor


def group_designs(
    encoder: SpecEncoder, designs: Sequence[Design], scenario_count: int
) -> list[DesignGroup]:
    """Return a group for each setting of the uncertainties in the `inputs` of `designs`.

    Its scenarios hold those values, and up to `scenario_count` samples of the other uncertainties.
    """
    names = encoder.condition_encoder.names
    indices_by_setting = defaultdict(list)
    for index, design in enumerate(designs):
        fixed_names = [name for name in names if name in design.inputs]
        setting = tuple((name, decode_value(design.inputs[name])) for name in fixed_names)
        indices_by_setting[setting].append(index)

    groups = []
    for setting, indices in indices_by_setting.items():
        rows = [designs[index].inputs for index in indices]
        scenarios, weights = encoder.get_scenarios(scenario_count)
        if setting:
            columns = [names.index(name) for name, _ in setting]
            scenarios = scenarios.clone()
            scenarios[:, columns] = encoder.condition_encoder.encode_rows(rows[:1])[:, columns]
            first_indices, group_indices = group_duplicate_rows(scenarios)
            scenarios, weights = scenarios[first_indices], group_indices.bincount(weights)
        groups.append(DesignGroup(indices, encoder.encode_designs(rows), scenarios, weights))
    return groups
