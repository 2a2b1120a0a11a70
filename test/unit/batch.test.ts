import { afterEach, expect, it, vi } from "vitest";
import { batched } from "../../src/stores/shared/batch.js";

afterEach(() => vi.unstubAllGlobals());

function recorder(laneOf) {
  const sent = [];
  const send = async (calls) => {
    sent.push(calls.map(({ id }) => id).join(" "));
    if (calls.some(({ id }) => id === "down")) throw new Error("down");
    return calls.map(({ id }) => (id === "bad" ? new Error("bad") : id));
  };
  const apply = batched(send, { laneOf });
  const all = (...ids) => Promise.all(ids.map((id) => apply({ id }).catch((error) => `!${error.message}`)));
  return { sent, all };
}

it("sends one turn's calls together, and gives each its own answer or error", async () => {
  const { sent, all } = recorder();
  expect(await all("a", "bad", "b")).toEqual(["a", "!bad", "b"]);
  expect(await all("down", "c")).toEqual(["!down", "!down"]);
  expect(sent).toEqual(["a bad b", "down c"]);
});

it("holds a repeated id for the next round, even after a failure", async () => {
  const { sent, all } = recorder();
  expect(await all("a", "down", "a", "b", "a", "b")).toEqual(["!down", "!down", "a", "!down", "a", "b"]);
  expect(sent).toEqual(["a down b", "a b", "a"]);
});

it("keeps lanes apart", async () => {
  const { sent, all } = recorder(({ id }) => id[0]);
  await all("b1", "a1", "b2", "a2");
  expect(sent).toEqual(["b1 b2", "a1 a2"]);
});

it("bounds a batch, and sends a turn's first full one at once", async () => {
  const { sent, all } = recorder();
  const sizes = () => sent.map((batch) => batch.split(" ").length);
  const sending = all(...Array.from({ length: 600 }, (_, index) => `a${index}`));
  expect(sizes()).toEqual([256]);
  await sending;
  expect(sizes()).toEqual([256, 256, 88]);
});

it("shares no batch on Workers", async () => {
  vi.stubGlobal("navigator", { userAgent: "Cloudflare-Workers" });
  const { sent, all } = recorder();
  await all("a", "b");
  expect(sent).toEqual(["a", "b"]);
});
