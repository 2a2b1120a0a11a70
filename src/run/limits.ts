// The times and counts that govern a run and its report.

/** How long work may go on starting in one turn of the event loop. */
export const TURN_BUDGET_MS = 20;

/** The record goes before the report so that a retry finds it, but a stalled store must not use up the deadline. */
export const RECORD_HEAD_START_MS = 1000;

/** How many times a report is tried. The waits in between come to about three seconds, since a deadline can be as short as five. */
export const REPORT_TRIES = 6;

/** How long one try may take. */
export const REPORT_TIMEOUT_MS = 10_000;
