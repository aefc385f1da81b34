// One answer with the options of its query, and a button that retracts it.

import { retractAnswer } from "../api/mutations.js";
import { createActionButton, suspendPointerEvents } from "./actions.js";
import { announceStatus, createElement } from "./dom.js";
import { createTableFromColumns } from "./widgets.js";

/** Returns the card of an Answer message. `answerNumber` is 1-based. */
export function createAnswerCard(session, { query, verdict }, answerNumber, onRetracted) {
  const errorContainer = createElement("div");
  async function retractAndRefresh() {
    await retractAnswer(session, query.id);
    announceStatus(`Answer ${answerNumber} is retracted.`);
    await onRetracted();
    // Another answer's button has just moved under the pointer.
    suspendPointerEvents();
  }
  const optionCells = session
    .getDesignNames(query.options)
    .map((name, index) => [
      `Option ${index + 1} `,
      createElement("span.design-name", name),
      createVerdictBadge(verdict, index),
    ]);
  // A comparison that a program added may have only inputs.
  const outcomeNames = session.getOrderedNames(query.options.map(({ outcomes }) => outcomes));
  const inputNames = session.getDisplayableNames(query.options.map(({ inputs }) => inputs));
  const columns = (outcomeNames.length ? outcomeNames : inputNames).map((name) => [
    session.getTitle(name),
    session.formatDesignColumn(name, query.options),
  ]);
  const title = [
    `Answer ${answerNumber}`,
    verdict.same && ": about the same",
    verdict.skip && ": skipped",
  ];
  const attributes = { "aria-label": `Retract answer ${answerNumber}` };
  const retractButton =
    !session.isReadOnly &&
    createActionButton("Retract", retractAndRefresh, errorContainer, "tertiary", attributes);
  const tableLabel = `The options of answer ${answerNumber}`;
  return createElement(
    "section.card.answer-card",
    createElement("div.section-header", createElement("h2", title), retractButton),
    createTableFromColumns(tableLabel, [["Option", optionCells], ...columns]),
    query.options.some(({ predicted }) => predicted) &&
      createElement("small", "Values with ≈ were predicted, not measured."),
    errorContainer,
  );
}

function createVerdictBadge({ ranking, best }, optionIndex) {
  if (ranking)
    return createElement("span.badge.info", `place ${ranking.order.indexOf(optionIndex) + 1}`);
  return best === optionIndex ? createElement("span.badge.success", "✓ preferred") : null;
}
