// Charges an invoice exactly once: the charge and the record of the run commit together, or neither does.
// Needs DATABASE_URL, and a table: CREATE TABLE charges (invoice_id text, cents integer)
import { createServer } from "node:http";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createPostgresCallbackStores } from "greatwait-receiver/postgres";
import pg from "pg";

// Without error listeners, pg ends the process when the server restarts.
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL })
  .on("error", console.error)
  .on("connect", (connection) => connection.on("error", console.error));

const stores = createPostgresCallbackStores({ client: pool });

const receive = createCallbackReceiver({
  ...stores,
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) }),
  strictOnceOnly: true, // not even a redelivery charges again
  async handler(delivery) {
    const { invoiceId, cents } = delivery.data;
    const transaction = await pool.connect();
    try {
      await transaction.query("BEGIN");
      await stores.finishInTransaction(transaction, delivery);
      await transaction.query("INSERT INTO charges (invoice_id, cents) VALUES ($1, $2)", [invoiceId, cents]);
      await transaction.query("COMMIT");
    } catch (error) {
      await transaction.query("ROLLBACK");
      throw error;
    } finally {
      transaction.release();
    }
  },
});

createServer(createNodeCallbackMiddleware(receive)).listen(
  Number(process.env.PORT ?? 3000),
  process.env.HOST,
);
