// The control that sets one variable of a design: a select, or a slider with a number input.

import { formatRange, removeFloatNoise } from "../formatting.js";
import { createElement } from "./dom.js";
import { createChoiceControl } from "./spec-controls.js";
import { createField, createNumberInput, readNumber } from "./widgets.js";

const SLIDER_STEP_COUNT = 200;

/** Returns `{name, element, getValue, setActive}`. `onChange` is called after each edit. */
export function createVariableControl(session, variable, initialValue, onChange) {
  const { name, choices } = variable;
  const title = session.getTitle(name);
  const { element, slider, getValue } = choices.length
    ? createChoiceControl(choices, initialValue)
    : createSliderControl(variable, title, initialValue);
  const inactiveHint = createElement("small", { hidden: true }, "Not part of this design.");
  const content = [createField(title, element), slider, inactiveHint];
  return {
    name,
    element: createElement("div.variable-control", { oninput: onChange }, content),
    getValue,
    setActive: (isActive) => (inactiveHint.hidden = isActive),
  };
}

function createSliderControl(variable, title, initialValue) {
  const { low, high, log } = variable;
  const [transform, invert] = log ? [Math.log, Math.exp] : [Number, Number];
  const [start, width] = [transform(low), transform(high) - transform(low)];
  const toPosition = (value) => (SLIDER_STEP_COUNT * (transform(value) - start)) / (width || 1);
  const toValue = (position) =>
    snapValue(variable, invert(start + (width * position) / SLIDER_STEP_COUNT));
  const isInRange = (value) => value >= low && value <= high;
  const value = isInRange(initialValue) ? initialValue : toValue(SLIDER_STEP_COUNT / 2);

  const input = createNumberInput(value, { required: true });
  const slider = createElement("input", {
    type: "range",
    max: SLIDER_STEP_COUNT,
    "aria-label": `Slide ${title}`,
  });
  slider.value = toPosition(value);
  slider.addEventListener("input", () => {
    input.value = toValue(slider.valueAsNumber);
    input.setCustomValidity("");
    slider.ariaValueText = input.value;
  });
  input.addEventListener("input", () => {
    if (!input.validity.valid) return;
    if (isInRange(readNumber(input))) slider.value = toPosition(readNumber(input));
    else input.setCustomValidity(`${title} must be from ${formatRange(low, high)}.`);
  });
  return { element: input, slider, getValue: () => readNumber(input) };
}

/** Returns the nearest allowed value, or for a continuous variable a near one with few digits. */
function snapValue({ low, high, log, integer, step }, value) {
  const gridStep = step ?? (integer ? 1 : undefined);
  if (gridStep) {
    const stepCount = Math.min(
      Math.round((value - low) / gridStep),
      Math.floor((high - low) / gridStep + 1e-9),
    );
    return removeFloatNoise(low + gridStep * stepCount);
  }
  const resolution =
    10 ** Math.floor(Math.log10((log ? value : high - low || 1) / SLIDER_STEP_COUNT));
  const rounded = removeFloatNoise(resolution * Math.round(value / resolution));
  return Math.min(Math.max(rounded, low), high);
}
