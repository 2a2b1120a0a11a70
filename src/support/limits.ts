// The times and sizes that govern timers and events.

/** A timer this late was held up by a blocked event loop, and so was any reply that has come meanwhile. */
export const LATE_MS = 50;

/** How long such a reply gets to be read. */
export const GRACE_MS = 250;

/** How many errors of a chain of causes an event describes. */
export const MAX_CAUSES = 4;

/** The most characters in each field of that description. */
export const MAX_CAUSE_LENGTH = 4000;
