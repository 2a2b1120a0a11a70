import { PrismaPg } from "@prisma/adapter-pg";
import { createPostgresCallbackStores } from "greatwait-receiver/postgres";
import { Pool } from "pg";
import { PrismaClient } from "./generated/client.ts";

// One default pool of ten connections, for Prisma and the stores.
export const pool = new Pool({ connectionString: process.env.DATABASE_URL }).on("error", console.error);
export const prisma = new PrismaClient({ adapter: new PrismaPg(pool) });
export const stores = createPostgresCallbackStores({ client: pool });
