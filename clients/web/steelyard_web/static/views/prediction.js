// The prediction view: the outcomes of a design that the user sets, and sensitivity indices.

import { pollRpc, sleep } from "../api/client.js";
import { getPredictionCost, getSensitivityCost } from "../api/costs.js";
import { enqueueMutation } from "../api/mutations.js";
import { loadViewState, saveViewState } from "../api/storage.js";
import { createActionButton } from "../components/actions.js";
import { createComparison } from "../components/comparison.js";
import { createCostNotice } from "../components/cost-notice.js";
import { createElement, setChildren } from "../components/dom.js";
import { createPanel } from "../components/panel.js";
import { createVariableControl } from "../components/variable-controls.js";
import {
  createCard,
  createDescription,
  createEstimateList,
  createNote,
  createRouteLink,
  createViewHeader,
} from "../components/widgets.js";

const DEBOUNCE_MS = 200;

export function renderPredictionView(session, viewSignal) {
  const panel = createPanel(viewSignal, async (pollOptions) =>
    renderDesignEditor(session, await session.loadMenu(pollOptions), pollOptions.signal),
  );
  const description = "Set a design of your own, and see it beside the recommended one.";
  return [
    createViewHeader("What if", description),
    panel.element,
    createSensitivityCard(session, viewSignal),
  ];
}

function renderDesignEditor(session, initialMenu, editorSignal) {
  const { spec, kind } = session;
  const [recommended] = initialMenu.designs;
  const initialInputs = loadViewState(session, "inputs", recommended?.inputs);
  const controls = spec.variables.map((variable) =>
    createVariableControl(session, variable, initialInputs[variable.name], handleChange),
  );
  const getInputs = () =>
    Object.fromEntries(controls.map(({ name, getValue }) => [name, getValue()]));
  const form = createElement(
    "div.variable-controls",
    controls.map(({ element }) => element),
  );
  const isValid = () => !form.querySelector(":invalid");
  let isCostAccepted = false;
  function handleChange() {
    if (isValid()) saveViewState(session, "inputs", getInputs());
    isCostAccepted = false;
    panel.refresh();
  }
  function acceptCost() {
    isCostAccepted = true;
    panel.refresh();
  }
  const panel = createPanel(editorSignal, async (pollOptions) => {
    if (!isValid()) return createNote(form.querySelector(":invalid").validationMessage);
    if (kind.spendsOnAnalyses && !isCostAccepted) {
      const isNoisy = !recommended || Object.keys(recommended.intervals).length > 0;
      return createCostNotice(session, getPredictionCost(spec, isNoisy), "Evaluate it", acceptCost);
    }
    await sleep(DEBOUNCE_MS, pollOptions.signal);
    const request = { sessionId: session.id, designs: [{ inputs: getInputs() }] };
    const [design] = (await pollRpc("PredictOutcomes", request, pollOptions)).designs;
    for (const { name, setActive } of controls) setActive(name in design.inputs);
    if (!Object.keys(design.outcomes).length) return createNote(design.details.failure);
    const { designs, possible } = await session.loadMenu(pollOptions);
    const titles = designs.length ? ["Design 1", "Yours"] : ["Yours"];
    const options = { titles, possible, comparesWithFirst: true };
    return createComparison(session, [...designs.slice(0, 1), design], options);
  });
  session.subscribe(["runs"], panel.update, editorSignal);
  const canRun = session.isOwner && kind.hasIndividualRuns;
  return createElement(
    "div.explorer.design-editor",
    createCard(
      "Your design",
      form,
      canRun && createRunControls(session, () => isValid() && getInputs()),
    ),
    createElement("section.card.comparison-card", panel.element),
  );
}

/** `getValidInputs()` returns the design's inputs, or false while a control is invalid. */
function createRunControls(session, getValidInputs) {
  const statusContainer = createElement("div", { role: "status" });
  async function enqueueRun() {
    const inputs = getValidInputs();
    if (!inputs) return;
    await enqueueMutation("EnqueueRuns", { sessionId: session.id, designs: [{ inputs }] });
    const link = createRouteLink("Follow it", { view: "simulation" });
    setChildren(statusContainer, createNote("The run is queued. ", link, "."));
  }
  return [
    createActionButton("Run this one", enqueueRun, statusContainer),
    createElement("small", "This spends 1 run, and raises the budget if none is left."),
    statusContainer,
  ];
}

function createSensitivityCard(session, viewSignal) {
  let isCostAccepted = !session.kind.spendsOnAnalyses;
  function acceptCost() {
    isCostAccepted = true;
    panel.refresh();
  }
  const panel = createPanel(viewSignal, async (pollOptions) => {
    if (!isCostAccepted)
      return createCostNotice(session, getSensitivityCost(session.spec), "Work it out", acceptCost);
    const request = { sessionId: session.id };
    const { indices } = await pollRpc("ComputeSensitivityIndices", request, pollOptions);
    const charts = session.getOrderedNames([indices]).map((objectiveName) => {
      const effects = Object.entries(indices[objectiveName].totalEffects);
      const items = effects.map(([name, estimate]) => ({
        label: session.getLabel(name),
        estimate,
      }));
      const heading = createElement("h3", session.getLabel(objectiveName));
      return createElement("div.sensitivity-chart", heading, createEstimateList(items));
    });
    return createElement("div.tile-grid", charts);
  });
  session.subscribe(["runs"], panel.update, viewSignal);
  const text =
    "The share of each objective's variation that an input causes, alone or with others, so the " +
    "shares can add up to over 100%. Nine times in ten, the true share is within the range.";
  return createCard("What moves each objective", createDescription(text), panel.element);
}
