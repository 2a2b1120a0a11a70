import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

/** Generates a Prisma client with a `Charge` model, offline, and gives the path of its module. */
export async function generatePrismaClient(provider) {
  const folder = join(import.meta.dirname, ".scratch", provider);
  mkdirSync(folder, { recursive: true });
  writeFileSync(
    join(folder, "schema.prisma"),
    `generator client {
      provider = "prisma-client"
      output = "client"
      importFileExtension = "ts"
    }
    datasource db {
      provider = "${provider}"
    }
    model Charge {
      invoiceId String @id @map("invoice_id")
      cents Int
      @@map("charges")
    }`,
  );
  const cli = join(import.meta.dirname, "node_modules", "prisma", "build", "index.js");
  const env = { ...process.env, PRISMA_SCHEMA_ENGINE_BINARY: "/bin/true", CHECKPOINT_DISABLE: "1" };
  await promisify(execFile)(process.execPath, [cli, "generate", "--schema", "schema.prisma"], {
    cwd: folder,
    env,
  });
  return join(folder, "client", "client.ts");
}
