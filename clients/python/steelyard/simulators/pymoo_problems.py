"""An adapter from a pymoo `Problem` to a spec and a vectorized simulator."""

from typing import Any

import numpy as np

from steelyard.errors import InvalidArgumentError
from steelyard.types import SimulatorFunction, Values

# pymoo's default tolerance for equality constraints.
EQUALITY_TOLERANCE = 1e-4
# pymoo's keys for objectives, inequality constraints and equality constraints.
RESULT_KEYS = ["F", "G", "H"]


def build_spec(problem: Any) -> dict[str, Any]:
    """Return the spec of `problem`, with objectives f1, ... and constraints on g1, ... h1, ..."""
    objectives = _create_names("f", problem.n_obj)
    constraints = [f"{name} <= 0" for name in _create_names("g", problem.n_ieq_constr)]
    constraints += [
        f"abs({name}) <= {EQUALITY_TOLERANCE}" for name in _create_names("h", problem.n_eq_constr)
    ]
    return {
        "name": problem.name(),
        "variables": _build_variables(problem),
        "objectives": [{"name": name, "goal": "minimize"} for name in objectives],
        "constraints": constraints,
        "simulator": {"speed": "fast"},
    }


def create_simulator(problem: Any) -> SimulatorFunction:
    """Return a vectorized simulator whose inputs and outputs are those of `build_spec`."""
    names = [variable["name"] for variable in _build_variables(problem)]

    def simulate(inputs: Values) -> Values:
        columns = [inputs[name] for name in names]
        if _has_mixed_variables(problem):
            rows = zip(*columns, strict=True)
            designs = np.array([dict(zip(names, row, strict=True)) for row in rows])
        else:
            designs = np.column_stack(columns).astype(_get_dtype(problem.vtype))
        results = problem.evaluate(designs, return_values_of=RESULT_KEYS, return_as_dictionary=True)
        outputs: Values = {}
        for key, matrix in results.items():
            if key in RESULT_KEYS:
                outputs |= zip(_create_names(key.lower(), matrix.shape[1]), matrix.T, strict=True)
        return outputs

    return simulate


def _create_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def _has_mixed_variables(problem: Any) -> bool:
    return getattr(problem, "vars", None) is not None


def _build_variables(problem: Any) -> list[dict[str, Any]]:
    if _has_mixed_variables(problem):
        return [{"name": name} | _build_domain(variable) for name, variable in problem.vars.items()]
    dtype = _get_dtype(problem.vtype)
    names = _create_names("x", problem.n_var)
    if dtype is bool and (problem.xl is None or problem.xu is None):
        return [{"name": name, "low": 0, "high": 1, "integer": True} for name in names]
    if problem.xl is None or problem.xu is None:
        raise InvalidArgumentError("problem.xl and problem.xu must be set: a search needs bounds.")
    bounds = zip(names, problem.xl, problem.xu, strict=True)
    return [
        {"name": name, "low": float(low), "high": float(high), "integer": dtype is not float}
        for name, low, high in bounds
    ]


def _build_domain(variable: Any) -> dict[str, Any]:
    if hasattr(variable, "options"):
        return {"choices": list(variable.options)}
    dtype = _get_dtype(variable.vtype)
    if dtype is bool:
        return {"choices": [False, True]}
    low, high = variable.bounds
    return {"low": float(low), "high": float(high), "integer": dtype is int}


def _get_dtype(vtype: Any) -> type:
    """Return bool, int or float for a pymoo type hint: a Python or NumPy type, or None."""
    if np.issubdtype(vtype, np.bool_):
        return bool
    return int if np.issubdtype(vtype, np.integer) else float
