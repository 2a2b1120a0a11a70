// A process that leaves a run held while handlers fill its pool. It must exit once the pool ends or idles.
import { createPostgresCallbackStores } from "../../../../dist/postgres.js";

const { driver, options, ends } = JSON.parse(process.argv[2]);
const { default: library } = await import(driver);
const client = driver === "pg" ? new library.Pool(options) : library(options);
const sleepInPool = () => (client.unsafe ?? client.query).call(client, "SELECT pg_sleep(0.2)");

const { occurrences } = createPostgresCallbackStores({ client, tablePrefix: "exits_" });
// A run that is never settled keeps a connection for its lease, unless the pool is told to end.
const leaseMs = ends ? 3_600_000 : 300;
const claim = { id: crypto.randomUUID(), owner: "owner", leaseMs, retainMs: 1000 };
await Promise.all([sleepInPool(), sleepInPool(), occurrences.claim(claim)]);
const [renewed] = await Promise.all([occurrences.renew(claim), sleepInPool(), sleepInPool()]);
if (ends) await client.end();
console.log(`renewed: ${renewed}`);
