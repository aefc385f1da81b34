// The answers and retractions that the service has not yet acknowledged. They are stored in
// localStorage, without the token.

// Browsers hold unsent requests under these prefixes, so changing one would lose them. Retractions
// are listed first, because a stored answer may replace a retracted one.
const KEY_PREFIXES = { UndoAnswer: "undo:", SubmitAnswer: "answer:" };

/** Stores `request`, and returns its key in localStorage. */
export function storeRequest(method, request) {
  const key = `${KEY_PREFIXES[method]}${request.sessionId}:${request.requestId}`;
  localStorage.setItem(key, JSON.stringify(request));
  return key;
}

/** Returns `{key, method, request}` for each stored request of the session. */
export function listStoredRequests(sessionId) {
  return Object.entries(KEY_PREFIXES).flatMap(([method, prefix]) =>
    Object.entries(localStorage)
      .filter(([key]) => key.startsWith(`${prefix}${sessionId}:`))
      .map(([key, json]) => ({ key, method, request: JSON.parse(json) })),
  );
}
