"""The training data of a surrogate."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Runs:
    """Finished simulator runs: `inputs` (n, d), `conditions` (n, r) and `outputs` (n, p).

    A non-finite output is missing, and the run still informs its other outputs. A run without any
    finite output has failed. Rows are in the order in which the runs finished.
    """

    inputs: Tensor
    conditions: Tensor
    outputs: Tensor

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: Tensor | slice) -> "Runs":
        return Runs(self.inputs[index], self.conditions[index], self.outputs[index])

    @property
    def points(self) -> Tensor:
        """The inputs and conditions, concatenated to (n, d + r)."""
        return torch.cat([self.inputs, self.conditions], -1)

    @property
    def succeeded(self) -> Tensor:
        """The mask (n,) of the runs whose outputs are all finite."""
        return self.outputs.isfinite().all(-1)

    @property
    def failed(self) -> Tensor:
        """The mask (n,) of the runs that have no finite output."""
        return ~self.succeeded & ~self.outputs.isfinite().any(-1)
