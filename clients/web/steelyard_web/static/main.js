// The entry point: renders the header and the view that the route selects.

import { callRpc, isOwner } from "./api/client.js";
import { resendStoredMutations } from "./api/mutations.js";
import { Session } from "./api/session.js";
import { createElement, setChildren } from "./components/dom.js";
import { createErrorMessage, createPanel } from "./components/panel.js";
import { createNote, createRouteLink } from "./components/widgets.js";
import { buildSessionRoute, getRoute, getToken, listCredentials } from "./router.js";
import { renderAnswersView } from "./views/answers.js";
import { renderExplanationView } from "./views/explanation.js";
import { renderExplorerView } from "./views/explorer.js";
import { renderMenuView } from "./views/menu.js";
import { renderPeopleView } from "./views/people.js";
import { renderPredictionView } from "./views/prediction.js";
import { renderQuestionsView } from "./views/questions.js";
import { renderRobustnessView } from "./views/robustness.js";
import { renderSettingsView } from "./views/settings.js";
import { renderSignInView } from "./views/sign-in.js";
import { renderSimulationView } from "./views/simulation.js";
import { renderStartView } from "./views/start.js";

// `name` is the value of `view` in the URL fragment. `render(session, signal)` returns the content,
// and `signal` aborts on navigation. A view without `isAvailable` is available in every session.
// A change of the spec renders the view again, unless it `editsSpec`.
const VIEWS = [
  {
    name: "questions",
    title: "Questions",
    render: renderQuestionsView,
    isAvailable: ({ spec, isReadOnly }) => spec.preferences?.mode !== "a_priori" && !isReadOnly,
  },
  { name: "menu", title: "Menu", render: renderMenuView },
  { name: "why", title: "Why", render: renderExplanationView },
  { name: "explore", title: "Explore", render: renderExplorerView },
  {
    name: "what-if",
    title: "What if",
    render: renderPredictionView,
    isAvailable: ({ kind, objectives }) => !kind.hasTable && objectives.length > 0,
  },
  {
    name: "robustness",
    title: "Robustness",
    render: renderRobustnessView,
    isAvailable: ({ spec }) => spec.uncertainties.length > 0,
  },
  {
    name: "simulation",
    title: "Simulation",
    render: renderSimulationView,
    isAvailable: ({ kind }) => Boolean(kind.hasSimulator),
  },
  { name: "answers", title: "Answers", render: renderAnswersView },
  { name: "people", title: "People", render: renderPeopleView, editsSpec: true },
  {
    name: "settings",
    title: "Settings",
    render: renderSettingsView,
    isAvailable: (session) => session.isOwner,
    editsSpec: true,
  },
];

let navigationController;

function handleNavigation() {
  navigationController?.abort();
  navigationController = new AbortController();
  const { element } = createPanel(navigationController.signal, async ({ signal }) => {
    const route = getRoute();
    return [await renderOwnerAccessNote(route, signal), await renderRoute(route, signal)];
  });
  element.addEventListener("rendered", () =>
    element.querySelector("h1")?.focus({ preventScroll: true }),
  );
  setChildren(document.getElementById("view"), element);
  scrollTo(0, 0);
}

async function renderRoute(route, signal) {
  if (!getToken() || !route.session) updateHeader();
  if (!getToken()) return renderSignInView();
  try {
    return await (route.session ? renderSessionView(route, signal) : renderStartView(signal));
  } catch (error) {
    if (error.code !== "UNAUTHENTICATED") throw error;
    updateHeader();
    return [createErrorMessage(error), renderSignInView()];
  }
}

async function renderSessionView({ session: sessionId, person = "", viewed, view }, signal) {
  await resendStoredMutations(sessionId, person);
  const session = new Session(await callRpc("GetSession", { sessionId }, signal), {
    person: viewed ?? person,
    isOwner: await isOwner(signal, sessionId),
    isReadOnly: Boolean(viewed),
  });
  const views = VIEWS.filter(({ isAvailable }) => isAvailable?.(session) ?? true);
  const currentView = views.find(({ name }) => name === view) ?? views[0];
  updateHeader(session, views, currentView);
  if (!currentView.editsSpec) session.subscribe(["spec"], handleNavigation, signal);
  const errorContainer = createElement("div");
  session.watchChanges(signal).catch((error) => {
    if (!signal.aborted) setChildren(errorContainer, createErrorMessage(error));
  });
  const returnLink = createRouteLink("Back to your own", { viewed: "" });
  return [
    errorContainer,
    viewed && createNote(`These are the results of ${viewed}, to read only. `, returnLink, "."),
    await currentView.render(session, signal),
  ];
}

/** Returns a link back to an owner's access, if this tab has since opened an invitation. */
async function renderOwnerAccessNote({ access = 0, session = "" }, signal) {
  const hasOwnerRole = (sessionId, token) => isOwner(signal, sessionId, token).catch(() => false);
  if (!Number(access) || (await hasOwnerRole(session))) return null;
  for (const [index, credential] of listCredentials().slice(0, access).entries()) {
    if (!(await hasOwnerRole(credential.session, credential.token))) continue;
    const route = buildSessionRoute(credential.session || session);
    Object.assign(route, { access: index, person: credential.person });
    const link = createRouteLink("Go on as the owner", route);
    return createNote(
      "You opened an invitation, so answers here count as its holder's. ",
      link,
      ".",
    );
  }
  return null;
}

function updateHeader(session = undefined, views = [], currentView = undefined) {
  document.title = [currentView?.title, session?.spec.name, "Steelyard"]
    .filter(Boolean)
    .join(" · ");
  const tabs = views.map(({ name, title }) =>
    createRouteLink(title, { view: name }, { "aria-current": name === currentView.name && "page" }),
  );
  const logo = createElement("img", { src: "static/icon.svg", alt: "" });
  const personLabel = `${session?.isReadOnly ? "viewing" : "as"} ${session?.person}`;
  setChildren(
    document.getElementById("app-header"),
    createRouteLink([logo, "Steelyard"], buildSessionRoute(), { class: "brand" }),
    session && createElement("span.session-name", session.spec.name),
    session?.person && createElement("span.badge.info", personLabel),
    session && createElement("nav", { "aria-label": "Views" }, tabs),
  );
}

addEventListener("hashchange", handleNavigation);
updateHeader();
handleNavigation();
