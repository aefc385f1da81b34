// The start view: table upload for an owner, and the list of existing sessions.

import { isOwner, listAllItems, sortNewestFirst } from "../api/client.js";
import { createElement } from "../components/dom.js";
import { createObjectivesFormRenderer } from "../components/objectives-form.js";
import { createTableUpload } from "../components/table-upload.js";
import {
  createCard,
  createDescription,
  createRouteLink,
  createViewHeader,
} from "../components/widgets.js";
import { formatCount } from "../formatting.js";
import { buildSessionRoute, replaceRoute } from "../router.js";

export async function renderStartView(signal) {
  const sessions = await listAllItems("ListSessions", "sessions", {}, signal);
  const hasOwnerRole = await isOwner(signal);
  if (hasOwnerRole) replaceRoute({ person: "" });
  const sessionList = sessions.length
    ? createElement("ul.item-list", sortNewestFirst(sessions).map(createSessionItem))
    : createDescription("This link opens no decision.");
  if (!hasOwnerRole) return [createViewHeader("Your decisions"), createCard("", sessionList)];
  const description =
    "Drop in a table with one design in each row, say what counts, and answer a few questions.";
  return [
    createViewHeader("Choose a design", description),
    createTableUpload(createObjectivesFormRenderer, signal),
    sessions.length > 0 && createCard("Or go on with a decision", sessionList),
  ];
}

function createSessionItem({ id, spec, createTime, answerCount }) {
  const date = new Date(createTime).toLocaleDateString("en", { dateStyle: "medium" });
  return createElement(
    "li",
    createRouteLink(spec.name || id, buildSessionRoute(id)),
    createElement("small", `${formatCount(answerCount, "answer")} · ${date}`),
  );
}
