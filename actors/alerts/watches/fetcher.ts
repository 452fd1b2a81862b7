import { LRUCache } from 'lru-cache';
import { checkUrl } from '../../../protocol/messages/url-check.ts';
import type { Bus } from '../../../protocol/transport/bus.ts';
import type { RequestOf } from '../../../protocol/transport/endpoint.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { MIB } from '../../../protocol/units.ts';
import { KeyedSemaphore, sleep } from '../../common/async/concurrency.ts';
import { RETRY_TIMEOUT_MS } from '../context.ts';
import type { SendRequest, TimedResponse } from './conditional-fetch.ts';

const CACHE_TTL_MS = 10_000;
const MAX_CACHE_BYTES = 16 * MIB;
const HEADER_BYTES = 2048;
/** Over a second, so that a value derived from the server's clock differs in the second fetch. */
const REFETCH_DELAY_MS = 1100;

/** The fields of a `check` request that say which page is fetched, and with which rights. */
export interface FetchTarget {
  url: string;
  /** The operator named the URL, so its origin may have a private address. */
  isNamed: boolean;
  /** Also withholds the site's credentials. */
  isPublicOnly: boolean;
}

/** Fetches watched pages through their domain actors. Watches of one page with the same rights share a request. */
export class WatchFetcher {
  readonly #bus: Bus;
  readonly #requestLocks = new KeyedSemaphore();
  readonly #responses = new LRUCache<string, { requestedAt: number; response: TimedResponse }>({
    ttl: CACHE_TTL_MS,
    updateAgeOnGet: true,
    maxSize: MAX_CACHE_BYTES,
    sizeCalculation: ({ response }) => response.body.length + HEADER_BYTES,
  });

  constructor(bus: Bus) {
    this.#bus = bus;
  }

  /** The returned function uses a cached response only if it was requested at `since` or later. */
  createSender(target: FetchTarget, since: number): SendRequest {
    return (method, headers) => this.#fetch('first', { ...target, method, headers }, since);
  }

  /** Fetches the page again, `REFETCH_DELAY_MS` after `first`, to detect volatile values. */
  refetch(target: FetchTarget, first: TimedResponse): Promise<TimedResponse> {
    return this.#fetch('second', target, first.fetchedAt + REFETCH_DELAY_MS);
  }

  #fetch(pass: 'first' | 'second', request: RequestOf<typeof checkUrl>, since: number): Promise<TimedResponse> {
    const key = JSON.stringify([pass, request]);
    return this.#requestLocks.run(key, async () => {
      const cached = this.#responses.get(key);
      if (cached && cached.requestedAt >= since) return cached.response;
      if (pass === 'second') await sleep(Math.max(0, since - Date.now()));
      // A timer may fire a millisecond early.
      const requestedAt = pass === 'second' ? Math.max(since, Date.now()) : Date.now();
      const reply = await retryTransient(RETRY_TIMEOUT_MS, () => this.#bus.request(checkUrl, request));
      const response = { ...reply, fetchedAt: Date.now() };
      this.#responses.set(key, { requestedAt, response });
      return response;
    });
  }
}
