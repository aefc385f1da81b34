"""An invalid spec is rejected with its field, its value and the fix."""

import re

import pytest

from steelyard.errors import InvalidArgumentError
from steelyard.v1.session_pb2 import Table

VARIABLE = {"name": "x", "low": 0, "high": 1}
FORMULA_OBJECTIVE = {"name": "f", "goal": "minimize", "formula": "x"}
OUTPUT_OBJECTIVE = {"name": "g", "goal": "minimize"}
UNCERTAINTY = {"name": "u", "choices": [1, 2]}
RATE = {"objective": "f", "rate": 2, "reference_objective": "g"}
VALID_SPEC = {"variables": [VARIABLE], "objectives": [FORMULA_OBJECTIVE]}


def with_variable(**fields):
    return {"variables": [VARIABLE | fields]}


def with_choices(*choices):
    return {"variables": [{"name": "x", "choices": list(choices)}]}


def with_objective(**fields):
    return {"objectives": [FORMULA_OBJECTIVE | fields]}


def with_uncertainty(**fields):
    return {"uncertainties": [{"name": "u", **fields}]}


def with_simulator(**fields):
    return {"simulator": fields, "objectives": [OUTPUT_OBJECTIVE]}


def with_conditions(x_condition, y_condition):
    switch = {"name": "y", "choices": ["on", "off"], "active_if": y_condition}
    return {"variables": [VARIABLE | {"active_if": x_condition}, switch]}


def with_outputs(*outputs):
    return with_simulator(speed="fast") | {"outputs": list(outputs)}


def with_preferences(**fields):
    return {
        "objectives": [FORMULA_OBJECTIVE, FORMULA_OBJECTIVE | {"name": "g"}],
        "preferences": fields,
    }


def with_chance_constraint(constraint, probability):
    fields = {"constraints": [constraint], "constraint_probability": probability}
    return with_uncertainty(normal={"mean": 0, "std": 1}) | fields


