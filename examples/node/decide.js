// Creates a session, answers five queries with a linear cost function, and prints the menu as JSON.
import { randomUUID } from "node:crypto";

import { fromJson, toJson } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { DecisionService } from "./generated/steelyard/v1/service_pb.js";
import { MenuSchema } from "./generated/steelyard/v1/session_pb.js";
import { SpecSchema } from "./generated/steelyard/v1/spec_pb.js";

const { STEELYARD_ADDRESS = "127.0.0.1:50051", STEELYARD_TOKEN } = process.env;

const spec = fromJson(SpecSchema, {
  name: "insulation",
  variables: [{ name: "thickness", low: 0.02, high: 0.4, step: 0.02, unit: "m" }],
  objectives: [
    { name: "cost", goal: "minimize", unit: "EUR", formula: "900 + 4000 * thickness" },
    { name: "heat", goal: "minimize", unit: "kWh", formula: "60 / (0.03 + thickness)" },
  ],
});

const addAuthorization = (next) => (request) => {
  request.header.set("authorization", `Bearer ${STEELYARD_TOKEN}`);
  return next(request);
};
const baseUrl = `http://${STEELYARD_ADDRESS}`.replace("http://grpcs://", "https://");
const transport = createGrpcTransport({ baseUrl, interceptors: [addAuthorization] });
const client = createClient(DecisionService, transport);

// Long polling: the service waits up to 20 s for a result, and then responds with "pending".
async function pollUntilReady(callRpc) {
  for (;;) {
    const { result } = await callRpc();
    if (result.case !== "pending") return result;
  }
}

const computeTotalCost = ({ outcomes }) => outcomes.cost + 2.5 * outcomes.heat;

const { id: sessionId } = await client.createSession({ requestId: randomUUID(), spec });
for (let answerCount = 0; answerCount < 5; answerCount++) {
  const result = await pollUntilReady(() => client.nextQuery({ sessionId }));
  if (result.case === "finished") break;
  const costs = result.value.options.map(computeTotalCost);
  await client.submitAnswer({
    sessionId,
    requestId: randomUUID(),
    queryId: result.value.id,
    verdict: { kind: { case: "best", value: costs.indexOf(Math.min(...costs)) } },
  });
}
const menu = await pollUntilReady(() => client.getMenu({ sessionId, size: 3 }));
console.log(JSON.stringify({ sessionId, menu: toJson(MenuSchema, menu.value) }, null, 2));
