// The designs that the user picked in a chart or a list, side by side with the recommended one.

import { pollRpc, toCanonicalJson } from "../api/client.js";
import { createComparison, createComparisonRow } from "./comparison.js";
import { announceStatus, createElement, createVisuallyHidden } from "./dom.js";
import { createPanel } from "./panel.js";
import { createButton, createDescription } from "./widgets.js";

const MAX_PICKED_DESIGNS = 5;

/** The picks outlast navigation, but not a change of the session or its spec. */
let selection = {};

export class PickedDesigns {
  /** `onChange` is called after each pick or removal. */
  constructor(session, signal, onChange = () => {}) {
    const version = toCanonicalJson([session.id, session.spec, session.message.table]);
    if (selection.version !== version) selection = { version, designsByKey: new Map() };
    Object.assign(this, { session, onChange, designsByKey: selection.designsByKey });
    this.panel = createPanel(signal, (pollOptions) => this.renderComparison(pollOptions));
    this.element = createElement("section.card.comparison-card.picked-designs", this.panel.element);
    session.subscribe(["answers", "runs"], this.panel.update, signal);
  }

  hasDesign(design) {
    return this.designsByKey.has(this.session.getDesignKey(design));
  }

  /** Adds the design, in place of the oldest pick if there are too many. */
  addDesign(design) {
    this.designsByKey.set(this.session.getDesignKey(design), design);
    if (this.designsByKey.size > MAX_PICKED_DESIGNS)
      this.designsByKey.delete(this.designsByKey.keys().next().value);
    announceStatus(`${this.session.describeDesign(design)} is in the comparison.`);
    return this.#publishChange();
  }

  removeDesign(design) {
    this.designsByKey.delete(this.session.getDesignKey(design));
    return this.#publishChange();
  }

  async addAndShowDesign(design) {
    await this.addDesign(design);
    this.element.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  /** Returns the checkbox that adds and removes `design`, which `name` names. */
  createCheckbox(design, name) {
    return createElement("input.row-checkbox", {
      type: "checkbox",
      checked: this.hasDesign(design),
      "aria-label": `Compare ${name}`,
      onchange: ({ target }) =>
        target.checked ? this.addDesign(design) : this.removeDesign(design),
    });
  }

  async renderComparison(pollOptions) {
    const { session } = this;
    const heading = createElement("h2", "Side by side");
    if (!this.designsByKey.size) {
      const text = "Pick designs in a chart or a list to see them beside the recommended one.";
      return [heading, createDescription(text)];
    }
    const menu = await session.loadMenu(pollOptions);
    const recommended = menu.designs.slice(0, 1);
    const picks = await this.#loadCurrentPicks(pollOptions);
    const buttons = picks.map((design, index) =>
      createButton("Remove", () => this.removeDesign(design), "tertiary", {
        "aria-label": `Remove pick ${index + 1}`,
      }),
    );
    const cells = [...recommended.map(() => ""), ...buttons];
    return [
      heading,
      createComparison(session, [...recommended, ...picks], {
        titles: [
          ...recommended.map(() => "Design 1"),
          ...picks.map((_, index) => `Pick ${index + 1}`),
        ],
        comparesWithFirst: true,
        possible: menu.possible,
        trailingRows: createComparisonRow(createVisuallyHidden("Actions"), cells),
      }),
    ];
  }

  /** Predictions change with every run, so they are requested again. That spends no run. */
  async #loadCurrentPicks(pollOptions) {
    const picks = [...this.designsByKey.values()];
    if (!picks.some(({ predicted }) => predicted)) return picks;
    const request = {
      sessionId: this.session.id,
      designs: picks.map(({ inputs }) => ({ inputs })),
    };
    return (await pollRpc("PredictOutcomes", request, pollOptions)).designs;
  }

  #publishChange() {
    this.onChange();
    return this.panel.refresh();
  }
}
