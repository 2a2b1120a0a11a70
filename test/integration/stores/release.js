// Builds release 0.1 from git history, and opens its stores as its docs said to.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT } from "../support/prepare.js";
import { scratchFolder } from "../support/servers.js";

const RELEASE = "45d4f15";
const host = "127.0.0.1";
const ignore = () => {};

/** Gives the folder of the build. It needs the commit, so a shallow clone must be deepened first. */
export async function buildRelease() {
  const folder = scratchFolder();
  const archive = execFileSync("git", ["archive", RELEASE, "src"], { cwd: ROOT, maxBuffer: 2 ** 26 });
  execFileSync("tar", ["-x"], { cwd: folder, input: archive });
  const { build } = await import("esbuild");
  await build({
    absWorkingDir: folder,
    entryPoints: {
      index: "src/index.ts",
      postgres: "src/stores/postgres.ts",
      redis: "src/stores/redis.ts",
      sqlite: "src/stores/sqlite.ts",
    },
    outdir: "dist",
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    tsconfigRaw: { compilerOptions: { useDefineForClassFields: false } },
  });
  return folder;
}

/** Imports one of the release's subpaths. */
export const load = (folder, entry) => import(pathToFileURL(join(folder, "dist", `${entry}.mjs`)).href);

const OPENERS = {
  async "node:sqlite"(folder, { path, prefix }) {
    const { createSqliteCallbackStores } = await load(folder, "sqlite");
    const database = new (process.getBuiltinModule("node:sqlite").DatabaseSync)(path);
    database.exec("PRAGMA busy_timeout = 20000");
    const stores = createSqliteCallbackStores({ database, tablePrefix: prefix });
    function commit(run, id) {
      database.exec("BEGIN IMMEDIATE");
      try {
        database.prepare(`INSERT INTO ${prefix}effects VALUES (?)`).run(id);
        stores.finishInTransaction(database, run);
        database.exec("COMMIT");
      } catch (error) {
        database.exec("ROLLBACK");
        throw error;
      }
    }
    return { stores, commit, close: () => database.close() };
  },

  async pg(folder, { port, prefix }) {
    const { createPostgresCallbackStores } = await load(folder, "postgres");
    const { inTransaction, openPool } = await import("./postgres/backend.js");
    const [client, handlers] = [await openPool(port, { max: 4 }), await openPool(port, { max: 6 })];
    const stores = createPostgresCallbackStores({ client, tablePrefix: prefix });
    const commit = (run, id) =>
      inTransaction(handlers, async (connection) => {
        await connection.query(`INSERT INTO ${prefix}effects VALUES ($1)`, [id]);
        await stores.finishInTransaction(connection, run);
      });
    return { stores, commit, close: () => Promise.all([client.end(), handlers.end()]) };
  },

  async ioredis(folder, { port, prefix }) {
    const { createRedisCallbackStores } = await load(folder, "redis");
    const client = new (await import("ioredis")).Redis({ host, port }).on("error", ignore);
    return {
      stores: createRedisCallbackStores({ client, keyPrefix: prefix }),
      close: () => client.disconnect(),
    };
  },
};

/** As `openStores`, but with the release's code. */
export const openReleasedStores = (folder, spec) => OPENERS[spec.driver](folder, spec);
