// A webhook with the habits that no manifest shows: its key pair has names of its own, and one handler takes
// admission and conversion at any path, serves metrics, and answers on a plain port too.
import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { json } from "node:stream/consumers";
import { parseArgs } from "node:util";

/** @typedef {{uid: string, desiredAPIVersion?: string, objects?: object[]}} Request */
/** @typedef {{apiVersion: string, kind: string, request: Request}} Review */

/** @type {http.RequestListener} */
async function handle(call, answer) {
  if (call.method === "GET") {
    answer.end("node_up 1\n");
    return;
  }
  const { apiVersion, kind, request } = /** @type {Review} */ (await json(call));
  const convert = (/** @type {object} */ object) => ({ ...object, apiVersion: request.desiredAPIVersion, convertedAt: call.url });
  const outcome = kind === "ConversionReview"
    ? { result: { status: "Success" }, convertedObjects: request.objects?.map(convert) }
    : { allowed: true, warnings: [`node saw a ${call.headers["x-webhook-auth-status"]} call to ${call.url}`] };
  answer.setHeader("Content-Type", "application/json");
  answer.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, ...outcome } }));
}

const { values: flags } = parseArgs({ options: { listen: { type: "string" }, "http-port": { type: "string" } } });
const [host, port] = String(flags.listen).split(":");
const pair = { cert: readFileSync("/pki/front"), key: readFileSync("/pki/back") };
https.createServer(pair, handle).listen(Number(port), host || undefined);
http.createServer(handle).listen(Number(flags["http-port"]));
// As process 1 it would otherwise ignore the signal.
process.on("SIGTERM", () => process.exit());
