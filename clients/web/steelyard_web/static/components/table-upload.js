// Choosing a table file, and uploading it with the options for reading it.

import { uploadTable } from "../api/client.js";
import { createElement, setChildren } from "./dom.js";
import { createErrorMessage, createPanel } from "./panel.js";
import { createRowList } from "./set-aside-rows.js";
import { createButton, createCard, createField, createSelect } from "./widgets.js";

const AUTOMATIC_CHOICE = ["", "Work it out"];
const DECIMAL_MARK_CHOICES = [AUTOMATIC_CHOICE, [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]];
const ENCODING_CHOICES = [
  AUTOMATIC_CHOICE,
  ["utf_8", "Unicode (UTF-8)"],
  ["utf_16", "Unicode (UTF-16)"],
  ["cp1252", "Western European (Windows)"],
  ["mac_roman", "Western European (Mac)"],
  ["cp1250", "Central European"],
  ["cp1257", "Baltic"],
  ["cp1251", "Cyrillic"],
  ["cp1253", "Greek"],
  ["cp1254", "Turkish"],
  ["cp1255", "Hebrew"],
  ["cp1256", "Arabic"],
  ["cp874", "Thai"],
  ["cp932", "Japanese"],
  ["cp949", "Korean"],
  ["gb18030", "Chinese, simplified"],
  ["cp950", "Chinese, traditional"],
];

/**
 * Returns a drop zone, and below it a card for the latest file.
 *
 * `createRenderer(file)` returns the function that renders each upload of that file. It receives
 * the upload's summary and `{keptRows, readAsNumbers}`. `numericNames` are columns to parse as
 * numbers from the start.
 */
export function createTableUpload(createRenderer, signal, numericNames = []) {
  const cardContainer = createElement("div");
  let controller;
  function handleFile(file) {
    if (!file) return;
    controller?.abort();
    controller = new AbortController();
    const fileSignal = AbortSignal.any([signal, controller.signal]);
    setChildren(
      cardContainer,
      createUploadCard(file, createRenderer(file), numericNames, fileSignal),
    );
  }
  return [createDropZone(handleFile, signal), cardContainer];
}

function createDropZone(onFile, signal) {
  const onchange = ({ target }) => {
    onFile(target.files[0]);
    target.value = "";
  };
  const accept = ".csv,.tsv,.txt,.xlsx";
  const dropZone = createElement(
    "label.drop-zone",
    createElement("input.visually-hidden", { type: "file", accept, onchange }),
    createElement("strong", "Drop a table here, or browse"),
    createElement("small", "CSV, TSV or xlsx"),
  );
  function handleDragEvent(event) {
    event.preventDefault();
    dropZone.classList.toggle("drag-over", event.type === "dragover");
    if (event.type === "drop") onFile(event.dataTransfer.files[0]);
  }
  // Listen on the window: the browser would navigate to a file dropped outside the zone.
  for (const type of ["dragover", "dragleave", "drop"])
    addEventListener(type, handleDragEvent, { signal });
  return dropZone;
}

function createUploadCard(file, renderTable, requiredNumericNames, fileSignal) {
  const readOptions = { sheet: "", decimal: "", encoding: "" };
  const numericNames = new Set();
  const keptRows = new Set();
  const optionsContainer = createElement("div.controls");
  const summary = createElement("summary", "How the file is read");
  const details = createElement("details", summary, optionsContainer);

  function showReadOptions(sheetNames = []) {
    if (optionsContainer.hasChildNodes()) return;
    const createOptionField = (label, name, choices) =>
      createField(
        label,
        createSelect(choices, "", (value) => setReadOption(name, value)),
      );
    const sheetChoices = [AUTOMATIC_CHOICE, ...sheetNames.map((name) => [name, name])];
    setChildren(
      optionsContainer,
      sheetNames.length > 1 && createOptionField("Sheet", "sheet", sheetChoices),
      createOptionField("Decimal mark", "decimal", DECIMAL_MARK_CHOICES),
      !sheetNames.length && createOptionField("Encoding", "encoding", ENCODING_CHOICES),
    );
    details.open = sheetNames.length > 1;
  }
  function setReadOption(name, value) {
    readOptions[name] = value;
    if (name === "sheet") [numericNames, keptRows].forEach((set) => set.clear());
    panel.refresh();
  }
  const addAndRefresh = (set) => (item) => {
    set.add(item);
    return panel.refresh();
  };
  function clearNumericNames() {
    numericNames.clear();
    panel.refresh();
  }
  const panel = createPanel(fileSignal, async ({ signal, onPending }) => {
    onPending("Reading the table…");
    const query = new URLSearchParams(readOptions);
    for (const name of [...requiredNumericNames, ...numericNames]) query.append("numeric", name);
    for (const row of keptRows) query.append("keep_row", row);
    try {
      const table = await uploadTable(file, query, signal);
      showReadOptions(table.sheetNames);
      const skippedRows = table.skippedRows.map((row) => ({
        row,
        reason: "it looks like a total, a note or a header",
        onKeep: () => addAndRefresh(keptRows)(row),
      }));
      const actions = { keptRows: [...keptRows], readAsNumbers: addAndRefresh(numericNames) };
      return [createRowList(skippedRows), renderTable(table, actions)];
    } catch (error) {
      if (error.code !== "INVALID_ARGUMENT") throw error;
      showReadOptions(error.sheetNames);
      details.open = true;
      const resetButton = createButton("Leave it as text", clearNumericNames);
      return [createErrorMessage(error), numericNames.size > 0 && resetButton];
    }
  });
  return createCard(file.name, panel.element, details);
}
