// The people view: each person's answer count and, for an owner, the invitation links.

import { listAllItems, sortNewestFirst } from "../api/client.js";
import { enqueueMutation, updateSpec } from "../api/mutations.js";
import {
  createActionButton,
  createActionForm,
  suspendPointerEvents,
} from "../components/actions.js";
import { announceStatus, createElement, setChildren } from "../components/dom.js";
import { createPanel, runWithErrorDisplay } from "../components/panel.js";
import {
  createButton,
  createCard,
  createCheckboxField,
  createDescription,
  createField,
  createLinkButton,
  createNote,
  createRouteLink,
  createViewHeader,
} from "../components/widgets.js";
import { formatCount, formatTime } from "../formatting.js";
import { getRoute } from "../router.js";

const LOCAL_HOSTNAMES = ["127.0.0.1", "localhost", "[::1]", "0.0.0.0", "[::]"];
const LOCAL_URL_MESSAGE =
  "This address works on this computer only, while Steelyard runs. To reach other computers, " +
  "see --host and --public-url in `steelyard up --help`.";

export function renderPeopleView(session, signal) {
  const listContainer = createElement("div");
  const updateList = () => setChildren(listContainer, renderPeople(session));
  updateList();
  session.subscribe(["answers", "spec"], updateList, signal);
  const header = createViewHeader(
    "People",
    "Each person gets their own questions and menu. The joint menu weighs them all.",
    session.message.answerCount > 0 &&
      createLinkButton("See the joint menu", { view: "menu", joint: "mean" }, "primary"),
  );
  return [
    header,
    createCard(
      "Who has been asked",
      listContainer,
      session.isOwner && createSharingControl(session),
    ),
    session.isOwner && createInvitationCard(session, signal),
  ];
}

function renderPeople({ message, isOwner }) {
  const items = Object.entries(message.people)
    .sort()
    .map(([person, answerCount]) => {
      const viewed = person === getRoute().person ? "" : person;
      const label = isOwner ? createRouteLink(person, { viewed, view: "menu", joint: "" }) : person;
      return createElement("li", label, createElement("small", formatCount(answerCount, "answer")));
    });
  const isPrivate = !isOwner && !message.spec.preferences?.sharePeople;
  return [
    isPrivate &&
      createDescription("The owner keeps private who else takes part, and what each values."),
    items.length > 0 && createElement("ul.item-list", items),
    !items.length && !isPrivate && createDescription("Nobody has been asked under a name yet."),
  ];
}

function createSharingControl(session) {
  const errorContainer = createElement("div");
  let isShared = Boolean(session.spec.preferences?.sharePeople);
  const checkbox = createElement("input", {
    type: "checkbox",
    checked: isShared,
    onchange: saveChoice,
  });
  async function saveChoice() {
    const sharePeople = checkbox.checked;
    checkbox.disabled = true;
    await runWithErrorDisplay(errorContainer, async () => {
      await updateSpec(
        session,
        (spec) => (spec.preferences = { ...spec.preferences, sharePeople }),
      );
      isShared = sharePeople;
    });
    Object.assign(checkbox, { checked: isShared, disabled: false });
  }
  const label = "Let invitees see each other's names and what each values";
  return [createCheckboxField(label, checkbox), errorContainer];
}

function createInvitationCard(session, signal) {
  const nameInput = createElement("input", { required: true, maxlength: 200, pattern: ".*\\S.*" });
  const resultContainer = createElement("div");
  const tokenPanel = createPanel(signal, async () => {
    const tokens = await listAllItems("ListTokens", "tokens", { sessionId: session.id }, signal);
    return createElement("ul.item-list", sortNewestFirst(tokens).map(createTokenItem));
  });
  async function createToken() {
    const person = nameInput.value.trim();
    const token = { role: "decision_maker", sessionIds: [session.id], person };
    const createdToken = await enqueueMutation("CreateToken", { token });
    const answerCount = session.message.people[person];
    setChildren(
      resultContainer,
      renderLink(createdToken),
      answerCount > 0 &&
        createNote(
          `This link continues the ${formatCount(answerCount, "answer")} of ${person}. ` +
            "If it is for someone else, revoke it and use another name.",
        ),
    );
    nameInput.value = "";
    tokenPanel.refresh();
  }
  function createTokenItem({ id, person, role, createTime }) {
    const holder = person || role.replace("_", "-");
    async function revokeToken() {
      await enqueueMutation("RevokeToken", { tokenId: id });
      announceStatus(`The link of ${holder} is revoked.`);
      await tokenPanel.refresh();
      suspendPointerEvents(tokenPanel.element);
    }
    const attributes = { "aria-label": `Revoke the link of ${holder}` };
    return createElement(
      "li",
      createElement(
        "div",
        createElement("strong", holder),
        createElement("small", `made ${formatTime(createTime)}`),
      ),
      createActionButton("Revoke", revokeToken, resultContainer, "tertiary", attributes),
    );
  }
  const text =
    "A link opens this decision only, and only as that person. Revoking it keeps their answers.";
  const controls = [
    createField("Their name", nameInput),
    createElement("button.primary", "Make a link"),
  ];
  return createCard(
    "Invite someone",
    createDescription(text),
    createActionForm("controls", createToken, resultContainer, controls),
    resultContainer,
    tokenPanel.element,
  );
}

function renderLink({ link, person }) {
  // Behind a reverse proxy, the service may know only its local URL, so use the page's URL.
  const url = isLocalUrl(link) ? new URL(new URL(link).hash, location.href).href : link;
  const input = createElement("input", {
    readonly: true,
    value: url,
    onfocus: () => input.select(),
  });
  async function copyLink({ target }) {
    input.select();
    if (!navigator.clipboard) return;
    await navigator.clipboard.writeText(url);
    target.textContent = "Copied";
  }
  const field = createField(`The link for ${person}. It is shown only once.`, input);
  return createElement(
    "div.invitation-link",
    createElement("div.controls", field, createButton("Copy", copyLink)),
    isLocalUrl(url) && createElement("small", LOCAL_URL_MESSAGE),
  );
}

function isLocalUrl(url) {
  return LOCAL_HOSTNAMES.includes(new URL(url).hostname);
}
