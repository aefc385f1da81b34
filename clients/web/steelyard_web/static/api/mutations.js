// Mutating RPCs. They are sent in order, and a request ID makes each one idempotent.

import { getToken } from "../router.js";
import { callRpc } from "./client.js";
import { listStoredRequests, storeRequest } from "./outbox.js";

const AUTH_ERROR_CODES = ["PERMISSION_DENIED", "UNAUTHENTICATED"];

let queueTail = Promise.resolve();
let pendingCount = 0;

addEventListener("beforeunload", (event) => {
  if (pendingCount > 0) event.preventDefault();
});

/** Calls `method` after all earlier mutations have settled, and returns its response. */
export function enqueueMutation(method, fields) {
  const request = { requestId: createRequestId(), ...fields };
  const token = getToken();
  pendingCount += 1;
  const response = queueTail.then(() => callRpc(method, request, undefined, token));
  queueTail = response.catch(() => {}).then(() => (pendingCount -= 1));
  return response;
}

export function submitAnswer(session, queryId, verdict) {
  return sendStoredMutation("SubmitAnswer", { sessionId: session.id, queryId, verdict });
}

export function retractAnswer(session, queryId) {
  return sendStoredMutation("UndoAnswer", { ...session.baseRequest, queryId });
}

/** Applies `editSpec` to the session's latest spec in place, and returns the SessionChange. */
export async function updateSpec(session, editSpec) {
  const { spec } = await callRpc("GetSession", { sessionId: session.id });
  editSpec(spec);
  return enqueueMutation("UpdateSpec", { sessionId: session.id, spec });
}

/**
 * Waits for pending mutations, then resends those stored before a reload or by a closed tab. One
 * that `person` may not send stays stored for the person who made it.
 */
export async function resendStoredMutations(sessionId, person) {
  await queueTail;
  for (const { key, method, request } of listStoredRequests(sessionId)) {
    if ((request.person ?? person) !== person) continue;
    const { code } = await enqueueMutation(method, request).catch((error) => error);
    if (!AUTH_ERROR_CODES.includes(code)) localStorage.removeItem(key);
  }
}

/** Keeps the request in the outbox until the service responds. */
async function sendStoredMutation(method, fields) {
  const request = { ...fields, requestId: createRequestId() };
  const key = storeRequest(method, request);
  await enqueueMutation(method, request).finally(() => localStorage.removeItem(key));
}

/** Avoids `crypto.randomUUID`, which is available only in a secure context. */
function createRequestId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
