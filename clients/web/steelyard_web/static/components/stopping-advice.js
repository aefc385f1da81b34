// The stopping advice of a menu, shown by the questions view and the menu view.

import { createElement } from "./dom.js";
import { createLinkButton, createProgressBar } from "./widgets.js";

/** Returns the advice of a Menu message beside `actionLink`, or null if it has no advice. */
export function createStoppingAdvice({ advice, designs }, actionLink) {
  if (!advice || !designs.length) return null;
  const label = createElement("strong", getAdviceLabel(advice));
  const needsRuns = !advice.enough && advice.regretFromRuns > advice.regretFromPreferences;
  return createElement(
    advice.enough ? "div.stopping-advice.confident" : "div.stopping-advice",
    createElement("div.confidence", label, createProgressBar(advice.confidence)),
    createElement("p", advice.text),
    needsRuns && createLinkButton("See the runs", { view: "simulation" }),
    actionLink,
  );
}

function getAdviceLabel({ enough, hasSignal }) {
  if (enough) return "Sure enough";
  return hasSignal ? "Not yet sure" : "No clear preference yet";
}
