import { setTimeout as sleep } from 'node:timers/promises';

const TIMEOUT_MS = 80_000;
const MIN_POLL_INTERVAL_MS = 5;
const MAX_POLL_INTERVAL_MS = 100;

/**
 * Polls `condition` with backoff, and returns its first truthy result. Unlike `expect.poll`, it also works in hooks,
 * in concurrent tests and in a mock server's handlers.
 */
export async function waitUntil(condition) {
  const deadline = performance.now() + TIMEOUT_MS;
  for (let intervalMs = MIN_POLL_INTERVAL_MS; ; intervalMs = Math.min(2 * intervalMs, MAX_POLL_INTERVAL_MS)) {
    const result = await condition();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`Timed out after ${TIMEOUT_MS} ms waiting until ${condition}`);
    await sleep(intervalMs);
  }
}
