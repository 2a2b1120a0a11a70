import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { randomId, signCallback } from "../../../../src/testing/sender/sign.js";
import { until } from "../../support/processes.js";

export const KEY = { id: "key_current", secret: "the current secret" };
export const NEXT_KEY = { id: "key_next", secret: "the next secret" };

/** The variables of an endpoint in the middle of a rotation. */
export const keyVariables = (prefix = "", key = KEY) => ({
  [`${prefix}GREATWAIT_ENDPOINT_KEY_ID`]: key.id,
  [`${prefix}GREATWAIT_ENDPOINT_SECRET`]: key.secret,
  [`${prefix}GREATWAIT_ENDPOINT_NEXT_KEY_ID`]: NEXT_KEY.id,
  [`${prefix}GREATWAIT_ENDPOINT_NEXT_SECRET`]: NEXT_KEY.secret,
  [`${prefix}GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT`]: new Date(Date.now() + 3_600_000).toISOString(),
});

/**
 * One occurrence, for one test. A local server takes its completion reports, and a call from the fixtures'
 * `work.js` for each run; the test decides when that call ends, and how.
 */
export async function occurrence(data = {}) {
  const occurrenceId = randomId("occ");
  const token = randomId("token");
  const runs = [];
  const reports = [];
  let failures = 0;
  let gate = Promise.resolve();

  const server = createServer(async (request, response) => {
    const body = await json(request);
    if (request.url === "/work") {
      runs.push(body);
      await gate;
      if (failures-- > 0) response.statusCode = 500;
    } else if (request.headers.authorization === `Bearer ${token}`) reports.push(body.status);
    else response.statusCode = 401;
    response.end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const completion = {
    token,
    url: `${origin}/report`,
    deadline: new Date(Date.now() + 600_000).toISOString(),
  };

  return {
    occurrenceId,
    token,
    runs,
    reports,
    /** A new delivery of this occurrence. */
    sign: (fields = {}) =>
      signCallback({
        key: KEY,
        occurrenceId,
        completion,
        ...fields,
        data: { workUrl: `${origin}/work`, ...data, ...fields.data },
      }),
    failOnce() {
      failures = 1;
    },
    /** Keeps runs from ending until the returned function is called. */
    hold() {
      let release = () => {};
      gate = new Promise((resolve) => (release = resolve));
      return release;
    },
    started: () => until("the work to start", () => runs.length > 0),
    reported: (count = 1) => until("the report", () => reports.length >= count && reports),
  };
}
