from tests.engine.preference.conftest import configure_torch  # noqa: F401
