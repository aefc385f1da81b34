"""The inputs of a model, split into a design part and a condition part."""

from typing import NamedTuple

from torch import Tensor

from steelyard_engine.problem import Problem


class Features(NamedTuple):
    """One tensor for designs and one for conditions: paired rows, or the two axes of a grid."""

    designs: Tensor
    conditions: Tensor

    def select_rows(self, index: Tensor | slice) -> "Features":
        """Return these rows of paired features."""
        return Features(self.designs[index], self.conditions[index])


def encode_features(problem: Problem, inputs: Tensor, conditions: Tensor) -> Features:
    """Return the features of values in the user's units: ranges in [0, 1], choices one-hot."""
    return Features(
        problem.space.encode_features(inputs), problem.conditions.encode_features(conditions)
    )
