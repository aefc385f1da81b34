// A list that shows one page of its items at a time.

import { createElement, setChildren } from "./dom.js";
import { createButton } from "./widgets.js";

const PAGE_SIZE = 20;

/** Returns `{element, setItems}`. `renderPage(items)` returns the content of one page. */
export function createPagedList(renderPage) {
  const pageContainer = createElement("div");
  const rangeLabel = createElement("span");
  const previousButton = createButton("Previous", () => showPage(pageIndex - 1));
  const nextButton = createButton("Next", () => showPage(pageIndex + 1));
  const controls = createElement("div.page-controls", previousButton, rangeLabel, nextButton);
  let items = [];
  let pageIndex = 0;

  function showPage(index) {
    const lastIndex = Math.max(0, Math.ceil(items.length / PAGE_SIZE) - 1);
    pageIndex = Math.min(index, lastIndex);
    const start = pageIndex * PAGE_SIZE;
    const page = items.slice(start, start + PAGE_SIZE);
    const [first, last, total] = [start + 1, start + page.length, items.length].map((count) =>
      count.toLocaleString("en"),
    );
    rangeLabel.textContent = `${first} to ${last} of ${total}`;
    previousButton.disabled = pageIndex === 0;
    nextButton.disabled = pageIndex === lastIndex;
    controls.hidden = lastIndex === 0;
    replaceKeepingPosition(pageContainer, renderPage(page));
  }
  function setItems(newItems, { keepsPage = false } = {}) {
    items = newItems;
    showPage(keepsPage ? pageIndex : 0);
  }
  return { element: createElement("div", pageContainer, controls), setItems };
}

/** Replaces the content, and restores the horizontal scroll and the focus on a labeled control. */
function replaceKeepingPosition(container, content) {
  const { scrollLeft = 0 } = container.firstElementChild ?? {};
  const focusedLabel =
    container.contains(document.activeElement) && document.activeElement.ariaLabel;
  setChildren(container, content);
  container.firstElementChild?.scrollTo({ left: scrollLeft });
  [...container.querySelectorAll("[aria-label]")]
    .find(({ ariaLabel }) => ariaLabel === focusedLabel)
    ?.focus({ preventScroll: true });
}
