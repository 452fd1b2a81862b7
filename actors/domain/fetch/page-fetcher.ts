import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../protocol/errors.ts';
import { getBackoffMs } from '../../../protocol/transport/retry.ts';
import { type Link, unpackDocument } from '../../common/document/document.ts';
import { getHeaderRestrictions, getMediaType } from '../../common/document/parser.ts';
import { PrivateAddressError } from '../../common/http/address-guard.ts';
import { addCookieHeader, updateCookies } from '../../common/http/cookies.ts';
import {
  getRedirectTarget,
  isGone,
  isRedirect,
  isSuccess,
  MAX_REDIRECTS,
  NotSentError,
  type WebResponse,
} from '../../common/http/fetcher.ts';
import { type Robots, RobotsUnavailableError } from '../../common/robots/robots.ts';
import { getHostname, getOrigin } from '../../common/url/urls.ts';
import type { OriginQueue } from '../frontier/frontier.ts';
import { detectTrapUrl, TrapDetector } from '../frontier/trap-detector.ts';
import { createPageKey, DOCUMENTS, type FrontierEntry, type Validators } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { FetchContext, HopRequest, PoliteHttpClient } from './http-client.ts';
import { OutageDetector } from './outage-detector.ts';
import type { FetchOutcome } from './outcome.ts';
import { getMaxBodyBytes, isParseable, parseBody } from './parse.ts';

const MAX_ATTEMPTS = 3;
const INITIAL_BACKOFF_MS = 1000;

export interface FetchResult {
  outcome: FetchOutcome;
  /** The sitemap URLs in robots.txt, unless an earlier fetch has returned them. */
  sitemaps: string[];
}

/**
 * The fetch stage: checks robots.txt, sends one rate-limited request and passes the body to the parser. It writes
 * nothing.
 */
export class PageFetcher {
  readonly #store: DomainStore;
  readonly #httpClient: PoliteHttpClient;
  readonly #trapDetector = new TrapDetector();
  readonly #outageDetector: OutageDetector;

  constructor(store: DomainStore, httpClient: PoliteHttpClient) {
    this.#store = store;
    this.#httpClient = httpClient;
    this.#outageDetector = new OutageDetector(store);
  }

  /** Why an entry is skipped as a trap, or undefined. */
  getSkipReason({ site }: OriginQueue, { url, isSeed, isReplay, chain = 0 }: FrontierEntry): string | undefined {
    return isSeed || isReplay ? undefined : (detectTrapUrl(url) ?? this.#trapDetector.getSkipReason(site, url, chain));
  }

  /** Rejects with a `NotSentError` if `fetchContext.waitUntilPermitted` rejects. */
  async fetchPage(queue: OriginQueue, entry: FrontierEntry, fetchContext: FetchContext): Promise<FetchResult> {
    if (entry.isReplay)
      return { outcome: { kind: 'replayed', links: await this.#readStoredLinks(entry.url) }, sitemaps: [] };
    let robots: Robots;
    try {
      robots = await this.#getRobots(queue, entry, fetchContext);
    } catch (error) {
      return { outcome: classifyError(entry, error), sitemaps: [] };
    }
    const outcome = await this.#fetchAndParse(queue, entry, fetchContext, robots);
    const outage = await this.#outageDetector.detectOutage(queue.site, entry, outcome, (other) =>
      this.#probe(queue, other, fetchContext),
    );
    if (outage) return { outcome: { kind: 'failed', reason: outage, isTransient: true, isOutage: true }, sitemaps: [] };
    outcome.responseSummary = { robots: robots.ignoredReason, ...outcome.responseSummary };
    // A sitemap's pages have no known depth, so a crawl with a `depth` limit ignores sitemaps.
    const hasNewSitemaps = queue.sitemapSource !== robots && fetchContext.settings.depth === undefined;
    queue.sitemapSource = robots;
    return { outcome, sitemaps: hasNewSitemaps ? robots.sitemaps : [] };
  }

  #getRobots({ site }: OriginQueue, { url }: FrontierEntry, fetchContext: FetchContext): Promise<Robots> {
    return this.#httpClient.robots.get(
      getOrigin(url),
      (hop) => this.#fetchWithRetry(fetchContext, hop),
      site.checkedAt,
    );
  }

