// The controls that edit the spec of an existing session. What they do not show stays unchanged.

import { createInputError } from "../api/client.js";
import { quoteColumnNames } from "../parsing.js";
import { createElement } from "./dom.js";
import {
  createBaselineRowControl,
  createChoiceControl,
  createControlItem,
  createGeneralControls,
  createGoalSelector,
  createNumberControl,
} from "./spec-controls.js";
import { createButton, createField } from "./widgets.js";

// Every objective has each of these fields, or none has.
const OBJECTIVE_NUMBER_LABELS = { weight: "Weight", reference: "Worst value of interest" };

/** Returns `{elements, buildSpec}`. `buildSpec()` returns the edited copy of the session's spec. */
export function createSpecEditor(session) {
  const { spec, table } = session.message;
  const headers = [...(table?.columns ?? []), ...spec.variables, ...spec.objectives].map(
    ({ name }) => name,
  );
  const general = createGeneralControls(spec);
  const objectives = createObjectivesEditor(session, headers);
  const variables = spec.variables.map((variable) => createVariableEditor(session, variable));
  const baselineRow = table && createBaselineRowControl(spec.baseline);
  const budgetInput = createElement("input", {
    type: "number",
    min: 1,
    value: spec.simulator?.budget,
    required: session.kind.hasIndividualRuns,
    placeholder: "No limit",
  });

  function buildSpec() {
    const newSpec = structuredClone(spec);
    general.writeSpec(newSpec, headers);
    newSpec.objectives = objectives.getObjectives();
    newSpec.variables = variables.map(({ getVariable }) => getVariable());
    const baselineValues = variables.map(({ name, getBaseline }) => [name, getBaseline()]);
    newSpec.baseline = table ? baselineRow.getBaseline() : Object.fromEntries(baselineValues);
    if (spec.simulator) newSpec.simulator.budget = budgetInput.valueAsNumber || undefined;
    removeUnknownObjectives(newSpec);
    return newSpec;
  }
  const budgetLabel = `Budget (${session.kind.hasIndividualRuns ? "runs" : "evaluations"})`;
  const elements = [
    createElement(
      "div.field-grid",
      general.nameField,
      general.optionCountField,
      baselineRow?.element,
      spec.simulator && createField(budgetLabel, budgetInput),
    ),
    createElement("h2", "Objectives"),
    objectives.elements,
    variables.length > 0 && [
      createElement("h2", "Variables"),
      createElement(
        "ul.item-list",
        variables.map(({ element }) => element),
      ),
    ],
    general.limitsField,
  ];
  return { elements, buildSpec };
}

function createObjectivesEditor(session, headers) {
  const editors = session.objectives.map((objective) =>
    createObjectiveEditor(session, objective, headers),
  );
  const list = createElement(
    "ul.item-list",
    editors.map(({ element }) => element),
  );
  const usedLabels = session.objectiveNames.map((name) => session.getLabel(name).toLowerCase());
  const suggestions = headers
    .filter((header) => !usedLabels.includes(session.getLabel(header).toLowerCase()))
    .map((value) => createElement("option", { value }));
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    addObjective();
  };
  const nameInput = createElement("input", { list: "objective-names", onkeydown });
  function addObjective() {
    const name = nameInput.value.trim();
    if (!name) return;
    editors.push(createObjectiveEditor(session, { name, goal: "minimize", isNew: true }, headers));
    list.append(editors.at(-1).element);
    nameInput.value = "";
  }
  function getObjectives() {
    if (nameInput.value.trim())
      throw createInputError(
        `Press Add for “${nameInput.value}” and pick its direction, or clear it.`,
      );
    return editors.map(({ getObjective }) => getObjective()).filter(({ goal }) => goal);
  }
  const controls = createElement(
    "div.controls",
    createField("Another objective", nameInput),
    createButton("Add", addObjective),
    createElement("datalist", { id: "objective-names" }, suggestions),
  );
  return { elements: [list, controls], getObjectives };
}

function createObjectiveEditor(session, { isNew, ...objective }, headers) {
  const { name, formula = "" } = objective;
  const goalSelector = createGoalSelector(objective);
  const formulaInput = createElement("input", {
    value: formula,
    "aria-label": `Formula of ${name}`,
  });
  const displayedFormula = formulaInput.value;
  const hasFormulaField = Boolean(formula) || (isNew && !headers.includes(name));
  const numberControls = Object.entries(OBJECTIVE_NUMBER_LABELS)
    .filter(([field]) => session.objectives.some((other) => field in other))
    .map(([field, label]) => ({ field, label, ...createNumberControl(objective[field]) }));
  function getObjective() {
    const numbers = numberControls.map(({ field, getValue }) => [field, getValue()]);
    const isEdited = formulaInput.value !== displayedFormula;
    return {
      ...objective,
      ...goalSelector.getGoal(),
      ...Object.fromEntries(numbers),
      formula: isEdited ? quoteColumnNames(formulaInput.value, headers) : formula,
    };
  }
  const fields = [
    hasFormulaField &&
      createField(formula ? "Formula" : "Formula, unless it is measured", formulaInput),
    ...numberControls.map(({ label, element }) => createField(label, element)),
  ].filter(Boolean);
  const element = createControlItem(
    session.getLabel(name),
    session.getUnit(name),
    goalSelector.element,
    fields.length > 0 && createElement("div.field-grid", fields),
  );
  return { element, getObjective };
}

function createVariableEditor(session, variable) {
  const { name, choices, activeIf } = variable;
  const bounds = choices.length
    ? []
    : [variable.low, variable.high].map((x) => createNumberControl(x));
  const baselineValue = session.spec.baseline[name];
  const baseline = choices.length
    ? createChoiceControl(choices, baselineValue, { isOptional: true })
    : createNumberControl(baselineValue);
  const createControlField = (label, { element }) => {
    element.ariaLabel = `${label} of ${name}`;
    return createField(label, element);
  };
  const fields = [
    bounds.map((control, index) => createControlField(["Lowest", "Highest"][index], control)),
    !session.kind.hasTable && createControlField("Baseline", baseline),
  ];
  const captions = [session.getUnit(name), choices.join(", "), activeIf && `only if ${activeIf}`];
  const caption = captions.filter(Boolean).join(" · ");
  return {
    name,
    element: createControlItem(
      session.getLabel(name),
      caption,
      createElement("div.controls", fields),
    ),
    getVariable: () => ({ ...variable, low: bounds[0]?.getValue(), high: bounds[1]?.getValue() }),
    getBaseline: baseline.getValue,
  };
}

/** Removes the stated preferences about objectives that the spec no longer has. */
function removeUnknownObjectives({ objectives, preferences }) {
  if (!preferences?.importanceOrder) return;
  const isKnown = (name) => objectives.some((objective) => objective.name === name);
  preferences.importanceOrder = preferences.importanceOrder.filter(isKnown);
  preferences.exchangeRates = preferences.exchangeRates.filter(
    ({ objective, referenceObjective }) => isKnown(objective) && isKnown(referenceObjective),
  );
}
