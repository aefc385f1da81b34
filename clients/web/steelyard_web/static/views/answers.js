// The answers view: all active answers, newest first, each of which can be retracted.

import { listAllItems, pollRpc } from "../api/client.js";
import { createAnswerCard } from "../components/answer-card.js";
import { createElement } from "../components/dom.js";
import { createPanel } from "../components/panel.js";
import { createCard, createDescription, createViewHeader } from "../components/widgets.js";

export function renderAnswersView(session, viewSignal) {
  const panel = createPanel(viewSignal, async ({ signal }) => {
    const answers = await listAllItems("ListAnswers", "answers", session.baseRequest, signal);
    if (!answers.length) return createCard("", createDescription("There are no answers yet."));
    const cardsByQueryId = new Map(
      answers.map((answer, index) => [
        answer.query.id,
        createAnswerCard(session, answer, index + 1, panel.refresh),
      ]),
    );
    // The badges are optional, so rendering neither waits for them nor fails with them.
    addConflictBadges(session, cardsByQueryId, signal).catch(() => {});
    return [...cardsByQueryId.values()].reverse();
  });
  session.subscribe(["answers"], panel.update, viewSignal);
  if (session.isReadOnly)
    return [createViewHeader(`The answers of ${session.person}`), panel.element];
  const description = "Retract one that you no longer stand by, and it is asked again.";
  return [createViewHeader("Your answers", description), panel.element];
}

async function addConflictBadges(session, cardsByQueryId, signal) {
  const { explanation } = await pollRpc("Explain", session.baseRequest, { signal });
  for (const queryId of explanation.conflictingQueryIds) {
    const badge = createElement("span.badge", "conflicts with the rest");
    cardsByQueryId.get(queryId)?.querySelector("h2").append(badge);
  }
}
