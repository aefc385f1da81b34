// The view for a tab without a valid token.

import { createElement } from "../components/dom.js";
import { createField, createForm, createViewHeader } from "../components/widgets.js";
import { parseCredential } from "../parsing.js";
import { getRoute } from "../router.js";

export function renderSignInView() {
  const input = createElement("input", { type: "password", required: true, autocomplete: "off" });
  function openCredential() {
    const credential = Object.fromEntries(parseCredential(input.value));
    location.hash = new URLSearchParams(
      credential.session ? credential : { ...getRoute(), ...credential },
    );
  }
  const controls = [
    createField("Paste your link or token", input),
    createElement("button.primary", "Open"),
  ];
  return [
    createViewHeader("Open this page by its link", "Use the link that you were sent."),
    createForm("controls.card", openCredential, controls),
  ];
}
