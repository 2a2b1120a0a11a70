// The two values of a wait's `background` argument.

/** Nobody is waiting for the result, so the wait's timer does not keep the process alive. */
export const BACKGROUND = true;

/** Someone is waiting for the result. The default. */
export const FOREGROUND = false;
