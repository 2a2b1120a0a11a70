// Serves miniflare's D1: a POST is one batch. A process of its own, because miniflare needs a newer Node.
import { createRequire } from "node:module";

// Installed once, for the stacks.
const require = createRequire(new URL("../../stacks/package.json", import.meta.url));
const { convertV4MiniflareOptions, Miniflare } = require("miniflare");

const script = `export default {
  async fetch(request, { DB }) {
    const statements = (await request.json()).map(({ sql, values }) => DB.prepare(sql).bind(...values));
    return DB.batch(statements).then(
      (results) => Response.json(results),
      (error) => new Response(error.message, { status: 500 }),
    );
  },
};`;

const options = convertV4MiniflareOptions({
  host: "127.0.0.1",
  port: Number(process.argv[2]),
  modules: true,
  script,
  compatibilityDate: "2026-01-01",
  d1Databases: ["DB"],
});
const settings = { resourcePersistencePath: process.cwd(), cf: false, telemetry: { enabled: false } };
await new Miniflare({ ...options, ...settings }).ready;
