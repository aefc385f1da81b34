// The explorer view: the archive as a scatter plot, in parallel coordinates and as a sortable list.

import { Archive } from "../api/archive.js";
import { loadViewState, saveViewState } from "../api/storage.js";
import { addDesignInteraction, createAxisSelector, createChart } from "../components/charts.js";
import { createElement } from "../components/dom.js";
import { buildParallelOptions, buildScatterOptions } from "../components/explorer-charts.js";
import { ExplorerFilters } from "../components/explorer-filters.js";
import { createMenuOptionFields } from "../components/menu-options.js";
import { createPagedList } from "../components/pagination.js";
import { createPanel, runWithErrorDisplay } from "../components/panel.js";
import { PickedDesigns } from "../components/picked-designs.js";
import {
  createButton,
  createCard,
  createDescription,
  createTableFromColumns,
  createViewHeader,
} from "../components/widgets.js";
import { formatCount } from "../formatting.js";

const MAX_INPUT_AXES = 8;
// No column has an empty name, so it can stand for the row numbers.
const ROW_SORT_NAME = "";
const DEFAULT_STATE = { filters: [], searchText: "", isParetoOnly: false, axes: [], sort: null };

export function renderExplorerView(session, viewSignal) {
  let explorer;
  const panel = createPanel(viewSignal, async (pollOptions) => {
    const { signal } = pollOptions;
    const archive = new Archive(session);
    const pages = archive.loadPages(pollOptions);
    await pages.next();
    if (!archive.loadedCount) {
      session.subscribe(["runs"], panel.update, signal);
      return createCard("", createDescription("No design has been evaluated yet."));
    }
    const createLargeChart = (label) =>
      createChart("large", `${label} The table below lists them.`, signal);
    const scatterChart = await createLargeChart("A scatter plot of the designs.");
    const parallelChart = await createLargeChart("The designs in parallel coordinates.");
    explorer = new Explorer(session, archive, { scatterChart, parallelChart }, signal);
    explorer.loadRemainingPages(pages);
    return explorer.renderContent();
  });
  const description = "Filters here only change the view, not the menu.";
  const fields = createMenuOptionFields(session, () => explorer?.reloadMenu());
  return [createViewHeader("All the designs", description, fields), panel.element];
}

/** Keeps the filters, both charts, the list and the comparison consistent with the archive. */
class Explorer {
  menuDesigns = [];
  filteredIndices = [];
  errorContainer = createElement("div");
  list = createPagedList((indices) => this.renderListPage(indices));
  /** Loads run in sequence, so that an older result never replaces a newer one. */
  loadQueue = Promise.resolve();
  queuedLoadNames = new Set();

  constructor(session, archive, charts, signal) {
    const state = loadViewState(session, "explorer", DEFAULT_STATE);
    Object.assign(this, { session, archive, state, signal, ...charts });
    const numericNames = archive.displayableNames.filter((name) => archive.isNumeric(name));
    const inputNames = numericNames.slice(session.objectives.length);
    this.axisNames = [...inputNames.slice(0, MAX_INPUT_AXES), ...session.objectiveNames];
    const axes = state.axes.every((name) => numericNames.includes(name)) ? state.axes : [];
    this.axisSelector = createAxisSelector(session, numericNames, () => this.updateAll(), axes);
    this.filters = new ExplorerFilters(session, archive, state, () => this.updateAll());
    this.picks = new PickedDesigns(session, signal, () => this.updateList({ keepsPage: true }));
    addDesignInteraction(this.scatterChart, session, {
      getDesign: ([, , index, menuIndex]) =>
        this.menuDesigns[menuIndex] ?? this.archive.getDesign(index),
      getNameColumn: () => this.archive.nameColumn,
      onPick: (design) => this.picks.addAndShowDesign(design),
    });
    this.parallelChart.instance.on("axisareaselected", (event) => this.handleBrush(event));
    this.parallelChart.element.style.setProperty("--axis-count", this.axisNames.length);
    // A search finds new designs after each answer.
    const archiveEvents = session.kind.hasTable ? [] : ["runs", "answers"];
    session.subscribe(archiveEvents, () => this.reloadArchive(), signal);
    session.subscribe(["runs", "answers"], () => this.reloadMenu(), signal);
    this.updateAll();
  }

  renderContent() {
    const scatterCard = createCard("", this.axisSelector.element, this.scatterChart.element);
    const parallelCard = createCard(
      "Parallel coordinates",
      createDescription(
        "Each line is a design; the menu's are thick. Drag along an axis to filter.",
      ),
      createElement("div.scroll-container", this.parallelChart.element),
    );
    const legend =
      this.archive.predictedObjectives.length > 0 &&
      createDescription("Values with ≈ are predicted from the runs, not measured.");
    return [
      this.errorContainer,
      createElement("div.explorer", this.filters.element, scatterCard),
      createCard("The designs that pass", legend, this.list.element),
      this.picks.element,
      parallelCard,
    ];
  }

