"""`start_embedded_service`, and the example notebook that uses it."""

import subprocess
import sys
from contextlib import suppress

import nbclient
import nbformat
import psutil
import pytest

import steelyard
from steelyard.errors import InvalidArgumentError, UnavailableError
from tests.helpers.processes import REPOSITORY_ROOT, wait_until

# The forked child outlives its parent, as a worker of a process pool can.
KILLED_SCRIPT = """
import os, sys, steelyard
client = steelyard.start_embedded_service()
assert not [name for name in sys.modules if name.startswith(("steelyard_", "torch"))]
child_pid = os.fork()
if child_pid:
    print(child_pid, flush=True)
sys.stdin.read()
os._exit(0)
"""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_service_and_its_data_end_with_a_killed_parent(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLED_SCRIPT], **pipes) as parent:
        forked_pid = int(parent.stdout.readline())
        descendants = psutil.Process(parent.pid).children(recursive=True)
        service_processes = [process for process in descendants if process.pid != forked_pid]
        assert service_processes
        assert list(tmp_path.glob("steelyard-*"))
        parent.kill()
        wait_until(lambda: not any(map(is_running, service_processes)))
    assert not list(tmp_path.glob("steelyard-*"))


def test_start_up_error_names_its_cause(tmp_path):
    database_path = tmp_path / "steelyard.db"
    database_path.write_text("This is some other file. " * 50)
    with pytest.raises(InvalidArgumentError, match=r"Cannot create .*steelyard\.db"):
        steelyard.start_embedded_service(database_path)
    with pytest.raises(UnavailableError, match=r"(?s)exited with status 1.*not a database"):
        steelyard.start_embedded_service(tmp_path)


def test_example_notebook_runs_and_shows_tables_and_plots(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(REPOSITORY_ROOT / "examples/study.ipynb", as_version=4)
    resources = {"metadata": {"path": tmp_path}}
    nbclient.NotebookClient(notebook, resources=resources, startup_timeout=120).execute()
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code_cells:
        images = [output for output in cell.outputs if "image/png" in output.get("data", {})]
        assert len(images) == cell.source.count("plots.plot_"), cell.source
    [menu_cell] = [cell for cell in code_cells if cell.source.endswith("menu")]
    assert "chance_best" in menu_cell.outputs[-1].data["text/html"]
