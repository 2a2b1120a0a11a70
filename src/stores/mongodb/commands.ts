// What the stores send to MongoDB. The pipelines restate `claims/rules.ts` on the server's clock. A call's
// values travel as constants (`$$owner` and so on), so the server never reads them as expressions.
import type { Call } from "../../claims/backend.js";
import { DOUBT_OWNER } from "../../claims/ids.js";
import { EXPIRY_GRACE_MS } from "../shared/stored-record.js";

const NOW = { $toDouble: "$$NOW" };
const EXPIRY = { $max: ["$leaseUntil", "$retainUntil"] };
const IS_OWNER = { $eq: ["$owner", "$$owner"] };

/** Empties a record that has expired, and fills in one that is new. */
const EMPTY_IF_EXPIRED = {
  $replaceWith: {
    $cond: [
      { $gt: [EXPIRY, NOW] },
      "$$ROOT",
      { _id: "$_id", automaticFinished: false, redeliveryFinished: 0, retainUntil: 0, leaseUntil: 0 },
    ],
  },
};

/** Tells the TTL index when to delete the record. An emptied one stays a while: see `claimAll`. */
const SET_EXPIRES_AT = {
  $set: { expiresAt: { $toDate: { $add: [{ $max: [EXPIRY, NOW] }, EXPIRY_GRACE_MS] } } },
};

const EXTENDED_LEASE = { $max: ["$leaseUntil", { $add: [NOW, "$$ms"] }] };

/** `isFinished`, for one call. */
function finishedFor({ strictOnceOnly, redeliveryAttempt }: Call) {
  if (strictOnceOnly) return { $or: ["$automaticFinished", { $gt: ["$redeliveryFinished", 0] }] };
  return redeliveryAttempt > 0 ? { $gte: ["$redeliveryFinished", "$$attempt"] } : "$automaticFinished";
}

function claimPipeline(call: Call) {
  const busy = { $and: [{ $gt: ["$leaseUntil", NOW] }, { $not: [IS_OWNER] }] };
  const leased = { $mergeObjects: ["$$ROOT", { owner: "$$owner", leaseUntil: EXTENDED_LEASE }] };
  const takeLease = { $replaceWith: { $cond: [{ $or: [finishedFor(call), busy] }, "$$ROOT", leased] } };
  return [EMPTY_IF_EXPIRED, takeLease, SET_EXPIRES_AT];
}

const RENEW = [{ $set: { leaseUntil: EXTENDED_LEASE } }, SET_EXPIRES_AT];

const FINISH = [
  EMPTY_IF_EXPIRED,
  {
    $set: {
      automaticFinished: { $or: ["$automaticFinished", { $eq: ["$$attempt", 0] }] },
      redeliveryFinished: { $max: ["$redeliveryFinished", "$$attempt"] },
      retainUntil: { $max: ["$retainUntil", { $add: [NOW, "$$ms"] }] },
      owner: { $cond: [IS_OWNER, "$$REMOVE", "$owner"] },
      leaseUntil: { $cond: [IS_OWNER, 0, "$leaseUntil"] },
    },
  },
  SET_EXPIRES_AT,
];

const RELEASE = [{ $set: { owner: "$$REMOVE", leaseUntil: 0 } }, SET_EXPIRES_AT];

/** One statement of an `update` command: a filter, a pipeline, and the pipeline's constants. */
export function statementFor(call: Call): object {
  const { id: _id, owner, redeliveryAttempt: attempt } = call;
  const constants = { owner, attempt, ms: call.operation === "finish" ? call.retainMs : call.leaseMs };
  switch (call.operation) {
    case "claim":
      return { q: { _id }, u: claimPipeline(call), c: constants, upsert: true };
    case "finish":
      return { q: { _id }, u: FINISH, c: constants, upsert: true };
    case "renew":
      return { q: { _id, owner }, u: RENEW, c: constants };
    case "release":
      return { q: { _id, owner }, u: RELEASE };
  }
}

/** Gathers what a query finds into one document, `{ found, now }`, even if it finds nothing. */
const GATHER = [{ $facet: { found: [{ $unset: "expiresAt" }] } }, { $set: { now: NOW } }];

/** The query for the records with these ids. */
export const recordsQuery = (ids: string[]): object[] => [{ $match: { _id: { $in: ids } } }, ...GATHER];

// Of the three kinds of id (`commit:`, `delivery:` and `run:`), runs sort last.
const HAS_RUN_OWNER = { _id: { $gte: "run:" }, owner: { $exists: true } };

/** The query for the oldest held runs. */
export const heldRunsQuery = (limit: number): object[] => [
  {
    $match: { $and: [HAS_RUN_OWNER, { owner: { $ne: DOUBT_OWNER } }], $expr: { $gt: ["$leaseUntil", NOW] } },
  },
  { $sort: { owner: 1 } },
  { $limit: limit },
  ...GATHER,
];

/** One index has the server delete expired records. The other holds only runs that have an owner. */
export const INDEXES = [
  { name: "expiry", key: { expiresAt: 1 }, expireAfterSeconds: 0 },
  { name: "held", key: { owner: 1 }, partialFilterExpression: HAS_RUN_OWNER },
];
