// The times and counts that govern claims.

/** How long a call to a store or the key resolver may take, unless set. */
export const STORE_TIMEOUT_MS = 5000;

/** How long an unfinished run stays claimed without renewal, unless set. */
export const LEASE_MS = 30_000;

/** The longest pause before a failed renewal is tried again. */
export const LONGEST_RENEWAL_PAUSE_MS = 1000;

/** How long a strict run goes on before an event says that it may hang. */
export const STUCK_AFTER_MS = 15 * 60_000;

/** How long an answer waits for its finish: enough for a failover. After that, a 200 best guards against a retry. */
export const HOLD_ANSWER_MS = 3000;

/** The pause before a failed finish is first tried again. */
export const FIRST_WRITE_PAUSE_MS = 50;

/** The longest such pause. Short, because after an outage the write races a retry that reached another process. */
export const LONGEST_WRITE_PAUSE_MS = 500;

/** With this many writes being retried, no more work starts. That bounds memory without forgetting any. */
export const MAX_RETRYING = 10_000;

/** The longest lease of a mark of doubt: a century. */
export const LONGEST_DOUBT_MS = 100 * 365 * 86_400_000;
