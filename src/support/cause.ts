import { fieldOf, messageOf } from "./values.js";

/** An error as plain data, which survives JSON. */
export interface CallbackEventCause {
  /** The error's message, then those of its own causes. */
  message: string;
  name?: string;
  code?: string;
  stack?: string;
}

const MAX_DEPTH = 4;
const MAX_LENGTH = 4000;

/** Describes whatever was thrown, with each of `secrets` blanked out. */
export function describeCause(error: unknown, secrets: readonly string[]): CallbackEventCause {
  const clean = (text: string) =>
    secrets.reduce((shown, secret) => shown.replaceAll(secret, "[secret]"), text).slice(0, MAX_LENGTH);

  const chain = [error];
  while (chain.length < MAX_DEPTH && fieldOf(chain.at(-1), "cause"))
    chain.push(fieldOf(chain.at(-1), "cause"));
  const cause: CallbackEventCause = { message: clean(chain.map(messageOf).filter(Boolean).join(" <- ")) };

  for (const field of ["name", "code", "stack"] as const) {
    const value = fieldOf(error, field);
    if (typeof value === "string" || typeof value === "number") cause[field] = clean(`${value}`);
  }
  return cause;
}
