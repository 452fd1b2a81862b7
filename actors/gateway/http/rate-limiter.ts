import { LRUCache } from 'lru-cache';
import type { HttpSettings } from '../../../protocol/settings/http.ts';

export type Quota = keyof HttpSettings['limits'];

const MINUTE_MS = 60_000;
const MAX_TRACKED_BUCKETS = 20_000;

/** A token bucket for each client key and quota. An empty bucket refills in one minute. */
export class RateLimiter {
  readonly #perMinute: HttpSettings['limits'];
  /** The time at which each bucket will be full again. */
  readonly #fullAt = new LRUCache<string, number>({ maxSize: MAX_TRACKED_BUCKETS, sizeCalculation: () => 1 });

  constructor(perMinute: HttpSettings['limits']) {
    this.#perMinute = perMinute;
  }

  /** Consumes `cost` tokens and returns 0, or consumes none and returns the seconds to wait. */
  consumeTokens(quota: Quota, clientKey: string, cost = 1, now = performance.now()): number {
    const waitSeconds = this.getWaitSeconds(quota, clientKey, cost, now);
    if (waitSeconds === 0 && this.#perMinute[quota] > 0)
      this.#fullAt.set(`${quota} ${clientKey}`, now + this.#getRefillMs(quota, clientKey, cost, now));
    return waitSeconds;
  }

  /** The seconds until the bucket has `cost` tokens. */
  getWaitSeconds(quota: Quota, clientKey: string, cost = 1, now = performance.now()): number {
    if (this.#perMinute[quota] === 0) return 0;
    const waitMs = Math.round(this.#getRefillMs(quota, clientKey, cost, now) - MINUTE_MS);
    return waitMs > 0 ? Math.ceil(waitMs / 1000) : 0;
  }

  /** The time that the bucket would need to refill, if `cost` tokens were taken now. */
  #getRefillMs(quota: Quota, clientKey: string, cost: number, now: number): number {
    const capacity = this.#perMinute[quota];
    const fullAt = this.#fullAt.get(`${quota} ${clientKey}`) ?? now;
    return Math.max(0, fullAt - now) + (Math.min(cost, capacity) * MINUTE_MS) / capacity;
  }
}
