// Controls whose action changes or spends something, and must run once per gesture.

import { createElement } from "./dom.js";
import { runWithErrorDisplay } from "./panel.js";
import { createButton, createForm } from "./widgets.js";

const DOUBLE_TAP_MS = 500;

const pointerTimers = new WeakMap();

/**
 * Makes `element` ignore the pointer for `durationMs`. The second tap of a double tap would
 * otherwise hit whichever control has moved under it, and `event.detail` does not count taps.
 */
export function suspendPointerEvents(element = document.body, durationMs = DOUBLE_TAP_MS) {
  const timers = pointerTimers.get(element) ?? new Set();
  const timer = setTimeout(() => {
    timers.delete(timer);
    if (!timers.size) element.classList.remove("ignores-pointer");
  }, durationMs);
  pointerTimers.set(element, timers.add(timer));
  element.classList.add("ignores-pointer");
}

/** Returns a button that awaits `action`, and shows its error in `errorContainer`. */
export function createActionButton(content, action, errorContainer, variant, attributes) {
  const onClick = (event) => {
    if (event.detail < 2) runExclusively(button, action, errorContainer);
  };
  const button = createButton(content, onClick, variant, attributes);
  return button;
}

/** Returns a form that awaits `action(submitButton)`, and shows its error in `errorContainer`. */
export function createActionForm(className, action, errorContainer, ...children) {
  const onSubmit = ({ submitter }) => runExclusively(form, () => action(submitter), errorContainer);
  const form = createForm(className, onSubmit, children);
  return form;
}

/** Shows a modal dialog with a button that closes it, and returns the dialog. */
export function openDialog(title, content, buttons, closeLabel = "Close") {
  const closeButton = createButton(closeLabel, () => dialog.close(), "secondary", {
    autofocus: true,
  });
  const dialog = createElement(
    "dialog.card",
    { "aria-label": title, onclose: () => dialog.remove() },
    createElement("h2", title),
    content,
    createElement("div.controls", buttons, closeButton),
  );
  document.getElementById("view").append(dialog);
  dialog.showModal();
  suspendPointerEvents();
  return dialog;
}

async function runExclusively(control, action, errorContainer) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  suspendPointerEvents();
  await runWithErrorDisplay(errorContainer, action);
  control.ariaBusy = "false";
}
