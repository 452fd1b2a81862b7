import { getBackoffMs } from '../../../protocol/transport/retry.ts';
import type { Site, UrlRecord } from '../store/schema.ts';

/** A page's interval stays between these multiples of the `recrawl` setting. */
export const MIN_INTERVAL_FACTOR = 1 / 24;
const MAX_INTERVAL_FACTOR = 30;
const CHANGED_FACTOR = 1 / 2;
const UNCHANGED_FACTOR = 3 / 2;
const INITIAL_RETRY_DELAY_MS = 600_000;

export type ChangeStatus = 'first' | 'changed' | 'same' | 'failed';

/**
 * Adaptive recrawl policy: the interval shrinks after a change and grows otherwise. A transient failure backs off
 * exponentially.
 */
export function scheduleNextFetch(
  recrawlMs: number,
  { intervalMs = recrawlMs, troubles: failureCount = 0 }: Partial<UrlRecord>,
  changeStatus: ChangeStatus,
  now: number,
): Pick<UrlRecord, 'intervalMs' | 'troubles' | 'dueAt'> {
  if (recrawlMs === 0) return { intervalMs: undefined, troubles: undefined, dueAt: undefined };
  if (changeStatus === 'failed') {
    const waitMs = getBackoffMs(
      failureCount,
      Math.min(INITIAL_RETRY_DELAY_MS, recrawlMs),
      recrawlMs * MAX_INTERVAL_FACTOR,
    );
    return { intervalMs, troubles: failureCount + 1, dueAt: Math.round(now + waitMs) };
  }
  const factor = { first: 1, changed: CHANGED_FACTOR, same: UNCHANGED_FACTOR }[changeStatus];
  const next = Math.round(
    Math.min(Math.max(intervalMs * factor, recrawlMs * MIN_INTERVAL_FACTOR), recrawlMs * MAX_INTERVAL_FACTOR),
  );
  return { intervalMs: next, troubles: undefined, dueAt: now + next };
}

/** When a URL of this site is next fetched. An indexed page stays scheduled even if a later crawl did not reach it. */
export function getDueTime({ pass, settings: { recrawl } }: Site, record: UrlRecord): number | undefined {
  const { dueAt, digest, stored, visitedAt = 0, intervalMs = recrawl } = record;
  if (recrawl === 0) return undefined;
  const isIndexed = digest !== undefined && stored !== undefined && record.pass > 0;
  if (!isIndexed && (dueAt === undefined || (record.pass !== pass && !record.troubles))) return undefined;
  // `recrawl` may have been lowered after `dueAt` was stored.
  return Math.min(dueAt ?? visitedAt + intervalMs, visitedAt + recrawl * MAX_INTERVAL_FACTOR);
}
