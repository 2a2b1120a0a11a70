// What a receiver and a worker of fleet.test.ts have in common: PostgreSQL for stores and effects, Redis for jobs.
import pg from "pg";
import { createPostgresCallbackStores } from "../../../dist/postgres.js";

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
export const stores = createPostgresCallbackStores({ client: pool });
export const connection = { url: process.env.REDIS_URL };
export const leaseMs = Number(process.env.LEASE_MS);
