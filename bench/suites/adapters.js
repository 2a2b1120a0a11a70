// Every way in that needs no server, with memory stores.
import { execFileSync } from "node:child_process";
import {
  createCallbackVerifier,
  createFetchCallbackHandler,
  createInMemoryCallbackStores,
  createLambdaCallbackHandler,
  runCallbackJob,
} from "../../dist/index.js";
import { SMALL_AND_LARGE, textDeliveries } from "../support/deliveries.js";
import { calling, median, microsOf, table } from "../support/measure.js";
import { createReceiver, expectCode, readData, resolveKey, through } from "../support/ours.js";

const toRequest = ({ rawBody, headers }) =>
  new Request("http://127.0.0.1/", { method: "POST", headers, body: rawBody });
const toEvent =
  (encoding) =>
  ({ rawBody, headers }) => ({
    requestContext: { http: { method: "POST" } },
    headers,
    body: rawBody.toString(encoding),
    isBase64Encoded: encoding === "base64",
  });

function verifying() {
  const verify = createCallbackVerifier({ resolveKey, replay: createInMemoryCallbackStores().replay });
  return async (delivery) => {
    const verdict = await verify(delivery);
    readData(verdict.envelope.data);
    await verdict.finish();
  };
}

function fetching() {
  const handle = createFetchCallbackHandler(createReceiver());
  return async (request) => expectCode(await (await handle(request)).text());
}

/** A hand-off and its job. The completion goes through JSON, and the report is answered with no network. */
function queueing(options) {
  const stores = createInMemoryCallbackStores();
  const fetch = async () => new Response();
  let job;
  function handler({ defer, data, completion }) {
    defer();
    job = { data, completion: JSON.parse(JSON.stringify(completion)) };
  }
  const handOff = through(createReceiver(stores, { handler, ...options }), "pending");
  return async (delivery) => {
    await handOff(delivery);
    const { outcome, reported } = await runCallbackJob(job.completion, () => readData(job.data), {
      stores,
      fetch,
    });
    if (outcome !== "succeeded" || !reported) throw new Error(`The job ended as ${outcome}.`);
  };
}

const lambda = () => through(createLambdaCallbackHandler(createReceiver()));

/** By name: `open` makes the function to time, and `input` makes its argument from a delivery. */
const WAYS = {
  "`receive`": { open: () => through(createReceiver()) },
  "`receive` with `onEvent`": { open: () => through(createReceiver(undefined, { onEvent() {} })) },
  "The verifier alone": { open: verifying },
  "Refusing a forgery": { open: () => through(createReceiver(), "invalid_signature"), scheme: "forged" },
  Fetch: { open: fetching, input: toRequest },
  "Lambda, text body": { open: lambda, input: toEvent("utf8") },
  "Lambda, base64 body": { open: lambda, input: toEvent("base64") },
  "`defer()` and `runCallbackJob`": { open: queueing },
  "The same, strict": { open: () => queueing({ strictOnceOnly: true }) },
  "2,000 at once": { open: () => through(createReceiver()), inFlight: 2000 },
  "2,000 at once, `concurrency: 10`": {
    open: () => through(createReceiver(undefined, { concurrency: 10 })),
    inFlight: 2000,
  },
};

const row = table("µs a callback", ...Object.keys(SMALL_AND_LARGE));
for (const [name, { open, input = (delivery) => delivery, scheme, inFlight }] of Object.entries(WAYS)) {
  const contenders = Object.values(SMALL_AND_LARGE).map((bytes) => {
    const next = textDeliveries(bytes, scheme);
    return calling(() => input(next()), open(), inFlight);
  });
  row(name, ...(await microsOf(contenders)));
}

function importMs() {
  const script = `const start = performance.now(); await import("../../dist/index.js"); console.log(performance.now() - start)`;
  return Number(
    execFileSync(process.execPath, ["--input-type=module", "-e", script], { cwd: import.meta.dirname }),
  );
}
console.log(`\nA cold import takes ${median(Array.from({ length: 7 }, importMs)).toFixed(1)} ms.`);
