"""Conversion between messages and tensors, against values computed by hand."""

import math

import numpy as np
import pytest
import torch

from steelyard.specs import message_to_dict, read_spec
from steelyard_engine import distributions
from steelyard_engine.designs import Designs
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.space import Variable
from steelyard_store.columns import arrays_to_table, table_to_arrays
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_worker.conversion import summaries
from steelyard_worker.conversion.columns import ColumnEncoder
from steelyard_worker.conversion.explanations import find_disagreements
from steelyard_worker.conversion.spec import SpecEncoder

NAN = math.nan
COLUMN_ENCODER = ColumnEncoder(
    ["length", "metal", "size"],
    {"metal": np.array(["steel", "lead"], dtype=object), "size": np.array([1.0, 2.0, 5.0])},
)
# The objective is f = x * load, where `load` is a simulator output.
SIMULATOR_SPEC = {
    "variables": [{"name": "x", "low": 0, "high": 4}],
    "objectives": [{"name": "f", "goal": "minimize", "formula": "x * load"}],
    "simulator": {"speed": "fast"},
}
UNCERTAIN_SPEC = SIMULATOR_SPEC | {"uncertainties": [{"name": "u", "choices": [0, 1]}]}


def create_encoder(spec, table_columns=None):
    return SpecEncoder(CompiledSpec.from_spec(read_spec(spec)), table_columns)


def make_tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def assert_values(actual, expected):
    torch.testing.assert_close(actual, make_tensor(expected), equal_nan=True)


def make_arrays(length, metal, size):
    return {"length": np.array(length), "metal": np.array(metal), "size": np.array(size)}


def test_levels_are_encoded_as_indices():
    encoded = COLUMN_ENCODER.encode_columns(make_arrays([0.5, 7], ["lead", "steel"], [5, 2]), 2)
    assert_values(encoded, [[0.5, 1, 2], [7, 0, 1]])
    decoded = {name: list(array) for name, array in COLUMN_ENCODER.decode_columns(encoded).items()}
    assert decoded == {"length": [0.5, 7], "metal": ["lead", "steel"], "size": [5, 2]}


def test_removed_numeric_choice_round_trips():
    arrays = make_arrays([0, 0, 0], ["lead"] * 3, [-1, 3.5, 9])
    encoded = COLUMN_ENCODER.encode_columns(arrays, 3)
    assert_values(encoded[:, 2], [-1, 1.5, 4])
    assert COLUMN_ENCODER.is_decodable(encoded).all()
    assert COLUMN_ENCODER.decode_columns(encoded)["size"].tolist() == [-1, 3.5, 9]


def test_removed_text_choice_is_not_decodable():
    encoded = COLUMN_ENCODER.encode_columns(make_arrays([0, 0], ["tin", "lead"], [1, 1]), 2)
    assert COLUMN_ENCODER.is_decodable(encoded).tolist() == [False, True]


def test_spec_is_converted_to_problem():
    spec = {
        "seed": 7,
        "variables": [
            {"name": "rate", "low": 0.1, "high": 10, "log": True},
            {"name": "count", "low": 1, "high": 9, "integer": True},
            {"name": "depth", "low": 0, "high": 1, "step": 0.25},
            {"name": "metal", "choices": ["steel", "lead"]},
            {"name": "size", "choices": [4, 1, 2]},
        ],
        "objectives": [
            {"name": "rate", "goal": "maximize", "resolution": 0.5, "weight": 2, "reference": 0},
            {"name": "count", "goal": "target", "target": 3, "weight": 1, "reference": 9},
        ],
        "constraints": ["size <= 2"],
        "constraint_probability": 0.8,
    }
    problem = create_encoder(spec).problem
    assert problem.space.variables == (
        Variable(0.1, 10, log=True),
        Variable(1, 9, step=1),
        Variable(0, 1, step=0.25),
        Variable(0, 1, step=1, categorical=True),
        Variable(0, 2, step=1),
    )
    assert problem.objectives == (
        Objective(Goal.MAXIMIZE, 0, 0.5, 2),
        Objective(Goal.TARGET, 3, 0, 1),
    )
    assert (problem.seed, problem.reference_point) == (7, (0, 9))
    assert problem.constraint_probability == 0.8
    inputs = make_tensor([[1, 1, 0, 0, size_index] for size_index in range(3)])
    assert problem.satisfies_input_constraints(inputs).tolist() == [True, True, False]


