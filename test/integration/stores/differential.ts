// Drives a backend and the claim rules with the same seeded calls, and compares replies and records.
// DIFFERENTIAL_SEED and DIFFERENTIAL_ROUNDS choose other histories, and more of them.
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect } from "vitest";
import { FOREVER_MS } from "../../../src/claims/backend.js";
import { DOUBT_OWNER, doubtId } from "../../../src/claims/ids.js";
import { applyInOrder } from "../../../src/claims/in-order.js";
import { expiryOf, unlessExpired } from "../../../src/claims/record.js";
import { applyPairRule, applyRule } from "../../../src/claims/rules.js";

const SEED = Number(process.env.DIFFERENTIAL_SEED ?? 1);
const STEPS = 12;

// A duration has either ended before the next call, or outlasts the test by far, so load changes no result.
const SHORT_MS = 1;
const PAUSE_MS = 5;
const HOUR_MS = 3_600_000;
const CENTURY_MS = 100 * 365 * 24 * HOUR_MS;
// Times are compared to the nearest ten minutes.
const GRAIN_MS = 600_000;

// Each is one history. Neighbours are ids that a careless column or script would confuse or break on.
const NAMES = [
  "occ_a",
  "occ_A",
  "occ_a ",
  "occ_á",
  "occ_%",
  "occ__",
  'it\'s "ours"; -- \\:occ_a',
  "{a},{b}:occ_a",
  "$owner ?1 $1:occ_a",
  "run:delivery:occ_a",
  `${"🎉".repeat(200)}:${"x".repeat(380)}1`,
  `${"🎉".repeat(200)}:${"x".repeat(380)}2`,
];

const OWNERS = [
  [
    "1767500000000@web-1:41@5b0c7a52-6f0e-4a57-9d53-0d1c6f0a7e11",
    "1767500000001@web-2:42@c1d9e3b4-2a67-4f08-8b1e-7e5a9c3d2f22",
  ],
  ["0e4f8a16-93bd-4c72-a5e0-6b2d7f1c8a33", "0E4F8A16-93BD-4C72-A5E0-6B2D7F1C8A33"],
  ['$it\'s "1 0", {é} \\', '$it\'s "1 0", {é} \\ '],
  [`${"o".repeat(600)}1`, `${"o".repeat(600)}2`],
];

const STEP = fc.record({
  target: fc.constantFrom("pair", "pair", "pair", "run", "run", "delivery"),
  operation: fc.constantFrom(
    "claim",
    "claim",
    "claim",
    "claim",
    "renew",
    "renew",
    "finish",
    "finish",
    "release",
  ),
  resend: fc.constantFrom(false, false, false, false, false, true),
  owner: fc.constantFrom(0, 1),
  delivery: fc.constantFrom(0, 1, 2),
  leaseMs: fc.constantFrom(SHORT_MS, SHORT_MS, HOUR_MS, 2 * HOUR_MS, CENTURY_MS),
  retainMs: fc.constantFrom(SHORT_MS, SHORT_MS, SHORT_MS, 3 * HOUR_MS, 4 * HOUR_MS, FOREVER_MS),
  redeliveryAttempt: fc.constantFrom(0, 0, 0, 2, 9, 10, Number.MAX_SAFE_INTEGER),
  strictOnceOnly: fc.constantFrom(false, false, false, true),
});

/** Turns random steps into the calls of one occurrence and its three deliveries. */
function historyOf(name, owners, steps) {
  const runId = `run:${name}`;
  const deliveryIds = [`delivery:${name}`, `delivery:b${name}`, `delivery:c${name}`];
  const calls = [];
  for (const { target, resend, owner, delivery, ...fields } of steps) {
    const call = { ...fields, id: runId, owner: owners[owner], deliveryRecordId: undefined };
    const deliveryRecordId = deliveryIds[delivery];
    if (resend && calls.length > 0) calls.push(calls.at(-1));
    else if (target === "run" || call.operation === "renew") calls.push(call);
    else if (target === "pair") calls.push({ ...call, deliveryRecordId });
    else calls.push({ ...call, id: deliveryRecordId, redeliveryAttempt: 0, strictOnceOnly: false });
  }
  return { ids: [runId, ...deliveryIds], calls };
}

/** A mark of doubt is claimed, perhaps again, and in every other round released. */
function doubtHistory(round) {
  const id = doubtId(`run:${round}-occ_a`);
  const mark = { id, owner: DOUBT_OWNER, leaseMs: CENTURY_MS, retainMs: HOUR_MS };
  const operations = round % 2 ? ["claim", "release"] : ["claim", "claim"];
  const rest = { redeliveryAttempt: 0, strictOnceOnly: false, deliveryRecordId: undefined };
  return { ids: [id], calls: operations.map((operation) => ({ operation, ...mark, ...rest })) };
}

