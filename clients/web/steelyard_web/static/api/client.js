// The client of the JSON gateway. Every call is idempotent, and is retried while the service is
// unavailable. URLs are relative, because a reverse proxy may serve the page under a path prefix.

import { rewordMessage } from "../messages.js";
import { getRoute, getToken } from "../router.js";
import { listStoredRequests } from "./outbox.js";

const RPC_TIMEOUT_MS = 60_000;
const INITIAL_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 3000;
const POLL_WAIT = "2s";
// Reverse proxies commonly drop a request that is silent for 60 s.
const DOWNLOAD_TIMEOUT_SECONDS = 30;
const UNAVAILABLE_MESSAGE = "The service cannot be reached. Trying again…";
const STORED_ANSWER_MESSAGE = "This browser keeps your answer or undo until it is delivered.";
const PROXY_LOGIN_MESSAGE = "Your sign-in to this site has ended. Reload the page to sign in.";

/** Maps the options of each request that is being retried to its latest error message. */
const retryMessages = new Map();
const ownerRoleCache = new Map();

/** An error response. `code` is the name of a gRPC status code. */
export class ApiError extends Error {
  constructor({ code, reason, message, sheetNames }) {
    super(rewordMessage(message));
    Object.assign(this, { code, sheetNames });
    this.isRetryable = code === "UNAVAILABLE" || reason === "RATE_LIMITED";
  }
}

/** Returns the error for input that the page itself rejects. */
export function createInputError(message) {
  return new ApiError({ code: "INVALID_ARGUMENT", message });
}

/** Returns the response of the unary RPC `method`. */
export async function callRpc(method, request, signal, token = getToken()) {
  const headers = { "content-type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(request), signal };
  const body = await fetchWithRetry(method, options, token, RPC_TIMEOUT_MS);
  return stripPrototypes(JSON.parse(await body.text()));
}

/** Long-polls until the response is not pending. `onPending` receives each status message. */
export async function pollRpc(method, request, { signal, onPending }) {
  for (;;) {
    const response = await callRpc(method, { ...request, wait: POLL_WAIT }, signal);
    if (!response.pending) return response;
    onPending?.(rewordMessage(response.pending));
  }
}

/** Returns the concatenated field `itemsField` of all pages of a list RPC. */
export async function listAllItems(method, itemsField, request, signal) {
  const items = [];
  let pageToken = "";
  do {
    const page = await callRpc(method, { ...request, pageSize: 200, pageToken }, signal);
    items.push(...page[itemsField]);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return items;
}

export function sortNewestFirst(items) {
  return items.toSorted((a, b) => new Date(b.createTime) - new Date(a.createTime));
}

/** Returns JSON with sorted keys, for comparing messages whose maps are unordered. */
export function toCanonicalJson(message) {
  return JSON.stringify(message, (_, value) =>
    value && typeof value === "object" && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );
}

/** Returns whether `token` has the owner role for `sessionId`, or by default for all sessions. */
export async function isOwner(signal, sessionId = "", token = getToken()) {
  const key = `${sessionId} ${token}`;
  if (!ownerRoleCache.has(key)) {
    try {
      await callRpc("ListTokens", { sessionId, pageSize: 1 }, signal, token);
      ownerRoleCache.set(key, true);
    } catch (error) {
      if (error.code !== "PERMISSION_DENIED") throw error;
      ownerRoleCache.set(key, false);
    }
  }
  return ownerRoleCache.get(key);
}

/** Uploads a table file and returns its summary. `readOptions` is a URLSearchParams. */
export async function uploadTable(file, readOptions, signal) {
  const headers = { "content-type": "application/octet-stream" };
  // Read the file before fetch, which would report a deleted file as a network error.
  const options = { method: "POST", headers, body: await file.arrayBuffer(), signal };
  const body = await fetchWithRetry(`tables?${readOptions}`, options);
  return JSON.parse(await body.text());
}

/** Returns a report or CSV file of the session as a Blob. */
export async function downloadFile(sessionId, fileName, parameters, signal) {
  const query = new URLSearchParams({ ...parameters, timeout: DOWNLOAD_TIMEOUT_SECONDS });
  const path = `sessions/${encodeURIComponent(sessionId)}/${fileName}?${query}`;
  for (;;) {
    try {
      return await fetchWithRetry(path, { signal });
    } catch (error) {
      if (error.code !== "DEADLINE_EXCEEDED") throw error;
    }
  }
}

/** Resolves after `durationMs`, or then rejects if `signal` has aborted. */
export async function sleep(durationMs, signal) {
  await new Promise((resolve) => setTimeout(resolve, durationMs));
  signal?.throwIfAborted();
}

async function fetchWithRetry(path, options, token = getToken(), timeoutMs = undefined) {
  // fetch throws on an invalid header character, which would be retried as a network error.
  const headers = { ...options.headers, authorization: `Bearer ${token.replace(/[^ -~]/g, "?")}` };
  let backoffMs = INITIAL_BACKOFF_MS;
  try {
    for (;;) {
      const signals = options.signal ? [options.signal] : [];
      if (timeoutMs) signals.push(AbortSignal.timeout(timeoutMs));
      try {
        return await fetchBlob(path, { ...options, headers, signal: AbortSignal.any(signals) });
      } catch (error) {
        options.signal?.throwIfAborted();
        if (error instanceof ApiError && !error.isRetryable) throw error;
        retryMessages.set(options, error instanceof ApiError ? error.message : UNAVAILABLE_MESSAGE);
        updateStatusBanner();
      }
      await sleep(backoffMs, options.signal);
      backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS);
    }
  } finally {
    if (retryMessages.delete(options)) updateStatusBanner();
  }
}

function updateStatusBanner() {
  const [message = ""] = retryMessages.values();
  const hasStoredAnswer = message && listStoredRequests(getRoute().session).length > 0;
  const banner = document.getElementById("connection-status");
  banner.textContent = hasStoredAnswer ? `${message} ${STORED_ANSWER_MESSAGE}` : message;
}

async function fetchBlob(path, options) {
  // The gateway reads no cookies, but a reverse proxy may require its login cookie.
  const fetchOptions = { ...options, credentials: "same-origin", redirect: "manual" };
  const response = await fetch(`v1/${path}`, fetchOptions);
  if (response.ok) return response.blob();
  const { error } = await response.json().catch(() => ({}));
  if (error?.code && error.message) throw new ApiError(error);
  // The response is from a reverse proxy, since the gateway's errors are JSON.
  if (response.type === "opaqueredirect" || [401, 403].includes(response.status))
    throw new ApiError({ code: "UNAVAILABLE", message: PROXY_LOGIN_MESSAGE });
  if (response.status < 502)
    throw new ApiError({ code: "UNKNOWN", message: `HTTP ${response.status}.` });
  throw new ApiError({ code: "UNAVAILABLE", message: UNAVAILABLE_MESSAGE });
}

/** Removes prototypes recursively, so that a column named "constructor" is an ordinary key. */
function stripPrototypes(value) {
  if (value && typeof value === "object") {
    Object.values(value).forEach(stripPrototypes);
    if (!Array.isArray(value)) Object.setPrototypeOf(value, null);
  }
  return value;
}
