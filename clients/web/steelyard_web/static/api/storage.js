// The state of a view that outlasts navigation and a reload, in this tab's session storage.

/** Returns the stored fields of `name` for the session, over `defaults`. */
export function loadViewState(session, name, defaults) {
  return { ...defaults, ...JSON.parse(sessionStorage.getItem(`${name}:${session.id}`)) };
}

export function saveViewState(session, name, state) {
  sessionStorage.setItem(`${name}:${session.id}`, JSON.stringify(state));
}
