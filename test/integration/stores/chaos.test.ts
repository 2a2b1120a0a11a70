import { expect, it } from "vitest";
import { chaos } from "./chaos.js";

const full = process.env.CHAOS === "full";
const size = full
  ? { occurrences: 100_000, faults: 50, limitMs: 1_200_000 }
  : { occurrences: 3000, faults: 5, limitMs: 150_000 };

it.each(["PostgreSQL", "Redis"])(
  `loses none of ${size.occurrences} occurrences on %s while workers and the server fail`,
  async (backend) => {
    const result = await chaos({ backend, ...size });
    console.log(backend, JSON.stringify(result));

    expect(result).toMatchObject({ acknowledged: size.occurrences, lost: 0, crash: size.faults / 5 });
    // Only PostgreSQL's run uses finishInTransaction. Without it, a worker killed mid-run repeats its effect.
    if (backend === "PostgreSQL") expect(result).toMatchObject({ doubled: 0, ranAfterFinish: 0 });
  },
  size.limitMs + 60_000,
);
