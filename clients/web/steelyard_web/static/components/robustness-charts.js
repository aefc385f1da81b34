// The robustness view's charts, and its table of the best designs in each condition.

import { formatCount, formatRange } from "../formatting.js";
import {
  addDesignInteraction,
  buildCartesianOptions,
  buildScatterSeries,
  createAxisSelector,
  createChart,
  getAxisTitle,
} from "./charts.js";
import { createCard, createDescription, createTableFromColumns } from "./widgets.js";

const MAX_LISTED_VALUES = 6;
const FRONT_STYLES = [
  { symbol: "circle", symbolSize: 8, color: "primary" },
  { symbol: "triangle", symbolSize: 8, color: "highlight" },
  { symbol: "rect", symbolSize: 8, color: "success" },
  { symbol: "diamond", symbolSize: 8, color: "text-muted" },
];

export async function createCoverageCard(session, { designs, topCount }, onPick, signal) {
  const label =
    "Closeness to the best against the chance of being unbeaten. The table lists the designs.";
  const chart = await createChart("medium", label, signal);
  const points = designs.map(({ measures }, index) => [
    100 * measures.coverage,
    100 * measures.proximity,
    index,
  ]);
  const series = [
    buildScatterSeries("The next best", points.slice(topCount), {
      symbol: "circle",
      symbolSize: 8,
      color: "border",
    }),
    buildScatterSeries("The top", points.slice(0, topCount), {
      symbol: "diamond",
      symbolSize: 9,
      color: "primary",
    }),
  ];
  const options = buildCartesianOptions("Coverage (%)", "Proximity (%)", series);
  for (const axis of [options.xAxis, options.yAxis])
    Object.assign(axis, { min: ({ min }) => Math.max(0, 10 * Math.ceil(min / 10 - 1)), max: 100 });
  chart.setOptions(options);
  addDesignInteraction(chart, session, {
    getDesign: ([, , index]) => designs[index].design,
    onPick,
  });
  return createCard("Coverage and proximity", chart.element);
}

export async function createFrontsCard(session, fronts, onPick, signal) {
  const title = "The best trade-offs in each condition";
  if (!fronts.length) return createCard(title, createDescription("Name the conditions below."));
  const labels = fronts.map(({ conditions }) => session.formatValues(conditions, 3));
  const summaries = fronts.map(
    ({ designs }, index) => `${formatCount(designs.length, "design")} at ${labels[index]}`,
  );
  const chart = await createChart("medium", `The fronts: ${summaries.join("; ")}`, signal);
  const { element, xSelect, ySelect } = createAxisSelector(
    session,
    session.objectiveNames,
    updateChart,
  );
  function updateChart() {
    const names = [xSelect.value, ySelect.value];
    const series = fronts.map(({ designs }, frontIndex) => {
      const points = designs.map(({ outcomes }, index) => [
        ...names.map((name) => outcomes[name]),
        frontIndex,
        index,
      ]);
      return buildScatterSeries(labels[frontIndex], points, FRONT_STYLES[frontIndex]);
    });
    const [design] = fronts.flatMap(({ designs }) => designs);
    chart.setOptions(
      buildCartesianOptions(...names.map((name) => getAxisTitle(session, name, design)), series),
    );
  }
  updateChart();
  const getDesign = ([, , frontIndex, index]) => fronts[frontIndex].designs[index];
  addDesignInteraction(chart, session, { getDesign, onPick });
  return createCard(title, session.objectives.length > 2 && element, chart.element);
}

/** Returns a card with the values that the variables take on the front of each condition. */
export function createConditionSummaryCard(session, fronts) {
  if (!fronts.length) return null;
  const title = "Which designs are good under which condition";
  const names = session.getDisplayableNames(
    fronts.flatMap(({ designs }) => designs.map(({ inputs }) => inputs)),
  );
  const columns = [
    ["Condition", fronts.map(({ conditions }) => session.formatValues(conditions, 3))],
    ["Unbeaten designs", fronts.map(({ designs }) => designs.length)],
    ...names.map((name) => [
      session.getTitle(name),
      fronts.map(({ designs }) => summarizeInput(session, name, designs)),
    ]),
  ];
  const text = "The designs that no other beats in each condition, and the values that they span.";
  return createCard(title, createDescription(text), createTableFromColumns(title, columns));
}

function summarizeInput(session, name, designs) {
  const values = [...new Set(designs.map(({ inputs }) => inputs[name] ?? ""))].filter(
    (x) => x !== "",
  );
  if (!values.length) return "–";
  if (session.isBoolean(name)) return session.formatColumn(name, values).join(", ");
  if (values.every(Number.isFinite)) return formatRange(Math.min(...values), Math.max(...values));
  const omittedCount = values.length - MAX_LISTED_VALUES;
  const text = values.slice(0, MAX_LISTED_VALUES).join(", ");
  return omittedCount > 0 ? `${text} and ${omittedCount} more` : text;
}
