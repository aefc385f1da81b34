"""Building HTML as an element tree. Strings become text nodes, so user input is always escaped."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

Content: TypeAlias = "Element | str | Iterable[Content] | None"


def create_tag(selector: str, *content: Content, **attributes: object) -> Element:
    """Return an element for a selector such as "p.note". In attribute names, "_" becomes "-"."""
    name, _, css_class = selector.partition(".")
    element = Element(name, {key.replace("_", "-"): str(x) for key, x in attributes.items()})
    if css_class:
        element.set("class", css_class)
    _append_content(element, content)
    return element


def create_tags(selector: str, contents: Iterable[Content], **attributes: object) -> list[Element]:
    """Return one element for each item of `contents`."""
    return [create_tag(selector, content, **attributes) for content in contents]


def create_table(headers: Sequence[Content], rows: Iterable[Sequence[Content]]) -> Element:
    """Return a table in which the first cell of each row is the row's header."""
    head = create_tag("thead", create_tag("tr", create_tags("th", headers, scope="col")))
    body = (
        create_tag("tr", create_tag("th", header, scope="row"), create_tags("td", cells))
        for header, *cells in rows
    )
    return create_tag("div.table", create_tag("table", head, create_tag("tbody", body)))


def serialize_html(element: Element) -> str:
    """Return the HTML source of `element`."""
    return tostring(element, encoding="unicode", method="html")


def _append_content(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif isinstance(content, str) and len(element):
        element[-1].tail = (element[-1].tail or "") + content
    elif isinstance(content, str):
        element.text = (element.text or "") + content
    elif content is not None:
        for item in content:
            _append_content(element, item)
