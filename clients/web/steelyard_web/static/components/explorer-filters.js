// The explorer's search box and its filter for each column.

import { formatNumber } from "../formatting.js";
import { createElement } from "./dom.js";
import {
  createButton,
  createCard,
  createCheckboxField,
  createField,
  createNumberInput,
  createSelect,
  readNumber,
} from "./widgets.js";

const MAX_LISTED_CHOICES = 30;

/** Edits the fields `filters`, `searchText` and `isParetoOnly` of `state`, and calls `onChange`. */
export class ExplorerFilters {
  summaryElement = createElement("p.filter-summary", { role: "status" });
  /** Maps the name of a numeric column to the inputs of its lower and upper bound. */
  boundInputs = new Map();

  constructor(session, archive, state, onChange) {
    Object.assign(this, { session, state, onChange });
    const searchInput = createElement("input", {
      type: "search",
      value: state.searchText,
      oninput: () => this.#setState({ searchText: searchInput.value }),
    });
    const paretoCheckbox = createElement("input", {
      type: "checkbox",
      checked: state.isParetoOnly,
      onchange: () => this.#setState({ isParetoOnly: paretoCheckbox.checked }),
    });
    const filters = archive.displayableNames.map((name) =>
      archive.isNumeric(name)
        ? this.#createRangeFilter(name)
        : this.#createTextFilter(name, archive),
    );
    this.element = createCard(
      "Filters",
      this.summaryElement,
      session.kind.hasTable && createField("Search by name or row", searchInput),
      createCheckboxField("Only those that no other design beats", paretoCheckbox),
      createElement("div.filters", filters),
      createButton("Clear the filters", () => this.clearFilters(), "tertiary"),
    );
  }

  /** Sets the inputs of a numeric column to `bounds`, and applies them. */
  setBounds(name, bounds) {
    this.boundInputs.get(name).forEach((input, index) => {
      input.value = bounds[index] ?? "";
      input.setCustomValidity("");
    });
    this.#applyBounds(name);
  }

  /** Shows each column's extent in its empty inputs. */
  updatePlaceholders(archive) {
    for (const [name, inputs] of this.boundInputs) {
      const extent = archive.getExtent(name, this.state.isParetoOnly);
      inputs.forEach((input, index) => (input.placeholder = formatNumber(extent[index], 3)));
    }
  }

  clearFilters() {
    for (const control of this.element.querySelectorAll("input, select")) {
      if (control.type === "checkbox") control.checked = false;
      else control.value = "";
      control.setCustomValidity("");
    }
    this.#setState({ filters: [], searchText: "", isParetoOnly: false });
  }

  #createRangeFilter(name) {
    const title = this.session.getTitle(name);
    const { low, high } = this.#getFilter(name);
    const onchange = ({ target }) => {
      target.reportValidity();
      this.#applyBounds(name);
    };
    const inputs = [
      createNumberInput(low, { "aria-label": `Lowest ${title}`, onchange }),
      createNumberInput(high, { "aria-label": `Highest ${title}`, onchange }),
    ];
    this.boundInputs.set(name, inputs);
    return createElement("div.filter", createElement("span", title), inputs);
  }

  #createTextFilter(name, archive) {
    const title = this.session.getTitle(name);
    const { equals, contains } = this.#getFilter(name);
    const choices = [...new Set([...archive.columns.get(name), equals])].filter(Boolean).sort();
    // A list of choices would lack those of the pages that are still loading.
    const hasAllChoices = archive.loadedCount === archive.totalCount || equals !== undefined;
    const isListed = hasAllChoices && choices.length <= MAX_LISTED_CHOICES && !contains;
    const applyText = (key) => (text) => this.#setFilter(name, text && { [key]: text });
    const control = isListed
      ? createSelect([["", "Any"], ...choices.map((x) => [x, x])], equals, applyText("equals"))
      : createElement("input", {
          value: contains ?? equals,
          placeholder: "Contains",
          oninput: ({ target }) => applyText("contains")(target.value),
        });
    control.ariaLabel = `Filter by ${title}`;
    return createElement("div.filter.text-filter", createElement("span", title), control);
  }

  #applyBounds(name) {
    const [low, high] = this.boundInputs.get(name).map(readNumber);
    this.#setFilter(name, (low ?? high) !== undefined && { low, high });
  }

  #getFilter(name) {
    return new Map(this.state.filters).get(name) ?? {};
  }

  #setFilter(name, filter) {
    const otherFilters = this.state.filters.filter(([otherName]) => otherName !== name);
    this.#setState({ filters: filter ? [...otherFilters, [name, filter]] : otherFilters });
  }

  #setState(fields) {
    Object.assign(this.state, fields);
    this.onChange();
  }
}
