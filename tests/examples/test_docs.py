"""The manual: its examples run, its references match the code, and its links resolve."""

import dataclasses
import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

import steelyard
from steelyard.tables import read_table
from steelyard.updates import PATH_BY_KEYWORD
from steelyard.v1.spec_pb2 import Spec
from steelyard_service.cli import app
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.helpers.processes import REPOSITORY_ROOT, sqlite_only

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
REFERENCE_DIRECTORY = DOCS_DIRECTORY / "reference"
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(DOCS_DIRECTORY.rglob("*.md"))]
# Groups: the file name under which the text says to save the block, its language, and its code.
CODE_BLOCK_PATTERN = re.compile(
    r"(?:as `([\w.]+)`:\n\n)?^```(python|sh|yaml)\n(.*?)^```", re.S | re.M
)
# These need EnergyPlus, grpcurl or Node. test_building.py and test_other_clients.py run them.
EXCLUDED_PAGE_NAMES = {"building.md", "other-languages.md"}
EXAMPLE_PAGES = [
    page
    for page in PAGES
    if page.parent in (REPOSITORY_ROOT, DOCS_DIRECTORY / "guides", REFERENCE_DIRECTORY)
    and page.name not in EXCLUDED_PAGE_NAMES
    and CODE_BLOCK_PATTERN.search(page.read_text())
]
# Commands that install or test the project, or start the service that the fixtures provide.
SETUP_COMMAND_PATTERN = re.compile(
    r"^(make |python3 -m venv |\. \.venv/|pip install |steelyard up\b).*", re.M
)
# A shell function that supplies two answers to every `steelyard` command on standard input.
SHELL_PRELUDE = """steelyard() { command steelyard "$@" <<<$'1\\n2'; }\n"""


def list_new_sessions(client, existing_sessions):
    existing_ids = {session.id for session in existing_sessions}
    return [session for session in client.list_sessions() if session.id not in existing_ids]


@pytest.fixture
def example_environment(service_processes, client, tmp_path, monkeypatch):
    """Provide a working directory like a clone's, with a table and a spec, and a running service.

    The test's sessions are deleted afterwards, because several pages use the same names.
    """
    ignore = shutil.ignore_patterns("node", "building")
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples", ignore=ignore)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    make_design_table(9).to_csv(tmp_path / "designs.csv", index=False)
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(TABLE_SPEC))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("STEELYARD_ADDRESS", service_processes.address)
    monkeypatch.setenv("STEELYARD_TOKEN", service_processes.token)
    monkeypatch.setenv("STEELYARD_PUBLIC_URL", service_processes.http_url)
    existing_sessions = client.list_sessions()
    yield
    for session in list_new_sessions(client, existing_sessions):
        session.delete()


@sqlite_only
@pytest.mark.usefixtures("example_environment")
@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.stem)
def test_page_examples_run_in_order(page, client):
    namespace, existing_sessions = {}, client.list_sessions()
    for file_name, language, code in CODE_BLOCK_PATTERN.findall(page.read_text()):
        if file_name:
            Path(file_name).write_text(code)
        elif language == "python":
            exec(code, namespace)
        elif language == "yaml":
            client.create_session(yaml.safe_load(code))
        else:
            script = SHELL_PRELUDE + SETUP_COMMAND_PATTERN.sub("", code)
            subprocess.run(["bash", "-euc", script], stdin=subprocess.DEVNULL, check=True)
    sessions = list_new_sessions(client, existing_sessions)
    assert [session.name for session in sessions if session.progress().failed] == []


@sqlite_only
@pytest.mark.usefixtures("example_environment")
def test_beam_example_menu_satisfies_constraints(client):
    session = client.create_session("examples/beam.yaml")
    answer_queries(session, 3, lambda outcomes: -outcomes["cost"] - 10 * outcomes["deflection"])
    menu = session.get_menu()
    assert len(menu) == 4
    for design in menu:
        assert design.outcomes["deflection"] <= 10
        assert design.inputs["height"] <= round(50 * design.inputs["wall"], 9)


