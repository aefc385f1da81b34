// The list of a slow simulator's runs, and the dialog with one run's details and actions.

import { listAllItems } from "../api/client.js";
import { enqueueMutation } from "../api/mutations.js";
import { DEFAULT_DIGITS, formatCount, formatDuration, formatTime } from "../formatting.js";
import { rewordMessage } from "../messages.js";
import { createActionButton, openDialog } from "./actions.js";
import { createElement, setChildren } from "./dom.js";
import { createPagedList } from "./pagination.js";
import { createPanel } from "./panel.js";
import {
  createButton,
  createDescription,
  createField,
  createSelect,
  createTableFromColumns,
} from "./widgets.js";

const BADGE_CLASSES = {
  queued: "badge.neutral",
  running: "badge.info",
  abandoned: "badge",
  succeeded: "badge.success",
  failed: "badge.error",
  incomplete: "badge",
  withdrawn: "badge.neutral",
  excluded: "badge.neutral",
};

/** Returns a card that lists every run, newest first, and follows changes until `signal` aborts. */
export function createRunsCard(session, viewSignal) {
  const errorContainer = createElement("div");
  const retryContainer = createElement("div");
  const list = createPagedList((page) => renderRunTable(session, page, changeRuns));
  const stateChoices = [
    ["", "All runs"],
    ...Object.keys(BADGE_CLASSES).map((state) => [state, state]),
  ];
  const stateSelect = createSelect(stateChoices, "", () => showRuns());
  let runs = [];

  function showRuns(listOptions) {
    const isShown = (run) => [getRunState(session, run), ""].includes(stateSelect.value);
    list.setItems(runs.filter(isShown), listOptions);
  }
  async function changeRuns(method, runIds, fields) {
    await enqueueMutation(method, { sessionId: session.id, runIds, ...fields });
    await session.reloadMessage(viewSignal);
  }
  const panel = createPanel(viewSignal, async ({ signal }) => {
    const request = { sessionId: session.id };
    runs = (await listAllItems("ListEvaluations", "evaluations", request, signal)).reverse();
    showRuns({ keepsPage: true });
    const failedIds = runs.filter((run) => canRetry(session, run)).map(({ id }) => id);
    const label = `Retry ${formatCount(failedIds.length, "failed run")}`;
    const retryRuns = () => changeRuns("RetryRuns", failedIds);
    setChildren(
      retryContainer,
      session.isOwner &&
        failedIds.length > 0 &&
        createActionButton(label, retryRuns, errorContainer),
    );
    return list.element;
  });
  session.subscribe(["progress", "runs"], panel.update, viewSignal);
  const controls = createElement("div.controls", retryContainer, createField("State", stateSelect));
  const header = createElement("div.section-header", createElement("h2", "The runs"), controls);
  return createElement("section.card", header, errorContainer, panel.element);
}

/** Returns a key of `BADGE_CLASSES`. */
function getRunState({ message: { progress } }, { id, state, excluded, imported }) {
  if (excluded) return "excluded";
  if (state !== "STATE_OPEN") return state.replace("STATE_", "").toLowerCase();
  if (imported) return "incomplete";
  if (progress.runningRunIds.includes(id)) return "running";
  return progress.abandonedRunIds.includes(id) ? "abandoned" : "queued";
}

function canRetry(session, run) {
  return getRunState(session, run) === "failed" && !run.imported;
}

function formatRunTimes({ metadata: { startTime, duration } = {} }) {
  return [startTime && formatTime(startTime), duration && formatDuration(parseFloat(duration))];
}

function renderRunTable(session, runs, changeRuns) {
  if (!runs.length) return createDescription("There are no such runs yet.");
  const records = runs.map((run) =>
    Object.assign(Object.create(null), run.outputs, run.outcomes, run.inputs),
  );
  const isInput = (name) => runs.some(({ inputs }) => name in inputs);
  const valueColumns = session
    .getDisplayableNames(records)
    .toSorted((a, b) => isInput(a) - isInput(b))
    .map((name) => {
      const values = records.map((record) => record[name]);
      return [session.getTitle(name), session.formatColumn(name, values, DEFAULT_DIGITS)];
    });
  const idCells = runs.map((run) =>
    createButton(run.id, () => openRunDialog(session, run, changeRuns), "link-button", {
      "aria-label": `Details of ${run.id}`,
    }),
  );
  const stateCells = runs.map((run) => {
    const state = getRunState(session, run);
    const remark = run.exclusionReason || run.failure || run.notes.at(-1);
    return [
      createElement(`span.${BADGE_CLASSES[state]}`, state),
      remark && createElement("small.remark", remark.trim().split("\n").at(-1)),
    ];
  });
  const times = runs.map(formatRunTimes);
  return createTableFromColumns("The runs", [
    ["Run", idCells],
    ["State", stateCells],
    ["Started", times.map(([startTime]) => startTime)],
    ["Took", times.map(([, duration]) => duration)],
    ...valueColumns,
  ]);
}

function openRunDialog(session, run, changeRuns) {
  const state = getRunState(session, run);
  const [startTime, duration] = formatRunTimes(run);
  const { host, outputDirectory, attempt } = run.metadata ?? {};
  const facts = [
    ["Inputs", session.formatValues(run.inputs)],
    ["Outputs", session.formatValues(run.outputs)],
    ["Started", startTime],
    ["Took", duration],
    ["Attempt", attempt],
    ["Computer", host],
    ["Files", outputDirectory],
    ["Excluded because", run.exclusionReason],
    ...run.notes.map((note) => ["Note", rewordMessage(note)]),
  ]
    .filter(([, text]) => text)
    .map(([label, text]) => [createElement("dt", label), createElement("dd", text)]);
  const errorContainer = createElement("div");
  const reasonInput = createElement("input", { maxlength: 200 });
  const createRunAction = (label, method, getFields) =>
    createActionButton(
      label,
      async () => {
        await changeRuns(method, [run.id], getFields?.());
        dialog.close();
      },
      errorContainer,
    );
  const actions = [
    canRetry(session, run) && createRunAction("Retry (1 run)", "RetryRuns"),
    ["succeeded", "failed"].includes(state) && [
      createField("Reason to exclude (optional)", reasonInput),
      createRunAction("Exclude", "ExcludeRuns", () => ({ reason: reasonInput.value })),
    ],
    state === "excluded" && createRunAction("Include again", "IncludeRuns"),
    ["queued", "abandoned"].includes(state) && createRunAction("Withdraw", "CancelRuns"),
  ];
  const content = [
    createElement("dl.fact-list", facts),
    run.failure && createElement("pre", { tabindex: 0 }, run.failure),
    errorContainer,
  ];
  const dialog = openDialog(`${run.id}: ${state}`, content, session.isOwner && actions);
}
