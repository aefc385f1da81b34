"""A small slow-simulator problem whose Pareto set is [u, u + 1/2]."""

SIMULATED_OBJECTIVES = [{"name": "f", "goal": "minimize"}, {"name": "g", "goal": "minimize"}]


def make_study_spec(budget, **overrides):
    spec = {
        "variables": [{"name": "x", "low": 0, "high": 1}],
        "objectives": SIMULATED_OBJECTIVES,
        "simulator": {"speed": "slow", "budget": budget},
    }
    return spec | overrides


def simulate_quadratics(inputs):
    """Return the objectives of `KNOWN_COVERAGE_SPEC`. Without the uncertainty, u is 0."""
    offset = inputs["x"] - inputs.get("u", 0)
    return {"f": 1 + offset**2, "g": 1 + (offset - 0.5) ** 2}
