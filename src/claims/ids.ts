import { checkOption } from "../support/options.js";
import { processName } from "../support/runtime.js";

/** Throws `invalid_option` unless the namespace is unset or printable text. */
export function checkNamespace(namespace: unknown): void {
  const printable = typeof namespace === "string" && /^\P{C}{1,200}$/u.test(namespace);
  checkOption(namespace === undefined || printable, "namespace", "1 to 200 printable characters");
}

/** An id as the stores see it. Greatwait's ids hold no colon, so two namespaces can never collide. */
export const claimId = (namespace: string | undefined, id: string): string =>
  namespace ? `${namespace}:${id}` : id;

/** The reverse of `claimId`. */
export function splitClaimId(joined: string): { namespace: string | undefined; id: string } {
  const colon = joined.lastIndexOf(":");
  return { namespace: colon < 0 ? undefined : joined.slice(0, colon), id: joined.slice(colon + 1) };
}

/** The id of the claim that marks a run as in doubt. No occurrence id has a dot. */
export const doubtId = (runId: string): string => `${runId}.doubt`;

/** The owner of every such mark, so that whoever learns the run's result can release it. */
export const DOUBT_OWNER = "doubt";

let origin: string | undefined;
let owners = 0;

/** A new owner that says when and where it was made: `<Unix ms>@<host>:<pid>@<random><count>`. Older sorts first. */
export function describedOwner(): string {
  // One random part serves the whole process, as making one takes longer than the rest of a claim in memory.
  origin ??= `${processName()}@${crypto.randomUUID()}`;
  return `${Date.now()}@${origin}${owners++}`;
}

/** Who holds a lease, and since when. */
export interface Holder {
  /** The host and process id, or `unknown`. */
  holder: string;
  /** On the holder's clock. The start of 1970 if the holder is unknown. */
  since: Date;
}

/** Reads an owner. Those of release 0.1, and those made for stores that a user wrote, say nothing. */
export function holderOf(owner: string): Holder {
  const [, since = 0, holder = "unknown"] = /^(\d+)@(.+)@[^@]+$/.exec(owner) ?? [];
  return { holder, since: new Date(Number(since)) };
}
