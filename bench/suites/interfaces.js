// Every other way in on Node, with sizes and a shape of data that the goals do not use.
import { execFileSync } from "node:child_process";
import {
  createCallbackVerifier,
  createFetchCallbackHandler,
  createInMemoryCallbackStores,
  createLambdaCallbackHandler,
} from "../../dist/index.js";
import { deliveries } from "../support/deliveries.js";
import { calling, interleave, median, table } from "../support/measure.js";
import { createReceiver, expectCode, readData, resolveKey, through } from "../support/ours.js";
import { standardWebhooks } from "../support/peers.js";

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

function contenders(bytes, count) {
  const contender = (run, shape = (delivery) => delivery, scheme = "greatwait") => {
    const next = deliveries(scheme, bytes, { shape: "text" });
    return calling(() => shape(next()), run, count);
  };
  const verify = createCallbackVerifier({ resolveKey, replay: createInMemoryCallbackStores().replay });
  const handle = createFetchCallbackHandler(createReceiver());
  const lambda = through(createLambdaCallbackHandler(createReceiver()));
  return {
    "`receive`": contender(through(createReceiver())),
    "The verifier alone": contender(async (delivery) => {
      const verdict = await verify(delivery);
      readData(verdict.envelope.data);
      await verdict.finish();
    }),
    "Refusing a forgery": contender(through(createReceiver(), "invalid_signature"), undefined, "forged"),
    "Lambda, text body": contender(lambda, toEvent("utf8")),
    "Lambda, base64 body": contender(lambda, toEvent("base64")),
    Fetch: contender(async (request) => expectCode(await (await handle(request)).text()), toRequest),
    "Peer: standardwebhooks": contender(standardWebhooks, undefined, "standardwebhooks"),
    "Peer: standardwebhooks behind Fetch": contender(
      async (request) => {
        standardWebhooks({ rawBody: await request.text(), headers: Object.fromEntries(request.headers) });
        await new Response("ok").text();
      },
      toRequest,
      "standardwebhooks",
    ),
  };
}

const [small, large] = [await interleave(contenders(1100, 5000)), await interleave(contenders(41_000, 500))];
const micros = (rates) => (1e6 / median(rates)).toFixed(1);
const row = table("µs a callback", "1.1 KB", "41 KB");
for (const name of Object.keys(small)) row(name, micros(small[name]), micros(large[name]));

const importing = (specifier) => () => {
  const script = `const start = performance.now(); await import("${specifier}"); console.log(performance.now() - start)`;
  return Number(
    execFileSync(process.execPath, ["--input-type=module", "-e", script], { cwd: import.meta.dirname }),
  );
};
const imports = await interleave({
  "greatwait-receiver": importing("../../dist/index.js"),
  ...Object.fromEntries(
    ["standardwebhooks", "@octokit/webhooks", "stripe"].map((name) => [name, importing(name)]),
  ),
});
console.log();
const importRow = table("Cold import", "ms");
for (const [name, times] of Object.entries(imports)) importRow(name, median(times).toFixed(1));
