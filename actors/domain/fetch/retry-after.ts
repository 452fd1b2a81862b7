import { getHostname } from '../../common/url/urls.ts';
import { RETRY_AFTER_TIMES, type Site } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { HostRateLimiter } from './host-rate-limiter.ts';

/** A shorter delay expires before a process can restart, so it is not stored. */
const MIN_STORED_DELAY_MS = 1500;
const MIN_REPORTED_DELAY_MS = 5000;

/** Restores the stored Retry-After times into `rateLimiter`, and stores each later one. */
export async function persistRetryAfter(store: DomainStore, rateLimiter: HostRateLimiter): Promise<void> {
  const stored = await store.database.getAll<number>(RETRY_AFTER_TIMES);
  await store.transact(({ batch }) => {
    for (const [hostname, until] of stored) {
      if (until > Date.now()) rateLimiter.setRetryAfter(hostname, until - Date.now());
      else batch.delete(RETRY_AFTER_TIMES + hostname);
    }
  });
  rateLimiter.onRetryAfter = (hostname, ms) => {
    if (ms > 0 && ms < MIN_STORED_DELAY_MS) return;
    const until = Date.now() + Math.ceil(ms);
    // A failed transaction ends the process, so the rejection needs no handling.
    store.transact(({ batch }) => batch.put(RETRY_AFTER_TIMES + hostname, until)).catch(() => undefined);
  };
}

/** A site's host name, with and without `www.`. */
export function listSiteHostnames({ key }: Site): string[] {
  const hostname = getHostname(`http://${key}/`);
  return [hostname, `www.${hostname}`];
}

/**
 * The time at which the Retry-After of a site's host expires, or undefined if that is within `MIN_REPORTED_DELAY_MS`.
 */
export function getRetryAfterTime(rateLimiter: HostRateLimiter, site: Site): number | undefined {
  const ms = Math.max(...listSiteHostnames(site).map((hostname) => rateLimiter.getRetryAfterMs(hostname)));
  return ms < MIN_REPORTED_DELAY_MS ? undefined : Math.round(Date.now() + ms);
}
