// The claim rules as SQL. D1 cannot hold a transaction open between round trips, so each statement decides
// for itself whether it applies. `$name` stands for that field of the call.
import type { Call } from "../../claims/backend.js";
import { REPLAY_WINDOW_MS } from "../../protocol/timestamp.js";
import { NOW, type SqliteValue } from "../shared/sqlite-sql.js";

/** A statement, and the values of a call for its placeholders. */
export interface Rule {
  sql: string;
  values(call: Call): SqliteValue[];
}

/** D1 has numbered placeholders, but no named ones. */
function rule(text: string): Rule {
  const fields = [...new Set(Array.from(text.matchAll(/\$(\w+)/g), (match) => match[1] as keyof Call))];
  const bindable = (value: Call[keyof Call]) =>
    typeof value === "boolean" ? Number(value) : (value ?? null);
  return {
    sql: text.replace(/\$(\w+)/g, (_, field) => `?${fields.indexOf(field) + 1}`),
    values: (call) => fields.map((field) => bindable(call[field])),
  };
}

const IS_FINISHED = `CASE
  WHEN $strictOnceOnly THEN automatic_finished OR redelivery_finished > 0
  WHEN $redeliveryAttempt > 0 THEN redelivery_finished >= $redeliveryAttempt
  ELSE automatic_finished END`;

/** The statements that change `table`. */
export const rulesFor = (table: string) => ({
  /** Goes before a claim or a finish, which can then take any row as live. */
  deleteExpired: rule(`
    DELETE FROM ${table} WHERE id IN ($id, $deliveryRecordId) AND max(lease_until, retain_until) <= ${NOW}`),

  /** A pair's run is claimed only if its delivery just was. */
  claim: rule(`
    INSERT INTO ${table} (id, owner, lease_until)
    SELECT $id, $owner, ${NOW} + $leaseMs
    WHERE $deliveryRecordId IS NULL
      OR EXISTS (SELECT 1 FROM ${table} WHERE id = $deliveryRecordId AND owner = $owner AND NOT automatic_finished)
    ON CONFLICT (id) DO UPDATE SET owner = $owner, lease_until = max(lease_until, excluded.lease_until)
    WHERE (lease_until <= ${NOW} OR owner = $owner) AND NOT ${IS_FINISHED}
    RETURNING id`),

  finishDeliveryOfFinishedRun: rule(`
    UPDATE ${table} SET owner = NULL, lease_until = 0, automatic_finished = 1,
      retain_until = max(retain_until, ${NOW} + ${REPLAY_WINDOW_MS})
    WHERE id = $deliveryRecordId AND owner = $owner AND NOT automatic_finished
      AND EXISTS (SELECT 1 FROM ${table} WHERE id = $id AND ${IS_FINISHED})`),

  releaseDeliveryOfBusyRun: rule(`
    UPDATE ${table} SET owner = NULL, lease_until = 0
    WHERE id = $deliveryRecordId AND owner = $owner AND NOT automatic_finished
      AND NOT EXISTS (SELECT 1 FROM ${table} WHERE id = $id AND owner = $owner)`),

  renew: rule(`
    UPDATE ${table} SET lease_until = max(lease_until, ${NOW} + $leaseMs)
    WHERE id = $id AND owner = $owner AND lease_until > 0
    RETURNING id`),

  finish: rule(`
    INSERT INTO ${table} (id, automatic_finished, redelivery_finished, retain_until)
    VALUES ($id, $redeliveryAttempt = 0, $redeliveryAttempt, ${NOW} + $retainMs)
    ON CONFLICT (id) DO UPDATE SET
      automatic_finished = automatic_finished OR excluded.automatic_finished,
      redelivery_finished = max(redelivery_finished, excluded.redelivery_finished),
      retain_until = max(retain_until, excluded.retain_until),
      owner = nullif(owner, $owner),
      lease_until = CASE WHEN owner = $owner THEN 0 ELSE lease_until END
    RETURNING id`),

  release: rule(`
    UPDATE ${table} SET owner = NULL, lease_until = 0 WHERE id IN ($id, $deliveryRecordId) AND owner = $owner`),
});
