// The simulation view: the simulator's status, progress, the runs and the surrogate's accuracy.

import { createElement, setChildren } from "../components/dom.js";
import { createRunsCard } from "../components/run-list.js";
import { createSimulatorStatus } from "../components/simulator-status.js";
import {
  createCard,
  createDataTable,
  createDescription,
  createProgressBar,
  createViewHeader,
} from "../components/widgets.js";
import { formatCount, formatNumber, formatPercent } from "../formatting.js";

// The report calls the same fits poor.
const MIN_GOOD_R_SQUARED = 0.8;
const CONVERGENCE_WINDOW = 10;

export function renderSimulationView(session, signal) {
  const progressContainer = createElement("div");
  const accuracyContainer = createElement("div");
  function updateContent() {
    const { progress, study } = session.message;
    setChildren(progressContainer, renderProgress(session, progress));
    setChildren(accuracyContainer, study && createAccuracyCard(session, study));
  }
  updateContent();
  session.subscribe(["progress", "runs"], updateContent, signal);
  const failureContainer = !session.kind.hasIndividualRuns && createLatestFailure(session, signal);
  return [
    createViewHeader("The simulation", "Questions and menus draw on the runs as they arrive."),
    createCard(
      "Progress",
      progressContainer,
      createSimulatorStatus(session, signal),
      failureContainer,
    ),
    session.kind.hasIndividualRuns && createRunsCard(session, signal),
    accuracyContainer,
  ];
}

function renderProgress({ kind }, progress) {
  const { finished, failed, imported, excluded, budget, runningRunIds, queuedRunIds } = progress;
  const stats = [
    ["Finished", formatNumber(finished) + (budget ? ` of ${formatNumber(budget)}` : "")],
    ["Failed", failed],
    kind.hasIndividualRuns && ["Running", runningRunIds.length],
    kind.hasIndividualRuns && ["Queued", queuedRunIds.length],
    imported > 0 && ["Imported", imported],
    excluded > 0 && ["Excluded", excluded],
  ]
    .filter(Boolean)
    .map(([label, value]) =>
      createElement("div", createElement("dt", label), createElement("dd", formatNumber(value))),
    );
  return [
    createElement("dl.stat-list", stats),
    budget > 0 && createProgressBar(Math.min(1, finished / budget)),
  ];
}

function createLatestFailure(session, signal) {
  const text = createElement("pre", { tabindex: 0 });
  const details = createElement("details", createElement("summary", "The latest failure"), text);
  function updateText() {
    text.textContent = session.message.progress.lastFailure;
    details.hidden = !text.textContent;
  }
  updateText();
  session.subscribe(["progress"], updateText, signal);
  return details;
}

function createAccuracyCard(session, { runCount, accuracy, convergence }) {
  const rows = session.getOrderedNames([accuracy]).map((name) => {
    const { rmse, rSquared } = accuracy[name];
    const badge = rSquared < MIN_GOOD_R_SQUARED && createElement("span.badge", "poor");
    const share = rSquared < 0 ? "none" : formatPercent(rSquared);
    return [session.getTitle(name), formatNumber(rmse, 3), [share, badge]];
  });
  if (!rows.length) return null;
  const sentences = [
    `Each of ${formatCount(runCount, "run")} is predicted from the others, as a test.`,
    describeConvergence(convergence),
  ];
  const table = createDataTable(
    "Accuracy",
    ["Output", "Typical error", "Variation predicted"],
    rows,
  );
  return createCard("How well the runs predict", createDescription(sentences.join(" ")), table);
}

/** Says whether the latest runs improved on the best designs found before them. */
function describeConvergence(values) {
  const [earlier, latest] = [values.at(-1 - CONVERGENCE_WINDOW), values.at(-1)].map(Number);
  if (!Number.isFinite(earlier)) return "";
  const result = latest === earlier ? "found no better design" : "still found better designs";
  return `The last ${CONVERGENCE_WINDOW} runs ${result}.`;
}
