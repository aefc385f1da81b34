"""The acquisition functions that a spec can name.

A subclass of `AcquisitionFunction` is registered by a line in `ACQUISITIONS`, or by an entry point
of an installed package. Workers publish the names and requirements, and the store validates specs
against them.
"""

import warnings
from dataclasses import dataclass, field
from importlib import import_module

from steelyard_engine.acquisition.function import AcquisitionFunction
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate.plugins import find_plugins, load_plugin

# An entry point in this group is a subclass of `AcquisitionFunction`. It may declare an
# `AcquisitionRequirements` as its class attribute `requirements`.
ENTRY_POINT_GROUP = "steelyard.acquisitions"


@dataclass(frozen=True)
class AcquisitionRequirements:
    """The problems that an acquisition function accepts.

    With `needs_utility`, it reads the utility posteriors, which must be over the objectives.
    """

    max_objective_count: int | None = None
    needs_utility: bool = False
    supports_uncertainty: bool = True


@dataclass(frozen=True)
class AcquisitionEntry:
    """`import_path` is `module:Class`. A module with a leading dot is in this package.

    The module is imported on first use, so listing the entries costs no start-up time.
    """

    import_path: str
    requirements: AcquisitionRequirements = field(default_factory=AcquisitionRequirements)


ACQUISITIONS = {
    "ei": AcquisitionEntry(".ehvi:MeanEHVI", AcquisitionRequirements(max_objective_count=1)),
    "ehvi": AcquisitionEntry(".ehvi:MeanEHVI"),
    "mean_ehvi": AcquisitionEntry(".ehvi:MeanEHVI"),
    "profile_ehvi": AcquisitionEntry(".profile_ehvi:ProfileEHVI"),
    "profile_ehvi_beta": AcquisitionEntry(".profile_ehvi:PessimisticProfileEHVI"),
    "profile_ehvi_weighted": AcquisitionEntry(".profile_ehvi:WeightedProfileEHVI"),
    "profile_ehvi_integrated": AcquisitionEntry(".profile_ehvi:IntegratedProfileEHVI"),
    "proximity": AcquisitionEntry(".proximity:ProximityVarianceReduction"),
    "front_variance": AcquisitionEntry(".front_variance:FrontVarianceReduction"),
    "utility": AcquisitionEntry(
        ".utility_improvement:ExpectedUtilityImprovement",
        AcquisitionRequirements(needs_utility=True),
    ),
    "qlognehvi": AcquisitionEntry(
        ".qlognehvi:QLogNEHVI",
        AcquisitionRequirements(max_objective_count=4, supports_uncertainty=False),
    ),
}


def list_acquisitions() -> dict[str, AcquisitionRequirements]:
    """Return the requirements by name. A plug-in that fails to load is omitted, with a warning."""
    requirements = {name: entry.requirements for name, entry in ACQUISITIONS.items()}
    for name in find_plugins(ENTRY_POINT_GROUP, ACQUISITIONS):
        try:
            _, requirements[name] = _import_acquisition(name)
        except ValueError as error:
            warnings.warn(str(error), stacklevel=2)
    return requirements


def get_default_acquisition(problem: Problem) -> str:
    """Return the name of the acquisition function to use when no utility guides the runs."""
    if problem.conditions.cardinality > 1:
        return "front_variance"
    return "ei" if len(problem.objectives) == 1 else "ehvi"


def load_acquisition(name: str, problem: Problem) -> type[AcquisitionFunction]:
    """Return the class registered as `name`. Raise ValueError if it cannot serve `problem`."""
    acquisition_class, requirements = _import_acquisition(name)
    objective_count, max_count = len(problem.objectives), requirements.max_objective_count
    fix = f"Use {get_default_acquisition(problem)!r}."
    if max_count is not None and objective_count > max_count:
        raise ValueError(
            f"acquisition={name!r} needs an objective count of at most {max_count}, "
            f"got {objective_count}. {fix}"
        )
    if problem.conditions.cardinality > 1 and not requirements.supports_uncertainty:
        raise ValueError(f"acquisition={name!r} does not support uncertain conditions. {fix}")
    return acquisition_class


def _import_acquisition(name: str) -> tuple[type[AcquisitionFunction], AcquisitionRequirements]:
    if name in ACQUISITIONS:
        module_name, class_name = ACQUISITIONS[name].import_path.split(":")
        module = import_module(module_name, __package__)
        return getattr(module, class_name), ACQUISITIONS[name].requirements
    plugins = find_plugins(ENTRY_POINT_GROUP, ACQUISITIONS)
    if name not in plugins:
        names = ", ".join([*ACQUISITIONS, *plugins])
        raise ValueError(f"acquisition must be one of {names}, got {name!r}.")
    plugin = load_plugin(plugins[name])
    if not (isinstance(plugin, type) and issubclass(plugin, AcquisitionFunction)):
        raise ValueError(
            f"The entry point {name} in {ENTRY_POINT_GROUP} must be a subclass of "
            f"AcquisitionFunction, got {plugin!r}."
        )
    return plugin, getattr(plugin, "requirements", AcquisitionRequirements())