@sqlite_only
@pytest.mark.usefixtures("example_environment")
def test_remote_code_example_prints_a_menu(capsys):
    runpy.run_path("examples/remote_code.py", run_name="__main__")
    assert capsys.readouterr().out.count("heat_loss") == 3


def read_reference(page_name):
    return (REFERENCE_DIRECTORY / page_name).read_text()


def find_code_identifiers(page_name):
    """Return the words inside the inline code spans of a reference page."""
    code_spans = re.findall(r"(?<!`)`([^`\n]+)`", read_reference(page_name))
    return set(re.findall(r"\w+", " ".join(code_spans)))


def iterate_command_options(group, prefix=""):
    """Yield the full name and the options of each command in a Click group, recursively."""
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from iterate_command_options(command, f"{name} ")
        else:
            yield prefix + name, [item for item in command.params if isinstance(item, click.Option)]


def test_cli_reference_matches_commands_and_options():
    row_pattern = r"^\| `([a-z]+(?: [a-z]+)?)[^|]*\| [^|]*\|(.*)\|$"
    rows = re.findall(row_pattern, read_reference("cli.md"), re.M)
    documented = {name: set(re.findall(r"--[a-z-]+", cell)) for name, cell in rows}
    options_by_command = dict(iterate_command_options(app))
    assert documented == {
        name: {option.opts[0] for option in options} for name, options in options_by_command.items()
    }
    variables = {option.envvar for options in options_by_command.values() for option in options}
    assert variables - {None} <= find_code_identifiers("cli.md")


def describe_parameters(function):
    """Return the name, kind and default of each parameter other than `self`."""
    parameters = inspect.signature(function).parameters.values()
    return [(item.name, item.kind, item.default) for item in parameters if item.name != "self"]


def test_sdk_reference_signatures_match_the_code():
    functions = {"Client": steelyard.Client, "steelyard.tables.read_table": read_table}
    exports = {name: getattr(steelyard, name) for name in steelyard.__all__}
    functions |= {name: item for name, item in exports.items() if inspect.isfunction(item)}
    for owner in (steelyard.Client, steelyard.Session):
        methods = inspect.getmembers(owner, inspect.isfunction)
        functions |= {name: method for name, method in methods if not name.startswith("_")}
    signatures = re.findall(r"`([\w.]+)\(([^`]*)\)`", read_reference("sdk.md"))
    assert {name for name, _ in signatures} == set(functions)
    for name, parameter_list in signatures:
        documented = eval(f"lambda {parameter_list}: None")
        assert describe_parameters(documented) == describe_parameters(functions[name]), name


def test_sdk_reference_names_every_member_and_field():
    classes = [getattr(steelyard, name) for name in steelyard.__all__]
    names = {*steelyard.__all__, *PATH_BY_KEYWORD, *dir(steelyard.Client), *dir(steelyard.Session)}
    for value_class in filter(dataclasses.is_dataclass, classes):
        names |= {field.name for field in dataclasses.fields(value_class)}
    public_names = {name for name in names if not name.startswith("_")}
    assert public_names - find_code_identifiers("sdk.md") == set()


def iterate_field_names(descriptor):
    """Yield the field names of a message and of the nested messages that its file defines."""
    for field in descriptor.fields:
        yield field.name
        nested = field.message_type
        if nested and nested.file is descriptor.file and not nested.GetOptions().map_entry:
            yield from iterate_field_names(nested)


def test_spec_reference_names_every_field():
    assert set(iterate_field_names(Spec.DESCRIPTOR)) - find_code_identifiers("spec.md") == set()


def is_valid_link(page, relative_path, anchor):
    target = page.parent / relative_path if relative_path else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
    return anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_relative_links_resolve_to_files_and_headings():
    link_pattern = r"\]\(([^)#:]*)#?([^):]*)\)"
    links = [(page, *link) for page in PAGES for link in re.findall(link_pattern, page.read_text())]
    assert links
    assert [link for link in links if not is_valid_link(*link)] == []
