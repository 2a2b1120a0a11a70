// Awkward clients against a receiver process whose heap is capped at 128 MB.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, it } from "vitest";
import { chunk, openRequest, post } from "../../support/loopback.js";
import { key, sign } from "../../support/receiver.js";
import { freePort, startListening } from "../support/processes.js";

const port = await freePort();
beforeAll(async () => {
  const args = ["--max-old-space-size=128", join(import.meta.dirname, "server.js"), `${port}`];
  const server = await startListening(port, process.execPath, args, {
    env: { GREATWAIT_ENDPOINT_SECRET: key.secret },
  });
  return () => server.stop();
});

describe.each(["node", "fetch"])("the %s adapter", (adapter) => {
  const via = ({ rawBody, headers }) => ({ rawBody, headers: { ...headers, "x-adapter": adapter } });
  const times = (length, task) => Promise.all(Array.from({ length }, task));
  const served = expect.stringMatching(/^200/);

  async function answerTo({ socket, answer }) {
    const summary = await answer;
    socket.destroy();
    return summary;
  }

  it("refuses 50 endless bodies", async () => {
    const filler = chunk(Buffer.alloc(65_536));
    const answers = await times(50, async () => {
      const request = openRequest(port, { ...via(await sign()).headers, "transfer-encoding": "chunked" });
      const pump = () => request.socket.destroyed || request.socket.write(filler, () => setImmediate(pump));
      pump();
      return answerTo(request);
    });
    expect(answers).toEqual(Array(50).fill("413 body_too_large"));
  });

  it("serves 8 bodies with 64 KiB of data, each in one-byte chunks", async () => {
    const answers = await times(8, async (_, index) => {
      const signed = via(
        await sign({ occurrenceId: `occ_bytes_${adapter}_${index}`, data: "x".repeat(65_534) }),
      );
      return answerTo(
        post(
          port,
          signed,
          Array.from(signed.rawBody, (byte) => Uint8Array.of(byte)),
        ),
      );
    });
    expect(answers).toEqual(Array(8).fill("200 handled"));
  });

  it.each([
    ["[", "]"],
    ['{"":', "}"],
  ])("serves 64 KiB of nested %s", async (open, close) => {
    const depth = Math.floor(65_535 / (open + close).length);
    const occurrenceId = `occ_${adapter}${depth}`;
    const rawBody = `{"occurrenceId":"${occurrenceId}","data":${open.repeat(depth)}0${close.repeat(depth)}}`;
    expect(await answerTo(post(port, via(await sign({ occurrenceId, rawBody }))))).toBe("200 handled");
  });

  it("serves 1,000 slow clients, and a quick one meanwhile", async () => {
    const slow = await times(1000, async (_, index) => {
      const { rawBody, headers } = via(
        await sign({ occurrenceId: `occ_${adapter}_${index}`, data: "x".repeat(65_000) }),
      );
      return { rawBody, ...openRequest(port, { ...headers, "content-length": rawBody.length }) };
    });
    for (let at = 0; at < 65_000; at += 5000) {
      for (const { socket, rawBody } of slow) socket.write(rawBody.subarray(at, at + 5000));
      await sleep(100);
    }
    expect(await answerTo(post(port, via(await sign())))).toEqual(served);

    for (const { socket, rawBody } of slow) socket.write(rawBody.subarray(65_000));
    expect(await Promise.all(slow.map(answerTo))).toEqual(Array(1000).fill("200 handled"));
  });
});
