import pytest

from tests.engine.search.simulator import CUBE_PROBLEM, CheckingSimulator


@pytest.fixture(scope="package")
def initial_designs():
    return CheckingSimulator(CUBE_PROBLEM).run_initial_search()
