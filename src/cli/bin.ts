#!/usr/bin/env node
import { ignore } from "../support/time.js";
import { main } from "./main.js";

// A closed pipe, as after `| head`, is no reason for a stack trace.
process.stdout.on("error", ignore);

process.exitCode = await main(process.argv.slice(2), {
  env: process.env,
  stdin: () => process.stdin,
  out: (line) => process.stdout.write(`${line}\n`),
  err: (line) => process.stderr.write(`${line}\n`),
});
