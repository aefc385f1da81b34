// The rows of a table that are left out, each with its reason.

import { updateSpec } from "../api/mutations.js";
import { formatCount } from "../formatting.js";
import { rewordMessage } from "../messages.js";
import { createActionButton } from "./actions.js";
import { createElement } from "./dom.js";
import { createPagedList } from "./pagination.js";

/**
 * Returns a collapsed list of `rows`, or null if there are none. Each is `{row, reason, onKeep}`,
 * where `onKeep` is set if the row can be declared real. `totalCount` includes unlisted rows.
 */
export function createRowList(rows, totalCount = rows.length) {
  if (!totalCount) return null;
  const errorContainer = createElement("div");
  const createItem = ({ row, reason, onKeep }) => {
    const attributes = { "aria-label": `This row is real: row ${row}` };
    return createElement(
      "li",
      createElement("span", `Row ${row}: ${reason}.`),
      onKeep &&
        createActionButton("This row is real", onKeep, errorContainer, "tertiary", attributes),
    );
  };
  const list = createPagedList((page) => createElement("ul.item-list", page.map(createItem)));
  list.setItems(rows);
  const summary = createElement("summary", `${formatCount(totalCount, "row")} set aside`);
  return createElement("details.note", summary, list.element, errorContainer);
}

/** Returns the list for a session's table. `onChange` receives the SessionChange of a kept row. */
export function createSetAsideRows(session, onChange) {
  const { setAside = [], setAsideCount = 0 } = session.message.table ?? {};
  const keepRow = async (row) =>
    onChange(await updateSpec(session, (spec) => spec.keepRows.push(row)));
  const rows = setAside.map(({ row, reason }) => ({
    row,
    reason: rewordMessage(reason),
    // A row that lacks a value cannot be used, and its reason does not name this spec key.
    onKeep: session.isOwner && reason.includes("keep_rows") && (() => keepRow(row)),
  }));
  return createRowList(rows, setAsideCount);
}
