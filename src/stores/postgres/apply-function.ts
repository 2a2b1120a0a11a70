import { SWEEP_ROWS } from "../shared/sql.js";
import type { Names } from "./names.js";

/** How long a statement waits for a locked row. It is then tried again, apart from the rest of its batch. */
export const LOCK_TIMEOUT = "25ms";

/**
 * The function that applies one operation to a batch of records, as `claims/rules.ts` does. It is a function
 * so that the server keeps its plans, with no named statement or session state. Installed copies are never
 * replaced, so any change needs a new name.
 *
 * Each list is an array with an element for each record. A partner is the position of the other record of a
 * pair, or else the record's own. The reply is a JSON array with an answer for each record, or one word for
 * the whole batch: `locked` or `joined`. Rows are locked in order of id, as release 0.1 locks them, so that
 * batches cannot deadlock.
 */
export const applyFunction = ({ apply, claims, commits }: Names): string => `CREATE FUNCTION ${apply}(
    operation text, sweep text,
    id_list text, partner_list text, owner_list text, duration_list text, attempt_list text, strict_list text
  ) RETURNS text LANGUAGE plpgsql
  SET search_path FROM CURRENT SET lock_timeout = '${LOCK_TIMEOUT}'
  -- A plan made while a table was small must still suit it when it is large.
  SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
  AS $apply$
  DECLARE
    -- Cast here, once compiled, and not in the statement that is parsed for every call.
    ids constant text[] := id_list;
    partners constant int[] := partner_list;
    owners constant text[] := owner_list;
    durations_ms constant bigint[] := duration_list;
    attempts constant bigint[] := attempt_list;
    stricts constant boolean[] := strict_list;
    moment constant timestamptz := statement_timestamp();
    ms constant interval := '1 millisecond';
    total constant int := cardinality(ids);
    answers text[] := array_fill('done'::text, ARRAY[total]);
    answer text;
    written text[];
    finished int;
  BEGIN
    -- Not an error: that would abort the other transaction, and turn its COMMIT into a silent rollback.
    IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
      RETURN 'joined';
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
      SET LOCAL synchronous_commit = on;
    END IF;

    CASE operation
    WHEN 'claim' THEN
      -- Inserts new records with their leases, and locks the others.
      WITH inserted AS (
        INSERT INTO ${claims} (id, owner, lease_until)
        SELECT call.id, call.owner, moment + call.duration_ms * ms
        FROM unnest(ids, owners, durations_ms) AS call (id, owner, duration_ms)
        ORDER BY call.id COLLATE "C"
        ON CONFLICT (id) DO UPDATE SET owner = NULL WHERE false
        RETURNING id
      ) SELECT coalesce(array_agg(id), '{}') INTO written FROM inserted;

      IF cardinality(written) = total AND NOT EXISTS (SELECT FROM ${commits} WHERE id = ANY (ids)) THEN
        answers := array_fill('claimed'::text, ARRAY[total]);
      ELSE
        -- What each record says by itself.
        FOR i IN 1..total LOOP
          SELECT CASE
            WHEN EXISTS (
              SELECT FROM (
                SELECT r.automatic_finished, r.redelivery_finished, greatest(r.lease_until, r.retain_until) AS expiry
                UNION ALL
                SELECT c.automatic_finished, c.redelivery_finished, c.retain_until FROM ${commits} c WHERE c.id = ids[i]
              ) facts WHERE CASE
                WHEN facts.expiry <= moment THEN false
                WHEN stricts[i] THEN facts.automatic_finished OR facts.redelivery_finished > 0
                WHEN attempts[i] > 0 THEN facts.redelivery_finished >= attempts[i]
                ELSE facts.automatic_finished END
            ) THEN 'finished'
            WHEN r.lease_until > moment AND r.owner <> owners[i] THEN 'busy ' || r.owner
            ELSE 'claimed' END
          INTO STRICT answer FROM ${claims} r WHERE r.id = ids[i];
          answers[i] := answer;
        END LOOP;

        FOR i IN 1..total LOOP
          IF answers[i] = 'claimed' AND answers[partners[i]] = 'claimed' THEN
            CONTINUE WHEN ids[i] = ANY (written);
            -- An expired record that no sweep has reached counts as empty.
            UPDATE ${claims} r SET (owner, lease_until, automatic_finished, redelivery_finished, retain_until) = (
              SELECT owners[i], greatest(r.lease_until, moment + durations_ms[i] * ms),
                live AND r.automatic_finished,
                CASE WHEN live THEN r.redelivery_finished ELSE 0 END,
                CASE WHEN live THEN r.retain_until ELSE '-infinity' END
              FROM (SELECT greatest(r.lease_until, r.retain_until) > moment AS live) record
            ) WHERE r.id = ids[i];
          ELSIF answers[i] = 'claimed' AND ids[i] LIKE 'delivery:%' THEN
            -- Its run was refused: the delivery is finished if the run is, and otherwise released.
            IF answers[partners[i]] = 'finished' THEN
              UPDATE ${claims} SET owner = NULL, lease_until = DEFAULT,
                automatic_finished = true, retain_until = moment + durations_ms[i] * ms
              WHERE id = ids[i];
            ELSE
              DELETE FROM ${claims} WHERE id = ids[i];
            END IF;
          ELSIF ids[i] = ANY (written) THEN
            -- Inserted above, but then refused: by its delivery, or by what a transaction has committed.
            DELETE FROM ${claims} WHERE id = ids[i];
          END IF;
        END LOOP;
      END IF;

    WHEN 'finish' THEN
      LOOP
        UPDATE ${claims} r SET (owner, lease_until, automatic_finished, redelivery_finished, retain_until) = (
          SELECT
            CASE WHEN live AND r.owner <> owners[i] THEN r.owner END,
            CASE WHEN live AND r.owner <> owners[i] THEN r.lease_until ELSE '-infinity' END,
            attempts[i] = 0 OR (live AND r.automatic_finished),
            greatest(attempts[i], CASE WHEN live THEN r.redelivery_finished END),
            greatest(moment + durations_ms[i] * ms, r.retain_until)
          FROM (
            SELECT array_position(ids, r.id) AS i, greatest(r.lease_until, r.retain_until) > moment AS live OFFSET 0
          ) call
        ) WHERE r.id = ANY (ids);
        GET DIAGNOSTICS finished = ROW_COUNT;
        EXIT WHEN finished = total;
        -- A finish counts even after a lost lease, so add the records that are missing and go again.
        INSERT INTO ${claims} (id) SELECT id FROM unnest(ids) id ORDER BY id COLLATE "C" ON CONFLICT DO NOTHING;
      END LOOP;

    WHEN 'renew' THEN
      WITH renewed AS (
        UPDATE ${claims} SET lease_until = greatest(lease_until, moment + durations_ms[array_position(ids, id)] * ms)
        WHERE id = ANY (ids) AND owner = owners[array_position(ids, id)] AND lease_until <> '-infinity'
        RETURNING id
      ) SELECT array_agg(id) INTO written FROM renewed;
      FOR i IN 1..total LOOP
        answers[i] := CASE WHEN ids[i] = ANY (written) THEN 'renewed' ELSE 'refused' END;
      END LOOP;

    WHEN 'release' THEN
      -- A record with nothing to retain has now expired, and is left for a sweep.
      UPDATE ${claims} SET owner = NULL, lease_until = DEFAULT
      WHERE id = ANY (ids) AND owner = owners[array_position(ids, id)];
    END CASE;

    -- Last, and skipping locked rows, so that it never waits.
    IF sweep = 'true' THEN
      DELETE FROM ${claims} WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ${claims} WHERE greatest(lease_until, retain_until) <= moment
        LIMIT ${SWEEP_ROWS} FOR UPDATE SKIP LOCKED));
      DELETE FROM ${commits} WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ${commits} WHERE retain_until <= moment
        LIMIT ${SWEEP_ROWS} FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN array_to_json(answers);
  EXCEPTION WHEN lock_not_available THEN
    RETURN 'locked';
  END $apply$`;
