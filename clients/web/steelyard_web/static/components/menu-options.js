// The selects for the menu's size and aggregation, which every view of the menu shares.

import { formatCount } from "../formatting.js";
import { getMenuOptions, replaceRoute } from "../router.js";
import { createField, createSelect } from "./widgets.js";

const SIZE_CHOICES = [1, 2, 3, 4, 5, 6].map((size) => [String(size), formatCount(size, "design")]);
const AGGREGATION_CHOICES = [
  ["mean", "Everyone, on average"],
  ["worst_off", "Whoever is worst off"],
];

/** Returns the fields "Best for" and "Show". They store their values in the route. */
export function createMenuOptionFields(session, onChange) {
  const createOptionSelect = (name, choices) =>
    createSelect(choices, getMenuOptions()[name], (value) => {
      replaceRoute({ [name]: value });
      onChange();
    });
  const choices = [["", session.isReadOnly ? session.person : "Me"], ...AGGREGATION_CHOICES];
  const isGroup = session.person || Object.keys(session.message.people).length > 0;
  return [
    (isGroup || getMenuOptions().joint) &&
      createField("Best for", createOptionSelect("joint", choices)),
    createField("Show", createOptionSelect("size", SIZE_CHOICES)),
  ];
}