  /** Queues `load`, unless a load of that `name` is already waiting. */
  enqueueLoad(name, load) {
    if (this.queuedLoadNames.has(name)) return;
    this.queuedLoadNames.add(name);
    this.loadQueue = this.loadQueue.then(() =>
      runWithErrorDisplay(this.errorContainer, async () => {
        this.queuedLoadNames.delete(name);
        await load();
        this.updateAll({ keepsPage: true });
      }),
    );
  }

  /** Redraws the charts only after the last page, so that the main thread stays responsive. */
  loadRemainingPages(pages) {
    this.enqueueLoad("pages", async () => {
      while (!(await pages.next()).done) this.applyFilters();
    });
    this.enqueueLoad("menu", () => this.loadMenu());
  }

  reloadArchive() {
    this.enqueueLoad("archive", async () => {
      const archive = new Archive(this.session);
      await Array.fromAsync(archive.loadPages({ signal: this.signal }));
      if (archive.loadedCount) this.archive = archive;
    });
  }

  reloadMenu() {
    this.enqueueLoad("menu", () => this.loadMenu());
    this.picks.panel.update();
  }

  async loadMenu() {
    this.menuDesigns = (await this.session.loadMenu({ signal: this.signal })).designs;
  }

  handleBrush({ parallelAxisId, intervals }) {
    const name = this.axisNames[Number(parallelAxisId)];
    const bounds = intervals.length ? roundInterval(intervals.at(-1)) : [];
    // ECharts must finish handling the gesture before it receives new options.
    setTimeout(() => this.filters.setBounds(name, bounds));
  }

  applyFilters() {
    const { loadedCount, totalCount } = this.archive;
    this.filteredIndices = this.archive.findMatchingIndices(this.state);
    const matchCount = this.filteredIndices.length.toLocaleString("en");
    let summary = `${matchCount} of ${formatCount(totalCount, "design")} pass`;
    if (loadedCount < totalCount)
      summary += `, of the ${loadedCount.toLocaleString("en")} loaded so far`;
    this.filters.summaryElement.textContent = `${summary}.`;
  }

  updateAll(listOptions) {
    const { archive, state, axisSelector } = this;
    this.applyFilters();
    this.filters.updatePlaceholders(archive);
    state.axes = [axisSelector.xSelect.value, axisSelector.ySelect.value];
    const extents = this.axisNames.map((name) => [
      name,
      archive.getExtent(name, state.isParetoOnly),
    ]);
    this.scatterChart.setOptions(buildScatterOptions(this, ...state.axes));
    this.parallelChart.setOptions(buildParallelOptions(this, new Map(extents)));
    this.updateList(listOptions);
  }

  /** Lists the designs in the selected order, or else with those of the menu first. */
  updateList(listOptions) {
    const { archive, filteredIndices } = this;
    const { name, isDescending } = this.state.sort ?? {};
    const values = name === ROW_SORT_NAME ? archive.rowNumbers : archive.columns.get(name);
    this.menuIndices = this.menuDesigns.map((design) => archive.findDesignIndex(design));
    const indices = values
      ? archive.sortIndices(filteredIndices, values, isDescending)
      : [
          ...this.menuIndices.filter((index) => filteredIndices.includes(index)),
          ...filteredIndices.filter((index) => !this.menuIndices.includes(index)),
        ];
    this.list.setItems(indices, listOptions);
    saveViewState(this.session, "explorer", this.state);
  }

  renderListPage(indices) {
    if (!indices.length) return createDescription("No design passes the filters.");
    const { archive, session } = this;
    const designs = indices.map((index) => archive.getDesign(index));
    const pickCells = designs.map((design, position) => {
      const index = indices[position];
      const rank = this.menuIndices.indexOf(index) + 1;
      return [
        this.picks.createCheckbox(design, session.describeDesign(design, archive.nameColumn)),
        rank > 0 && createElement("span.badge.info", `Design ${rank}`),
        archive.getCategory(index) === "infeasible" &&
          createElement("span.badge", "outside the limits"),
      ];
    });
    const names = [...new Set([archive.nameColumn, ...archive.displayableNames])].filter(Boolean);
    const columns = names.map((name) => [
      this.createSortButton(name, session.getTitle(name)),
      session.formatDesignColumn(name, designs),
    ]);
    if (session.kind.hasTable)
      columns.push([this.createSortButton(ROW_SORT_NAME, "Row"), designs.map(({ row }) => row)]);
    return createTableFromColumns("The designs that pass", [["Compare", pickCells], ...columns]);
  }

  createSortButton(name, title) {
    const { sort } = this.state;
    const isSorted = sort?.name === name;
    const arrow = isSorted && (sort.isDescending ? "\u00a0↓" : "\u00a0↑");
    const sortList = () => {
      this.state.sort = { name, isDescending: isSorted && !sort.isDescending };
      this.updateList();
    };
    return createButton([title, arrow], sortList, "sort-button", {
      "aria-label": `Sort by ${title}`,
    });
  }
}

/** Rounds both bounds, keeping about three significant digits of the interval's width. */
function roundInterval([low, high]) {
  const extraDigits = Math.max(0, Math.ceil(Math.log10(Math.abs(low) / (high - low)))) || 0;
  return [low, high].map((bound) => Number(bound.toPrecision(Math.min(3 + extraDigits, 17))));
}
