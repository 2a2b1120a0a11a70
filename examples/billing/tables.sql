-- The tables of schema.prisma. The stores create their own.
CREATE TABLE "Invoice" (id text PRIMARY KEY, customer text NOT NULL, cents integer NOT NULL);
CREATE TABLE "Charge" (id serial PRIMARY KEY, "invoiceId" text NOT NULL, cents integer NOT NULL);
CREATE TABLE "Reminder" ("idempotencyKey" text PRIMARY KEY, "invoiceId" text NOT NULL);
CREATE TABLE "Statement" ("idempotencyKey" text PRIMARY KEY, csv text NOT NULL);
