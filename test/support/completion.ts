import { HttpResponse, http } from "msw";
import { setupServer } from "msw/node";
import { afterAll, beforeAll, beforeEach } from "vitest";

/** The completion token that no log, error or event may show. */
export const token = "tok_secret_83b1e0";

const url = "https://greatwait.example/completions/1";

/** The envelope field that lets a delivery be deferred, with a deadline `ms` from now. */
export const deferrable = (ms = 60_000) => ({
  completion: { token, url, deadline: new Date(Date.now() + ms).toISOString() },
});

/** A value as it comes out of a queue. */
export const copyOf = (value) => JSON.parse(JSON.stringify(value));

/**
 * Mocks Greatwait's completion endpoint for a whole file, and fails any other request.
 * It gives each of `answers` once (a status, or a function that makes a response), then 204.
 */
export function mockCompletionEndpoint() {
  const endpoint = {
    reports: [],
    answers: [],
    statuses: () => endpoint.reports.map(({ body }) => body.status),
  };
  const server = setupServer(
    http.post(url, async ({ request }) => {
      endpoint.reports.push({ headers: Object.fromEntries(request.headers), body: await request.json() });
      const answer = endpoint.answers.shift() ?? 204;
      return typeof answer === "function" ? answer() : new HttpResponse(null, { status: answer });
    }),
  );
  beforeAll(() => server.listen({ onUnhandledRequest: "error" }));
  beforeEach(() => void Object.assign(endpoint, { reports: [], answers: [] }));
  afterAll(() => server.close());
  return endpoint;
}