def test_table_columns_define_variable_ranges():
    variables = [{"name": "depth", "log": True}, {"name": "metal", "choices": ["lead"]}]
    columns = {"depth": np.array([[3.0], [0.0]]), "metal": np.array([["tin"], ["lead"]])}
    encoder = create_encoder({"variables": variables}, columns)
    expected_variables = (Variable(0, 3), Variable(0, 1, step=1, categorical=True))
    assert encoder.problem.space.variables == expected_variables
    assert encoder.variable_encoder.levels["metal"].tolist() == ["lead", "tin"]


@pytest.mark.parametrize(
    ("fields", "expected_distribution"),
    [
        ({"uniform": {"low": 1, "high": 2}}, distributions.Uniform(1, 2)),
        ({"normal": {"mean": 1, "std": 2}}, distributions.Normal(1, 2)),
        ({"lognormal": {"median": math.e, "sigma": 2}}, distributions.LogNormal(1, 2)),
        ({"triangular": {"low": 1, "mode": 2, "high": 4}}, distributions.Triangular(1, 2, 4)),
        ({"choices": [5, 2], "weights": [3, 1]}, distributions.Categorical((3, 1), (5, 2))),
    ],
)
def test_uncertainty_is_converted_to_distribution(fields, expected_distribution):
    encoder = create_encoder(SIMULATOR_SPEC | {"uncertainties": [{"name": "u", **fields}]})
    assert encoder.problem.conditions.factors == (expected_distribution,)


def test_text_choices_keep_their_weights():
    uncertainty = {"name": "weather", "choices": ["mild", "cold", "hot"], "weights": [5, 2, 1]}
    encoder = create_encoder(SIMULATOR_SPEC | {"uncertainties": [uncertainty]})
    scenarios, weights = encoder.get_scenarios(64)
    names = encoder.condition_encoder.decode_columns(scenarios)["weather"]
    weights_by_name = dict(zip(names, weights.tolist(), strict=True))
    assert weights_by_name == {"mild": 5 / 8, "cold": 2 / 8, "hot": 1 / 8}


def test_failed_output_fails_outcomes_that_do_not_read_it():
    spec = UNCERTAIN_SPEC | {
        "objectives": [{"name": "f", "goal": "minimize", "formula": "x + 10 * u"}],
        "constraints": ["load <= 1"],
    }
    outcomes, violation = create_encoder(spec).compute_grid_outcomes(
        make_tensor([[1], [2]]), make_tensor([[0], [1]]), make_tensor([[[0], [NAN]], [[1], [0]]])
    )
    assert_values(outcomes[..., 0], [[1, NAN], [2, 12]])
    assert_values(violation, [[0, NAN], [0, 0]])


def test_summary_applies_weights_and_chance_constraint():
    encoder = create_encoder(UNCERTAIN_SPEC | {"constraint_probability": 0.75})
    outcomes = make_tensor([[1, 5], [1, 5], [NAN, 5], [NAN, NAN]])[..., None]
    violation = make_tensor([[0, 2], [2, 0], [0, 0], [0, 0]])
    outputs = make_tensor([[10, 30]] * 4)[..., None]
    weights = make_tensor([0.75, 0.25])
    results = summaries.summarize_scenarios(
        encoder, torch.zeros(4, 1), (outcomes, violation), outputs, weights
    )
    assert_values(results.outcomes[:3], [[2, 1, 5, 15], [2, 1, 5, 15], [5, 5, 5, 30]])
    assert_values(results.violation, [0, 1.5, 0.75, NAN])


