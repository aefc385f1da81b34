"""Conversions between Steelyard's posteriors and BoTorch's models.

    model = to_botorch_model(fit_surrogate(problem, runs))     # or a utility posterior
    surrogate = from_botorch_model(model, problem, runs)

Importing this package imports BoTorch.
"""

from botorch.models.model import Model

from steelyard_engine.botorch_adapter.utility import UtilityModel
from steelyard_engine.preference import UtilityPosterior
from steelyard_engine.surrogate import Surrogate
from steelyard_engine.surrogate.from_botorch import from_botorch_model
from steelyard_engine.surrogate.to_botorch import SurrogateModel

__all__ = ["from_botorch_model", "to_botorch_model"]


def to_botorch_model(posterior: Surrogate | UtilityPosterior) -> Model:
    """Return a differentiable BoTorch model of `posterior`, in the user's units.

    The model of a surrogate maps inputs and conditions (..., q, d + r) to the simulator's outputs.
    The model of a utility posterior maps outcomes (..., q, m) to the utility.
    """
    if isinstance(posterior, Surrogate):
        return SurrogateModel(posterior)
    if isinstance(posterior, UtilityPosterior):
        return UtilityModel(posterior)
    raise TypeError(
        f"posterior must be a Surrogate or a UtilityPosterior, got {type(posterior).__name__}."
    )
