// A Worker that makes a pool for each request, and fills it between a claim and its renewal.
import pg from "pg";
import postgres4 from "postgres";
import postgres3 from "postgres3";
import { createPostgresCallbackStores } from "../../../../dist/postgres.js";

/** By name: opens a pool, with a function that holds one of its connections until a promise resolves. */
const POOLS = {
  pg(options) {
    const client = new pg.Pool(options);
    return { client, hold: (until) => client.connect().then((taken) => until.then(() => taken.release())) };
  },
  postgres(options, open = postgres4) {
    const client = open(options);
    return { client, hold: (until) => client.begin(() => until) };
  },
  postgres3: (options) => POOLS.postgres(options, postgres3),
};

export default {
  async fetch(request) {
    const { driver, options } = await request.json();
    const { client, hold } = POOLS[driver](options);
    const { occurrences } = createPostgresCallbackStores({ client });
    const claim = { id: crypto.randomUUID(), owner: "owner", leaseMs: 3_600_000, retainMs: 1000 };
    await occurrences.claim(claim);

    const { promise, resolve } = Promise.withResolvers();
    const holders = [1, 2, 3].map(() => hold(promise));
    const renewed = await occurrences.renew(claim);
    resolve();
    await Promise.all(holders);
    await client.end();
    return Response.json({ renewed });
  },
};
