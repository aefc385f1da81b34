// A wrapper of ECharts, which is loaded lazily and styled with the page's CSS variables.

import { formatNumber, markPrediction } from "../formatting.js";
import { createElement, setChildren } from "./dom.js";
import { createField, createSelect } from "./widgets.js";

// ECharts clears its container with `innerHTML = ""`. The policy rejects every other string.
window.trustedTypes?.createPolicy("default", { createHTML: (text) => (text === "" ? text : null) });

/**
 * Returns `{element, instance, setOptions}` for a chart that resizes with its container until
 * `signal` aborts. `size` is "small", "medium" or "large", and `label` is the text alternative.
 */
export async function createChart(size, label, signal) {
  const echarts = await import("../vendor/echarts/echarts.esm.min.js");
  signal.throwIfAborted();
  const element = createElement(`div.chart.${size}`, { role: "img", "aria-label": label });
  const instance = echarts.init(element, null, { width: 320, height: 200 });
  const observer = new ResizeObserver(([entry]) => {
    const { width, height } = entry.contentRect;
    if (width) instance.resize({ width, height });
  });
  observer.observe(element);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    instance.dispose();
  });
  const textStyle = { fontFamily: getComputedStyle(document.body).fontFamily };
  const setOptions = (options) =>
    instance.setOption({ animation: false, textStyle, ...options }, { notMerge: true });
  return { element, instance, setOptions };
}

/**
 * Shows a label while the pointer is on a design's point, and calls `onPick(design)` on a click.
 * `getDesign(point)` returns the design of a point's data. ECharts' own tooltip would parse markup.
 */
export function addDesignInteraction(chart, session, { getDesign, getNameColumn, onPick }) {
  const label = createElement("div.chart-label", { role: "tooltip", hidden: true });
  chart.element.append(label);
  chart.instance.on("mousemove", "series", ({ data, event: { offsetX, offsetY } }) => {
    const design = getDesign(data);
    const lines = session.objectiveNames.map((name) =>
      createElement(
        "small",
        `${session.getTitle(name)}: ${session.formatDesignColumn(name, [design])}`,
      ),
    );
    const title = session.describeDesign(design, getNameColumn?.());
    setChildren(label, createElement("strong", title), lines);
    label.hidden = false;
    const left = Math.min(offsetX + 12, chart.element.clientWidth - label.offsetWidth);
    const top =
      offsetY > label.offsetHeight + 12 ? offsetY - label.offsetHeight - 12 : offsetY + 16;
    Object.assign(label.style, { left: `${Math.max(0, left)}px`, top: `${top}px` });
  });
  chart.instance.on("mouseout", () => (label.hidden = true));
  chart.instance.on("click", "series", ({ data }) => onPick(getDesign(data)));
}

/** Returns the title of an axis, which is marked if `design` has a prediction for `name`. */
export function getAxisTitle(session, name, design) {
  return markPrediction(session.getTitle(name), design && session.isPredicted(design, name));
}

/** Returns selects for the x and y axes, which default to the first two `names`. */
export function createAxisSelector(session, names, onChange, selectedNames = []) {
  const [xName = names[0], yName = names[1] ?? names[0]] = selectedNames;
  const choices = names.map((name) => [name, session.getTitle(name)]);
  const xSelect = createSelect(choices, xName, onChange);
  const ySelect = createSelect(choices, yName, onChange);
  const fields = [createField("Across", xSelect), createField("Up", ySelect)];
  return { element: createElement("div.controls", fields), xSelect, ySelect };
}

/** Returns the value of the CSS variable `--color-<name>`. */
export function getColor(name) {
  return getComputedStyle(document.body).getPropertyValue(`--color-${name}`).trim();
}

/** Returns the ECharts options of a numeric axis. */
export function buildAxisOptions(
  title,
  overrides = {},
  formatter = (value) => formatNumber(value),
) {
  return {
    type: "value",
    scale: true,
    name: title,
    nameLocation: "middle",
    nameGap: 28,
    nameTextStyle: { color: getColor("text") },
    axisLine: { onZero: false, lineStyle: { color: getColor("border") } },
    axisTick: { show: false },
    axisLabel: { color: getColor("text-muted"), hideOverlap: true, formatter },
    splitLine: { lineStyle: { color: getColor("divider") } },
    ...overrides,
  };
}

/** Returns the ECharts options of a Cartesian chart, with a legend of the named `series`. */
export function buildCartesianOptions(xTitle, yTitle, series) {
  return {
    grid: { left: 8, right: 20, top: 40, bottom: 8, outerBoundsMode: "same" },
    legend: {
      top: 0,
      type: "scroll",
      itemWidth: 11,
      itemHeight: 11,
      pageIconColor: getColor("primary"),
      textStyle: { color: getColor("text") },
    },
    xAxis: buildAxisOptions(xTitle),
    yAxis: buildAxisOptions(yTitle),
    series,
  };
}

/** Returns a scatter series. Each point of `data` starts with x and y. */
export function buildScatterSeries(name, data, { symbol, symbolSize, color }) {
  const itemStyle = { color: getColor(color) };
  return { type: "scatter", name, data, symbol, symbolSize, itemStyle };
}
