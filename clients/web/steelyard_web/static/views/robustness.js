// The robustness view: designs ranked by a robustness measure, and conditional Pareto fronts.

import { AnalysisOperation } from "../api/analysis.js";
import { toCanonicalJson } from "../api/client.js";
import { getAnalysisCost } from "../api/costs.js";
import { loadViewState, saveViewState } from "../api/storage.js";
import { createActionButton } from "../components/actions.js";
import { createConditionsCard, getDefaultConditions } from "../components/conditions.js";
import { createCostNotice } from "../components/cost-notice.js";
import { createElement, setChildren } from "../components/dom.js";
import { createPanel, runWithErrorDisplay } from "../components/panel.js";
import { PickedDesigns } from "../components/picked-designs.js";
import {
  createConditionSummaryCard,
  createCoverageCard,
  createFrontsCard,
} from "../components/robustness-charts.js";
import { createRankingCard, ORDERINGS } from "../components/robustness-table.js";
import {
  createButton,
  createCard,
  createDescription,
  createField,
  createProgressBar,
  createSelect,
  createServiceNotes,
  createViewHeader,
} from "../components/widgets.js";
import { rewordMessage } from "../messages.js";

// The service keeps a fast simulator's outputs for a day.
const OUTPUT_REUSE_MS = 23 * 3600 * 1000;

export function renderRobustnessView(session, viewSignal) {
  const specJson = toCanonicalJson(session.spec);
  const defaults = { specJson, orderBy: "coverage", conditions: getDefaultConditions(session) };
  const storedState = loadViewState(session, "robustness", defaults);
  const state = storedState.specJson === specJson ? storedState : defaults;
  const errorContainer = createElement("div");
  // Requested conditions are used once, so that a retry after an error reverts to the valid ones.
  let requestedConditions;
  let rankingCard;
  const picks = new PickedDesigns(session, viewSignal, () => rankingCard?.updateRows());

  /** New answers find new designs, which an analysis has to evaluate. */
  function isCostAccepted() {
    const { answerCount, time } = state.acceptance ?? {};
    return answerCount === session.message.answerCount && Date.now() - time < OUTPUT_REUSE_MS;
  }
  function acceptCost() {
    state.acceptance = { answerCount: session.message.answerCount, time: Date.now() };
    panel.refresh();
  }
  const panel = createPanel(viewSignal, async ({ signal, onPending }) => {
    const conditions = requestedConditions ?? state.conditions;
    if (session.kind.spendsOnAnalyses && !isCostAccepted()) {
      const cost = getAnalysisCost(session.spec, conditions.length);
      return createCard("", createCostNotice(session, cost, "Run the analysis", acceptCost));
    }
    requestedConditions = undefined;
    const options = { orderBy: state.orderBy, person: session.person, conditions };
    const operation = new AnalysisOperation(session, options, signal);
    const analysis = await operation.loadAnalysis(createProgressHandler(operation, onPending));
    if (!analysis) {
      const restartButton = createButton("Start it again", panel.refresh);
      return createCard("", createDescription("The analysis is stopped."), restartButton);
    }
    saveViewState(session, "robustness", Object.assign(state, { conditions }));
    const pickDesign = (design) =>
      runWithErrorDisplay(errorContainer, async () =>
        picks.addAndShowDesign(await operation.findMeanDesign(design)),
      );
    rankingCard = createRankingCard(session, analysis, ORDERINGS[options.orderBy], picks);
    return [
      createServiceNotes(analysis.notes),
      rankingCard.element,
      createConditionSummaryCard(session, analysis.fronts),
      createElement(
        "div.two-column-grid",
        await createCoverageCard(session, analysis, pickDesign, signal),
        await createFrontsCard(session, analysis.fronts, pickDesign, signal),
      ),
    ];
  });
  session.subscribe(["runs"], panel.update, viewSignal);

  const choices = Object.entries(ORDERINGS).map(([value, { label }]) => [value, label]);
  const orderSelect = createSelect(choices, state.orderBy, (orderBy) => {
    state.orderBy = orderBy;
    panel.refresh();
  });
  function requestConditions(conditions) {
    requestedConditions = conditions;
    panel.refresh();
  }
  const description = "How the designs fare when the conditions that nobody chooses change.";
  return [
    createViewHeader("What stays good", description, createField("Order by", orderSelect)),
    panel.element,
    createConditionsCard(session, () => state.conditions, requestConditions),
    errorContainer,
    picks.element,
  ];
}

/** Returns a callback that shows a pending Operation, with a button that cancels it. */
function createProgressHandler(operation, onPending) {
  const status = createElement("div", { role: "status" });
  const errorContainer = createElement("div");
  const button = createActionButton(
    "Stop the analysis",
    () => operation.cancelAnalysis(),
    errorContainer,
  );
  const card = createCard("", status, button, errorContainer);
  return ({ pending, completedFraction = 0 }) => {
    setChildren(
      status,
      createDescription(rewordMessage(pending)),
      createProgressBar(completedFraction),
    );
    onPending(card);
  };
}
