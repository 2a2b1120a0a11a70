// Charges an invoice exactly once: the charge and the record of the run commit together, or neither does.
// Needs DATABASE_URL, and a table: CREATE TABLE charges (invoice_id text, cents integer)
import { createServer } from "node:http";
import {
  createCallbackReceiver,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createPostgresCallbackStores } from "greatwait-receiver/postgres";
import pg from "pg";

const {
  DATABASE_URL,
  GREATWAIT_ENDPOINT_KEY_ID: id,
  GREATWAIT_ENDPOINT_SECRET: secret,
  PORT = 3000,
} = process.env;

// Without error listeners, pg ends the process when the server restarts.
const openPool = (max) =>
  new pg.Pool({ connectionString: DATABASE_URL, max })
    .on("error", console.error)
    .on("connect", (connection) => connection.on("error", console.error));

// The stores get a small pool of their own, so that busy handlers cannot starve them.
const stores = createPostgresCallbackStores({ client: openPool(4) });
const pool = openPool(10);

const receive = createCallbackReceiver({
  ...stores,
  resolveKey: createRotatingCallbackKeyResolver({ keys: { current: { id, secret } } }),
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

const middleware = createNodeCallbackMiddleware(receive);
createServer((request, response) => void middleware(request, response)).listen(Number(PORT));
