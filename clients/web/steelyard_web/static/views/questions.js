// The questions view: the open query, keyboard shortcuts for answering it, and stopping advice.

import { listAllItems, pollRpc, sleep } from "../api/client.js";
import { retractAnswer, submitAnswer } from "../api/mutations.js";
import { suspendPointerEvents } from "../components/actions.js";
import {
  buildNumberedTitles,
  createComparison,
  createComparisonRow,
} from "../components/comparison.js";
import {
  announceStatus,
  createElement,
  createVisuallyHidden,
  setChildren,
} from "../components/dom.js";
import { createPanel, runWithErrorDisplay } from "../components/panel.js";
import { createSimulatorStatus } from "../components/simulator-status.js";
import { createStoppingAdvice } from "../components/stopping-advice.js";
import {
  createButton,
  createCard,
  createCheckboxField,
  createDescription,
  createLinkButton,
  createViewHeader,
} from "../components/widgets.js";

const MIN_ANSWERS_FOR_ADVICE = 3;
const ADVICE_DELAY_MS = 500;
// A tap sooner than this after a query appears was meant for the previous query.
const REACTION_TIME_MS = 250;
const RANK_LABELS = ["Best", "Second", "Third"];

export function renderQuestionsView(session, viewSignal) {
  const errorContainer = createElement("div");
  const adviceContainer = createElement("div");
  const advice = { answerCount: 0, controller: undefined };
  // An undo names its answer, so that it retracts no other if it is delivered late.
  let answeredIds = [];
  const panel = createPanel(viewSignal, async ({ signal, onPending }) => {
    const { query, finished, answerCount } = await pollRpc("NextQuery", session.baseRequest, {
      signal,
      onPending: session.kind.hasSimulator
        ? showSimulatorStatus(session, onPending, signal)
        : onPending,
    });
    if (answeredIds.length !== answerCount) {
      const answers = await listAllItems("ListAnswers", "answers", session.baseRequest, signal);
      answeredIds = answers.map((answer) => answer.query.id);
    }
    const onUndo =
      answerCount > 0 && (() => refreshAfterMutation(retractAnswer(session, answeredIds.pop())));
    advice.answerCount = answerCount;
    if (!query) {
      session.subscribe(["runs"], panel.update, signal);
      const controls = [createUndoButton(onUndo), createMenuLink("primary")];
      return createViewHeader("Nothing is left to ask", finished, controls);
    }
    refreshAdvice();
    function onAnswer(verdict) {
      answeredIds.push(query.id);
      refreshAfterMutation(submitAnswer(session, query.id, verdict));
    }
    return renderQuery(session, query, answerCount + 1, { onAnswer, onUndo, adviceContainer });
  });
  function refreshAdvice() {
    advice.controller?.abort();
    advice.controller = new AbortController();
    const signal = AbortSignal.any([viewSignal, advice.controller.signal]);
    updateAdvice(session, adviceContainer, advice.answerCount, signal).catch(() => {
      if (!signal.aborted) setChildren(adviceContainer);
    });
  }
  async function refreshAfterMutation(response) {
    panel.element.inert = true;
    advice.controller?.abort();
    await runWithErrorDisplay(errorContainer, () => response);
    await panel.refresh();
    suspendPointerEvents(panel.element, REACTION_TIME_MS);
  }
  session.subscribe(["runs"], refreshAdvice, viewSignal);
  panel.element.addEventListener("rendered", () => panel.element.querySelector("h1")?.focus());
  addEventListener("keydown", (event) => handleShortcut(panel.element, event), {
    signal: viewSignal,
  });
  return [errorContainer, panel.element];
}

/** Returns an `onPending` callback that also says what the simulator is doing, and what to do. */
function showSimulatorStatus(session, onPending, signal) {
  const message = createDescription("Questions start once there are designs to compare.");
  const card = createCard(
    "The next question is being prepared",
    message,
    createSimulatorStatus(session, signal),
    createLinkButton("See the simulation", { view: "simulation" }),
  );
  const { finished, imported } = session.message.progress;
  if (!finished && !imported) onPending(card);
  return (text) => {
    message.textContent = text;
    onPending(card);
  };
}

