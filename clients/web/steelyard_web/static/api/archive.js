// The archive of evaluated designs, stored by column.

import { pollRpc } from "./client.js";
import { findNameColumn, isImageUrl } from "./designs.js";

/** Designs are in the service's order: non-dominated, then dominated, then infeasible. */
export class Archive {
  /** Maps a column name to a Float64Array of numbers, or to an array of strings. */
  columns = new Map();
  rowNumbers = [];
  loadedCount = 0;

  constructor(session) {
    this.session = session;
  }

  /** Loads the designs, yielding after each page. `pollOptions` are those of `pollRpc`. */
  async *loadPages(pollOptions) {
    let pageToken = "";
    do {
      const request = { sessionId: this.session.id, pageToken };
      const page = await pollRpc("ListDesigns", request, pollOptions);
      this.#appendPage(page);
      pageToken = page.nextPageToken;
      yield;
    } while (pageToken);
  }

  /** The objectives, then the other columns that are not images. */
  get displayableNames() {
    const names = new Set([...this.session.objectiveNames, ...this.columns.keys()]);
    return [...names].filter((name) => !isImageUrl(name, this.columns.get(name)[0]));
  }

  isNumeric(name) {
    return this.columns.get(name) instanceof Float64Array;
  }

  /**
   * Returns the ascending indices of the matching designs. `filters` holds `[name, filter]` pairs,
   * where a filter is `{low, high}` (inclusive, each optional), `{equals}` or `{contains}`.
   * `searchText` matches a part of any text, or a row number.
   */
  findMatchingIndices({ filters, searchText, isParetoOnly }) {
    const predicates = filters
      .filter(([name]) => this.columns.has(name))
      .map(([name, filter]) => createPredicate(this.columns.get(name), filter));
    if (searchText.trim()) predicates.push(this.#createSearchPredicate(searchText.trim()));
    const indices = [];
    for (let index = 0; index < this.#getEndIndex(isParetoOnly); index += 1)
      if (predicates.every((isMatch) => isMatch(index))) indices.push(index);
    return indices;
  }

  /** Returns `indices` sorted by `values`, a column. Missing numbers are last. */
  sortIndices(indices, values, isDescending) {
    const sign = isDescending ? -1 : 1;
    if (typeof values[0] === "string") {
      const { compare } = new Intl.Collator("en", { numeric: true });
      return indices.toSorted((a, b) => sign * compare(values[a], values[b]));
    }
    const isMissing = (index) => Number.isNaN(values[index]);
    return indices.toSorted(
      (a, b) => isMissing(a) - isMissing(b) || sign * (values[a] - values[b]),
    );
  }

  /** Returns `[min, max]` of a numeric column, ignoring NaN. */
  getExtent(name, isParetoOnly) {
    let [min, max] = [Infinity, -Infinity];
    for (const value of this.columns.get(name).subarray(0, this.#getEndIndex(isParetoOnly))) {
      if (value < min) min = value;
      if (value > max) max = value;
    }
    return min <= max ? [min, max] : [0, 0];
  }

  /** Returns "nondominated", "dominated" or "infeasible". */
  getCategory(index) {
    if (index < this.nondominatedCount) return "nondominated";
    return index < this.feasibleCount ? "dominated" : "infeasible";
  }

  /** Returns the design at `index` in the form of a Design message. */
  getDesign(index) {
    const { objectiveNames, spec } = this.session;
    const [inputs, outcomes, details] = [0, 1, 2].map(() => Object.create(null));
    for (const [name, values] of this.columns) {
      const value = values[index];
      if (value === "" || Number.isNaN(value)) continue;
      const isVariable = spec.variables.some((variable) => variable.name === name);
      if (isVariable) inputs[name] = value;
      if (objectiveNames.includes(name)) outcomes[name] = value;
      else if (!isVariable) details[name] = value;
    }
    const { predictedObjectives } = this;
    const [row, predicted] = [this.rowNumbers[index], predictedObjectives.length > 0];
    const [ranges, intervals] = [Object.create(null), Object.create(null)];
    return { inputs, outcomes, details, row, predicted, predictedObjectives, ranges, intervals };
  }

  /** Returns the index of a Design message, or -1 if it is not among the loaded designs. */
  findDesignIndex({ row, inputs }) {
    if (this.session.kind.hasTable) return this.rowNumbers.indexOf(row);
    const filters = Object.entries(inputs).map(([name, equals]) => [name, { equals }]);
    return this.findMatchingIndices({ filters, searchText: "" })[0] ?? -1;
  }

  /** Non-dominated designs come first, so they are a prefix. */
  #getEndIndex(isParetoOnly) {
    return Math.min(isParetoOnly ? this.nondominatedCount : Infinity, this.loadedCount);
  }

  #createSearchPredicate(text) {
    const predicates = this.displayableNames
      .filter((name) => !this.isNumeric(name))
      .map((name) => createPredicate(this.columns.get(name), { contains: text }));
    predicates.push(createPredicate(this.rowNumbers, { equals: +text.replace(/^row/i, "") }));
    return (index) => predicates.some((isMatch) => isMatch(index));
  }

  #appendPage({ designs, totalCount, nondominatedCount, feasibleCount, predictedObjectives }) {
    Object.assign(this, { totalCount, nondominatedCount, feasibleCount, predictedObjectives });
    let pageSize = 0;
    for (const { name, numbers, texts } of designs?.columns ?? []) {
      if (!this.columns.has(name))
        this.columns.set(name, numbers.length ? new Float64Array(totalCount) : []);
      // Protobuf JSON encodes a missing number as the string "NaN", which a typed array converts.
      if (numbers.length) this.columns.get(name).set(numbers, this.loadedCount);
      else this.columns.get(name).push(...texts);
      pageSize = numbers.length + texts.length;
    }
    if (!this.loadedCount && this.session.kind.hasTable)
      this.nameColumn = findNameColumn([...this.columns].filter(([name]) => !this.isNumeric(name)));
    this.rowNumbers.push(...(designs?.rows ?? []));
    this.loadedCount += pageSize;
  }
}

function createPredicate(values, { low = -Infinity, high = Infinity, equals, contains }) {
  if (equals !== undefined) return (index) => values[index] === equals;
  if (contains === undefined) return (index) => values[index] >= low && values[index] <= high;
  const lowercaseText = contains.toLowerCase();
  return (index) => String(values[index]).toLowerCase().includes(lowercaseText);
}
