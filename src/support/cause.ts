import { MAX_CAUSE_LENGTH, MAX_CAUSES } from "./limits.js";
import { fieldOf, messageOf } from "./values.js";

/** An error as plain data, which survives JSON. */
export interface CallbackEventCause {
  /** The error's message, then those of its own causes. */
  message: string;
  name?: string;
  code?: string;
  stack?: string;
}

/** Describes whatever was thrown, with each text among `secrets` blanked out. */
export function describeCause(error: unknown, secrets: readonly unknown[]): CallbackEventCause {
  function clean(text: string): string {
    for (const secret of secrets) if (secret) text = text.replaceAll(`${secret}`, "[secret]");
    return text.slice(0, MAX_CAUSE_LENGTH);
  }

  const messages = [messageOf(error)];
  for (
    let next = fieldOf(error, "cause");
    next && messages.length < MAX_CAUSES;
    next = fieldOf(next, "cause")
  ) {
    messages.push(messageOf(next));
  }
  const cause: CallbackEventCause = { message: clean(messages.filter(Boolean).join(" <- ")) };

  for (const field of ["name", "code", "stack"] as const) {
    const value = fieldOf(error, field);
    if (typeof value === "string" || typeof value === "number") cause[field] = clean(`${value}`);
  }
  return cause;
}
