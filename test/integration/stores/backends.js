// Gathers the `backend.js` of each folder here: the servers that the stores support, and their clients.
// Drivers load on demand, as not every Node can load each.
import { existsSync, readdirSync } from "node:fs";

const files = readdirSync(new URL(".", import.meta.url))
  .map((name) => new URL(`./${name}/backend.js`, import.meta.url))
  .filter((file) => existsSync(file));
const modules = await Promise.all(files.map((file) => import(file.href)));
const gather = (name) => Object.assign({}, ...modules.map((module) => module[name]));

/**
 * By name: `{ start, drivers, sql?, raceSize? }`. `sql` says that it can record a run in a user's transaction.
 * `raceSize` lowers the number of occurrences in the race, and the differential test with it, for a slow server.
 */
export const BACKENDS = gather("BACKENDS");

/** The first backend of each folder. Tests that mostly wait are left to these. */
export const MAIN_BACKENDS = modules.map((module) => Object.keys(module.BACKENDS ?? {})[0]);

const DRIVERS = gather("DRIVERS");

let prefixes = 0;

/** Describes stores on a server, under a prefix that nothing has used. A child process can be handed it. */
export const specFor = ({ port, path }, driver) => ({ driver, port, path, prefix: `t${++prefixes}_` });

/**
 * Opens the built package's stores, as `{ client, stores, close }`. With transactions there is also
 * `commit(run, id)`, and either a SQL `query` or `createEffects()` and `effects()`.
 */
export const openStores = (spec) => DRIVERS[spec.driver](spec);
