// Whether a simulator is working, when one was last heard from, and how to start one.

import { formatCount, formatDuration } from "../formatting.js";
import { createElement, setChildren } from "./dom.js";

// A connected simulator renews its leases or asks for work more often than this.
const MAX_SILENCE_SECONDS = 45;

/** Returns an element that follows the session's progress until `signal` aborts. */
export function createSimulatorStatus(session, signal) {
  const headline = createElement("strong", { role: "status" });
  const contactText = createElement("span");
  const instructions = createElement("div", renderInstructions(session));
  const element = createElement("div.simulator-status", headline, " ", contactText, instructions);
  function updateStatus() {
    const { progress } = session.message;
    const silenceSeconds = (Date.now() - new Date(progress.lastContactTime)) / 1000;
    const { text, needsSimulator } = describeStatus(progress, silenceSeconds);
    if (headline.textContent !== text) headline.textContent = text;
    setChildren(
      contactText,
      progress.lastContactTime &&
        `A simulator was last heard from ${formatDuration(silenceSeconds)} ago.`,
    );
    instructions.hidden = !needsSimulator;
    element.classList.toggle("note", needsSimulator);
  }
  updateStatus();
  session.subscribe(["poll"], updateStatus, signal);
  return element;
}

/** `silenceSeconds` is NaN if no simulator has ever connected. */
function describeStatus(
  { runningRunIds, abandonedRunIds, finished, open, budget },
  silenceSeconds,
) {
  if (runningRunIds.length)
    return {
      text: `${formatCount(runningRunIds.length, "run")} in progress.`,
      needsSimulator: false,
    };
  if (abandonedRunIds.length) {
    const runCount = formatCount(abandonedRunIds.length, "run");
    return {
      text: `The simulator stopped responding, and left ${runCount} unfinished.`,
      needsSimulator: true,
    };
  }
  if (finished >= budget && !open) return { text: "The budget is spent.", needsSimulator: false };
  if (silenceSeconds <= MAX_SILENCE_SECONDS)
    return { text: "A simulator was active just now.", needsSimulator: false };
  return { text: "No simulator is connected.", needsSimulator: true };
}

function renderInstructions({ id, isOwner }) {
  if (!isOwner)
    return "The owner of this decision can start one. This page then follows by itself.";
  return [
    "Start one on the computer that has your model. This page then follows by itself.",
    createElement("code", `steelyard simulate ${id} -- ./my_simulator`),
  ];
}
