// The robustness view's ranking of designs, and the orders that it offers.

import {
  createFormatter,
  DEFAULT_DIGITS,
  formatCount,
  formatPercent,
  formatPercentRange,
  markPrediction,
} from "../formatting.js";
import { createElement } from "./dom.js";
import { createPagedList } from "./pagination.js";
import {
  createCard,
  createDescription,
  createNote,
  createProgressBar,
  createTableFromColumns,
} from "./widgets.js";

// A front of this size may have been thinned, so a design that it lacks may still be on it.
const MIN_THINNED_FRONT_SIZE = 500;

// The values of `orderBy`. `scoreField` and `outcomeField` name fields of the Measures message.
export const ORDERINGS = {
  coverage: { label: "Coverage", scoreField: "coverage" },
  proximity: { label: "Proximity", scoreField: "proximity" },
  mean_rank: {
    label: "Mean rank",
    scoreField: "meanRank",
    explanation: "A rank of 0 is unbeaten, 1 is beaten only by those, and so on.",
  },
  mean_outcomes: { label: "Mean outcomes" },
  worst_case: { label: "Worst case", outcomeLabel: "Worst", outcomeField: "worstCase" },
  cvar: {
    label: "The worst tenth",
    explanation: "The worst tenth is the mean over the worst 10% of the scenarios.",
    outcomeLabel: "Worst tenth of",
    outcomeField: "cvar",
  },
  expected_utility: { label: "Your preferences" },
};

/** Returns `{element, updateRows}`. `picks` is the view's PickedDesigns. */
export function createRankingCard(session, analysis, ordering, picks) {
  const designCount = formatCount(analysis.designCount, "design");
  const title = `The best of ${designCount}, in ${formatCount(analysis.scenarioCount, "scenario")}`;
  const list = createPagedList((results) =>
    createTableFromColumns(title, [
      ...buildDesignColumns(session, results, picks),
      ...buildMeasureColumns(session, results, analysis, ordering),
      ...buildConditionColumns(session, results, analysis.fronts),
    ]),
  );
  const updateRows = () => list.setItems(analysis.designs, { keepsPage: true });
  updateRows();
  const sentences = [
    "Coverage is the chance that no other design beats it.",
    "Proximity is how near it lies to the best trade-offs, on average.",
    ordering.explanation,
    "Nine times in ten, the true value is within a range.",
    analysis.study && "Values with ≈ are predicted from the runs, not measured.",
  ];
  const description = createDescription(sentences.filter(Boolean).join(" "));
  return {
    element: createCard(
      title,
      description,
      createTieNote(analysis.designs, ordering),
      list.element,
    ),
    updateRows,
  };
}

/** Returns a note if several designs tie with the first, and otherwise null. */
function createTieNote(results, { scoreField }) {
  const scores = results.map(({ measures }) => measures[scoreField]);
  if (!scoreField || scores.filter((score) => score === scores[0]).length < 2) return null;
  return createNote("Several designs are level with the first. Another order may separate them.");
}

function buildDesignColumns(session, results, picks) {
  const designs = results.map(({ design }) => design);
  const nameColumn = session.findNameColumn(designs);
  const checkboxes = designs.map((x) =>
    picks.createCheckbox(x, session.describeDesign(x, nameColumn)),
  );
  const columns = [["Compare", checkboxes]];
  if (session.kind.hasTable) columns.push(["Design", session.getDesignNames(designs)]);
  for (const name of session.getDisplayableNames(designs.map(({ inputs }) => inputs))) {
    if (name !== nameColumn)
      columns.push([
        session.getTitle(name),
        session.formatDesignColumn(name, designs, DEFAULT_DIGITS),
      ]);
  }
  return columns;
}

function buildMeasureColumns(session, results, analysis, ordering) {
  const { outcomeLabel = "Mean", outcomeField = "meanOutcomes" } = ordering;
  const formatColumn = (getValue, isPredicted) => {
    const values = results.map(({ measures }) => getValue(measures));
    const format = createFormatter(values, DEFAULT_DIGITS, DEFAULT_DIGITS);
    return values.map((value, index) =>
      markPrediction(format(value), isPredicted(results[index].design)),
    );
  };
  const percentageColumns = [
    ["Coverage", "coverage"],
    ["Proximity", "proximity"],
    ...(session.spec.constraints.length ? [["Meets the limits", "feasibility"]] : []),
  ].map(([header, measure]) => [
    header,
    results.map((result) => createPercentageCell(result, measure)),
  ]);
  const meanRanks = formatColumn(
    ({ meanRank }) => meanRank,
    ({ predicted }) => predicted,
  );
  const outcomeColumns = session.objectives.map(({ name, target }) => {
    const title = session.getTitle(name);
    const isDistance =
      outcomeField !== "meanOutcomes" && analysis.distanceObjectives.includes(name);
    return [
      `${outcomeLabel} ${isDistance ? `distance of ${title} from ${target}` : title}`,
      formatColumn(
        (measures) => measures[outcomeField][name],
        (design) => session.isPredicted(design, name),
      ),
    ];
  });
  const rankColumns = ordering.scoreField === "meanRank" ? [["Mean rank", meanRanks]] : [];
  return [...percentageColumns, ...rankColumns, ...outcomeColumns];
}

/** Returns a column for each front, which says whether each design is on it. */
function buildConditionColumns(session, results, fronts) {
  return fronts.map(({ conditions, designs }) => {
    const keys = new Set(designs.map((design) => session.getDesignKey(design)));
    const otherText = designs.length < MIN_THINNED_FRONT_SIZE ? "beaten" : "unknown";
    const cells = results.map(({ design }) =>
      keys.has(session.getDesignKey(design))
        ? createElement("span.badge.success", "unbeaten")
        : createElement("small", otherText),
    );
    return [`At ${session.formatValues(conditions, 3)}`, cells];
  });
}

function createPercentageCell({ design, measures, modelInterval, samplingInterval }, measure) {
  const { low, high } = modelInterval ?? samplingInterval ?? {};
  const isVisible = low !== undefined && high[measure] - low[measure] >= 0.005;
  const interval = isVisible ? { low: low[measure], high: high[measure] } : undefined;
  return createElement(
    "div.percentage-cell",
    markPrediction(formatPercent(measures[measure]), design.predicted),
    interval && createElement("small", formatPercentRange(interval)),
    createProgressBar(measures[measure], interval),
  );
}
