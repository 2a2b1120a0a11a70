/** The system clock, plus the time that a test has skipped. */
export interface Clock {
  now(): number;
  advance(ms: number): void;
  /** Resolves at an instant, whether it is waited for or skipped to, or as soon as `sooner` does. */
  waitUntil(instantMs: number, sooner: Promise<unknown>): Promise<void>;
}

/** Makes a clock. It holds a timer only while something waits on it. */
export function createClock(): Clock {
  let skippedMs = 0;
  const now = () => Date.now() + skippedMs;
  const waits = new Set<() => void>();
  return {
    now,
    advance(ms) {
      skippedMs += ms;
      for (const reschedule of waits) reschedule();
    },
    waitUntil: (instantMs, sooner) =>
      new Promise((resolve) => {
        let timer: ReturnType<typeof setTimeout> | undefined;
        function end() {
          clearTimeout(timer);
          waits.delete(reschedule);
          resolve();
        }
        function reschedule() {
          clearTimeout(timer);
          if (now() >= instantMs) end();
          else timer = setTimeout(end, instantMs - now());
        }
        waits.add(reschedule);
        reschedule();
        sooner.then(end);
      }),
  };
}
