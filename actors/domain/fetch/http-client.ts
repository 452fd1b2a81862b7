import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { SiteSettings } from '../../../protocol/settings/crawl.ts';
import { PrivateAddressError } from '../../common/http/address-guard.ts';
import { createCredentialHeaders } from '../../common/http/credentials.ts';
import {
  type AddressPolicy,
  type Fetcher,
  NotSentError,
  type WebRequest,
  type WebResponse,
} from '../../common/http/fetcher.ts';
import { type FollowedResponse, fetchWithRedirects } from '../../common/http/redirects.ts';
import { RobotsCache } from '../../common/robots/cache.ts';
import { getHostname, getOrigin } from '../../common/url/urls.ts';
import type { Crawl } from '../frontier/scope.ts';
import type { HostRateLimiter } from './host-rate-limiter.ts';

/** The settings and permissions with which requests are sent. */
export interface FetchContext {
  settings: SiteSettings;
  /** The origins of these crawls' seeds may have private addresses and credentials. */
  crawls: Crawl[];
  /** An additional origin that the operator gave, which may have a private address. */
  trustedOrigin?: string;
  /** Awaited just before each request. If it rejects, the request fails with a `NotSentError`. */
  waitUntilPermitted(): Promise<void>;
  /** Called when a request starts to wait in the rate limiter. */
  onWaiting?(): void;
}

export type HopRequest = Omit<WebRequest, 'addressPolicy' | 'route'>;

/** OpenSSL's errors for a response to the TLS handshake that is not TLS. */
const NOT_TLS_CODES: unknown[] = ['ERR_SSL_WRONG_VERSION_NUMBER', 'ERR_SSL_PACKET_LENGTH_TOO_LONG'];
const DEFAULT_RETRY_AFTER_MS = 1000;
const MAX_RETRY_AFTER_MS = 86_400_000;
/** A caller is waiting for `fetchPolitely`, so it fails if the host's delay is longer than this. */
const MAX_SINGLE_FETCH_DELAY_MS = 120_000;

/**
 * Sends every HTTP request of a domain process, with its host's rate limit, its site's proxy and its origin's
 * credentials.
 */
export class PoliteHttpClient {
  readonly robots = new RobotsCache();
  /** A separate cache, so that a robots.txt from a private address never affects a request with `isPublicOnly`. */
  readonly #publicRobots = new RobotsCache();
  readonly rateLimiter: HostRateLimiter;
  readonly #fetcher: Fetcher;

  constructor(fetcher: Fetcher, rateLimiter: HostRateLimiter) {
    this.#fetcher = fetcher;
    this.rateLimiter = rateLimiter;
  }

  /** Sends one request. The caller must have checked robots.txt. */
  send(fetchContext: FetchContext, hop: HopRequest, crawlDelayMs = 0): Promise<WebResponse> {
    const { settings, crawls } = fetchContext;
    const hostname = getHostname(hop.url);
    const origin = getOrigin(hop.url);
    const seedSettings = crawls.find((crawl) => crawl.findSeedSettings(origin))?.findSeedSettings(origin);
    const headers =
      seedSettings?.headers || seedSettings?.auth ? addCredentials(seedSettings, hop.headers) : hop.headers;
    fetchContext.onWaiting?.();
    return this.rateLimiter.schedule(hostname, Math.max(settings.delay, crawlDelayMs), async (onSend) => {
      await fetchContext.waitUntilPermitted().catch((cause: unknown) => {
        throw new NotSentError(formatMessage('crawl.ownershipLost'), { cause });
      });
      onSend();
      try {
        const response = await this.#fetcher.fetch(
          Object.assign({}, hop, { headers, addressPolicy: createAddressPolicy(fetchContext), route: settings }),
        );
        this.#recordResponse(hostname, response);
        return response;
      } catch (error) {
        if (!(error instanceof NotSentError))
          this.rateLimiter.recordResponse(hostname, !(error instanceof PrivateAddressError));
        if (!NOT_TLS_CODES.includes((error as NodeJS.ErrnoException).code)) throw error;
        throw new Error(`${origin} does not answer with HTTPS. If the site uses plain HTTP, give its URL with http://`);
      }
    });
  }

  /** Fetches one URL and follows its redirects, with a robots.txt check at each hop. */
  fetchPolitely(fetchContext: FetchContext, request: HopRequest, isPublicOnly = false): Promise<FollowedResponse> {
    const robots = isPublicOnly ? this.#publicRobots : this.robots;
    const send = async (hop: HopRequest): Promise<WebResponse> => {
      const delayMs = this.rateLimiter.getDelayMs(getHostname(hop.url));
      if (delayMs > MAX_SINGLE_FETCH_DELAY_MS)
        throw new NotSentError(formatMessage('crawl.retryAfter', { seconds: Math.ceil(delayMs / 1000) }));
      return this.send(fetchContext, hop, (await robots.peek(getOrigin(hop.url)))?.crawlDelayMs);
    };
    return fetchWithRedirects({ ...request, addressPolicy: createAddressPolicy(fetchContext) }, send, robots);
  }

  close(): Promise<void> {
    return this.#fetcher.close();
  }

  #recordResponse(hostname: string, { status, headers }: WebResponse): void {
    this.rateLimiter.recordResponse(hostname, status >= 500 || status === 429);
    if (status !== 429 && status !== 503) return;
    const header = headers['retry-after']?.trim() ?? '';
    const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
    this.rateLimiter.setRetryAfter(
      hostname,
      Number.isNaN(ms) ? DEFAULT_RETRY_AFTER_MS : Math.min(ms, MAX_RETRY_AFTER_MS),
    );
  }
}

function createAddressPolicy({ settings, crawls, trustedOrigin }: FetchContext): AddressPolicy {
  return {
    origins: { has: (origin) => origin === trustedOrigin || crawls.some((crawl) => crawl.findSeedSettings(origin)) },
    ranges: settings.allowAddresses,
  };
}

function addCredentials(settings: SiteSettings, requestHeaders: Record<string, string> = {}): Record<string, string> {
  const credentials = createCredentialHeaders(settings);
  return {
    ...credentials,
    ...requestHeaders,
    ...(credentials.cookie && requestHeaders.cookie
      ? { cookie: `${credentials.cookie}; ${requestHeaders.cookie}` }
      : {}),
  };
}
