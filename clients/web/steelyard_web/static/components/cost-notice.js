// The statement of what a computation costs, before a fast simulator spends evaluations on it.

import { formatCount } from "../formatting.js";
import { createElement } from "./dom.js";
import { createButton, createDescription } from "./widgets.js";

export function describeCost(session, evaluationCount) {
  const { budget, finished } = session.message.progress;
  const bound = evaluationCount > 1 ? "up to " : "";
  const countText = formatCount(evaluationCount, "evaluation");
  const sentence = `This spends ${bound}${countText} of the simulator.`;
  if (budget === undefined) return sentence;
  return `${sentence} The budget has ${Math.max(0, budget - finished).toLocaleString("en")} left.`;
}

/** Returns the cost as text, with a button that calls `onAccept`. */
export function createCostNotice(session, evaluationCount, buttonLabel, onAccept) {
  return createElement(
    "div",
    createDescription(describeCost(session, evaluationCount)),
    createButton(buttonLabel, onAccept, "primary"),
  );
}
