// The service's messages name commands, options and spec keys. The page names its controls instead.

const REPLACEMENTS = [
  [/ Start one with `steelyard simulate`\./, ""],
  [
    /No worker is alive .*/s,
    "The service is not computing at the moment. Nothing is lost, and this page is waiting for it.",
  ],
  [/Choose one with sheet=.*/s, "Choose one below."],
  [/Give decimal=.*/s, "Choose the decimal mark below."],
  [/give decimal=.*/s, "choose the decimal mark below."],
  [/give --decimal\./, "choose the decimal mark under “How the file is read”."],
  [/; if it is real, add it to keep_rows \(--keep-row\)/g, ""],
  [/Raise simulator\.budget.*/s, "The owner can raise the budget in Settings."],
  [
    /first revoke its token, .*/s,
    "first revoke the old one below. The new link then continues that person's answers.",
  ],
];

export function rewordMessage(message) {
  return REPLACEMENTS.reduce((text, [pattern, words]) => text.replace(pattern, words), message);
}
