// The form that selects objectives among the columns of an uploaded table, and creates the session.

import { createInputError } from "../api/client.js";
import { enqueueMutation } from "../api/mutations.js";
import { appendUnit, formatCount, formatRange, splitHeader } from "../formatting.js";
import { buildRouteUrl, buildSessionRoute } from "../router.js";
import { createActionForm } from "./actions.js";
import { createElement } from "./dom.js";
import {
  createBaselineRowControl,
  createControlItem,
  createGeneralControls,
  createGoalSelector,
} from "./spec-controls.js";
import { createButton, createDescription } from "./widgets.js";

/**
 * Returns the function that renders the form for each upload of `file`. The controls are created
 * once, so that they keep their values when the file is read again.
 */
export function createObjectivesFormRenderer(file) {
  const controls = createGeneralControls({ name: file.name.replace(/\.\w+$/, "") });
  const baselineControl = createBaselineRowControl();
  const goalSelectors = new Map();
  function getGoalSelector(name) {
    if (!goalSelectors.has(name)) goalSelectors.set(name, createGoalSelector({ name }));
    return goalSelectors.get(name);
  }
  async function createSession({ tableId, columns }, keepRows) {
    const objectives = columns
      .filter(isNumeric)
      .map(({ name }) => ({ name, ...getGoalSelector(name).getGoal() }))
      .filter(({ goal }) => goal);
    if (!objectives.length) throw createInputError("Pick at least one column.");
    const spec = { objectives, keepRows, baseline: baselineControl.getBaseline() };
    controls.writeSpec(
      spec,
      columns.map(({ name }) => name),
    );
    const session = await enqueueMutation("CreateSession", { tableId, spec });
    location.hash = buildRouteUrl(buildSessionRoute(session.id));
  }
  return (table, { keptRows, readAsNumbers }) => {
    const errorContainer = createElement("div");
    const items = table.columns.map((column) =>
      isNumeric(column)
        ? createNumericColumnItem(column, getGoalSelector(column.name).element)
        : createTextColumnItem(column, readAsNumbers),
    );
    const rowCount = formatCount(table.rowCount, "row");
    return createActionForm(
      "spec-form",
      () => createSession(table, keptRows),
      errorContainer,
      createDescription(`${rowCount}. For each column that counts, say which way is better.`),
      createElement("ul.item-list", items),
      createElement(
        "div.field-grid",
        controls.nameField,
        controls.optionCountField,
        baselineControl.element,
      ),
      controls.limitsField,
      createElement("div.controls", createElement("button.primary", "Start")),
      errorContainer,
    );
  };
}

function isNumeric(column) {
  return "low" in column;
}

function createNumericColumnItem({ name, unit, low, high }, goalSelector) {
  return createControlItem(
    splitHeader(name).label,
    appendUnit(formatRange(low, high), unit),
    goalSelector,
  );
}

function createTextColumnItem({ name, example }, readAsNumbers) {
  const { label } = splitHeader(name);
  const attributes = { "aria-label": `Read as numbers: ${label}` };
  const button = createButton("Read as numbers", () => readAsNumbers(name), "tertiary", attributes);
  return createControlItem(label, example, button);
}
