"""The formula language, against Python's `eval` and `math` as oracles."""

import math
import operator
import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.errors import InvalidArgumentError
from steelyard.formulas import Constraint, Formula
from steelyard.formulas.operations import FUNCTIONS

pytestmark = pytest.mark.filterwarnings("error")

NAN = math.nan
SYMBOLS = {"cost": None, "cost ($)": None, "glazing": ["double", "triple"], "größe": None}
POINTS = [-2.5, -1.0, 0.0, 0.5, 1.0, 3.0, 800.0]
deterministic_settings = settings(max_examples=200, deadline=None, derandomize=True, database=None)


def evaluate_scalar(text, **values):
    return float(Formula(text).evaluate(values))


def compute_violations(text, **values):
    return Constraint(text).compute_violation(values).tolist()


def get_error_message(text, formula_type=Formula):
    with pytest.raises(InvalidArgumentError) as error_info:
        formula_type(text, "objectives[0].formula").validate_names(SYMBOLS)
    assert error_info.value.field == "objectives[0].formula"
    return str(error_info.value)


def call_or_nan(function, *arguments):
    """Return the result, or NaN if `function` raises or returns no finite real number."""
    try:
        result = function(*arguments)
        return float(result) if math.isfinite(result) else NAN
    except (ArithmeticError, ValueError, TypeError):
        return NAN


def build_binary_expressions(operands, operators):
    return st.tuples(operands, st.sampled_from(operators), operands).map(" ".join)


def add_optional_parentheses(texts):
    return texts | texts.map("({})".format)


arithmetic_expressions = st.recursive(
    st.sampled_from(["x", "y", "0.0", "2.0", ".5", "3e0"]),
    lambda inner: (
        add_optional_parentheses(build_binary_expressions(inner, ["+", "-", "*", "/", "//", "%"]))
        | inner.map("-{}".format)
    ),
    max_leaves=5,
)
comparisons = build_binary_expressions(arithmetic_expressions, ["<", "<=", ">", ">=", "==", "!="])
conditions = st.recursive(
    comparisons,
    lambda inner: (
        add_optional_parentheses(build_binary_expressions(inner, ["and", "or"]))
        | inner.map("not {}".format)
    ),
    max_leaves=4,
)
conditionals = st.tuples(arithmetic_expressions, conditions, arithmetic_expressions).map(
    lambda parts: "{} if {} else {}".format(*parts)
)
GRID = {"x": np.array(POINTS)[:, None], "y": np.array(POINTS)}


def evaluate_with_python(text):
    function = eval(f"lambda x, y: {text}")
    return np.array([[call_or_nan(function, x, y) for y in POINTS] for x in POINTS])


@deterministic_settings
@given(arithmetic_expressions | conditions | conditionals)
def test_evaluate_matches_python_eval(text):
    np.testing.assert_allclose(Formula(text).evaluate(GRID), evaluate_with_python(text), rtol=1e-12)


@deterministic_settings
@given(conditions)
def test_violation_is_zero_exactly_where_python_eval_is_true(text):
    signs = np.sign(Constraint(text).compute_violation(GRID))
    np.testing.assert_array_equal(signs, 1 - evaluate_with_python(text))


@pytest.mark.parametrize(
    "text",
    [
        "-x ** 2",
        "2 ** -x ** 2",
        "x ** y",
        "2 ** x * y",
        "-1 < x <= y != 3",
        "1 if x < 0 else 2 if y < 0 else 3",
        "not x in (1, 3) or y not in [0.5]",
        "x and y or 1_000",
    ],
)
def test_operator_precedence_matches_python(text):
    np.testing.assert_allclose(Formula(text).evaluate(GRID), evaluate_with_python(text), rtol=1e-12)


ORACLES = {
    "abs": abs,
    "min": min,
    "max": max,
    "ln": math.log,
    "pow": operator.pow,
    "sign": lambda x: (x > 0) - (x < 0),
    "round": lambda x, digits=0: round(x, int(digits)) if digits % 1 == 0 else NAN,
    "clip": lambda x, low, high: min(max(x, low), high),
    "where": lambda condition, if_true, if_false: if_true if condition else if_false,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_matches_math_module(name):
    oracle = ORACLES.get(name) or getattr(math, name.replace("arc", "a"))
    for argument_count in range(
        FUNCTIONS[name].min_arguments, min(FUNCTIONS[name].max_arguments, 3) + 1
    ):
        arrays = dict(zip("abc", np.meshgrid(*[POINTS] * argument_count), strict=False))
        results = Formula(f"{name}({', '.join(arrays)})").evaluate(arrays)
        points = zip(*(array.ravel().tolist() for array in arrays.values()), strict=True)
        expected = [call_or_nan(oracle, *point) for point in points]
        np.testing.assert_allclose(results.ravel(), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        *("log(-1)", "1/0", "1 % 0", "9**9**9**9", "1/exp(1000)", "(-8)**(1/3)", "1 / huge"),
        *("x < 1", "x != 1", "not x", "x in (1, 2)", "min(x, 1)", "max(1, x)", "clip(1, x, 2)"),
        *("x ** 0", "1 ** x", "0 * x", "1 if x else 1", "x or 1", "1 and x"),
    ],
)
def test_undefined_result_is_nan(text):
    assert math.isnan(evaluate_scalar(text, x=NAN, huge=math.inf))


