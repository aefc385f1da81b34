// A Session message with its kind, and the labels and units with which its designs are displayed.

import { createFormatter, formatNumber, markPrediction, splitHeader } from "../formatting.js";
import { getMenuOptions } from "../router.js";
import { callRpc, pollRpc, sleep, toCanonicalJson } from "./client.js";
import { findNameColumn, getAttributes, isImageUrl, isOutcomePredicted } from "./designs.js";

const POLL_INTERVAL_MS = 2000;

/** The capabilities of each session kind. Views read them from `session.kind`. */
const SESSION_KINDS = {
  table: { hasTable: true },
  formulas: {},
  fastSimulator: { hasSimulator: true, spendsOnAnalyses: true },
  slowSimulator: { hasSimulator: true, hasIndividualRuns: true },
};

/** The part of a Session message whose change fires each event. */
const STATE_BY_EVENT = {
  spec: ({ spec, table }) => [spec, table],
  answers: ({ answerCount, people }) => [answerCount, people],
  runs: ({ spec, progress: { finished, failed, imported, excluded } = {}, study }) =>
    spec.simulator?.speed === "slow" && [finished, failed, imported, excluded, study?.accuracy],
  progress: ({ progress }) => progress,
};

/**
 * A session as seen by `person`. `baseRequest` identifies both in an RPC request. `isReadOnly` is
 * true while an owner views another person's results.
 */
export class Session extends EventTarget {
  #definitionsByName = new Map();