def test_design_message_has_ranges_only_under_uncertainty():
    summary = Designs(make_tensor([[3]]), make_tensor([[2, 1, 5, 15]]), make_tensor([0]))
    certain, uncertain = (
        message_to_dict(summaries.build_design_message(create_encoder(spec), summary, 0))
        for spec in (SIMULATOR_SPEC, UNCERTAIN_SPEC)
    )
    assert certain == {"inputs": {"x": 3}, "outcomes": {"f": 2}, "details": {"load": 15}}
    assert uncertain == certain | {"ranges": {"f": {"low": 1, "high": 5}}}


@pytest.mark.parametrize(
    ("spec", "summary_row", "expected_statistics"),
    [
        (SIMULATOR_SPEC, [2, 2, 2, 15, 2, 2], {"mean:f": [2]}),
        (
            SIMULATOR_SPEC,
            [2, 2, 2, 15, 1, 4],
            {"mean:f": [2], "interval_low:f": [1], "interval_high:f": [4]},
        ),
        (UNCERTAIN_SPEC, [2, 1, 5, 15, 2, 2], {"mean:f": [2], "low:f": [1], "high:f": [5]}),
    ],
)
def test_summaries_round_trip_through_stored_columns(spec, summary_row, expected_statistics):
    encoder = create_encoder(spec)
    summary = Designs(make_tensor([[3]]), make_tensor([summary_row]), make_tensor([0.5]))
    table = summaries.summaries_to_table(encoder, summary)
    columns = {name: array.tolist() for name, array in table_to_arrays(table).items()}
    assert (
        columns == {"input:x": [3], "output:load": [15], "violation": [0.5]} | expected_statistics
    )
    torch.testing.assert_close(vars(summaries.table_to_summaries(encoder, table)), vars(summary))


def test_output_missing_from_stored_table_is_nan():
    table = arrays_to_table({name: np.ones(1) for name in ("input:x", "mean:f", "violation")})
    summary = summaries.table_to_summaries(create_encoder(SIMULATOR_SPEC), table)
    assert_values(summary.outcomes, [[1, 1, 1, NAN, 1, 1]])


def test_mean_of_constant_outcome_has_no_rounding_error():
    outcomes, weights = make_tensor([[[4.1]] * 7]), make_tensor([1 / 7] * 7)
    summary = summaries.summarize_scenarios(
        create_encoder(UNCERTAIN_SPEC),
        torch.zeros(1, 1),
        (outcomes, torch.zeros(1, 7).double()),
        outcomes,
        weights,
    )
    assert summary.outcomes.tolist() == [[4.1] * 4]


def test_output_bounds_follow_order_of_outputs():
    spec = SIMULATOR_SPEC | {
        "constraints": ["stress <= 1", "margin >= 0"],
        "outputs": [{"name": "margin", "high": 3}, {"name": "load", "low": 0}],
    }
    expected_bounds = ((0, math.inf), (-math.inf, math.inf), (-math.inf, 3))
    assert create_encoder(spec).problem.output_bounds == expected_bounds


def test_dependent_objectives_follow_formulas_transitively():
    objectives = [
        {"name": "total", "goal": "minimize", "formula": "bill + outlay"},
        {"name": "outlay", "goal": "minimize", "formula": "3 * x"},
        {"name": "bill", "goal": "minimize", "formula": "2 * energy"},
        {"name": "noise", "goal": "minimize"},
    ]
    encoder = create_encoder(SIMULATOR_SPEC | {"objectives": objectives})
    assert encoder.find_dependent_objectives(["energy"]) == ["total", "bill"]
    assert encoder.find_dependent_objectives(["noise"]) == ["noise"]


def test_disagreements_are_thresholded_and_sorted():
    importances = {"alice": [0.3, 0.6, 0.1], "": [0.5, 0.3, 0.2], "bob": [0.4, 0.45, 0.15]}
    disagreements = find_disagreements(["cost [EUR]", "comfort", "energy"], importances)
    assert [disagreement.text for disagreement in disagreements] == [
        "comfort matters most to alice (60%), and least to the owner (30%).",
        "cost matters most to the owner (50%), and least to alice (30%).",
    ]
