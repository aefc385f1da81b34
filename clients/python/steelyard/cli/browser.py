"""Opening the decision page in a local graphical browser."""

import os
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

from steelyard.client import Client
from steelyard.errors import UnavailableError
from steelyard.session import Session

TEXT_BROWSERS = {"elinks", "links", "links2", "lynx", "w3m", "www-browser"}


@contextmanager
def open_page(client: Client, session: Session) -> Iterator[bool]:
    """Open the session in a graphical browser, and yield whether that succeeded.

    The link is exposed in the browser's command line and history, so its token is scoped to this
    session and is revoked on exit.
    """
    browser = _find_graphical_browser()
    if browser is None:
        yield False
        return
    token = client.create_token("owner", [session.id])
    try:
        yield browser.open(f"{token.link}&{urlencode({'person': session.person})}")
    finally:
        with suppress(UnavailableError):
            client.revoke_token(token.id)


def _find_graphical_browser() -> webbrowser.BaseBrowser | None:
    if not _has_display():
        return None
    try:
        browser = webbrowser.get()
    except webbrowser.Error:
        return None
    return None if Path(browser.name).name in TEXT_BROWSERS else browser


def _has_display() -> bool:
    if sys.platform in ("darwin", "win32"):
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