@pytest.mark.parametrize(
    "overrides",
    [
        with_chance_constraint("x + u <= 1", 0.999),
        with_chance_constraint("f <= 1", 1),
        with_chance_constraint("x + u <= 3", 1) | {"uncertainties": [UNCERTAINTY]},
    ],
)
def test_verifiable_constraint_probability_is_accepted(create_session, overrides):
    state = create_session(VALID_SPEC | overrides)
    assert state.spec.constraint_probability == overrides["constraint_probability"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"objectivs": []}, '"objectivs"'),
        ({"variables": []}, "variables is empty. Give variables to search"),
        ({"variables": [{"name": "x", "high": 1}]}, "variables[0] must have low and high"),
        (with_variable(low=2), "variables[0] must have low <= high, got 2.0 and 1.0."),
        (with_variable(high="Infinity"), "variables[0].high must be finite, got inf."),
        (with_variable(low=-1e308, high=1e308), "finite width, got -1e+308 to 1e+308."),
        (with_variable(log=True), "low above zero for a log scale, got 0.0."),
        (with_variable(step=0), "step above zero, got 0.0."),
        (with_variable(integer=True, high=1.5), "high must be a whole number, got 1.5."),
        (with_variable(choices=[1]), "not both, got choices and low, high."),
        (with_variable(name=" "), "variables[0].name must not be blank"),
        (with_variable(unit="m" * 201), "variables[0].unit must have at most 200 characters"),
        (with_choices(1, "a"), "all text or all numbers, got 1.0 and 'a'."),
        (with_choices(1, 1), "choices must be distinct, got 1.0 2 times."),
        (with_choices([1]), "choices[0] must be a text, a finite number, true or false"),
        (with_choices("a", "b"), "is text, not a number"),
        ({"variables": [VARIABLE, VARIABLE]}, 'variables[1].name must be unique, but "x"'),
        (
            {"variables": [VARIABLE | {"name": f"x{index}"} for index in range(101)]},
            "at most 100 variables, got 101",
        ),
        ({"objectives": [{"name": "f", "formula": "x"}]}, 'minimize or maximize "f"'),
        (with_objective(goal="min"), 'minimize, maximize, target, none, got "min".'),
        (with_objective(goal="target"), "objectives[0].target is missing"),
        (with_objective(target=1), 'goal must be "target" or absent, got "minimize".'),
        (with_objective(resolution=-1), "resolution must be zero or more, got -1.0."),
        (with_objective(weight=0), "objectives[0].weight must be above zero, got 0.0."),
        (with_objective(name="x"), '"x" is used twice'),
        (with_objective(formula="y"), 'no name "y"'),
        (
            {
                "objectives": [
                    FORMULA_OBJECTIVE | {"formula": "g"},
                    OUTPUT_OBJECTIVE | {"formula": "f"},
                ]
            },
            "no cyclic formulas, got f -> g -> f.",
        ),
        (
            {"objectives": [FORMULA_OBJECTIVE | {"weight": 1}, FORMULA_OBJECTIVE | {"name": "h"}]},
            "must all have a weight or none, got 1 of 2",
        ),
        ({"objectives": [OUTPUT_OBJECTIVE]}, '("g") needs a formula, a table'),
        ({"constraints": ["x + 1"]}, "must be a comparison"),
        ({"constraint_probability": 2}, "above 0 and at most 1, got 2.0."),
        (with_uncertainty(), 'uncertainties[0] ("u") must have one of uniform'),
        (with_uncertainty(normal={"std": 1}), "must have mean and std, got {'std': 1.0}."),
        (with_uncertainty(normal={"mean": 0, "std": 0}), "normal.std must be above zero, got 0.0."),
        (with_uncertainty(uniform={"low": 1, "high": 0}), "low, high in ascending order"),
        (with_uncertainty(triangular={"low": 0, "mode": 2, "high": 1}), "ascending order"),
        (with_uncertainty(uniform={"low": 0, "high": 1}, choices=[1]), "got uniform and choices."),
        (with_uncertainty(choices=[1, 2], weights=[1]), "each choice, got 1 for 2."),
        (with_uncertainty(choices=[1, 2], weights=[0, 0]), "not all zero, got [0.0, 0.0]."),
        (with_uncertainty() | {"scenarios": [{"values": {"v": 1}}]}, "['u'], got ['v']."),
        (with_simulator(speed="quick"), 'simulator.speed must be one of fast, slow, got "quick".'),
        (with_simulator(speed="slow"), "simulator.budget is missing"),
        (with_simulator(speed="slow", budget=2001), "at most 2,000 slow runs, got 2,001"),
        (with_simulator(speed="fast", budget=0), "simulator.budget must be at least 1, got 0."),
        (with_simulator(speed="fast", acquisition="a"), "acquisition is for slow simulators only"),
        (with_simulator(speed="fast", surrogate="b"), "surrogate is for slow simulators only"),
        (
            with_simulator(speed="slow", budget=1)
            | {"objectives": [{"name": "g", "goal": "none"}]},
            'got the goal "none" for "g".',
        ),
        ({"simulator": {"speed": "fast"}}, "simulator has nothing to do"),
        (
            with_simulator(speed="fast")
            | {"uncertainties": [UNCERTAINTY], "preferences": {"risk_level": 0.9}},
            "preferences.risk_level must be absent, got 0.9",
        ),
        ({"preferences": {"mode": "batch"}}, 'a_posteriori, a_priori, got "batch".'),
        ({"preferences": {"monotonicity": True}}, "already monotone"),
        ({"preferences": {"options": 5}}, "preferences.options must be from 2 to 4, got 5."),
        ({"preferences": {"risk_level": 0.9}}, "is 0.9, which needs uncertainties"),
        ({"objectives": [], "preferences": {"utility_over": "objectives"}}, "objectives is empty"),
        ({"objectives": [], "preferences": {"mode": "a_posteriori"}}, "needs objectives"),
        ({"baseline": {"y": 1}}, 'baseline has no value for "x"'),
        ({"baseline": {"x": 1, "y": 1}}, 'no variable "y"'),
        (with_variable(active_if="x > 0"), 'must not read its own variable, "x"'),
        (with_variable(active_if="u > 0") | {"uncertainties": [UNCERTAINTY]}, 'no variable "u"'),
        (with_variable(active_if="1 > 0"), "must read another variable"),
        (with_conditions("y + 1", ""), "must be a comparison"),
        (with_conditions('y == "of"', ""), 'no choice "of"'),
        (with_conditions('y == "on"', "x > 0"), "variables must have no cyclic formulas"),
        ({"outputs": [{"name": "f", "low": 0}]}, "outputs bounds the outputs of a simulator"),
        (with_outputs({"name": "h", "low": 0}), 'no output "h"'),
        (with_outputs({"name": "g", "low": 1, "high": 1}), "outputs[0] must have low < high"),
        (with_outputs({"name": "g"}, {"name": "g"}), "outputs must be distinct"),
        (with_preferences(importance_order=["f", "h"]), 'no objective "h"'),
        (with_preferences(importance_order=["f", "f"]), "importance_order must be distinct"),
        (with_preferences(importance_order=["f"], prior="paper"), 'needs the "structured" prior'),
        (with_preferences(exchange_rates=[RATE], utility_over="decisions"), "over objectives"),
        (with_preferences(exchange_rates=[RATE | {"rate": 0}]), "rate must be above zero, got 0"),
        (with_preferences(exchange_rates=[{"objective": "f"}]), "must have an objective, a rate"),
        (with_preferences(exchange_rates=[RATE | {"objective": "g"}]), 'got "g" twice'),
        (
            with_preferences(
                exchange_rates=[RATE, RATE | {"objective": "g", "reference_objective": "f"}]
            ),
            "exchange_rates must be distinct",
        ),
        (with_chance_constraint("x + u <= 1", 0.9999), "must be at most 0.999, got 0.9999"),
        (
            with_chance_constraint("g <= 1", 0.999) | with_simulator(speed="fast", budget=9000),
            "simulator.budget must be at least 16,000",
        ),
    ],
)
def test_invalid_spec_is_rejected_and_not_stored(create_session, store, overrides, message):
    with pytest.raises(InvalidArgumentError, match=re.escape(message)):
        create_session(VALID_SPEC | overrides)
    assert store.list_session_ids("", 1) == []


@pytest.mark.parametrize(
    ("overrides", "field", "message"),
    [
        ({"simulator": {"speed": "slow", "budget": 1}}, "simulator", "combined with a table"),
        ({"variables": [{"name": "label", "low": 0}]}, "variables[0]", '"label" holds text'),
        ({"objectives": [OUTPUT_OBJECTIVE | {"name": "label"}]}, "objectives[0]", "is text"),
        (
            {"objectives": [OUTPUT_OBJECTIVE, OUTPUT_OBJECTIVE | {"name": "G"}]},
            "objectives",
            'different columns, got "g" twice',
        ),
        ({"baseline": {"g": 7}}, "baseline", "fits 0"),
        ({"constraints": ["g > 7"]}, "constraints", "None of the 2 complete rows"),
    ],
)
def test_spec_that_conflicts_with_table_is_rejected(create_session, overrides, field, message):
    columns = [{"name": "g", "numbers": [1, 2]}, {"name": "label", "texts": ["a", "b"]}]
    with pytest.raises(InvalidArgumentError, match=message) as error_info:
        create_session({"objectives": [OUTPUT_OBJECTIVE]} | overrides, Table(columns=columns))
    assert error_info.value.field == field
