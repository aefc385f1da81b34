"""Fixtures for headless Chromium, which is configured to reach only the loopback interface."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.page_actions import CHROMIUM_FLAGS

TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        end_test = pytest.fail if os.environ.get("CI") else pytest.skip
        end_test("Chromium is not on the PATH.")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_url(browser):
    """Open a URL in a new browser context. A script error or a CSP violation fails the test."""
    contexts, errors = [], []

    def record_console_error(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    def open_in_new_context(url, **context_options):
        contexts.append(browser.new_context(**context_options))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", record_console_error)
        page.goto(url)
        return page

    yield open_in_new_context
    for context in contexts:
        context.close()
    assert not errors
