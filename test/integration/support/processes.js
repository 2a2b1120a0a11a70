import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** A loopback port that was free a moment ago. */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((closed) => server.close(closed));
  return port;
}

/** Polls until `condition` gives something truthy, and returns it. A throw counts as "not yet". */
export async function until(what, condition, timeoutMs = 60_000) {
  let cause;
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(25)) {
    try {
      const result = await condition();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
  }
  throw new Error(`Gave up waiting for ${what}.`, { cause });
}

/** Whether something accepts connections on a loopback port. */
export async function isListening(port) {
  const socket = connect(port, "127.0.0.1");
  try {
    await once(socket, "connect");
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

const running = new Set();
process.on("exit", () => {
  for (const child of running) child.kill("SIGKILL");
});

/** Starts a program, keeping the end of its output. It is killed at the latest when this process exits. */
export function start(command, args, options = {}) {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  running.add(child);
  let output = "";
  const keep = (chunk) => {
    output = (output + chunk).slice(-20_000);
  };
  child.stdout?.on("data", keep);
  child.stderr?.on("data", keep);
  child.on("error", keep);
  const exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
  exited.then(() => running.delete(child));
  return {
    child,
    exited,
    output: () => output,
    async stop(signal = "SIGKILL") {
      child.kill(signal);
      await exited;
      const secret = options.env?.GREATWAIT_ENDPOINT_SECRET;
      if (secret && output.includes(secret)) throw new Error(`${command} printed the secret.`);
    },
  };
}

/** Starts a program and waits until it listens on a loopback port. */
export async function startListening(port, command, args, options) {
  const started = start(command, args, options);
  await until(`${command} to listen`, () => !running.has(started.child) || isListening(port));
  if (running.has(started.child)) return started;
  throw new Error(`${command} exited:\n${started.output()}`);
}
