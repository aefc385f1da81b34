"""The installed package works without the checkout."""

import os
import sys
import sysconfig

import pytest

from tests.helpers.problems import make_design_table
from tests.helpers.processes import REPOSITORY_ROOT, run_command


def build_wheel(output_directory):
    options = ("--no-isolation", "--outdir", output_directory)
    run_command(sys.executable, "-m", "build", *options, REPOSITORY_ROOT)
    return next(output_directory.glob("*.whl"))


def get_git_url(_output_directory):
    if not (REPOSITORY_ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{REPOSITORY_ROOT.as_uri()}"


@pytest.mark.parametrize("get_package_source", [build_wheel, get_git_url])
def test_decide_works_when_installed(tmp_path, get_package_source):
    site_directory = tmp_path / "site"
    options = ("--no-deps", "--no-build-isolation", "--target", site_directory)
    run_command(sys.executable, "-m", "pip", "install", *options, get_package_source(tmp_path))
    # An empty environment imports this one's libraries through PYTHONPATH, which does not follow
    # the editable install's .pth file to the checkout.
    run_command(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python_path = f"{site_directory}{os.pathsep}{sysconfig.get_path('purelib')}"
    make_design_table().to_csv(tmp_path / "cabins.csv", index=False)

    output = run_command(
        tmp_path / "venv/bin/python",
        site_directory / "bin/steelyard",
        *("decide", "cabins.csv", "--min", "cost", "--max", "comfort"),
        input="1\n",
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": python_path},
    )

    assert "Your menu, after 1 answer" in output
