import { LRUCache } from 'lru-cache';
import { MIB } from '../../protocol/units.ts';
import { type Deadline, KeyedSemaphore } from '../common/async/concurrency.ts';
import { isSupportedFormat } from '../common/document/parser.ts';
import {
  Fetcher,
  isSuccess,
  type RouteOptions,
  retryAfterReset,
  type WebRequest,
  type WebResponse,
} from '../common/http/fetcher.ts';
import { type FollowedResponse, fetchWithRedirects } from '../common/http/redirects.ts';
import { RobotsCache } from '../common/robots/cache.ts';
import type { FetchFile, Robots } from '../common/robots/robots.ts';
import { getOrigin } from '../common/url/urls.ts';
import { DeadlineExceededError } from './verdicts.ts';

/** The maximum number of concurrent requests to one origin, which equals the limit of browsers. */
const ORIGIN_CONCURRENCY = 6;
const MAX_PAGE_BYTES = 4 * MIB;
/** The deadline produces the timeout verdict first. The fetch's own timeout only releases the connection. */
const FETCH_TIMEOUT_MARGIN_MS = 100;

/** Does not cache failures, since each query must check again whether a server is reachable. */
class RetryingRobotsCache extends RobotsCache {
  readonly #failedAt = new LRUCache<string, number>({ max: 10_000 });

  override get(origin: string, fetch: FetchFile): Promise<Robots> {
    const robots = super.get(origin, fetch, this.#failedAt.get(origin));
    robots.catch(() => this.#failedAt.set(origin, Date.now() + 1));
    return robots;
  }
}

/** Fetches pages for an interactive query: concurrently and without a crawl delay, but obeying robots.txt. */
export class LiveFetcher {
  readonly #fetcher: Fetcher;
  readonly #originSemaphore = new KeyedSemaphore(ORIGIN_CONCURRENCY);
  readonly #robots = new RetryingRobotsCache();

  constructor(route: RouteOptions) {
    this.#fetcher = new Fetcher(route);
  }

  /** Rejects with the errors of `fetchWithRedirects`. */
  fetchPage(request: WebRequest, deadline: Deadline): Promise<FollowedResponse> {
    const shouldReadBody = (response: WebResponse): boolean =>
      isSuccess(response) && isSupportedFormat(request.url, response);
    const send = (hop: WebRequest): Promise<WebResponse> => retryAfterReset(() => this.#send(hop, deadline));
    return fetchWithRedirects({ ...request, shouldReadBody, maxBytes: MAX_PAGE_BYTES }, send, this.#robots);
  }

  close(): Promise<void> {
    return this.#fetcher.close();
  }

  #send(hop: WebRequest, deadline: Deadline): Promise<WebResponse> {
    return this.#originSemaphore.run(getOrigin(hop.url), () => {
      if (deadline.remainingMs === 0) throw new DeadlineExceededError();
      return this.#fetcher.fetch({ ...hop, timeoutMs: Math.ceil(deadline.remainingMs) + FETCH_TIMEOUT_MARGIN_MS });
    });
  }
}
