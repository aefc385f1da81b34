// The comparison table of a query or a menu: one column per design, one row per objective.

import { getAttributes } from "../api/designs.js";
import {
  createFormatter,
  DEFAULT_DIGITS,
  formatCount,
  formatNumber,
  formatSigned,
  markPrediction,
} from "../formatting.js";
import { createElement, createVisuallyHidden } from "./dom.js";

const COMPARATIVE_BY_GOAL = { minimize: "lower", maximize: "higher", target: "nearer" };
// A column is as wide as the longest word in it, up to this many characters.
const MAX_UNBROKEN_WORD_LENGTH = 30;
// The characters that fit across a phone's screen.
const MOBILE_LINE_LENGTH = 32;

/**
 * Returns the outcome table, its legend and the input table.
 *
 * Options: `titles` has each column's heading. `gapLabel` precedes the gap to the best value, and
 * with `comparesWithFirst`, each value has its difference from the first design's instead.
 * `leadingRows` and `trailingRows` come from `createComparisonRow`. `possible` and `baseline` are
 * the fields of the Query or Menu message.
 */
export function createComparison(session, designs, options) {
  const { titles, baseline, leadingRows, trailingRows } = options;
  const names = session.getDesignNames(designs);
  const wordLength = getLongestWordLength(session, designs);
  const headers = designs.map((design, index) =>
    createHeader(session, design, titles[index], names[index]),
  );
  const rows = session.objectives.map((objective) =>
    createOutcomeRow(session, objective, designs, options),
  );
  const isWide = designs.length > 4 || designs.length * (wordLength + 1) > MOBILE_LINE_LENGTH;
  const scrollHint =
    isWide && createElement("small.scroll-hint", `Swipe to see all ${designs.length} →`);
  return [
    [
      scrollHint,
      createTable("outcome-table", headers, [leadingRows, rows, trailingRows], wordLength),
    ],
    createLegend(designs, baseline),
    createInputTable(session, designs, titles, wordLength),
  ];
}

/** Returns the headings "NOUN 1", "NOUN 2" and so on, one for each design. */
export function buildNumberedTitles(noun, designs) {
  return designs.map((_, index) => `${noun} ${index + 1}`);
}

/** Returns a row of the comparison table, with one item of `cells` per design. */
export function createComparisonRow(title, cells, className = undefined) {
  return createElement(
    "tr",
    { role: "row", class: className },
    createElement("th", { role: "rowheader", scope: "row" }, title),
    cells.map((cell) => createElement("td", { role: "cell" }, cell)),
  );
}

function getLongestWordLength(session, designs) {
  const records = designs.map(getAttributes);
  const words = session
    .getDisplayableNames(records)
    .flatMap((name) => records.map((record) => record[name]))
    .flatMap((value) => (typeof value === "string" ? value.split(/[\s-]/) : []));
  const length = words.reduce((longest, word) => Math.max(longest, word.length), 0);
  return Math.min(length, MAX_UNBROKEN_WORD_LENGTH);
}

// The ARIA roles are explicit because some browsers drop them from a table with `display: grid`.
function createTable(className, headers, rows, wordLength) {
  const headerCells = [
    createElement("td", { role: "cell" }),
    headers.map((header) => createElement("th", { role: "columnheader", scope: "col" }, header)),
  ];
  const style = { "--column-count": headers.length, "--word-length": wordLength };
  return createElement(
    `table.comparison.${className}`,
    { role: "table", style, "data-column-count": headers.length },
    createElement("thead", createElement("tr", { role: "row" }, headerCells)),
    createElement("tbody", rows),
  );
}

function createHeader(session, design, title, name) {
  const imageUrl = session.getImageUrl(design);
  const onerror = (event) =>
    event.target.replaceWith(createElement("small", "The picture did not load."));
  return [
    createElement("strong", title),
    createElement("span.design-name", name),
    design.predicted && createElement("span.badge", "predicted"),
    design.runCount > 0 && createElement("span.badge.info", formatCount(design.runCount, "run")),
    imageUrl && createElement("img", { src: imageUrl, alt: `Picture of ${title}`, onerror }),
  ];
}

function createOutcomeRow(session, objective, designs, options) {
  const { gapLabel, comparesWithFirst, baseline, possible } = options;
  const { name } = objective;
  const values = designs.map((design) => design.outcomes[name]);
  const ranges = designs.map((design) => design.ranges[name]);
  const baselineValue = baseline?.outcomes[name];
  const format = createFormatter([...values, baselineValue]);
  const scale = computeScale([...values, baselineValue], [possible?.[name], ...ranges]);
  const differences = comparesWithFirst
    ? createChangeLabels(objective, values)
    : createDifferenceLabels(objective, values, gapLabel);
  const texts = designs.map((design, index) =>
    markPrediction(format(values[index]), session.isPredicted(design, name)),
  );
  const style = { "--character-count": Math.max(...texts.map((text) => text.length)) };
  const cells = designs.map((design, index) => {
    const [value, range] = [values[index], ranges[index]];
    return [
      createQuantity(texts[index], style, session.getUnit(name)),
      differences[index],
      scale && createScaleTrack(scale, value, range, baselineValue),
      createIntervalLabel("ranges from", range, values),
      createIntervalLabel("90% within", design.intervals[name], values),
      baseline && createElement("small", formatBaselineDifference(value - baselineValue)),
    ];
  });
  const captions = [
    formatGoal(objective),
    scale && `scale ${formatNumber(scale.low, 3)} to ${formatNumber(scale.high, 3)}`,
    baseline &&
      `baseline ${markPrediction(format(baselineValue), session.isPredicted(baseline, name))}`,
  ];
  const title = [
    createElement("strong", session.getLabel(name)),
    captions.filter(Boolean).map((caption) => createElement("small", caption)),
  ];
  return createComparisonRow(title, cells, "outcome-row");
}

