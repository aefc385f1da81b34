// The conditions at which the robustness view shows fronts: their defaults, and their form.

import { getScenarioCost } from "../api/costs.js";
import { formatRange } from "../formatting.js";
import { parseNumber } from "../parsing.js";
import { createActionForm } from "./actions.js";
import { describeCost } from "./cost-notice.js";
import { createElement } from "./dom.js";
import { createChoiceControl, createNumberControl } from "./spec-controls.js";
import { createCard, createCheckboxField, createDescription, createField } from "./widgets.js";

export const MAX_CONDITIONS = 4;
// The 0.9 quantile of the standard normal distribution.
const NORMAL_QUANTILE_90 = 1.2816;

/** Returns the first scenarios, or else varies the first uncertainty with the others centered. */
export function getDefaultConditions(session) {
  const { uncertainties } = session.spec;
  const scenarios = listScenarios(session).slice(0, MAX_CONDITIONS);
  const levels = uncertainties.map(getTypicalLevels);
  const centered = Object.fromEntries(
    uncertainties.map(({ name }, index) => [
      name,
      levels[index][Math.floor(levels[index].length / 2)],
    ]),
  );
  if (scenarios.length)
    return scenarios.map(({ values }) => ({ values: { ...centered, ...values } }));
  if (levels.some((values) => !values.length)) return [];
  return levels[0].map((level) => ({ values: { ...centered, [uncertainties[0].name]: level } }));
}

/** Returns the form. `onSubmit` receives the new condition, after `getConditions()` if kept. */
export function createConditionsCard(session, getConditions, onSubmit) {
  const controls = session.spec.uncertainties.map((uncertainty) => ({
    name: uncertainty.name,
    ...createConditionControl(session, uncertainty),
  }));
  const keepCheckbox = createElement("input", { type: "checkbox", checked: true });
  function submitConditions() {
    const values = Object.fromEntries(controls.map(({ name, getValue }) => [name, getValue()]));
    onSubmit([...(keepCheckbox.checked ? getConditions() : []), { values }].slice(-MAX_CONDITIONS));
  }
  const errorContainer = createElement("div");
  const fields = controls.map(({ name, element, hint }) =>
    createField(session.getTitle(name), element, hint),
  );
  const form = createActionForm(
    "spec-form",
    submitConditions,
    errorContainer,
    createElement("div.field-grid", fields),
    createElement(
      "div.controls",
      createElement("button.secondary", "Show the best designs"),
      createCheckboxField("Beside the other conditions", keepCheckbox),
    ),
  );
  const costText =
    session.kind.spendsOnAnalyses &&
    describeCost(session, getScenarioCost(session.spec, MAX_CONDITIONS));
  return createCard(
    "Try other conditions",
    costText && createDescription(costText),
    form,
    errorContainer,
  );
}

function listScenarios({ spec, message }) {
  return spec.scenarios.length ? spec.scenarios : (message.table?.scenarios ?? []);
}

/** Returns `{element, getValue, hint}`, where the hint gives the range of a numeric uncertainty. */
function createConditionControl(session, uncertainty) {
  const { name, choices, normal, lognormal } = uncertainty;
  const scenarioValues = listScenarios(session).flatMap(({ values }) => values[name] ?? []);
  const values = choices.length ? choices : [...new Set(scenarioValues)];
  const isContinuous = !choices.length && !session.kind.hasTable && values.every(Number.isFinite);
  if (values.length && !isContinuous) return createChoiceControl(values, values[0]);
  const levels = values.length ? values : getTypicalLevels(uncertainty);
  if (!levels.length) return createUnknownTypeControl();
  const range = formatRange(Math.min(...levels), Math.max(...levels));
  const hint = normal || lognormal ? `Eight times in ten, from ${range}` : `From ${range}`;
  return { ...createNumberControl(undefined, { required: true }), hint };
}

/** The table summaries that an earlier release stored do not list their scenarios. */
function createUnknownTypeControl() {
  const element = createElement("input", { required: true, pattern: ".*\\S.*" });
  const getValue = () => parseNumber(element.value).value ?? element.value;
  return { element, getValue, hint: "A value from the table's column" };
}

/** Returns a low, a central and a high value of a distribution, or its first choices. */
function getTypicalLevels({ uniform, normal, lognormal, triangular, choices }) {
  const zScores = [-NORMAL_QUANTILE_90, 0, NORMAL_QUANTILE_90];
  if (uniform) return [uniform.low, (uniform.low + uniform.high) / 2, uniform.high];
  if (normal) return zScores.map((z) => normal.mean + z * normal.std);
  if (lognormal) return zScores.map((z) => lognormal.median * Math.exp(z * lognormal.sigma));
  if (triangular) return [triangular.low, triangular.mode, triangular.high];
  return choices.slice(0, MAX_CONDITIONS);
}
