"""Print the API server's dependencies: the project's, without those that only the engine needs."""

import re
import tomllib
from pathlib import Path

ENGINE_PACKAGES = {"botorch", "gpytorch", "linear-operator", "moocore", "pymoo", "scipy", "torch"}

pyproject_path = Path(__file__).parents[1] / "pyproject.toml"
pyproject = tomllib.loads(pyproject_path.read_text(encoding="utf-8"))
for requirement in pyproject["project"]["dependencies"]:
    package_name = re.split(r"[^\w-]", requirement)[0]
    if package_name not in ENGINE_PACKAGES:
        print(requirement)
