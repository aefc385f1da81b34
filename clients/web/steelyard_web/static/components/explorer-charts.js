// ECharts options of the explorer. Filters apply to all designs, but the charts draw a sample.

import { getAttributes } from "../api/designs.js";
import { buildAxisOptions, buildCartesianOptions, getAxisTitle, getColor } from "./charts.js";

const MAX_POINTS_PER_CATEGORY = 1500;
const MAX_LINES_PER_CATEGORY = 250;
const STYLE_BY_CATEGORY = {
  nondominated: {
    name: "Beaten by none",
    color: "primary",
    symbol: "circle",
    size: 7,
    opacity: 0.7,
    z: 4,
  },
  dominated: {
    name: "Beaten by another",
    color: "border",
    symbol: "rect",
    size: 4,
    opacity: 0.6,
    z: 3,
  },
  infeasible: {
    name: "Outside the limits",
    color: "border",
    symbol: "triangle",
    size: 7,
    opacity: 0.35,
    z: 2,
  },
};

/** Returns the options of the scatter plot. A point is `[x, y, archive index, menu index]`. */
export function buildScatterOptions(
  { session, archive, filteredIndices, menuDesigns },
  xName,
  yName,
) {
  const [xValues, yValues] = [xName, yName].map((name) => archive.columns.get(name));
  const archiveSeries = sampleByCategory(archive, filteredIndices, MAX_POINTS_PER_CATEGORY).map(
    ({ name, color, symbol, size, opacity, z, indices }) => ({
      type: "scatter",
      name,
      symbol,
      z,
      symbolSize: indices.length > 500 ? 0.7 * size : size,
      itemStyle: { color: getColor(color), opacity },
      data: indices.map((index) => [xValues[index], yValues[index], index]),
    }),
  );
  const formatRank = ({ dataIndex }) => dataIndex + 1;
  const menuSeries = {
    type: "scatter",
    name: "On the menu",
    symbol: "diamond",
    symbolSize: 26,
    z: 5,
    itemStyle: { color: getColor("highlight"), borderColor: getColor("surface"), opacity: 1 },
    label: { show: true, color: "#1b242b", fontWeight: "bold", formatter: formatRank },
    data: menuDesigns.map((design, index) => [
      ...getCoordinates(design, [xName, yName]),
      -1,
      index,
    ]),
  };
  const series = [menuSeries, ...archiveSeries];
  const getTitle = (name) => getAxisTitle(session, name, archive.getDesign(0));
  return buildCartesianOptions(getTitle(xName), getTitle(yName), series);
}

/** Returns the options of the parallel coordinates. `extents` maps each axis to `[min, max]`. */
export function buildParallelOptions({ session, archive, filteredIndices, menuDesigns }, extents) {
  const axisNames = [...extents.keys()];
  const columns = axisNames.map((name) => archive.columns.get(name));
  const baseSeries = { type: "parallel", silent: true, progressive: 0 };
  const archiveSeries = sampleByCategory(archive, filteredIndices, MAX_LINES_PER_CATEGORY).map(
    ({ color, opacity, z, indices }) => ({
      ...baseSeries,
      z,
      data: indices.map((index) => columns.map((column) => column[index])),
      lineStyle: {
        color: getColor(color),
        opacity: opacity / (indices.length > 100 ? 3 : 1.8),
        width: 1,
      },
    }),
  );
  const menuSeries = {
    ...baseSeries,
    z: 5,
    data: menuDesigns.map((design) => getCoordinates(design, axisNames)),
    lineStyle: { color: getColor("highlight"), opacity: 1, width: 3 },
  };
  return {
    parallel: { left: 52, right: 64, top: 72, bottom: 16 },
    parallelAxis: axisNames.map((name, dimension) =>
      buildParallelAxis(
        getAxisTitle(session, name, archive.getDesign(0)),
        dimension,
        extents.get(name),
      ),
    ),
    series: [...archiveSeries, menuSeries],
  };
}

function buildParallelAxis(title, dimension, [min, max]) {
  // ECharts truncates a long axis name instead of wrapping it.
  const wrappedTitle = title.match(/\S(?:.{0,10}\S)?(?= |$)|[^ ]+/g)?.join("\n");
  const defaults = buildAxisOptions(wrappedTitle, {
    dim: dimension,
    id: String(dimension),
    min,
    max,
  });
  return {
    ...defaults,
    z: 10,
    realtime: false,
    splitLine: { show: false },
    nameLocation: "end",
    nameGap: 16,
    nameTextStyle: { ...defaults.nameTextStyle, lineHeight: 14 },
    axisLine: { lineStyle: { color: getColor("text-muted") } },
    axisLabel: {
      ...defaults.axisLabel,
      color: getColor("text"),
      textBorderColor: getColor("surface"),
      textBorderWidth: 3,
    },
  };
}

function getCoordinates(design, names) {
  return names.map((name) => Number(design.outcomes[name] ?? getAttributes(design)[name]));
}

/**
 * Returns the style and at most `maxCount` indices of each non-empty category. The service shuffles
 * each category, so a prefix is a uniform sample.
 */
function sampleByCategory(archive, indices, maxCount) {
  return Object.entries(STYLE_BY_CATEGORY).flatMap(([category, style]) => {
    const categoryIndices = indices.filter((index) => archive.getCategory(index) === category);
    const name = categoryIndices.length > maxCount ? `${style.name} (a sample)` : style.name;
    return categoryIndices.length
      ? [{ ...style, name, indices: categoryIndices.slice(0, maxCount) }]
      : [];
  });
}
