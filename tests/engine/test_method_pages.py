import re
from pathlib import Path

import pytest

METHODS_DIRECTORY = Path(__file__).parents[2] / "docs" / "methods"


@pytest.mark.parametrize("page", ["preferences", "advice", "search"])
def test_method_page_example_runs(page):
    text = (METHODS_DIRECTORY / f"{page}.md").read_text()
    [code] = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(code, {})
