// Properties of a Design message, and of the columns that describe designs.

const IMAGE_DATA_URI = /^data:image\/[a-z+]+[;,]/i;
const HTTP_URL = /^https?:\/\/\S+$/i;
const IMAGE_EXTENSION = /\.(?:png|jpe?g|gif|webp|avif|svg)(?:[?#]|$)/i;
const IMAGE_COLUMN = /img|image|picture|photo|thumbnail/i;
const NAME_WORDS = ["name", "title", "label"];
const ID_WORDS = ["id", "uuid", "guid", "key", "code", "sku", "index", "no", "nr", "number"];

/** Returns the inputs and details of a design in one record. */
export function getAttributes(design) {
  return Object.assign(Object.create(null), design.details, design.inputs);
}

/** Returns whether `value`, in the column `name`, is a data URI or the URL of an image. */
export function isImageUrl(name, value) {
  if (typeof value !== "string") return false;
  if (IMAGE_DATA_URI.test(value)) return true;
  return HTTP_URL.test(value) && (IMAGE_EXTENSION.test(value) || IMAGE_COLUMN.test(name));
}

/** Returns whether the outcome of the objective `name` comes from a surrogate. */
export function isOutcomePredicted({ predicted, predictedObjectives, intervals }, name) {
  if (predictedObjectives.length) return predictedObjectives.includes(name);
  // A query that an earlier release stored has only intervals.
  return Boolean(predicted) && intervals[name]?.high > intervals[name]?.low;
}

/**
 * Returns the text column that names designs best, or undefined, as the SDK's `find_name_column`
 * does: a header such as "name" wins, then a column of distinct texts, and an id comes last.
 * `columns` holds `[header, values]` pairs.
 */
export function findNameColumn(columns) {
  let best = { score: -1 };
  for (const [header, values] of columns) {
    const spacedHeader = header.replace(/(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();
    const words = spacedHeader.split(/[^\p{L}\p{N}]+/u);
    const texts = values.filter((value) => typeof value === "string" && value);
    const isDistinct = new Set(texts).size === values.length;
    const hasNameWord = words.some((word) => NAME_WORDS.includes(word));
    const hasIdWord = words.some((word) => ID_WORDS.includes(word));
    const isCandidate = texts.length > 0 && !/^(?:https?:\/\/|data:)/.test(texts[0]);
    const score = 4 * hasNameWord + 2 * !hasIdWord + isDistinct;
    if (isCandidate && (hasNameWord || isDistinct) && score > best.score) best = { header, score };
  }
  return best.header;
}