@pytest.mark.parametrize(
    "text",
    [
        "log(x) if x > 0 else 1",
        "where(x > 0, log(x), 1)",
        "x <= 0 or log(x) > 5",
        "not (x and 1/x)",
    ],
)
def test_nan_in_unselected_branch_does_not_propagate(text):
    assert evaluate_scalar(text, x=0) == 1


def test_evaluate_returns_new_float64_array_in_broadcast_shape():
    values = {"x": np.ones((3, 1)), "n": np.arange(4)}
    for text in ("5", "x", "n ** -1", "x < n"):
        result = Formula(text).evaluate(values)
        assert (result.shape, result.dtype) == ((3, 4), np.float64)
    Formula("x").evaluate({"x": values["x"]})[:] = 7
    assert values["x"].sum() == 3


def test_given_value_shadows_constant():
    formula = Formula("e * pi * r")
    assert (formula.names, formula.numeric_names) == (("e", "pi", "r"), ("r",))
    assert formula.evaluate({"r": 1}) == math.e * math.pi
    assert formula.evaluate({"r": 1, "e": 2}) == 2 * math.pi
    assert 'no name "e"' in get_error_message("`e` * cost")


def test_keywords_and_unicode_are_usable_as_names():
    names = {"cost ($)": 1, "yield": 2, "lambda": 3, "µ": 4, "max": 5, "if": 6}
    assert evaluate_scalar("`cost ($)` + yield + lambda + µ + MAX(max, 0) + `if`", **names) == 21


@pytest.mark.parametrize("dtype", [str, object, np.dtypes.StringDType()])
def test_categorical_values_compare_with_string_literals(dtype):
    formula = Formula("(g == 'a') + 2 * (g in ('a', \"b\")) + x * (g not in ['b'])")
    values = {"g": np.array(["a", "b", "c"], dtype=dtype), "x": 4}
    assert formula.evaluate(values).tolist() == [7, 2, 4]
    assert formula.numeric_names == ("x",)


@pytest.mark.parametrize(
    ("text", "hint", "span"),
    [
        ("2 * cots", 'Did you mean "cost"', "cots"),
        ("`cost ($)` + größe ^ 2", "Use **", "^"),
        ("cost <= 2,000", "without commas", ","),
        ("max(cost, 2,000)", "thousands separators", "000"),
        ("cost = 5", "Use ==", "="),
        ("cost ≤ 5", "Write <=", "≤"),
        ("cost < 1 AND cost > 0", "lower case", "AND"),
        ("2 cost", "Write * to multiply", "cost"),
        ("cost ($) < 5", "backticks", "$"),
        ("`cost < 5", "in pairs", "`"),
        ("cost.__class__", "without a prefix", "."),
        ("sqr(cost)", 'Did you mean "sqrt"', "sqr"),
        ("sqrt(cost, 2)", "takes 1 argument, not 2", "sqrt"),
        ("cost +\n1e999", "too large", "1e999"),
        ("2 * glazing", "text, not a number", "glazing"),
        ("glazing < 'triple'", "text, not a number", "'triple'"),
        ("'cost ($)' * 2", "backticks, not quotes", "'cost ($)'"),
        ("glazing == 3", "text with a number", "glazing == 3"),
        ("glazing in ('double', 'tripel')", 'Did you mean "triple"', "'tripel'"),
        ("glazing == triple", "in quotes", "triple"),
        ("cost + " * 40 + "oops" + " + cost" * 40, "no name", "oops"),
        ("(cost + 1", 'Expected ")"', ""),
        (" ", "empty", ""),
    ],
)
def test_error_has_hint_and_carets_under_span(text, hint, span):
    message, formula, carets = get_error_message(text).split("\n")
    assert hint in message
    assert formula[carets.index("^") : len(carets)] == span


