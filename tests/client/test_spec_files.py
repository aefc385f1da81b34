"""Parsing of YAML and JSON spec files."""

import pytest

from steelyard.errors import InvalidArgumentError
from steelyard.specs import message_to_dict, read_spec

SPEC_YAML = """
name: Café
variables:
  - &rate {name: rate, low: 1e-3, high: 1_000}
  - {<<: *rate, name: other}
  - {name: vent, choices: [no, off, 010, 1:30]}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_spec_avoids_implicit_yaml_conversions(tmp_path, encoding):
    path = tmp_path / "spec.yaml"
    path.write_text(SPEC_YAML, encoding, newline="\r\n")
    assert message_to_dict(read_spec(path)) == {
        "name": "Café",
        "variables": [
            {"name": "rate", "low": 0.001, "high": 1000},
            {"name": "other", "low": 0.001, "high": 1000},
            {"name": "vent", "choices": ["no", "off", "010", "1:30"]},
        ],
    }


# Aliases that expand to 2**60 items (the "billion laughs" document).
EXPONENTIAL_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)


@pytest.mark.parametrize(
    ("file_name", "text", "expected_error"),
    [
        ("a.yaml", "constraints: [a < 1]\nconstraints: [b < 1]", "appears twice"),
        ("a.json", '{"seed": 1, "seed": 2}', "appears twice"),
        ("a.yaml", "name: a\n  seed: [", "line 2"),
        ("a.yaml", "", "must be a mapping"),
        ("a.yaml", "variables: [{name: x, low: '0,5'}]", "0,5"),
        ("a.yaml", "name: !!python/object/apply:os.getcwd []", "constructor"),
        ("a.json", "[" * 100_000, "Cannot read"),
        ("a.yaml", "objectives: [{units: m}]", r'objectives\[0\].* Did you mean "unit"'),
        ("a.yaml", EXPONENTIAL_ALIASES, "larger than"),
    ],
    ids=range(9),
)
def test_read_spec_reports_cause_of_invalid_file(tmp_path, file_name, text, expected_error):
    (tmp_path / file_name).write_text(text)
    with pytest.raises(InvalidArgumentError, match=expected_error):
        read_spec(tmp_path / file_name)


def test_nested_merges_override_keys(tmp_path):
    lines = ["variables:", "  - &v0 {name: v0, low: 0, high: 1}"]
    lines += [
        f"  - &v{i} {{<<: [*v{i - 1}, *v{i - 1}], name: v{i}, high: {i}}}" for i in range(1, 40)
    ]
    (tmp_path / "spec.yaml").write_text("\n".join(lines))
    variables = message_to_dict(read_spec(tmp_path / "spec.yaml"))["variables"]
    assert variables[-1] == {"name": "v39", "low": 0, "high": 39}
