import type { TestKey } from "../testing/sender/signing-keys.js";
import type { Endpoint } from "../testing/sender/transport.js";

/** What `send` and `check` both work with. */
export interface Context {
  endpoint: Endpoint;
  key: TestKey;
  /** `--data`, as JSON text. */
  data: string;
  /** Prints a line for a person. Under `--json` it does nothing. */
  say(line: string): void;
}

/** A command's result, as `--json` prints it. `ok` decides between exit 0 and 1. */
export interface Result {
  ok: boolean;
  /** The last line that a person sees. */
  message: string;
  [detail: string]: unknown;
}
