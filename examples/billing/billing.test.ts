// Needs DATABASE_URL and REDIS_URL. The test sender plays Greatwait.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createTestSender, type TestOccurrence } from "greatwait-receiver/testing";
import { pool, prisma } from "./database.ts";
import { createReceiver } from "./receiver.ts";
import { startWorker, statements } from "./statements.ts";

const sender = createTestSender({ deadlineMs: 30_000 });
const receive = createReceiver({ resolveKey: sender.resolveKey });
const worker = startWorker();

after(async () => {
  await worker.close();
  await Promise.all([statements.close(), pool.end()]);
});

const createInvoice = (id = crypto.randomUUID()) =>
  prisma.invoice.create({ data: { id, customer: crypto.randomUUID(), cents: 1999 } });
const statusesOf = ({ attempts }: TestOccurrence) => attempts.map(({ status }) => status);

test("a charge is made once, despite lost answers and a redelivery", async () => {
  const { id: invoiceId } = await createInvoice();
  const occurrence = await sender.deliver(receive, { data: { kind: "charge", invoiceId }, loseAnswers: 2 });
  await occurrence.redeliver();

  assert.deepEqual(statusesOf(occurrence), [200, 200, 200, 200]);
  assert.equal(await prisma.charge.count({ where: { invoiceId } }), 1);
});

test("a reminder is repeated for a redelivery, but not for a retry", async () => {
  const { id: invoiceId } = await createInvoice();
  const occurrence = await sender.deliver(receive, { data: { kind: "reminder", invoiceId }, loseAnswers: 1 });
  assert.equal(await prisma.reminder.count({ where: { invoiceId } }), 1);

  await occurrence.redeliver();
  assert.equal(await prisma.reminder.count({ where: { invoiceId } }), 2);
});

test("an export is queued, built and reported", async () => {
  const { id, customer } = await createInvoice();
  const occurrence = await sender.deliver(receive, { data: { kind: "export", customer } });
  await occurrence.settled();

  assert.deepEqual(statusesOf(occurrence), [202]);
  assert.equal(occurrence.state, "succeeded");
  const statement = await prisma.statement.findUnique({ where: { idempotencyKey: occurrence.id } });
  assert.equal(statement?.csv, `invoice,cents\n${id},1999`);
});

test("a charge with no invoice is not retried, and can be redelivered once there is one", async () => {
  const invoiceId = crypto.randomUUID();
  const occurrence = await sender.deliver(receive, { data: { kind: "charge", invoiceId } });
  assert.deepEqual(statusesOf(occurrence), [422]);

  await createInvoice(invoiceId);
  await occurrence.redeliver();
  assert.deepEqual(statusesOf(occurrence), [422, 200]);
  assert.equal(await prisma.charge.count({ where: { invoiceId } }), 1);
});