  async #probe(
    queue: OriginQueue,
    entry: FrontierEntry,
    fetchContext: FetchContext,
  ): Promise<FetchOutcome | undefined> {
    const isInCrawl =
      getOrigin(entry.url) === queue.origin || fetchContext.crawls.some((crawl) => crawl.findSite(entry.url));
    if (!isInCrawl || fetchContext.crawls[0]?.getExclusionReason(entry)) return undefined;
    return this.#getRobots(queue, entry, fetchContext).then(
      (robots) => this.#fetchAndParse(queue, entry, fetchContext, robots),
      (error: unknown) => classifyError(entry, error),
    );
  }

  async #fetchAndParse(
    { site }: OriginQueue,
    entry: FrontierEntry,
    fetchContext: FetchContext,
    robots: Robots,
  ): Promise<FetchOutcome> {
    const { url, address = url, validators, cookies = [] } = entry;
    if (!robots.isAllowed(url) || (address !== url && !robots.isAllowed(address)))
      return { kind: 'excluded', reason: formatMessage('fetch.disallowed') };
    const conditions: Record<string, string> = {};
    if (validators?.etag) conditions['if-none-match'] = validators.etag;
    if (validators?.lastModified) conditions['if-modified-since'] = validators.lastModified;
    const hop: HopRequest = {
      url: address,
      headers: addCookieHeader(url, cookies),
      maxBytes: getMaxBodyBytes(entry),
      shouldReadBody: (head) => isSuccess(head) && isParseable(entry, head),
    };
    const send = (overrides: Partial<HopRequest>): Promise<WebResponse> =>
      this.#httpClient.send(fetchContext, Object.assign({}, hop, overrides), robots.crawlDelayMs);
    let response: WebResponse;
    try {
      response = await send({ headers: addCookieHeader(url, cookies, conditions) });
      if (response.status === 304 && validators && (await hasNewRestrictions(response, validators, send)))
        response = await send({});
    } catch (error) {
      return classifyError(entry, error);
    }
    if (response.status === 304 && validators) return { kind: 'unchanged', links: await this.#readStoredLinks(url) };
    const outcome = isSuccess(response)
      ? await parseBody(entry, response, fetchContext.settings.encoding, (document) => {
          if (entry.chain) this.#trapDetector.observePage(site, url, document);
        })
      : await classifyStatus(entry, response);
    const bytes = response.body.length || Number(response.headers['content-length']) || 0;
    outcome.responseSummary = { status: response.status, mediaType: getMediaType(response), bytes };
    return outcome;
  }

  /** Every fetch of an origin waits for its robots.txt, so that is retried here and not through the frontier. */
  async #fetchWithRetry(fetchContext: FetchContext, hop: HopRequest): Promise<WebResponse> {
    const { rateLimiter } = this.#httpClient;
    const hostname = getHostname(hop.url);
    // The Crawl-delay of the previous robots.txt applies until the new one is read.
    const send = (): Promise<WebResponse> =>
      this.#httpClient.send(fetchContext, hop, rateLimiter.getLastDelayMs(hostname));
    for (let failureCount = 0; failureCount + 1 < MAX_ATTEMPTS; failureCount++) {
      const response = await send().catch((error: unknown) => {
        if (error instanceof PrivateAddressError || error instanceof NotSentError) throw error;
      });
      if (response && !isTransientStatus(response.status)) return response;
      rateLimiter.setRetryAfter(hostname, getBackoffMs(failureCount, INITIAL_BACKOFF_MS));
    }
    return send();
  }

  async #readStoredLinks(url: string): Promise<Link[]> {
    const [document] = await this.#store.database.getBytes([createPageKey(DOCUMENTS, url)]);
    return document ? unpackDocument(document).links : [];
  }
}

/** X-Robots-Tag can change while a file does not. Some servers leave it out of a 304, so its absence needs a HEAD. */
async function hasNewRestrictions(
  unchanged: WebResponse,
  { restrictions }: Validators,
  send: (overrides: Partial<HopRequest>) => Promise<WebResponse>,
): Promise<boolean> {
  const isHeaderOmitted = restrictions && unchanged.headers['x-robots-tag'] === undefined;
  return (
    getHeaderRestrictions(isHeaderOmitted ? await send({ method: 'HEAD', shouldReadBody: () => false }) : unchanged) !==
    restrictions
  );
}

function classifyError(entry: FrontierEntry, error: unknown): FetchOutcome {
  if (error instanceof NotSentError) throw error;
  const reason = getErrorMessage(error);
  if (error instanceof PrivateAddressError) return { kind: 'skipped', reason };
  return error instanceof RobotsUnavailableError
    ? { kind: 'failed', reason, isTransient: true }
    : retryOrFail(entry, reason);
}

async function classifyStatus(entry: FrontierEntry, response: WebResponse): Promise<FetchOutcome> {
  const reason = formatMessage('fetch.httpStatus', { status: response.status });
  if (isRedirect(response)) return classifyRedirect(entry, response);
  if (isGone(response.status)) return { kind: 'gone', reason };
  return isTransientStatus(response.status) ? retryOrFail(entry, reason) : { kind: 'failed', reason };
}

async function classifyRedirect(
  { url, address = url, hops = 0, cookies }: FrontierEntry,
  response: WebResponse,
): Promise<FetchOutcome> {
  if (hops >= MAX_REDIRECTS)
    return { kind: 'failed', reason: formatMessage('fetch.tooManyRedirects', { limit: MAX_REDIRECTS }) };
  const location = getRedirectTarget(address, response);
  if (!location || (location === address && !response.headers['set-cookie']))
    return { kind: 'failed', reason: formatMessage('fetch.invalidRedirect', { status: response.status }) };
  const isTemporary = response.status !== 301 && response.status !== 308;
  return { kind: 'redirect', location, isTemporary, cookies: await updateCookies(url, response, cookies) };
}

function isTransientStatus(status: number): boolean {
  return status >= 500 || status === 429 || status === 408;
}

function retryOrFail({ tries: failureCount = 0 }: FrontierEntry, reason: string): FetchOutcome {
  return failureCount + 1 < MAX_ATTEMPTS
    ? { kind: 'retry', afterMs: getBackoffMs(failureCount, INITIAL_BACKOFF_MS) }
    : { kind: 'failed', reason, isTransient: true };
}
