// The controls for the parts of a spec that both the start view and the settings view edit.

import { quoteColumnNames } from "../parsing.js";
import { createElement } from "./dom.js";
import { createField, createNumberInput, createSelect, readNumber } from "./widgets.js";

const GOAL_LABELS = { "": "Ignore", minimize: "Lower", maximize: "Higher", target: "Target" };
const OPTION_COUNT_CHOICES = [2, 3, 4].map((count) => [count, `${count} designs`]);
const MAX_NAME_LENGTH = 200;

let radioGroupCount = 0;

/** Returns `{element, getGoal}`. `getGoal()` returns `{goal, target}`, where "" means ignored. */
export function createGoalSelector({ name, goal = "", target }) {
  radioGroupCount += 1;
  const labels = goal === "none" ? { ...GOAL_LABELS, none: "No direction" } : GOAL_LABELS;
  const selectedGoal = goal || (target === undefined ? "" : "target");
  const radios = Object.entries(labels).map(([value, label]) => {
    const checked = value === selectedGoal;
    const attributes = { type: "radio", name: `goal-${radioGroupCount}`, value, checked };
    return createElement("label", createElement("input.visually-hidden", attributes), label);
  });
  const radioGroup = createElement(
    "div.segmented-control",
    { role: "radiogroup", "aria-label": name },
    radios,
  );
  const targetInput = createNumberInput(target, {
    required: true,
    "aria-label": `Target for ${name}`,
  });
  function getGoal() {
    const { value } = radioGroup.querySelector(":checked");
    return { goal: value, target: value === "target" ? readNumber(targetInput) : undefined };
  }
  function updateTargetInput() {
    targetInput.hidden = getGoal().goal !== "target";
    targetInput.disabled = targetInput.hidden;
  }
  updateTargetInput();
  const attributes = { onchange: updateTargetInput };
  return {
    element: createElement("div.goal-selector", attributes, targetInput, radioGroup),
    getGoal,
  };
}

/** Returns a list item with a title, a caption and controls. */
export function createControlItem(title, caption, ...controls) {
  const text = createElement(
    "div",
    createElement("strong", title),
    createElement("small", caption),
  );
  return createElement("li", text, controls);
}

/**
 * Returns `{nameField, optionCountField, limitsField, writeSpec}`. `writeSpec(spec, headers)`
 * stores their values in `spec`; `headers` are the names that the limits may use.
 */
export function createGeneralControls({ name, constraints = [], preferences }) {
  const nameInput = createElement("input", {
    value: name.slice(0, MAX_NAME_LENGTH),
    maxlength: MAX_NAME_LENGTH,
  });
  const optionCount = preferences?.options ?? 2;
  const optionCountSelect = createSelect(OPTION_COUNT_CHOICES, optionCount);
  const attributes = {
    rows: constraints.length + 2,
    placeholder: "cost <= 2000",
    spellcheck: "false",
  };
  const lines = constraints.map((constraint) => constraint.trim().replace(/\s*\n\s*/g, " "));
  const limitsInput = createElement("textarea", attributes, lines.join("\n"));
  function writeSpec(spec, headers) {
    spec.name = nameInput.value;
    spec.constraints = limitsInput.value
      .split("\n")
      .filter((line) => line.trim())
      .map((line) => constraints[lines.indexOf(line)] ?? quoteColumnNames(line.trim(), headers));
    const options = Number(optionCountSelect.value);
    if (options !== optionCount) spec.preferences = { ...spec.preferences, options };
  }
  return {
    nameField: createField("Name of the decision", nameInput),
    optionCountField: createField("Each question shows", optionCountSelect),
    limitsField: createField("Limits, one a line (optional)", limitsInput),
    writeSpec,
  };
}

/** Returns `{element, getBaseline}` for a table. A baseline given by column values is kept. */
export function createBaselineRowControl(baseline = {}) {
  const isRowNumber = Object.keys(baseline).every((name) => name === "row");
  const value = isRowNumber ? baseline.row : undefined;
  const input = createElement("input", {
    type: "number",
    min: 1,
    value,
    placeholder: "Row number",
  });
  const currentValues = Object.entries(baseline).map((entry) => entry.join(" "));
  const hint = isRowNumber ? "" : `Now: ${currentValues.join(", ")}`;
  function getBaseline() {
    if (input.value) return { row: input.valueAsNumber };
    return isRowNumber ? {} : baseline;
  }
  return { element: createField("Baseline (optional)", input, hint), getBaseline };
}

/** Returns `{element, getValue}` for a select of `choices` of any type. None is undefined. */
export function createChoiceControl(choices, selectedChoice, { isOptional = false } = {}) {
  const options = choices.map((choice, index) => [index, String(choice)]);
  if (isOptional) options.unshift(["", "None"]);
  const toNumber = (value) => (typeof value === "boolean" ? Number(value) : value);
  const element = createSelect(options, choices.map(toNumber).indexOf(toNumber(selectedChoice)));
  return { element, getValue: () => choices[element.value] };
}

/** Returns `{element, getValue}` for a number input. A blank is undefined. */
export function createNumberControl(value, attributes) {
  const element = createNumberInput(value, attributes);
  return { element, getValue: () => readNumber(element) };
}
