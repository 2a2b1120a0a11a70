import { createReadStream } from "node:fs";
import type { Readable } from "node:stream";
import { readExactCallbackBody } from "../adapters/read-body.js";
import { type CallbackError, nameOf } from "../support/errors.js";
import { checkDataSize, MAX_DATA_BYTES } from "../testing/sender/limits.js";

// Room for a byte-order mark and blank lines around the largest value.
const MAX_FILE_BYTES = MAX_DATA_BYTES + 1024;

async function readText(stream: Readable, source: string): Promise<string> {
  const bytes = await readExactCallbackBody(stream, { maxBodyBytes: MAX_FILE_BYTES })
    .catch((error: CallbackError) => {
      if (error.code === "body_too_large") throw new Error("--data must be at most 65,536 bytes of JSON.");
      throw new Error(`--data cannot be read from ${source}: ${nameOf(error)}.`);
    })
    .finally(() => stream.destroy());
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`--data from ${source} is not UTF-8. Save it as UTF-8.`);
  }
}

/** Reads `--data` as JSON text. It is checked but never re-serialized, which would round big integers. */
export async function readData(option: string, stdin: () => Readable): Promise<string> {
  let text = option;
  if (option === "-") text = await readText(stdin(), "standard input");
  if (option.startsWith("@"))
    text = await readText(createReadStream(option.slice(1)), `"${option.slice(1)}"`);
  const json = text.trim();
  checkDataSize(json, "--data");
  if (!json) throw new Error("--data is empty. Give a JSON value, such as {}.");
  try {
    JSON.parse(json);
  } catch (error) {
    // Only the place is kept: the parser's message quotes the input, and the wrong file could hold a secret.
    const position = /at position (\d+)/.exec(String(error))?.[1];
    const before = text.slice(0, text.indexOf(json) + Number(position));
    const place = position ? ` at line ${before.split("\n").length}` : "";
    const hint =
      text === option
        ? "Check the shell's quoting, or use @file."
        : "It must be one JSON value, with no comments, trailing commas, NaN or text around it.";
    throw new Error(`--data is not valid JSON${place}. ${hint}`);
  }
  return json;
}