function historiesOf(round) {
  const steps = fc.array(STEP, { minLength: STEPS, maxLength: STEPS });
  const samples = fc.sample(steps, { seed: SEED * 10_000 + round, numRuns: NAMES.length, unbiased: true });
  const ownersOf = (index) => OWNERS[(index + round) % OWNERS.length];
  const histories = NAMES.map((name, index) =>
    historyOf(`${round}-${name}`, ownersOf(index), samples[index]),
  );
  return [...histories, doubtHistory(round)];
}

function describeTime(time, now) {
  if (time <= now) return "ended";
  if (time - now > FOREVER_MS / 2) return "for ever";
  return `in ${Math.round((time - now) / GRAIN_MS) * 10} minutes`;
}

function describeRecord(stored, now) {
  const { automaticFinished, redeliveryFinished, owner, leaseUntil, retainUntil } = unlessExpired(
    stored,
    now,
  );
  const times = { leaseUntil: describeTime(leaseUntil, now), retainUntil: describeTime(retainUntil, now) };
  return { automaticFinished, redeliveryFinished, owner, ...times };
}

/** Applies a call to the model's records. */
function applyToModel(records, call, now) {
  if (call.deliveryRecordId === undefined) {
    const { reply, next } = applyRule(records.get(call.id), call, now);
    records.set(call.id, next);
    return reply;
  }
  const stored = { run: records.get(call.id), delivery: records.get(call.deliveryRecordId) };
  const { reply, next } = applyPairRule(stored, call, now);
  records.set(call.id, next.run).set(call.deliveryRecordId, next.delivery);
  return reply;
}

const shorten = (text) => text.replace(/(.)\1{20,}/gu, "$1…");

/** Plays one history, and gives the run that it leaves held, if any. `answers` gains each kind of reply. */
async function play(backend, { ids, calls }, answers) {
  const records = new Map();
  const log = [];
  let now = 0;

  for (const call of calls) {
    const reply = await (backend.pairs
      ? backend.apply(call)
      : applyInOrder((one) => backend.apply(one), call));
    log.push(shorten(`${JSON.stringify(call)} -> ${JSON.stringify(reply)}`));
    const story = `seed ${SEED}, after\n${log.join("\n")}\n`;

    // A store may delete an expired record at any time, and then cannot renew it.
    const before = records.get(call.id);
    const mayBeGone = before?.owner === call.owner && expiryOf(before) <= now;
    if (reply.answer === "refused" && mayBeGone) records.delete(call.id);

    const expected = applyToModel(records, call, now);
    expect(reply.answer, story).toBe(expected.answer);
    expect(reply.byDelivery ?? false, story).toBe(expected.byDelivery ?? false);
    if (reply.heldBy !== undefined && !reply.byDelivery) expect(reply.heldBy, story).toBe(expected.heldBy);
    answers.add(reply.byDelivery ? `${reply.answer} by delivery` : reply.answer);

    await sleep(PAUSE_MS);
    now += PAUSE_MS;
    const snapshot = await backend.read(ids);
    expect(Math.abs(snapshot.now - Date.now()), "the store's clock").toBeLessThan(GRAIN_MS / 2);
    const actualRecords = snapshot.records.map((record) => describeRecord(record, snapshot.now));
    const expectedRecords = ids.map((id) => describeRecord(records.get(id), now));
    expect(actualRecords, story).toEqual(expectedRecords);
  }

  const [id] = ids;
  const { owner, leaseUntil } = unlessExpired(records.get(id), now);
  const isHeld = leaseUntil > now && owner !== DOUBT_OWNER;
  return isHeld ? [{ id, owner, leaseUntil: describeTime(leaseUntil, now) }] : [];
}

const byId = (a, b) => (a.id < b.id ? -1 : 1);

/** Fails unless the backend, which must be empty, follows the rules. A round is about 150 calls and reads. */
export async function expectToFollowTheRules(backend, defaultRounds) {
  const rounds = Number(process.env.DIFFERENTIAL_ROUNDS ?? defaultRounds);
  const answers = new Set();
  const expectedRuns = [];
  for (let round = 0; round < rounds; round++) {
    // At once, so that calls of different kinds share a batch.
    const played = await Promise.allSettled(
      historiesOf(round).map((history) => play(backend, history, answers)),
    );
    for (const result of played) {
      if (result.status === "rejected") throw result.reason;
      expectedRuns.push(...result.value);
    }
  }
  const everyAnswer = ["claimed", "busy", "finished", "renewed", "refused", "done"];
  expect(answers).toEqual(new Set([...everyAnswer, "busy by delivery", "finished by delivery"]));

  if (!backend.heldRuns) return;
  const heldRuns = (await backend.heldRuns(10_000)).map(({ id, owner, leaseUntil }) => ({
    id,
    owner,
    leaseUntil: describeTime(leaseUntil, Date.now()),
  }));
  expect(heldRuns.sort(byId)).toEqual(expectedRuns.sort(byId));
}
