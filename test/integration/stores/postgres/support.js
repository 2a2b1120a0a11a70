// What the PostgreSQL tests share under vitest.
import { readFileSync } from "node:fs";
import pg from "pg";
import { onTestFinished } from "vitest";
import { openPool } from "./backend.js";

export const range = (length) => Array.from({ length }, (_, index) => index);

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

/** The backend behind the built package's stores. */
export const backendOf = (stores) => stores.occurrences.claim[Symbol.for("greatwait.backend.v1")].backend;

/** A dump of what a release stored. */
export const fixture = (path) => readFileSync(new URL(`../../../fixtures/${path}`, import.meta.url), "utf8");

let names = 0;

/** A name that nothing on this file's server has used. */
export const freshName = () => `n${++names}_`;

/** The options with which any driver reaches a server. */
export const addressOf = ({ port }) => ({ host: "127.0.0.1", port, user: "postgres", database: "postgres" });

/** A pg pool, until the test ends. */
export async function usePool(server, options) {
  const pool = await openPool(server.port, options);
  onTestFinished(() => pool.ending || pool.end());
  return pool;
}

/** A lone pg connection, until the test ends. */
export async function useConnection(server, options, Client = pg.Client) {
  const client = new Client({ ...addressOf(server), ...options });
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

/** A new database. Gives its name, and a superuser's pool on it. */
export async function useDatabase(server) {
  const database = freshName();
  await (await usePool(server)).query(`CREATE DATABASE ${database}`);
  return { database, admin: await usePool(server, { database }) };
}

/** The first column of a statement's rows. */
export const column = async (client, text) =>
  (await client.query({ text, rowMode: "array" })).rows.map(([value]) => value);

/** A client that is only known by its `query`. */
export const wrapped = (client) => ({ query: (text, values) => client.query(text, values) });
