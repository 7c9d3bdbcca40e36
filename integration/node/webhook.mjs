// A webhook that closes idle connections, as Node's defaults do after five seconds.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** @typedef {{apiVersion: string, kind: string, request: {uid: string}}} Review */

const server = createServer(async (request, response) => {
  const { apiVersion, kind, request: { uid } } = /** @type {Review} */ (await json(request));
  const warnings = [request.headers["x-webhook-auth-status"]];
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ apiVersion, kind, response: { uid, allowed: true, warnings } }));
});

// It also retires busy connections, so that closing happens under load too.
server.maxRequestsPerSocket = 500;
server.listen(Number(process.argv[2]), "127.0.0.1");
