import { expect, it, vi } from "vitest";
import { createCallbackVerifier, createInMemoryCallbackStores } from "../../src/index.js";
import { crash, key, occurrenceId, sign } from "../support/receiver.js";

const verifierOf = (options) =>
  createCallbackVerifier({
    replay: createInMemoryCallbackStores().replay,
    resolveKey: () => key.secret,
    ...options,
  });

it("holds a genuine delivery's id until it is released or finished", async () => {
  const verify = verifierOf();
  const signed = await sign({ deliveryId: "dlv_1", data: 7 });
  const { release, ...verdict } = await verify(signed);
  expect(verdict).toMatchObject({ ok: true, deliveryId: "dlv_1", envelope: { occurrenceId, data: 7 } });
  expect(await verify(signed)).toMatchObject({ ok: false, code: "in_progress", status: 503 });

  await release();
  const { finish } = await verify(signed);
  await finish();
  await release();
  expect(await verify(signed)).toMatchObject({ ok: false, code: "duplicate_delivery", status: 200 });
});

it("lets a retry through, since that has a new delivery id", async () => {
  const verify = verifierOf();
  await (await verify(await sign())).finish();
  expect((await verify(await sign())).ok).toBe(true);
});

it("refuses a forgery with a status and a message, and no envelope", async () => {
  expect(await verifierOf()(await sign({ key: { ...key, secret: "guess" } }))).toEqual({
    ok: false,
    code: "invalid_signature",
    status: 401,
    message: expect.any(String),
  });
});

it("gives a store's later faults to onEvent", async () => {
  const onEvent = vi.fn();
  const replay = { claim: () => "claimed", finish: crash, release: crash };
  await (await verifierOf({ replay, onEvent })(await sign())).release();
  expect(onEvent.mock.calls).toMatchObject([[{ code: "release_failed", occurrenceId }]]);
});