function renderQuery(session, query, questionNumber, { onAnswer, onUndo, adviceContainer }) {
  const { buttons, rankingToggle, undoButton } = createChoiceControls(
    query.options.length,
    onAnswer,
    onUndo,
  );
  const [outcomeTable, ...details] = createComparison(session, query.options, {
    ...query,
    titles: buildNumberedTitles("Option", query.options),
    trailingRows: createComparisonRow(createVisuallyHidden("Your choice"), buttons, "choice-row"),
  });
  const secondaryActions = createElement(
    "div.secondary-actions",
    createShortcutButton("=", "About the same", () => onAnswer({ same: true })),
    createShortcutButton("s", "Skip", () => onAnswer({ skip: true })),
  );
  const numberLabel = createElement("span.question-number", `Question ${questionNumber} `);
  return [
    createViewHeader([numberLabel, "Which do you prefer?"], "", rankingToggle, undoButton),
    createElement(
      "section.card.comparison-card",
      outcomeTable,
      secondaryActions,
      adviceContainer,
      details,
    ),
  ];
}

/** Returns a button per option, the undo button and, for over two options, the ranking checkbox. */
function createChoiceControls(optionCount, onAnswer, onUndo) {
  const optionIndices = [...Array(optionCount).keys()];
  const rankedIndices = [];
  const checked = sessionStorage.getItem("ranks") === "true";
  const checkbox = createElement("input", { type: "checkbox", checked, onchange: resetRanking });
  const canRank = optionCount > 2;
  const isRanking = () => canRank && checkbox.checked;
  const buttons = optionIndices.map((index) =>
    createShortcutButton(
      String(index + 1),
      createElement("span"),
      () => selectOption(index),
      "primary",
    ),
  );
  const undoButton = createUndoButton(() => {
    if (!rankedIndices.length) return onUndo();
    rankedIndices.pop();
    return updateLabels();
  });

  function selectOption(index) {
    if (!isRanking()) return onAnswer({ best: index });
    // Selecting a ranked option again removes it and all options ranked below it.
    if (rankedIndices.includes(index)) rankedIndices.splice(rankedIndices.indexOf(index));
    else rankedIndices.push(index);
    const unranked = optionIndices.filter((other) => !rankedIndices.includes(other));
    if (unranked.length === 1)
      return onAnswer({ ranking: { order: [...rankedIndices, ...unranked] } });
    announceStatus(`Now choose place ${rankedIndices.length + 1}.`);
    return updateLabels();
  }
  function resetRanking() {
    sessionStorage.setItem("ranks", checkbox.checked);
    rankedIndices.length = 0;
    updateLabels();
  }
  function updateLabels() {
    undoButton.disabled = !onUndo && !rankedIndices.length;
    const unrankedLabel = isRanking() ? RANK_LABELS[rankedIndices.length] : "Prefer";
    buttons.forEach((button, index) => {
      const rank = rankedIndices.indexOf(index) + 1;
      const label = rank > 0 ? `✓ Place ${rank}` : unrankedLabel;
      setChildren(button.firstChild, label, createVisuallyHidden(` option ${index + 1}`));
      button.classList.toggle("ranked", rank > 0);
    });
  }

  updateLabels();
  const rankingToggle = createCheckboxField("Rank them all", checkbox);
  return { buttons, undoButton, rankingToggle: canRank ? rankingToggle : null };
}

async function updateAdvice(session, container, answerCount, signal) {
  if (answerCount < MIN_ANSWERS_FOR_ADVICE) return setChildren(container);
  // Debounce, so that the next query of a fast user is not queued behind a menu job.
  await sleep(ADVICE_DELAY_MS, signal);
  const menu = await session.loadMenu({ signal });
  const isConfident = menu.advice?.enough;
  if (isConfident && !container.querySelector(".confident")) announceStatus(menu.advice.text);
  const menuLink = createMenuLink(isConfident ? "primary" : "secondary");
  return setChildren(container, createStoppingAdvice(menu, menuLink));
}

function createUndoButton(onUndo) {
  const button = createShortcutButton("u", "Undo", onUndo, "tertiary");
  button.disabled = !onUndo;
  return button;
}

function createMenuLink(variant) {
  return createLinkButton("See the menu", { view: "menu" }, variant);
}

function createShortcutButton(key, content, onActivate, variant = "secondary") {
  const keyHint = createElement("kbd", { "aria-hidden": "true" }, key.toUpperCase());
  const onClick = ({ detail: clickCount, currentTarget: button }) => {
    if (clickCount > 1) return;
    onActivate();
    // An answer makes the panel inert. During a ranking, the other buttons remain usable.
    if (clickCount > 0) suspendPointerEvents(button.closest("[inert]") ?? button);
  };
  return createButton([content, keyHint], onClick, variant, { "aria-keyshortcuts": key });
}

function handleShortcut(container, event) {
  if (container.inert || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const buttons = [...container.querySelectorAll("[aria-keyshortcuts]")];
  const key = event.key.toLowerCase();
  buttons.find((button) => button.getAttribute("aria-keyshortcuts") === key)?.click();
}
