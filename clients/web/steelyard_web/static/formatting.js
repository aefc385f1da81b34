// Formatting of numbers and names for display. The rules are those of the SDK's `formatting.py`,
// so that the page and the report show the same digits.

export const DEFAULT_DIGITS = 4;
const MAX_DIGITS = 15;
// The relative error that a precision shared with larger numbers may cause.
const MAX_ROUNDING_ERROR = 0.05;
const UNIT_SUFFIX = /\s*(?:\[([^[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))$/;
const SECONDS_BY_UNIT = { day: 86_400, hour: 3600, minute: 60, second: 1 };

const numberFormats = new Map();

/** Returns a formatter with the fewest significant digits that distinguish all of `values`. */
export function createFormatter(values, minDigits = DEFAULT_DIGITS, maxDigits = MAX_DIGITS) {
  const numbers = [...new Set(values.filter(Number.isFinite))];
  const distinctCount = new Set(numbers.map(removeFloatNoise)).size;
  const format = createFixedFormatter(numbers, minDigits);
  if (minDigits < maxDigits && new Set(numbers.map(format)).size < distinctCount)
    return createFormatter(values, minDigits + 1, maxDigits);
  return (value) => {
    if (typeof value !== "number") return String(value ?? "");
    return Number.isFinite(value) ? format(value).replace(/^-/, "−") : "–";
  };
}

export function formatNumber(value, digits = DEFAULT_DIGITS) {
  return createFormatter([value], digits)(value);
}

export function formatSigned(value) {
  return `${value > 0 ? "+" : ""}${formatNumber(value, 3)}`;
}

/** Returns "LOW to HIGH", or one number if both bounds round to it. */
export function formatRange(low, high) {
  const format = createFormatter([low, high], DEFAULT_DIGITS, DEFAULT_DIGITS);
  return [...new Set([low, high].map(format))].join(" to ");
}

/** Formats a fraction as a percentage, without rounding a probability to 0% or 100%. */
export function formatPercent(fraction) {
  if (fraction > 0 && fraction <= 0.005) return "<1%";
  if (fraction >= 0.995 && fraction < 1 - 1e-9) return ">99%";
  return `${formatDecimals(100 * fraction, 0).replace("-", "−")}%`;
}

/** Returns "LOW% to HIGH%", or "" if both bounds round to the same text. */
export function formatPercentRange({ low, high }) {
  const [lowText, highText] = [low, high].map(formatPercent);
  return lowText === highText ? "" : `${lowText} to ${highText}`;
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatTime(timestamp) {
  return new Date(timestamp).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
}

/** Formats a duration in its largest unit of which it has at least two. */
export function formatDuration(seconds) {
  const [unit, unitSeconds] = Object.entries(SECONDS_BY_UNIT).find(
    ([, length]) => seconds >= 2 * length || length === 1,
  );
  return seconds < 1 ? "under a second" : formatCount(Math.round(seconds / unitSeconds), unit);
}

/** Prefixes `text` with the mark of a predicted value, if `isPredicted`. */
export function markPrediction(text, isPredicted) {
  return isPredicted ? `≈\u00a0${text}` : text;
}

export function appendUnit(text, unit) {
  return unit ? `${text} ${unit}` : text;
}

export function formatPerson(person) {
  return person || "the owner";
}

/** Returns the label and unit of a column header: `out:Cooling[kWh]` gives Cooling and kWh. */
export function splitHeader(header) {
  const label = header.replace(/^(?:in|out)\s*:\s*(?=\S)/i, "");
  const match = UNIT_SUFFIX.exec(label);
  if (!match || match.index === 0) return { label, unit: "" };
  const unit = (match[1] ?? match[2]).trim();
  return { label: label.slice(0, match.index), unit: unit === "-" ? "" : unit };
}

/** Returns the short decimal from which `value` differs only by arithmetic, or else `value`. */
export function removeFloatNoise(value) {
  const shortValue = Number(value.toPrecision(11));
  return Math.abs(shortValue - value) <= 1e-15 * Math.abs(value) ? shortValue : value;
}

/** Returns a formatter that shows the largest of `numbers` with `digits` digits. */
function createFixedFormatter(numbers, digits) {
  const magnitude = Math.max(0, ...numbers.map(Math.abs)) || 1;
  if (magnitude < 1e-4 || magnitude >= 1e15) return (value) => formatSignificant(value, digits);
  const round = (value, count) => Number(formatDecimals(value, count).replaceAll(",", ""));
  let decimals = Math.max(0, digits - 1 - Math.floor(Math.log10(magnitude)));
  const hasTrailingZero = (value) => round(value, decimals - 1) === round(value, decimals);
  while (decimals > 0 && numbers.every(hasTrailingZero)) decimals -= 1;
  return (value) => {
    const rounded = round(value, decimals);
    const maxError = MAX_ROUNDING_ERROR * Math.max(Math.abs(rounded), Math.abs(value));
    return Math.abs(rounded - value) <= maxError
      ? formatDecimals(value, decimals)
      : formatSignificant(value, digits);
  };
}

function formatDecimals(value, count) {
  return formatHalfEven(value, { minimumFractionDigits: count, maximumFractionDigits: count });
}

/** Formats like printf's `%g`. */
function formatSignificant(value, digits) {
  const options = { maximumSignificantDigits: digits, useGrouping: false };
  const scientificText = formatHalfEven(value, { ...options, notation: "scientific" });
  const [mantissa, exponent] = scientificText.split("E").map(Number);
  if (exponent >= -4 && exponent < digits) return formatHalfEven(value, options);
  return `${mantissa}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
}

/** Rounds the exact binary value. Given a number, Intl would round its shortest decimal form. */
function formatHalfEven(value, options) {
  const key = JSON.stringify(options);
  if (!numberFormats.has(key)) {
    const allOptions = { ...options, roundingMode: "halfEven", signDisplay: "negative" };
    numberFormats.set(key, new Intl.NumberFormat("en", allOptions));
  }
  return numberFormats.get(key).format(value.toPrecision(40));
}
