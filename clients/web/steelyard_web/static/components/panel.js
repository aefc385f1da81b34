// Containers for asynchronous content, with loading and error states.

import { createElement, setChildren } from "./dom.js";
import { createButton } from "./widgets.js";

const UNAUTHENTICATED_MESSAGE = "This link is not valid, or has been revoked. Ask for a new one.";

/**
 * Returns `{element, refresh, update}`. `render({signal, onPending})` resolves to the content, and
 * the element then fires "rendered". `onPending` shows a text or an element meanwhile, and `signal`
 * aborts once the content is replaced.
 *
 * `refresh` aborts a pending render and starts another; the old content is inert until it is
 * replaced. `update` renders in the background, after any pending render.
 */
export function createPanel(parentSignal, render) {
  const element = createElement("div.panel", createLoadingMessage("Loading…"));
  let pendingController;
  let displayedController;
  let isOutdated = false;

  function showContent(content) {
    displayedController?.abort();
    // Reinserting an element would take the focus from its controls.
    if (content !== element.firstChild) setChildren(element, content);
    element.inert = false;
  }
  async function renderContent(isBackground) {
    pendingController?.abort();
    const controller = new AbortController();
    [pendingController, isOutdated] = [controller, false];
    const signal = AbortSignal.any([parentSignal, controller.signal]);
    const onPending = (status) => {
      if (isBackground || signal.aborted) return;
      showContent(typeof status === "string" ? createLoadingMessage(status) : status);
    };
    if (!isBackground) element.inert = true;
    const content = await render({ signal, onPending }).catch((error) =>
      signal.aborted ? null : createErrorMessage(error, refresh),
    );
    if (signal.aborted) return;
    showContent(content);
    [displayedController, pendingController] = [controller, undefined];
    element.dispatchEvent(new Event("rendered"));
    if (isOutdated) update();
  }
  function refresh() {
    return renderContent(false);
  }
  function update() {
    if (pendingController) isOutdated = true;
    else renderContent(true);
  }
  // Deferred, so that `render` can refer to the returned panel.
  queueMicrotask(refresh);
  return { element, refresh, update };
}

/** Returns an alert for `error`, with a retry button if `onRetry` is given. */
export function createErrorMessage(error, onRetry = undefined) {
  // An error without a status code is a bug in the page.
  if (!error.code) console.error(error);
  const isUnauthenticated = error.code === "UNAUTHENTICATED";
  return createElement(
    "div.error-message",
    { role: "alert" },
    createElement("p", isUnauthenticated ? UNAUTHENTICATED_MESSAGE : error.message),
    onRetry && !isUnauthenticated && createButton("Try again", onRetry),
  );
}

/** Clears `container`, awaits `action`, and displays any error in `container`. */
export async function runWithErrorDisplay(container, action) {
  setChildren(container);
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") setChildren(container, createErrorMessage(error));
  }
}

function createLoadingMessage(text) {
  return createElement("p.loading-message", { role: "status" }, text);
}
