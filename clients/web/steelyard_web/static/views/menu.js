// The menu view: the recommended designs for one person or for the group, and the downloads.

import { enqueueMutation } from "../api/mutations.js";
import { createActionButton } from "../components/actions.js";
import {
  buildNumberedTitles,
  createComparison,
  createComparisonRow,
} from "../components/comparison.js";
import { createElement, setChildren } from "../components/dom.js";
import { createDownloadCard } from "../components/download-card.js";
import { createMenuOptionFields } from "../components/menu-options.js";
import { createPanel } from "../components/panel.js";
import { createSetAsideRows } from "../components/set-aside-rows.js";
import { createStoppingAdvice } from "../components/stopping-advice.js";
import {
  createCard,
  createDescription,
  createLinkButton,
  createNote,
  createProgressBar,
  createRouteLink,
  createServiceNotes,
  createViewHeader,
} from "../components/widgets.js";
import { formatCount, formatPercent, formatPerson } from "../formatting.js";
import { reloadRoute } from "../router.js";

const CONFIRMATION_RUNS_PER_DESIGN = 8;
const RANKING_EXPLANATION =
  "Design 1 comes first because it does best on average over all that the answers leave open. " +
  "Another is more likely to be the very best, but would disappoint more if it is not.";

export function renderMenuView(session, viewSignal) {
  const confirmationStatus = createElement("div", { role: "status" });
  let displayedMenu;
  const panel = createPanel(viewSignal, async (pollOptions) => {
    const menu = await session.loadMenu(pollOptions);
    displayedMenu = menu;
    // A fast simulator's progress matters only until it has produced a design.
    if (!menu.designs.length) session.subscribe(["progress"], panel.update, pollOptions.signal);
    const haveOthersAnswered = Object.values(session.message.people).some((count) => count > 0);
    return [
      !menu.answerCount && haveOthersAnswered && createJointMenuHint(),
      renderMenu(session, menu),
      createConfirmationCard(session, menu.designs, confirmationStatus),
    ];
  });
  session.subscribe(["answers", "runs"], panel.update, viewSignal);
  const header = createViewHeader(
    "The menu",
    "The first is the best guess. The others cover what the answers leave open.",
    createMenuOptionFields(session, panel.refresh),
  );
  const menuAccess = { getDisplayedMenu: () => displayedMenu, refreshMenu: panel.refresh };
  return [header, panel.element, createDownloadCard(session, menuAccess, viewSignal)];
}

function renderMenu(session, menu) {
  const { designs, merits, disagreements, rankingReason } = menu;
  const notes = [createServiceNotes(menu.notes), createSetAsideRows(session, reloadRoute)];
  if (!designs.length) return notes;
  const canAnswer = !session.isReadOnly && session.spec.preferences?.mode !== "a_priori";
  const questionsLink = createLinkButton("Answer more", { view: "questions" });
  const [outcomeTable, ...details] = createComparison(session, designs, {
    ...menu,
    titles: buildNumberedTitles("Design", designs),
    gapLabel: "gives up",
    leadingRows: createMeritRows(merits),
  });
  const { constraints } = session.spec;
  const percentages = merits.map(({ chanceBest }) => Math.round(100 * chanceBest));
  const sentences = [
    rankingReason,
    percentages.some((percentage) => percentage > percentages[0]) && RANKING_EXPLANATION,
    constraints.length > 0 && `The limits are: ${constraints.join("; ")}.`,
  ];
  const paragraphs = sentences.filter(Boolean).map((text) => createElement("p.reason", text));
  return [
    createStoppingAdvice(menu, canAnswer && !menu.advice?.enough && questionsLink),
    notes,
    createElement("section.card.comparison-card", outcomeTable, paragraphs, details),
    disagreements.length > 0 &&
      createCard("Where people disagree", disagreements.map(renderDisagreement)),
  ];
}

/** Returns a row for the probability of being best, and a row for each person's satisfaction. */
function createMeritRows(merits) {
  const createRow = (title, getFraction) => {
    const cells = merits
      .map(getFraction)
      .map((fraction) => [
        createElement("span.value", formatPercent(fraction)),
        createProgressBar(Math.max(0, fraction)),
        fraction < -0.005 && createElement("small", "worse than a middling design"),
      ]);
    return createComparisonRow(title, cells);
  };
  const people = Object.keys(merits[0].satisfaction).sort();
  const satisfactionRows = people.map((person) => {
    const title = createElement("strong", `Suits ${formatPerson(person)}`);
    const caption = createElement("small", "0% is a middling design, 100% their best");
    return createRow([title, caption], (merit) => merit.satisfaction[person]);
  });
  const title = createElement("strong", "Chance of being the best");
  return [createRow(title, (merit) => merit.chanceBest), satisfactionRows];
}

function createJointMenuHint() {
  const link = createRouteLink("See the menu for everyone", { joint: "mean" });
  return createNote("Others have answered, but this menu uses none of their answers. ", link, ".");
}

function renderDisagreement({ text, importance }) {
  const items = Object.entries(importance)
    .sort()
    .map(([person, fraction]) =>
      createElement(
        "li",
        createElement("span", formatPerson(person)),
        createProgressBar(fraction),
        createElement("span", formatPercent(fraction)),
      ),
    );
  const list = createElement("ul.percentage-list", items);
  return createElement("div.disagreement", createElement("p", text), list);
}

/** Returns the owner's card that queues runs of the predicted designs, or null. */
function createConfirmationCard(session, designs, statusContainer) {
  const predictedDesigns = designs.filter(({ predicted }) => predicted);
  if (!session.isOwner || session.isReadOnly || !predictedDesigns.length) return null;
  async function confirmMenu() {
    await enqueueMutation("ConfirmMenu", {
      sessionId: session.id,
      designs: predictedDesigns.map(({ inputs }) => ({ inputs })),
      scenarioCount: CONFIRMATION_RUNS_PER_DESIGN,
    });
    const link = createRouteLink("Follow them", { view: "simulation" });
    setChildren(statusContainer, createNote("The runs are queued. ", link, "."));
  }
  const runCount = formatCount(CONFIRMATION_RUNS_PER_DESIGN * predictedDesigns.length, "run");
  const text =
    "Some of these values are predicted. Runs of these very designs would settle them. " +
    `That spends up to ${runCount}, on top of the budget.`;
  const button = createActionButton("Queue the runs", confirmMenu, statusContainer);
  return createCard("Confirm the menu", createDescription(text), button, statusContainer);
}
