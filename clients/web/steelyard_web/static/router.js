// The route and the access tokens. The route is stored in the URL fragment, so that browser history
// works. A token is moved from the fragment to this tab's session storage, and the route keeps its
// index as `access`. A second link therefore does not replace the access of the first.

/** Returns the parameters of the URL fragment as an object, without the token. */
export function getRoute() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  if (parameters.has("token")) {
    const index = storeCredential(Object.fromEntries(parameters));
    parameters.delete("token");
    if (index > 0) parameters.set("access", index);
    else parameters.delete("access");
    history.replaceState(null, "", `#${parameters}`);
  }
  return Object.fromEntries(parameters);
}

/** Returns `{token, session, person}` for each link that this tab has opened, in order. */
export function listCredentials() {
  return JSON.parse(sessionStorage.getItem("credentials") ?? "[]");
}

/** Returns the access token of the current route, or "" if it has none. */
export function getToken() {
  const { access = 0 } = getRoute();
  return listCredentials()[access]?.token ?? "";
}

/** Returns the URL of the current route with `overrides`. An empty value removes its key. */
export function buildRouteUrl(overrides) {
  const entries = Object.entries({ ...getRoute(), ...overrides }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

/** Returns the attributes of a link to `buildRouteUrl(overrides)` that follows `replaceRoute`. */
export function buildLinkAttributes(overrides) {
  return { href: buildRouteUrl(overrides), "data-route": JSON.stringify(overrides) };
}

/** Returns the overrides that open `sessionId`, or the start view, without the current settings. */
export function buildSessionRoute(sessionId = "") {
  return { session: sessionId, view: "", viewed: "", joint: "", size: "", currency: "" };
}

/** Replaces the current history entry without rendering, so that a setting survives a reload. */
export function replaceRoute(overrides) {
  history.replaceState(null, "", buildRouteUrl(overrides));
  for (const link of document.querySelectorAll("a[data-route]"))
    link.href = buildRouteUrl(JSON.parse(link.dataset.route));
}

/** Renders the current route again. */
export function reloadRoute() {
  dispatchEvent(new Event("hashchange"));
}

/** Returns the fields of a GetMenu request that are stored in the route. */
export function getMenuOptions() {
  const { size = "4", joint = "" } = getRoute();
  return { size, joint };
}

function storeCredential({ token, session = "", person = "" }) {
  const credentials = listCredentials();
  const index = credentials.findIndex((credential) => credential.token === token);
  if (index >= 0) return index;
  credentials.push({ token, session, person });
  sessionStorage.setItem("credentials", JSON.stringify(credentials));
  return credentials.length - 1;
}
