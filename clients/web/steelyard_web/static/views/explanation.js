// The explanation view: importances, value curves and exchange rates of the learned utility.

import { listAllItems, pollRpc } from "../api/client.js";
import { createAnswerCard } from "../components/answer-card.js";
import { buildAxisOptions, createChart, getColor } from "../components/charts.js";
import { createElement } from "../components/dom.js";
import { createMenuOptionFields } from "../components/menu-options.js";
import { createPanel } from "../components/panel.js";
import {
  createCard,
  createDescription,
  createEstimateList,
  createField,
  createNote,
  createSelect,
  createViewHeader,
} from "../components/widgets.js";
import { appendUnit, formatNumber, formatPercent } from "../formatting.js";
import { getMenuOptions, getRoute, replaceRoute } from "../router.js";

// From this probability on, the service's sentences also say that an objective does not matter.
const MIN_IRRELEVANCE_PROBABILITY = 0.5;
const MONEY_UNIT =
  /\p{Sc}|\b(?:k?(?:EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK)|dollars?|euros?)\b/iu;
const PRIVATE_GROUP_MESSAGE =
  "What the others value is private. The menu is the group's, but the values below are only yours.";

export function renderExplanationView(session, viewSignal) {
  const choices = session.objectiveNames.map((name) => [name, session.getTitle(name)]);
  const currencySelect = createSelect(choices, getRoute().currency, (currency) => {
    replaceRoute({ currency });
    panel.refresh();
  });
  const panel = createPanel(viewSignal, async (pollOptions) => {
    const { signal } = pollOptions;
    const explanation = await loadExplanation(session, pollOptions);
    const { objectives, currency, sentences, conflictingQueryIds } = explanation;
    const menu = await session.loadMenu(pollOptions);
    currencySelect.value = currency;
    const maxValue = Math.max(
      ...objectives.flatMap(({ curve }) => curve.map((point) => point.value.high)),
    );
    const curveCards = await Promise.all(
      objectives.map((objective) =>
        createCurveCard(session, objective, currency, maxValue, signal),
      ),
    );
    const sentenceItems = sentences.map((text) => createElement("li", text));
    return [
      createRankingCard(session, menu),
      getMenuOptions().joint && !session.canSeeOtherPeople && createNote(PRIVATE_GROUP_MESSAGE),
      createElement(
        "div.two-column-grid",
        objectives.length > 0 && createImportanceCard(session, objectives),
        createCard("In plain words", createElement("ul.sentence-list", sentenceItems)),
      ),
      createElement("div.tile-grid", curveCards),
      await renderConflicts(session, conflictingQueryIds, panel.refresh, signal),
    ];
  });
  session.subscribe(["answers", "runs"], panel.update, viewSignal);
  const description = "What the answers say. Nine times in ten, the true value is within a range.";
  const fields = [
    createMenuOptionFields(session, panel.refresh),
    choices.length > 1 && createField("Count in", currencySelect),
  ];
  return [createViewHeader("Why this menu", description, fields), panel.element];
}

/** Returns the explanation in the route's currency, or else in that of `selectCurrency`. */
async function loadExplanation(session, pollOptions) {
  const joint = session.canSeeOtherPeople ? getMenuOptions().joint : "";
  const explainIn = async (currency) =>
    (await pollRpc("Explain", { ...session.baseRequest, joint, currency }, pollOptions))
      .explanation;
  const { currency } = getRoute();
  if (session.objectiveNames.includes(currency)) return explainIn(currency);
  const explanation = await explainIn("");
  const selectedCurrency = selectCurrency(session, explanation.objectives) ?? explanation.currency;
  return selectedCurrency === explanation.currency ? explanation : explainIn(selectedCurrency);
}

/** Returns the name of an objective in money that matters, or else of the most important one. */
function selectCurrency(session, objectives) {
  const ranked = objectives.toSorted((a, b) => b.importance.value - a.importance.value);
  const money = ranked.find((x) => !isIrrelevant(x) && MONEY_UNIT.test(session.getUnit(x.name)));
  return (money ?? ranked[0])?.name;
}

function isIrrelevant({ irrelevanceProbability }) {
  return irrelevanceProbability >= MIN_IRRELEVANCE_PROBABILITY;
}

