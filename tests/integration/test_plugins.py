"""The package of docs/guides/botorch.md, built and installed, serves a session."""

import re
import sys

import pytest

from steelyard import errors
from steelyard_engine.acquisition import ACQUISITIONS, list_acquisitions
from steelyard_engine.surrogate import fit_surrogate, list_surrogates, plugins
from tests.engine.surrogate.problems import (
    UNIT_VARIABLE,
    evaluate_quadratics,
    make_problem,
    run_study,
)
from tests.helpers.in_process_service import InProcessService
from tests.helpers.processes import REPOSITORY_ROOT, run_command

GUIDE_PATH = REPOSITORY_ROOT / "docs/guides/botorch.md"
FAULTY_ENTRY_POINTS = """
[steelyard.surrogates]
missing = no_such_module:fit
wrong_type = builtins:slice
[steelyard.acquisitions]
ehvi = builtins:len
not_a_class = builtins:len
"""


@pytest.fixture
def site_directory(tmp_path, monkeypatch):
    """A directory on the import path, whose entry points are forgotten after the test."""
    directory = tmp_path / "site"
    directory.mkdir()
    monkeypatch.syspath_prepend(directory)
    plugins._scan_group.cache_clear()
    yield directory
    plugins._scan_group.cache_clear()
    sys.modules.pop("my_methods", None)


def install_guide_package(source_directory, site_directory):
    source_directory.mkdir()
    for name, text in re.findall(
        r"as `([\w.]+)`:\n\n```\w+\n(.*?)```", GUIDE_PATH.read_text(), re.S
    ):
        (source_directory / name).write_text(text)
    options = ["--no-index", "--no-build-isolation", "--target", site_directory]
    run_command(sys.executable, "-m", "pip", "install", *options, source_directory)


@pytest.mark.filterwarnings("ignore::botorch.exceptions.BotorchWarning")
def test_installed_package_adds_a_surrogate_and_an_acquisition_function(
    tmp_path, site_directory, monkeypatch
):
    install_guide_package(tmp_path / "source", site_directory)
    module, calls = __import__("my_methods"), []

    def record_calls(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: calls.append(name) or function(*args))

    record_calls(module, "fit_rough_gp")
    record_calls(module.ConfidenceBound, "__call__")
    names = {"surrogate": "rough_gp", "acquisition": "confidence_bound"}
    spec = {
        "variables": [{"name": "x", "low": 0, "high": 10}],
        "objectives": [{"name": "loss", "goal": "minimize"}],
        "simulator": {"speed": "slow", "budget": 9, **names},
    }
    with InProcessService(tmp_path / "data") as service:
        session = service.owner_client.create_session(spec)
        session.run_simulator(lambda inputs: {"loss": (inputs["x"] - 3) ** 2 / 10})
        assert session.get_menu()[0].inputs["x"] == pytest.approx(3, abs=0.3)
        assert set(calls) == {"fit_rough_gp", "__call__"}
        spec["objectives"].append({"name": "mass", "goal": "minimize"})
        with pytest.raises(errors.InvalidArgumentError, match="confidence_bound"):
            service.owner_client.create_session(spec)


def test_faulty_entry_points_name_their_cause(site_directory):
    metadata_directory = site_directory / "faulty-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: faulty\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(FAULTY_ENTRY_POINTS)
    with pytest.warns(UserWarning, match="not_a_class .* must be a subclass"):
        assert list_acquisitions().keys() == ACQUISITIONS.keys()
    assert list_surrogates()[2:] == ["missing", "wrong_type"]

    problem = make_problem([UNIT_VARIABLE])
    runs = run_study(problem, evaluate_quadratics, 5)
    with pytest.raises(ValueError, match="No module named 'no_such_module'"):
        fit_surrogate(problem, runs, "missing")
    with pytest.raises(ValueError, match="must return a Surrogate, got slice"):
        fit_surrogate(problem, runs, "wrong_type")
