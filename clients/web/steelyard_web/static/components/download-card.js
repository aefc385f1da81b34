// The buttons that download the report and the CSV files.

import { downloadFile, toCanonicalJson } from "../api/client.js";
import { getMenuOptions } from "../router.js";
import { createActionButton } from "./actions.js";
import { createElement, setChildren } from "./dom.js";
import { createCard, createDescription, createNote } from "./widgets.js";

const DOWNLOADS = [
  { fileName: "report.html", label: "Report", hasMenu: true },
  { fileName: "menu.csv", label: "Menu as CSV", hasMenu: true },
  { fileName: "designs.csv", label: "Designs as CSV" },
  { fileName: "answers.csv", label: "Answers as CSV" },
  { fileName: "runs.csv", label: "Runs as CSV", needsRuns: true },
];
const MAX_DOWNLOAD_ATTEMPTS = 3;
const OBJECT_URL_LIFETIME_MS = 60_000;
const CHANGED_MESSAGE =
  "New answers or runs had changed the menu. The page and the file have the new one.";
const UNSTABLE_MESSAGE = "The menu keeps changing, so the file's may differ from this page's.";

/**
 * Returns the card. `getDisplayedMenu()` returns the menu on the page, and `refreshMenu()` replaces
 * it, so that a file never recommends another design than the page does without saying so.
 */
export function createDownloadCard(session, { getDisplayedMenu, refreshMenu }, signal) {
  const statusContainer = createElement("div", { role: "status" });
  const getMenuKey = (menu) => toCanonicalJson(menu?.designs.map((x) => session.getDesignKey(x)));
  const fetchFile = (fileName) =>
    downloadFile(session.id, fileName, { person: session.person, ...getMenuOptions() }, signal);
  async function fetchFileOfDisplayedMenu(fileName) {
    for (let attempt = 1; ; attempt += 1) {
      const displayedKey = getMenuKey(getDisplayedMenu());
      const blob = await fetchFile(fileName);
      if (getMenuKey(await session.loadMenu({ signal })) === displayedKey) return blob;
      await refreshMenu();
      const isLastAttempt = attempt === MAX_DOWNLOAD_ATTEMPTS;
      if (displayedKey)
        setChildren(
          statusContainer,
          createNote(isLastAttempt ? UNSTABLE_MESSAGE : CHANGED_MESSAGE),
        );
      if (isLastAttempt) return blob;
    }
  }
  async function saveFile({ fileName, hasMenu }) {
    const blob = await (hasMenu ? fetchFileOfDisplayedMenu : fetchFile)(fileName);
    const href = URL.createObjectURL(blob);
    const download = `${session.spec.name || session.id}-${fileName}`;
    createElement("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
  }
  const buttons = DOWNLOADS.filter(
    ({ needsRuns }) => !needsRuns || session.kind.hasIndividualRuns,
  ).map((file) => createActionButton(file.label, () => saveFile(file), statusContainer));
  return createCard(
    "Keep a record",
    createDescription("The report is one file with the menu, its grounds and every answer."),
    createElement("div.controls", buttons),
    statusContainer,
  );
}