/** Returns the interval at the precision of `rowValues`, or null if it has no visible width. */
function createIntervalLabel(prefix, interval, rowValues) {
  if (!interval) return null;
  const bounds = [interval.low, interval.high];
  const [low, high] = bounds.map(
    createFormatter([...bounds, ...rowValues], DEFAULT_DIGITS, DEFAULT_DIGITS),
  );
  return low === high ? null : createElement("small", `${prefix} ${low} to ${high}`);
}

function createQuantity(text, style, unit) {
  return createElement(
    "div.quantity",
    createElement("span.value", { style }, text),
    unit && createElement("span.unit", ` ${unit}`),
  );
}

function formatGoal({ goal, target }) {
  if (goal === "target") return `best at ${target}`;
  return goal === "none" ? "" : `${COMPARATIVE_BY_GOAL[goal]} is better`;
}

function formatBaselineDifference(difference) {
  return difference === 0 ? "as the baseline" : `${formatSigned(difference)} from the baseline`;
}

/** Returns the outcome on a scale where smaller is better. */
function computeLoss({ goal, target }, outcome) {
  if (goal === "target") return Math.abs(outcome - target);
  return goal === "maximize" ? -outcome : outcome;
}

/** Returns, for each value, a label with its gap to the best value. */
function createDifferenceLabels(objective, values, gapLabel) {
  if (objective.goal === "none" || values.length < 2) return [];
  const losses = values.map((value) => computeLoss(objective, value));
  const gaps = losses.map((loss) => loss - Math.min(...losses));
  const maxGap = Math.max(...gaps);
  const resolution = objective.resolution ?? 0;
  if (maxGap <= resolution) return gaps.map(() => createElement("div.difference", "same"));
  // In a pairwise query, only the better option is labeled.
  const isPairwise = values.length === 2 && !gapLabel;
  const advantage = `${COMPARATIVE_BY_GOAL[objective.goal]} by ${formatNumber(maxGap, 3)}`;
  return gaps.map((gap) => {
    if (gap <= resolution)
      return createElement("div.difference.best", isPairwise ? advantage : "best here");
    const disadvantage = `${gapLabel ?? "worse by"} ${formatNumber(gap, 3)}`;
    return createElement("div.difference", isPairwise ? "" : disadvantage);
  });
}

/** Returns, for each value after the first, a label with its difference from the first. */
function createChangeLabels(objective, [first, ...others]) {
  const labels = others.map((value) => {
    const gain = computeLoss(objective, first) - computeLoss(objective, value);
    if (value === first) return createElement("div.difference", "same");
    const change = formatSigned(value - first);
    if (objective.goal === "none" || gain === 0) return createElement("div.difference", change);
    return gain > 0
      ? createElement("div.difference.best", `${change}, better`)
      : createElement("div.difference", `${change}, worse`);
  });
  return [createElement("div.difference", "\u00a0"), ...labels];
}

/** Returns the interval that contains `values` and `intervals`, or undefined if it has no width. */
function computeScale(values, intervals) {
  const endpoints = intervals.flatMap((interval) => [interval?.low, interval?.high]);
  const numbers = [...values, ...endpoints].filter(Number.isFinite);
  const scale = { low: Math.min(...numbers), high: Math.max(...numbers) };
  return scale.high > scale.low ? scale : undefined;
}

function createScaleTrack({ low, high }, value, range, baselineValue) {
  const toFraction = (number) => (number - low) / (high - low);
  const createMarker = (tagName, number) =>
    createElement(tagName, { style: { "--position": toFraction(number) } });
  const createBand = ({ low: start, high: end }) =>
    createElement("b", {
      style: { "--range-start": toFraction(start), "--range-end": toFraction(end) },
    });
  return createElement(
    "div.scale-track",
    createVisuallyHidden(`${Math.round(100 * toFraction(value))}% of the way up the scale`),
    range && createBand(range),
    baselineValue !== undefined && createMarker("u", baselineValue),
    createMarker("i", value),
  );
}

function createLegend(designs, baseline) {
  const sentences = [
    "The dot shows where a value lies between the lowest and the highest worth considering.",
  ];
  if (baseline) sentences.push("The stroke marks the baseline.");
  if (designs.some((design) => Object.keys(design.ranges).length))
    sentences.push("Values are means over the scenarios, and the band is their range.");
  if (designs.some((design) => design.predicted))
    sentences.push("Values with ≈ are predicted from the runs, not measured.");
  return createElement("p.legend", sentences.join(" "));
}

function createInputTable(session, designs, titles, wordLength) {
  const records = designs.map(getAttributes);
  const rows = session.getDisplayableNames(records).map((name) => {
    const values = records.map((record) => record[name]);
    const className = new Set(values).size > 1 ? "has-difference" : undefined;
    return createComparisonRow(
      session.getTitle(name),
      session.formatDesignColumn(name, designs),
      className,
    );
  });
  const rowNumbers = designs.map((design) => design.row);
  if (session.kind.hasTable) rows.push(createComparisonRow("row in the file", rowNumbers));
  const ontoggle = ({ target }) =>
    sessionStorage.setItem("inputs", target.open ? "open" : "closed");
  return createElement(
    "details",
    { open: sessionStorage.getItem("inputs") !== "closed", ontoggle },
    createElement("summary", designs.length > 1 ? "What the designs are" : "What the design is"),
    createTable("input-table", titles.map(createVisuallyHidden), rows, wordLength),
  );
}
