"""The surrogates that a spec can name: the built-in ones, and those of installed packages."""

from pkgutil import resolve_name

from steelyard_engine.problem import Problem
from steelyard_engine.surrogate.fitting import fit_gp_surrogate
from steelyard_engine.surrogate.plugins import find_plugins, load_plugin
from steelyard_engine.surrogate.protocol import Surrogate
from steelyard_engine.surrogate.runs import Runs

# An entry point in this group is a function (Problem, Runs) -> Surrogate.
ENTRY_POINT_GROUP = "steelyard.surrogates"
DEFAULT_SURROGATE = "exact_gp"
# Each value is the import path of such a function. It is imported on first use, so a worker can
# list the names without the start-up time of BoTorch's models.
SURROGATES = {
    DEFAULT_SURROGATE: "steelyard_engine.surrogate.fitting:fit_gp_surrogate",
    "botorch": "steelyard_engine.surrogate.from_botorch:fit_botorch_surrogate",
}
MIN_RUN_COUNT = 2


def list_surrogates() -> list[str]:
    """Return the names that `fit_surrogate` accepts."""
    return [*SURROGATES, *find_plugins(ENTRY_POINT_GROUP, SURROGATES)]


def can_fit_surrogate(runs: Runs) -> bool:
    """Return whether there are outputs, and enough values of each for `fit_surrogate`."""
    return _count_sparsest_output(runs) >= MIN_RUN_COUNT


def fit_surrogate(
    problem: Problem, runs: Runs, name: str | None = None, previous: Surrogate | None = None
) -> Surrogate:
    """Return the surrogate with this registry `name`, or the default one, fitted to `runs`.

    `previous` is a cache, which changes the result only by rounding. The default surrogate reuses
    its hyperparameters and factorizations where it was fitted to a prefix of `runs`.
    """
    name = name or DEFAULT_SURROGATE
    if name not in SURROGATES and name not in list_surrogates():
        raise ValueError(f"surrogate must be one of {', '.join(list_surrogates())}, got {name!r}.")
    if not can_fit_surrogate(runs):
        raise ValueError(
            f"runs must contain at least {MIN_RUN_COUNT} values of each output, got "
            f"{_count_sparsest_output(runs)}. Run more designs."
        )
    if name == DEFAULT_SURROGATE:
        return fit_gp_surrogate(problem, runs, previous=previous)
    if name in SURROGATES:
        fit = resolve_name(SURROGATES[name])
    else:
        fit = load_plugin(find_plugins(ENTRY_POINT_GROUP, SURROGATES)[name])
    surrogate = fit(problem, runs)
    if not isinstance(surrogate, Surrogate):
        raise ValueError(
            f"surrogate={name!r} must return a Surrogate, got {type(surrogate).__name__}. "
            "Wrap a BoTorch model with from_botorch_model."
        )
    return surrogate


def _count_sparsest_output(runs: Runs) -> int:
    return min(runs.outputs.isfinite().sum(0).tolist(), default=0)
