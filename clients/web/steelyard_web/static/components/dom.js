// DOM construction. Strings are inserted only as text nodes, so user input is never parsed as HTML.

/** Usage: `createElement("p.note", {title, onclick}, ...children)`. Attributes are optional. */
export function createElement(selector, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  if (classNames.length) element.classList.add(...classNames);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      for (const declaration of Object.entries(value)) element.style.setProperty(...declaration);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  setChildren(element, children);
  return element;
}

/** Replaces the children of `element`. Arrays are flattened; false, null and "" are omitted. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

/** Returns text that only screen readers present. */
export function createVisuallyHidden(text) {
  return createElement("span.visually-hidden", text);
}

/** Announces `text` to screen readers through the ARIA live region. */
export function announceStatus(text) {
  document.getElementById("live-region").textContent = text;
}
