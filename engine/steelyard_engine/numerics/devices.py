"""The choice of a device, and of the block sizes of batched computations on it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.numerics.linalg import CACHE_BLOCK_SIZE

# Below this many elements, transfers and kernel launches cost more than an accelerator saves.
MIN_ACCELERATED_ELEMENTS = 2**15


@dataclass(frozen=True)
class ExecutionProfile:
    """How a device divides batched work. No field changes results beyond rounding.

    Attributes:
        block_size: The elements of an intermediate tensor, which should fit a CPU's cache.
        step_size: The outcomes that an analysis processes between two reports of its progress.
        prefers_sorting: Whether dominance is computed by moocore's sequential algorithms.
    """

    block_size: int
    step_size: int
    prefers_sorting: bool


CPU_PROFILE = ExecutionProfile(CACHE_BLOCK_SIZE, 2**19, prefers_sorting=True)
ACCELERATOR_PROFILE = ExecutionProfile(2**26, 2**25, prefers_sorting=False)


def get_execution_profile(tensor: Tensor) -> ExecutionProfile:
    """Return the profile of the device that holds `tensor`."""
    return CPU_PROFILE if tensor.is_cpu else ACCELERATOR_PROFILE


def select_device(available_device: torch.device, element_count: int) -> torch.device:
    """Return `available_device` if a job has enough elements to gain from it, or else the CPU."""
    return available_device if element_count >= MIN_ACCELERATED_ELEMENTS else torch.device("cpu")
