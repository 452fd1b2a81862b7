import { setTimeout as sleep } from 'node:timers/promises';
import { isTransient, type KachiError } from '../errors.ts';

const MIN_BACKOFF_MS = 20;
const MAX_BACKOFF_MS = 500;

/** Called before each retry, with the time since the first attempt. If it throws, retrying ends with that error. */
export type RetryListener = (error: KachiError, elapsedMs: number) => void;

/** Exponential backoff: `initialMs`, doubled for each of `failureCount` earlier failures, up to `maxMs`. */
export function getBackoffMs(failureCount: number, initialMs: number, maxMs = Number.POSITIVE_INFINITY): number {
  return Math.min(initialMs * 2 ** failureCount, maxMs);
}

/** Repeats `attempt` while it fails with a transient error, for up to `timeoutMs`. */
export async function retryTransient<T>(
  timeoutMs: number,
  attempt: () => Promise<T>,
  onRetry?: RetryListener,
): Promise<T> {
  const startedAt = performance.now();
  for (let failureCount = 0; ; failureCount++) {
    const backoffMs = getBackoffMs(failureCount, MIN_BACKOFF_MS, MAX_BACKOFF_MS);
    try {
      return await attempt();
    } catch (error) {
      const elapsedMs = performance.now() - startedAt;
      if (!isTransient(error) || elapsedMs + backoffMs > timeoutMs) throw error;
      onRetry?.(error as KachiError, elapsedMs);
    }
    await sleep(backoffMs);
  }
}
