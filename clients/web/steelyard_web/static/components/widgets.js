// Generic controls and layout elements. A `variant` is a button's class, such as "primary".

import { formatPercent, formatPercentRange } from "../formatting.js";
import { rewordMessage } from "../messages.js";
import { parseNumber } from "../parsing.js";
import { buildLinkAttributes } from "../router.js";
import { createElement } from "./dom.js";

const MAX_UNWRAPPED_LENGTH = 24;

export function createButton(content, onclick, variant = "secondary", attributes = {}) {
  return createElement(`button.${variant}`, { type: "button", onclick, ...attributes }, content);
}

/** Returns a link to the current route with `overrides` applied. */
export function createRouteLink(content, overrides, attributes = {}) {
  return createElement("a", { ...buildLinkAttributes(overrides), ...attributes }, content);
}

/** Returns `createRouteLink`, styled as a button. */
export function createLinkButton(text, overrides, variant = "secondary") {
  return createRouteLink(text, overrides, { class: `button ${variant}` });
}

/** `choices` are `[value, text]` pairs. `onSelect` receives the selected value as a string. */
export function createSelect(choices, selectedValue, onSelect = () => {}) {
  const options = choices.map(([value, text]) =>
    createElement("option", { value: String(value), selected: value === selectedValue }, text),
  );
  return createElement("select", { onchange: (event) => onSelect(event.target.value) }, options);
}

/** Returns a text input for a number with a decimal point or comma. Read it with `readNumber`. */
export function createNumberInput(value, attributes = {}) {
  const input = createElement("input.number-input", { value, autocomplete: "off", ...attributes });
  input.addEventListener("input", () => {
    const { value: number, error = "" } = parseNumber(input.value);
    const isMissing = input.required && number === undefined;
    input.setCustomValidity(error || (isMissing ? "Enter a number." : ""));
  });
  return input;
}

/** Returns the number in an input, or undefined if it is blank or invalid. */
export function readNumber(input) {
  return parseNumber(input.value).value;
}

export function createField(label, control, hint = "") {
  const hintElement = hint && createElement("small", hint);
  return createElement("label.field", createElement("span", label), control, hintElement);
}

export function createCheckboxField(label, checkbox) {
  return createElement("label.checkbox-field", checkbox, label);
}

/** Returns a form that calls `onSubmit` instead of navigating. */
export function createForm(className, onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(event);
  };
  return createElement(`form.${className}`, { onsubmit }, children);
}

export function createViewHeader(title, description, ...controls) {
  const heading = createElement("h1", { tabindex: -1 }, title);
  return createElement(
    "div.section-header",
    createElement("div", heading, description && createDescription(description)),
    createElement("div.controls", controls),
  );
}

export function createCard(title, ...children) {
  return createElement("section.card", title && createElement("h2", title), children);
}

export function createDescription(text) {
  return createElement("p.description", text);
}

export function createNote(...content) {
  return createElement("p.note", content);
}

/** Returns a note for each of the service's `messages`. */
export function createServiceNotes(messages) {
  return messages.map((message) => createNote(rewordMessage(message)));
}

/** Returns a bar for a `fraction` in [0, 1]. It is decorative, so also show the value as text. */
export function createProgressBar(fraction, interval = undefined) {
  const { low = 0, high = 0 } = interval ?? {};
  const style = { "--position": fraction, "--range-start": low, "--range-end": high };
  const parts = [createElement("i"), interval && createElement("b")];
  return createElement("span.progress-bar", { "aria-hidden": "true", style }, parts);
}

/** Returns a bar chart of fractions, largest first. An item is `{label, estimate, remark}`. */
export function createEstimateList(items) {
  const createItem = ({ label, estimate, remark }) =>
    createElement(
      "li",
      createElement("span", label, remark && createElement("small", remark)),
      createProgressBar(estimate.value, estimate),
      createElement(
        "span",
        formatPercent(estimate.value),
        createElement("small", formatPercentRange(estimate)),
      ),
    );
  const sortedItems = items.toSorted((a, b) => b.estimate.value - a.estimate.value);
  return createElement("ul.percentage-list", sortedItems.map(createItem));
}

/** Returns a horizontally scrollable table. `rows` holds an array of cell contents per row. */
export function createDataTable(label, headers, rows) {
  const headerCells = headers.map((header) => createElement("th", { scope: "col" }, header));
  const createCell = (content) =>
    createElement(content?.length > MAX_UNWRAPPED_LENGTH ? "td.long-text" : "td", content);
  const bodyRows = rows.map((cells) => createElement("tr", cells.map(createCell)));
  const table = createElement(
    "table.data-table",
    createElement("thead", createElement("tr", headerCells)),
    createElement("tbody", bodyRows),
  );
  const attributes = { tabindex: 0, role: "region", "aria-label": label };
  return createElement("div.scroll-container", attributes, table);
}

/** Like `createDataTable`, from one `[header, cells]` pair per column. */
export function createTableFromColumns(label, columns) {
  const headers = columns.map(([header]) => header);
  const rows = columns[0][1].map((_, index) => columns.map(([, cells]) => cells[index]));
  return createDataTable(label, headers, rows);
}
