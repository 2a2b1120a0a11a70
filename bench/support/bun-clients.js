// Run by Bun: times one of its own clients, and prints the row as JSON. Arguments: the client, and a port.
import { createPostgresCallbackStores } from "../../dist/postgres.js";
import { createRedisCallbackStores } from "../../dist/redis.js";
import { timeClient } from "./client-row.js";

const [name, port] = process.argv.slice(2);

const CLIENTS = {
  async "Bun.RedisClient"() {
    const client = new Bun.RedisClient(`redis://127.0.0.1:${port}`);
    const cells = await timeClient(createRedisCallbackStores({ client }));
    client.close();
    return cells;
  },
  async "Bun.SQL"() {
    const sql = new Bun.SQL(`postgres://postgres@127.0.0.1:${port}/postgres`);
    const stores = createPostgresCallbackStores({ client: sql });
    await sql`CREATE TABLE bun_effects (id text)`;
    const commit = (delivery, id) =>
      sql.begin(async (tx) => {
        await tx`INSERT INTO bun_effects VALUES (${id})`;
        await stores.finishInTransaction(tx, delivery);
      });
    const cells = await timeClient(stores, commit);
    await sql.close();
    return cells;
  },
};

console.log(JSON.stringify(await CLIENTS[name]()));
