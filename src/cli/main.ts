import type { Readable } from "node:stream";
import manifest from "../../package.json" with { type: "json" };
import { keyText } from "../protocol/keys.js";
import { ignore } from "../support/time.js";
import { messageOf } from "../support/values.js";
import { parseCommandLine, readCommand, readEnvironmentKey, readSendOptions } from "./arguments.js";
import { check } from "./check.js";
import type { Context, Result } from "./command.js";
import { readData } from "./data.js";
import { HELP } from "./help.js";
import { printable, quotable } from "./output.js";
import { send } from "./send.js";

/** The command's surroundings. */
export interface Terminal {
  env: NodeJS.ProcessEnv;
  /** Called only for `--data -`. */
  stdin(): Readable;
  out(line: string): unknown;
  err(line: string): unknown;
}

async function run(args: string[], { env, stdin }: Terminal, say: Context["say"]): Promise<Result> {
  const commandLine = parseCommandLine(args);
  const { help, version, data = "{}" } = commandLine.values;
  if (help || args[0] === "help") return { ok: true, message: HELP };
  if (version) return { ok: true, message: manifest.version, version: manifest.version };

  const { command, endpoint } = readCommand(commandLine);
  const sendOptions = readSendOptions(commandLine);
  const context = { endpoint, key: readEnvironmentKey(env), data: await readData(data, stdin), say };
  return command === "send" ? send(context, sendOptions) : check(context);
}

/** Runs the command and gives its exit status. Never rejects. */
export async function main(args: string[], terminal: Terminal): Promise<0 | 1 | 2> {
  // Read directly, so that a command line that does not parse still gets its error as JSON.
  const json = args.includes("--json");
  const print = (line: string) => terminal.out(printable(line));
  try {
    const result = await run(args, terminal, json ? ignore : print);
    for (const line of json ? [JSON.stringify(result)] : result.message.split("\n")) print(line);
    return result.ok ? 0 : 1;
  } catch (error) {
    const message = quotable(messageOf(error), keyText(terminal.env.GREATWAIT_ENDPOINT_SECRET));
    if (json) print(JSON.stringify({ ok: false, message }));
    else terminal.err(printable(`greatwait-receiver: ${message}`));
    return 2;
  }
}