def test_caret_offset_counts_wide_characters():
    assert get_error_message("`成本` ^ 2").endswith("\n  `成本` ^ 2\n" + " " * 9 + "^")


def test_evaluate_checks_names_and_types():
    for text in ("y", "g + 1", "g == 1", "x == 'a'"):
        with pytest.raises(InvalidArgumentError):
            evaluate_scalar(text, x=1, g="a")


def test_long_and_deeply_nested_formulas_evaluate():
    assert evaluate_scalar(" + ".join(["1.5 * x"] * 4000), x=2) == 12_000
    assert evaluate_scalar("abs(" * 100 + "x" + ")" * 100, x=-2) == 2
    assert evaluate_scalar("1 + x * (" * 40 + "1" + ")" * 40, x=1) == 41


@pytest.mark.parametrize(
    ("fragment", "expected_message"),
    [
        *(
            (fragment, "nested")
            for fragment in ("(", "-", "abs(", "not ", "1**", "1 in (", "1 if 1 else ")
        ),
        ("1<", "1,000 values"),
        ("1" + " " * 20 + "+", "50,000 characters"),
    ],
)
def test_exceeded_limit_raises_short_error(fragment, expected_message):
    message = get_error_message(fragment * 3000 + "1")
    assert expected_message in message
    assert len(message) < 400


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x <= 1", [0, 0, 2]),
        ("2 >= x >= 1", [2, 0, 1]),
        ("x == 1", [2, 0, 2]),
        ("x in (0, 1)", [1, 0, 2]),
        ("x <= 0 and x <= 1", [0, 1, 5]),
        ("x <= -1 or x >= 5", [0, 2, 2]),
        ("not (x > 0 or x > 2)", [0, 1, 4]),
        ("sqrt(x) >= 0", [NAN, 0, 0]),
        ("x >= 0 and sqrt(x) >= 0", [1, 0, 0]),
        ("g == 'a' and x <= 2", [0, 1, 2]),
    ],
)
def test_violation_is_distance_to_boundary(text, expected):
    np.testing.assert_array_equal(
        compute_violations(text, x=[-1, 1, 3], g=["a", "b", "b"]), expected
    )


@pytest.mark.parametrize("text", ["x < 1", "x > 1", "x != 1", "not x <= 1", "x not in (1, 2)"])
def test_strict_inequality_is_violated_on_boundary(text):
    assert 0 < np.float32(compute_violations(text, x=1)) < 1e-20


@pytest.mark.parametrize("text", ["cost", "cost - 5", "cost < 5 and größe", "(cost < 5) * 2"])
def test_non_boolean_constraint_is_rejected(text):
    assert "must be a comparison" in get_error_message(text, Constraint)


def test_fuzzed_formula_evaluates_or_raises_invalid_argument():
    generator = random.Random(0)
    operands = ["cost", "glazing", "'triple'", "`cost ($)`", "e", "1", "1e308", "(0)", "max(cost"]
    operators = [*"+-*/%<,", "**", "==", ") +", "in (", "and", "or not", "if", "else"]
    noise = [*"()[]`'\"\\.=^\0\n\ud800é²٣", "not", "lambda", "round("]
    values = {"cost": POINTS, "cost ($)": 1, "glazing": "triple"}
    results = []
    for _ in range(6000):
        pools = ([operands, operators] * 5)[: generator.choice([1, 3, 5, 7, 9])]
        tokens = [generator.choice(noise if generator.random() < 0.1 else pool) for pool in pools]
        text = generator.choice([" ", " ", ""]).join(tokens) + generator.choice(["", ")"])
        with suppress(InvalidArgumentError):
            results.append(Formula(text).evaluate(values))
            results.append(Constraint(text).compute_violation(values))
    assert len(results) > 300
    assert not np.isinf(results).any()


@pytest.mark.parametrize(
    ("text", "is_satisfied"),
    [
        ("0.1 + 0.2 <= 0.3", True),
        ("0.1 + 0.2 > 0.3", False),
        ("0.7 + 0.1 >= 0.8", True),
        ("0.7 + 0.1 < 0.8", False),
        ("0.7 + 0.2 + 0.1 - 1 == 0", True),
        ("1.1 * 3 in (3.3, 4)", True),
        ("1.1 * 3 != 3.3", False),
        ("0.3000000001 <= 0.3", False),
        ("1e-300 <= 0", False),
        ("9000000000000001 - 9000000000000000 == 1", True),
        ("9000000000000001 <= 9000000000000000", False),
    ],
)
def test_comparison_tolerates_only_rounding(text, is_satisfied):
    assert (Constraint(text).compute_violation({}) == 0) == is_satisfied