  constructor(message, { person, isOwner, isReadOnly }) {
    super();
    const { id, spec, table } = message;
    Object.assign(this, { message, person, isOwner, isReadOnly, id, spec });
    this.objectives = spec.objectives;
    this.kind = getSessionKind(message);
    this.baseRequest = { sessionId: id, person };
    const definitions = [spec.variables, spec.uncertainties, spec.objectives, table?.columns ?? []];
    for (const definition of definitions.flat()) {
      if (!this.#definitionsByName.get(definition.name)?.unit)
        this.#definitionsByName.set(definition.name, definition);
    }
  }

  get objectiveNames() {
    return this.objectives.map(({ name }) => name);
  }

  get canSeeOtherPeople() {
    return this.isOwner || Boolean(this.spec.preferences?.sharePeople);
  }

  /** Polls the session until `signal` aborts. It fires "poll", and each event of a change. */
  async watchChanges(signal) {
    for (;;) {
      await sleep(POLL_INTERVAL_MS, signal);
      if (!document.hidden) await this.reloadMessage(signal);
    }
  }

  async reloadMessage(signal) {
    const message = await callRpc("GetSession", { sessionId: this.id }, signal);
    const changes = Object.entries(STATE_BY_EVENT).filter(
      ([, getState]) =>
        toCanonicalJson(getState(message)) !== toCanonicalJson(getState(this.message)),
    );
    this.message = message;
    for (const type of [...changes.map(([name]) => name), "poll"])
      this.dispatchEvent(new Event(type));
  }

  /** Calls `listener` at each event of `types`, until `signal` aborts. */
  subscribe(types, listener, signal) {
    for (const type of types) this.addEventListener(type, () => listener(), { signal });
  }

  /** Returns the menu that the route selects. Every view shows this one. */
  async loadMenu(pollOptions) {
    const request = { ...this.baseRequest, ...getMenuOptions() };
    return (await pollRpc("GetMenu", request, pollOptions)).menu;
  }

  getLabel(name) {
    return splitHeader(name).label;
  }

  getUnit(name) {
    return this.#definitionsByName.get(name)?.unit || splitHeader(name).unit;
  }

  /** Returns the label with its unit, for a table header or an axis. */
  getTitle(name) {
    const unit = this.getUnit(name);
    return unit ? `${this.getLabel(name)} (${unit})` : this.getLabel(name);
  }

  /** Returns whether the choices of `name` are true and false. Designs hold them as 1 and 0. */
  isBoolean(name) {
    const definitions = [...this.spec.variables, ...this.spec.uncertainties];
    return definitions.some((x) => x.name === name && typeof x.choices[0] === "boolean");
  }

  /** Formats the values of a column with one precision. Years have no thousands separator. */
  formatColumn(name, values, maxDigits = undefined) {
    const isYear = /^(?:\w+ )?year$/i.test(this.getLabel(name)) && values.every(Number.isInteger);
    if (this.isBoolean(name))
      return values.map((value) => (value === undefined ? "" : String(Boolean(value))));
    return values.map(isYear ? String : createFormatter(values, undefined, maxDigits));
  }

  /** Formats the outcome, input or detail `name` of each design, and marks the predictions. */
  formatDesignColumn(name, designs, maxDigits = undefined) {
    const values = designs.map((design) => design.outcomes[name] ?? getAttributes(design)[name]);
    return this.formatColumn(name, values, maxDigits).map((text, index) =>
      markPrediction(text, this.isPredicted(designs[index], name)),
    );
  }

  /** Returns whether the design's outcome or detail `name` comes from a surrogate. */
  isPredicted(design, name) {
    if (name in design.outcomes) return isOutcomePredicted(design, name);
    const isOutput = !(name in design.inputs) && Number.isFinite(design.details[name]);
    // The surrogate models only the outputs that the spec reads. The others come from runs.
    const isModeled = name in (this.message.study?.accuracy ?? {}) || design.runCount === 0;
    return Boolean(design.predicted) && isOutput && isModeled;
  }

  /** Formats a record as "label value, label value". */
  formatValues(record, digits = undefined) {
    const formatValue = (name) =>
      formatNumber(this.isBoolean(name) ? Boolean(record[name]) : record[name], digits);
    return this.getDisplayableNames([record])
      .map((name) => `${this.getLabel(name)} ${formatValue(name)}`)
      .join(", ");
  }

  /** Returns the keys of `records` in spec and table order, since protobuf maps are unordered. */
  getOrderedNames(records) {
    const keys = new Set(records.flatMap(Object.keys));
    const orderedNames = new Set([...this.#definitionsByName.keys(), ...[...keys].sort()]);
    return [...orderedNames].filter((name) => keys.has(name));
  }

  /** Returns `getOrderedNames(records)` without image columns and empty columns. */
  getDisplayableNames(records) {
    return this.getOrderedNames(records)
      .filter((name) => !records.some((record) => isImageUrl(name, record[name])))
      .filter((name) => records.some((record) => (record[name] ?? "") !== ""));
  }

  /** Returns the column that names `designs`, if any. Only the rows of a table have names. */
  findNameColumn(designs) {
    const rows = designs.filter(({ row }) => row);
    const records = [...new Map(rows.map((x) => [x.row, getAttributes(x)])).values()];
    return findNameColumn(
      this.getOrderedNames(records).map((name) => [name, records.map((record) => record[name])]),
    );
  }

  /** Returns each design's value in the name column, or else its row number, or else "". */
  getDesignNames(designs, nameColumn = this.findNameColumn(designs)) {
    return designs.map(
      (design) => getAttributes(design)[nameColumn] || (design.row ? `row ${design.row}` : ""),
    );
  }

  /** Returns the design's name, or else its inputs as text. */
  describeDesign(design, nameColumn = undefined) {
    return this.getDesignNames([design], nameColumn)[0] || this.formatValues(design.inputs);
  }

  /** Returns a string that identifies a design in a menu, the archive and an analysis alike. */
  getDesignKey({ row, inputs }) {
    if (this.kind.hasTable) return String(row);
    return JSON.stringify(this.spec.variables.map(({ name }) => inputs[name]));
  }

  /** Returns the URL of the design's first image, or undefined. */
  getImageUrl(design) {
    const attributes = getAttributes(design);
    return this.getOrderedNames([attributes])
      .filter((name) => isImageUrl(name, attributes[name]))
      .map((name) => attributes[name])[0];
  }
}

function getSessionKind({ table, spec }) {
  if (table) return SESSION_KINDS.table;
  if (!spec.simulator) return SESSION_KINDS.formulas;
  return spec.simulator.speed === "slow"
    ? SESSION_KINDS.slowSimulator
    : SESSION_KINDS.fastSimulator;
}