function createRankingCard(session, { designs, rankingReason }) {
  if (!rankingReason || designs.length < 2) return null;
  const [first, second] = session
    .getDesignNames(designs)
    .map((name, index) => `Design ${index + 1}${name && ` (${name})`}`);
  const isPredicted = designs.slice(0, 2).some(({ predicted }) => predicted);
  return createCard(
    `Why ${first} comes before ${second}`,
    createElement("p", rankingReason),
    isPredicted && createDescription("Some of these values are predicted, not measured."),
  );
}

function createImportanceCard(session, objectives) {
  const items = objectives.map((objective) => ({
    label: session.getLabel(objective.name),
    estimate: objective.importance,
    remark: isIrrelevant(objective) && "probably does not matter",
  }));
  return createCard("How much each objective matters", createEstimateList(items));
}

/** Returns the card of one value curve. `maxValue` gives all curves the same y axis. */
async function createCurveCard(session, objective, currency, maxValue, signal) {
  const { name, curve } = objective;
  const title = session.getTitle(name);
  const points = curve.toSorted((a, b) => a.outcome - b.outcome);
  const pointTexts = points
    .filter((_, index) => index % 4 === 0)
    .map((point) => `${formatPercent(point.value.value)} at ${formatNumber(point.outcome)}`);
  const chart = await createChart(
    "small",
    `The value of ${title}: ${pointTexts.join(", ")}`,
    signal,
  );
  const buildLineSeries = (getY, style) => {
    const data = points.map(({ outcome, value }) => [outcome, getY(value)]);
    return { type: "line", symbol: "none", silent: true, data, ...style };
  };
  // The credible band is an area stacked on an invisible line at the lower bound.
  const bandStyle = { stack: "band", stackStrategy: "all", lineStyle: { opacity: 0 } };
  const color = getColor("primary");
  const xOptions = { min: "dataMin", max: "dataMax", splitNumber: 3, splitLine: { show: false } };
  const yOptions = { min: 0, max: Math.ceil(5 * maxValue) / 5, interval: 0.2 };
  chart.setOptions({
    grid: { left: 0, right: 16, top: 10, bottom: 0, outerBoundsMode: "same" },
    xAxis: buildAxisOptions(title, xOptions),
    yAxis: buildAxisOptions("", yOptions, formatPercent),
    series: [
      buildLineSeries(({ low }) => low, bandStyle),
      buildLineSeries(({ low, high }) => high - low, {
        ...bandStyle,
        areaStyle: { color, opacity: 0.15 },
      }),
      buildLineSeries(({ value }) => value, { lineStyle: { color, width: 2.5 } }),
    ],
  });
  const rate = createElement("p.exchange-rate", renderExchangeRate(session, objective, currency));
  return createCard(`The value of ${session.getLabel(name)}`, chart.element, rate);
}

function renderExchangeRate(session, objective, currency) {
  const { name, curve, exchangeRate } = objective;
  if (name === currency) return createElement("small", "The others are counted in this.");
  if (isIrrelevant(objective)) return createElement("small", "It probably does not matter.");
  if (!exchangeRate) return createElement("small", "The answers do not yet say what it is worth.");
  // As in the service's sentences: the largest power of ten within a third of the range.
  const span = Math.abs(curve.at(-1).outcome - curve[0].outcome);
  const step = 10 ** Math.floor(Math.log10(span / 3));
  const formatWorth = (rate) => formatNumber(Number((step * rate).toPrecision(2)));
  const worth = appendUnit(formatWorth(exchangeRate.value), session.getUnit(currency));
  return [
    `Improving it by ${appendUnit(formatNumber(step), session.getUnit(name))} is worth about `,
    createElement("strong", worth),
    ` of ${session.getLabel(currency)}`,
    createElement("small", `${formatWorth(exchangeRate.low)} to ${formatWorth(exchangeRate.high)}`),
  ];
}

async function renderConflicts(session, queryIds, onRetracted, signal) {
  if (!queryIds.length) return null;
  const answers = await listAllItems("ListAnswers", "answers", session.baseRequest, signal);
  const cards = answers.map((answer, index) =>
    queryIds.includes(answer.query.id)
      ? createAnswerCard(session, answer, index + 1, onRetracted)
      : null,
  );
  if (!cards.some(Boolean)) return null;
  return [createElement("h2.section-title", "Answers that conflict with the rest"), cards];
}
