// Parsing of the numbers, limits and links that people type or paste.

import { splitHeader } from "./formatting.js";

const DECIMAL_NUMBER = /^[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?$/i;
const AMBIGUOUS_COMMA = /^[+-]?[1-9]\d{0,2},\d{3}$/;
const GROUPED_NUMBER = /^[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?$/;
const IDENTIFIER = /^[\p{L}_][\p{L}\p{N}_]*$/u;

/**
 * Returns `{value}` for a number with a decimal point or comma, `{}` for a blank, and otherwise
 * `{error}` with a message.
 */
export function parseNumber(rawText) {
  const text = rawText.trim().replace("−", "-");
  if (!text) return {};
  const [ungrouped, withPoint] = [text.replaceAll(",", ""), text.replace(",", ".")];
  if (AMBIGUOUS_COMMA.test(text)) return { error: `Write either ${ungrouped} or ${withPoint}.` };
  const normalized = GROUPED_NUMBER.test(text) ? ungrouped : withPoint;
  const isValid = DECIMAL_NUMBER.test(normalized) && Number.isFinite(Number(normalized));
  return isValid ? { value: Number(normalized) } : { error: "Enter a number, such as 0.2." };
}

/**
 * Returns `formula` with backticks around each of `headers` that is not an identifier, so that a
 * column can be typed as the page shows it: `cost [EUR] <= 2000` or `"cost [EUR]" <= 2000`.
 */
export function quoteColumnNames(formula, headers) {
  const names = [...new Set(headers.flatMap((header) => [header, splitHeader(header).label]))];
  const buildPattern = (texts) =>
    texts
      .toSorted((a, b) => b.length - a.length)
      .map((text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"))
      .join("|") || "(?!)";
  const needsQuotes = (name) => !IDENTIFIER.test(name) && !DECIMAL_NUMBER.test(name);
  const wordCharacter = String.raw`[\p{L}\p{N}_]`;
  const alternatives = [
    // Text cannot be ordered, so a string before such an operator is a name.
    String.raw`"(${buildPattern(names)})"(?=\s*[-+*/<>])`,
    "`[^`]*`|\"[^\"]*\"|'[^']*'",
    `(?<!${wordCharacter})(${buildPattern(names.filter(needsQuotes))})(?!${wordCharacter})`,
  ];
  return formula.replace(new RegExp(alternatives.join("|"), "giu"), (match, quoted, bare) =>
    (quoted ?? bare) ? `\`${quoted ?? bare}\`` : match,
  );
}

/** Returns the URL fragment for a pasted link or token. */
export function parseCredential(text) {
  const parameters = new URLSearchParams(text.trim().replace(/^[^#]*#/, ""));
  return parameters.has("token") ? parameters : new URLSearchParams({ token: text.trim() });
}
