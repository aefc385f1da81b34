// The settings view, for an owner: editing the spec, replacing the table, forking and deleting.

import {
  callRpc,
  createInputError,
  isOwner,
  listAllItems,
  toCanonicalJson,
} from "../api/client.js";
import { enqueueMutation, updateSpec } from "../api/mutations.js";
import { createActionButton, createActionForm, openDialog } from "../components/actions.js";
import { createElement } from "../components/dom.js";
import { createPagedList } from "../components/pagination.js";
import { createSetAsideRows } from "../components/set-aside-rows.js";
import { createSpecEditor } from "../components/spec-editor.js";
import { createTableUpload } from "../components/table-upload.js";
import {
  createButton,
  createCard,
  createDescription,
  createViewHeader,
} from "../components/widgets.js";
import { formatCount, formatTime } from "../formatting.js";
import { rewordMessage } from "../messages.js";
import { buildRouteUrl, buildSessionRoute, reloadRoute } from "../router.js";

const CONFLICT_MESSAGE =
  "These settings were changed elsewhere since this page opened. Reload it, and edit them again.";

/** The heading and SessionChange of the latest change, for the next render to show once. */
let latestResult;

export async function renderSettingsView(session, signal) {
  const canFork = await isOwner(signal);
  const history = await listAllItems("ListHistory", "entries", { sessionId: session.id }, signal);
  const resultCard = latestResult && createResultCard(latestResult);
  latestResult = undefined;
  return [
    createViewHeader("Settings", "A change keeps the answers and runs wherever they still apply."),
    resultCard,
    createSpecCard(session, canFork),
    session.kind.hasTable && createTableCard(session, signal),
    history.length > 0 && createHistoryCard(history),
    createDeletionCard(session),
  ];
}

function showResult(title, change) {
  latestResult = { title, change };
  reloadRoute();
}

function createResultCard({ title, change }) {
  const describeCounts = (verb, answerCount, runCount) => {
    const parts = [
      answerCount && formatCount(answerCount, "answer"),
      runCount && formatCount(runCount, "run"),
    ];
    return parts.some(Boolean) && `${verb} ${parts.filter(Boolean).join(" and ")}.`;
  };
  const sentences = [
    describeCounts("Kept", change.keptAnswerCount, change.keptRunCount),
    describeCounts("Left out", change.droppedAnswerCount, change.droppedRunCount),
    ...change.notes.map(rewordMessage),
  ];
  const items = sentences.filter(Boolean).map((text) => createElement("li", text));
  const content = [createElement("h2", title), createElement("ul.sentence-list", items)];
  return createElement("section.card.result-card", { role: "status" }, content);
}

function createSpecCard(session, canFork) {
  const { elements, buildSpec } = createSpecEditor(session);
  const errorContainer = createElement("div");
  const forkButton = createElement("button.secondary", "Save as a copy");
  async function saveSpec() {
    const { spec: latestSpec } = await callRpc("GetSession", { sessionId: session.id });
    if (toCanonicalJson(latestSpec) !== toCanonicalJson(session.spec))
      throw createInputError(CONFLICT_MESSAGE);
    const request = { sessionId: session.id, spec: buildSpec() };
    showResult("Saved", await enqueueMutation("UpdateSpec", request));
  }
  async function forkSession() {
    const spec = buildSpec();
    if (spec.name === session.spec.name)
      spec.name = `Copy of ${spec.name || session.id}`.slice(0, 200);
    const change = await enqueueMutation("ForkSession", { sessionId: session.id, spec });
    latestResult = { title: "This is the copy. The original is unchanged.", change };
    location.hash = buildRouteUrl({ ...buildSessionRoute(change.session.id), view: "settings" });
  }
  return createActionForm(
    "card.spec-form",
    (button) => (button === forkButton ? forkSession() : saveSpec()),
    errorContainer,
    elements,
    createElement("div.controls", createElement("button.primary", "Save"), canFork && forkButton),
    errorContainer,
  );
}

function createTableCard(session, signal) {
  const { rowCount, excludedCount } = session.message.table;
  const createRenderer =
    () =>
    (table, { keptRows }) => {
      const errorContainer = createElement("div");
      async function replaceTable() {
        const request = { sessionId: session.id, tableId: table.tableId };
        const change = await enqueueMutation("ReplaceTable", request);
        if (keptRows.length) await updateSpec(session, (spec) => spec.keepRows.push(...keptRows));
        showResult("The table is replaced", change);
      }
      return [
        createDescription(
          `${formatCount(table.rowCount, "row")} would replace the present ${rowCount}.`,
        ),
        createActionButton("Replace the table", replaceTable, errorContainer, "primary"),
        errorContainer,
      ];
    };
  const numericNames = session.objectives.filter(({ formula }) => !formula).map(({ name }) => name);
  const text =
    `It has ${formatCount(rowCount, "row")}, ${excludedCount.toLocaleString("en")} outside ` +
    "the limits. To replace it, drop in a longer or corrected one.";
  return createCard(
    "The table",
    createDescription(text),
    createSetAsideRows(session, (change) => showResult("The row is used", change)),
    createTableUpload(createRenderer, signal, numericNames),
  );
}

function createHistoryCard(entries) {
  const createItem = ({ time, description }) =>
    createElement(
      "li",
      createElement("span", description),
      createElement("small", formatTime(time)),
    );
  const list = createPagedList((page) => createElement("ul.item-list", page.map(createItem)));
  list.setItems(entries.toReversed());
  return createCard("History", list.element);
}

function createDeletionCard(session) {
  async function deleteSession() {
    await enqueueMutation("DeleteSession", { sessionId: session.id });
    location.hash = buildRouteUrl(buildSessionRoute());
  }
  function confirmDeletion() {
    const errorContainer = createElement("div");
    const answerCount = formatCount(session.message.answerCount, "answer");
    const text = `Its designs, its ${answerCount} and its links go with it. This cannot be undone.`;
    const button = createActionButton("Delete for good", deleteSession, errorContainer, "danger");
    const title = `Delete “${session.spec.name || session.id}”?`;
    openDialog(title, [createDescription(text), errorContainer], button, "Keep it");
  }
  return createCard("", createButton("Delete this decision", confirmDeletion, "danger"));
}
