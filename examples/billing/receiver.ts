// Every kind of job, on one endpoint.
import {
  type CallbackDelivery,
  type CallbackReceiverOptions,
  createCallbackReceiver,
  permanentFailure,
} from "greatwait-receiver";
import { fromPrisma } from "greatwait-receiver/orm";
import { z } from "zod";
import { prisma, stores } from "./database.ts";
import { statements } from "./statements.ts";

const Charge = z.object({ kind: z.literal("charge"), invoiceId: z.string() });
const Reminder = z.object({ kind: z.literal("reminder"), invoiceId: z.string() });
const Export = z.object({ kind: z.literal("export"), customer: z.string() });
const Job = z.discriminatedUnion("kind", [Charge, Reminder, Export]);

async function findInvoice(id: string) {
  const invoice = await prisma.invoice.findUnique({ where: { id } });
  // No retry can cure this, so Greatwait gets 422 and stops.
  if (!invoice) throw permanentFailure(`There is no invoice ${id}.`);
  return invoice;
}

async function handler(delivery: CallbackDelivery<z.infer<typeof Job>>) {
  const { data: job, idempotencyKey } = delivery;
  switch (job.kind) {
    case "charge": {
      const { id, cents } = await findInvoice(job.invoiceId);
      // Exactly once: the charge and the record of this run commit together, or neither does.
      return prisma.$transaction(async (tx) => {
        await stores.finishInTransaction(fromPrisma(tx), delivery);
        await tx.charge.create({ data: { invoiceId: id, cents } });
      });
    }
    case "reminder": {
      const { id } = await findInvoice(job.invoiceId);
      // A retry has the same key. A redelivery has a new one, and so reminds again.
      return prisma.reminder.createMany({ data: { idempotencyKey, invoiceId: id }, skipDuplicates: true });
    }
    case "export": {
      delivery.defer();
      // Each of Greatwait's retries needs a job of its own to report on it, and has a new deliveryId.
      const { completion, deliveryId } = delivery;
      return statements.add("export", { customer: job.customer, completion }, { jobId: deliveryId });
    }
  }
}

export const createReceiver = (options: Pick<CallbackReceiverOptions, "resolveKey" | "onEvent">) =>
  createCallbackReceiver({
    ...stores,
    ...options,
    schema: Job,
    handler,
    // Not even a person's redelivery repeats a charge.
    strictOnceOnly: ({ data }) => Charge.safeParse(data).success,
    // The size of the pool. In a burst, the rest wait their turn.
    concurrency: 10,
    // Room for 2,000 charges at once on a slow machine. The default is 10 s.
    maxWaitMs: 25_000,
  });
