import { expect, it } from "vitest";
import { chaos } from "./chaos.js";

const size =
  process.env.CHAOS === "full"
    ? { occurrences: 10_000, outagesMs: [0, 5000, 60_000, 0, 12_000, 0], limitMs: 1_200_000 }
    : { occurrences: 2000, outagesMs: [3000], limitMs: 150_000 };
const timeoutMs = size.limitMs + 60_000;

async function survive(backend) {
  const result = await chaos({ backend, ...size });
  console.log(backend, JSON.stringify(result));
  expect(result).toMatchObject({ acknowledged: size.occurrences, lost: 0, crash: size.outagesMs.length });
  return result;
}

it("loses and doubles nothing on PostgreSQL, with finishInTransaction on a shared pool", {
  timeout: timeoutMs,
}, async () => {
  const { doubled } = await survive("PostgreSQL");
  expect(doubled).toBe(0);
});

it("loses nothing on an evicting Redis, and doubles only what a kill or a freeze interrupted", {
  timeout: timeoutMs,
}, async () => {
  const { doubledBy, evicted } = await survive("Redis");
  expect(evicted).toBeGreaterThan(0);
  expect(doubledBy.unexplained).toBe(0);
});
