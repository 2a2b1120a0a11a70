// The Fetch handler, for Bun, Deno and workerd.
import { createFetchCallbackHandler, createInMemoryCallbackStores } from "../../dist/index.js";
import { createReceiver } from "../support/ours.js";

// The default for a runtime that does not tell its heap size could fill up within a run.
const stores = createInMemoryCallbackStores({ maxRecords: 1_000_000 });

export default { hostname: "127.0.0.1", fetch: createFetchCallbackHandler(createReceiver(stores)) };
