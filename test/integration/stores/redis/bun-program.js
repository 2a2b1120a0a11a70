// Run by Bun: the stores on its own Redis client. Prints what happened as JSON.
import { RedisClient } from "bun";
import { createCallbackReceiver } from "../../../../dist/index.js";
import { createRedisCallbackStores } from "../../../../dist/redis.js";
import { checkCallbackStores, signCallback } from "../../../../dist/testing.js";

const client = new RedisClient(`redis://127.0.0.1:${process.argv[2]}`);
const stores = createRedisCallbackStores({ client, keyPrefix: "bun:" });
const checks = await checkCallbackStores(stores);

const key = { id: "key_test", secret: "store-test-secret" };
let running;
const receive = createCallbackReceiver({
  ...createRedisCallbackStores({ client, keyPrefix: "bun-receiver:" }),
  resolveKey: () => key.secret,
  async handler() {
    running = await createRedisCallbackStores({ client, keyPrefix: "bun-receiver:" }).running();
  },
});
const deliver = async () =>
  JSON.parse((await receive(await signCallback({ key, occurrenceId: "occ_a" }))).body).code;

await client.send("SET", ["bun-receiver:v1:run:occ_old", `0 0 0 ${Date.now() + 60_000} owner-1`]);
const codes = [await deliver()];
await client.send("SCRIPT", ["FLUSH"]);
codes.push(await deliver());

const held = running.map(({ occurrenceId }) => occurrenceId).sort();
console.log(JSON.stringify({ checks: checks.length, codes, held }));
client.close();
