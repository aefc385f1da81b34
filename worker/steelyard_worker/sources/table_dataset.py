"""The design table of a session, as tensors of designs × scenarios."""

from collections.abc import Mapping

import numpy as np
import torch
from google.protobuf.struct_pb2 import Value
from torch import Tensor

from steelyard.errors import InvalidArgumentError
from steelyard_store.columns import decode_value
from steelyard_store.specs.bound_table import BoundTable
from steelyard_worker.conversion.spec import SpecEncoder

MAX_VALUES_IN_ERROR = 20


class TableDataset:
    """A table with its encoder. `in_bounds_indices` are its designs within the spec's bounds.

    Its S scenarios are the product of the table's own scenarios and the sampled ones.
    """

    def __init__(self, table: BoundTable) -> None:
        self.table = table
        self.encoder = SpecEncoder(table.compiled_spec, table.values)
        self.in_bounds_indices = torch.from_numpy(np.flatnonzero(~table.get_out_of_bounds_mask()))

    @property
    def element_count(self) -> int:
        """The estimated size, for the cache."""
        return 2 * len(self.table.row_numbers) * len(self.table.table.columns)

    def encode_inputs(self, design_indices: Tensor) -> Tensor:
        """Return the inputs (N, d) of the table's designs at `design_indices` (N,)."""
        variable_encoder, indices = self.encoder.variable_encoder, design_indices.numpy()
        values = {name: self.table.values[name][indices, 0] for name in variable_encoder.names}
        return variable_encoder.encode_columns(values, len(indices))

    def get_scenarios(self, count: int) -> tuple[Tensor, Tensor]:
        """Return up to `count` sampled scenarios, and the weights (S,) of all S scenarios."""
        sampled_scenarios, sampled_weights = self.encoder.get_scenarios(count)
        weights = torch.outer(torch.from_numpy(self.table.scenario_weights), sampled_weights)
        return sampled_scenarios, weights.flatten()

    def compute_outcomes(
        self, design_indices: Tensor, sampled_scenarios: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the outcomes (N, S, m) and violation (N, S) of the table's designs."""
        indices = design_indices.numpy()
        values = {name: array[indices, :, None] for name, array in self.table.values.items()}
        values |= self.encoder.condition_encoder.decode_columns(sampled_scenarios)
        outcomes, violation = self.table.compiled_spec.compute_outcomes(values)
        return torch.from_numpy(outcomes).flatten(1, 2), torch.from_numpy(violation).flatten(1)

    def find_scenario_index(self, conditions: Mapping[str, Value]) -> int:
        """Return the index of the table's own scenario that matches `conditions`."""
        matches = np.ones(len(self.table.scenario_weights), dtype=bool)
        for name in self.table.column_uncertainty_names:
            values = self.table.values[name][0]
            matches &= values == decode_value(conditions.get(name, Value()))
            if not matches.any():
                valid_values = ", ".join(map(str, np.unique(values)[:MAX_VALUES_IN_ERROR]))
                raise InvalidArgumentError(
                    f'The table has no such scenario. Its values of "{name}" are: {valid_values}.',
                    field="options.conditions",
                )
        return int(matches.argmax())
