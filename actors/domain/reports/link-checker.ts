import { STATUS_CODES } from 'node:http';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { DeadLink, LinkReport } from '../../../protocol/messages/link-checks.ts';
import type { StoredPage } from '../../../protocol/messages/reports.ts';
import type { CheckedUrl, checkUrl } from '../../../protocol/messages/url-check.ts';
import type { RequestOf } from '../../../protocol/transport/endpoint.ts';
import { Semaphore } from '../../common/async/concurrency.ts';
import { isGone } from '../../common/http/fetcher.ts';
import { resolveStoredRedirects } from '../../common/stored-site.ts';
import type { SiteScope } from '../../common/url/site-scope.ts';
import { getHostname, getOrigin, isIpAddress } from '../../common/url/urls.ts';
import type { DomainStore } from '../store/store.ts';
import { LinkCollector } from './link-collector.ts';
import { listStoredPages } from './stored-pages.ts';

type LinkFailure = Omit<DeadLink, 'url' | 'from'>;
export type UrlChecker = (request: RequestOf<typeof checkUrl>) => Promise<CheckedUrl>;

/** The number of origins that are checked concurrently. */
const SERVER_CONCURRENCY = 64;
/**
 * After this many consecutive network errors or 429 responses, a server's remaining URLs are skipped. Each timeout can
 * take 30 s.
 */
const MAX_CONSECUTIVE_FAILURES = 5;
/** Some large sites return the non-standard status 999 to crawlers. */
const BLOCKED_STATUSES = [401, 402, 403, 407, 429, 451, 999];
const FAILURE_STATES = {
  unresolved: 'dead',
  refused: 'dead',
  redirects: 'dead',
  robots: 'blocked',
  private: 'unknown',
  network: 'unknown',
} as const;
const OFFLINE_FAILURE = {
  state: 'unknown',
  reason: formatMessage('fetch.offline'),
};

/** Checks the links of one site once. URLs with a conclusive result from the crawl are not fetched again. */
export class LinkChecker {
  readonly #store: DomainStore;
  readonly #site: SiteScope;
  readonly #checkUrl: UrlChecker;
  readonly #collector: LinkCollector;
  readonly #visited = new Map<string, StoredPage>();
  /** The result for each checked URL. The value is undefined if the link works. */
  readonly #results = new Map<string, LinkFailure | undefined>();
  /**
   * DNS lookup failures. They become `unknown` unless an external host responds, since every lookup fails on an offline
   * machine.
   */
  readonly #dnsFailures: LinkFailure[] = [];
  #isOnline = false;
  #totalCount = 0;

  constructor(store: DomainStore, site: SiteScope, check: UrlChecker, encoding?: string) {
    this.#store = store;
    this.#site = site;
    this.#checkUrl = check;
    this.#collector = new LinkCollector((url) => site.covers(url), encoding);
  }

  getProgress(): { checked: number; total: number } {
    return { checked: this.#results.size, total: this.#totalCount };
  }

  async run(checksExternalLinks: boolean): Promise<LinkReport> {
    await this.#readPages();
    if (![...this.#visited.values()].some(({ isStored }) => isStored)) throw this.#site.createNotStoredError();
    const { referrersByTarget } = this.#collector;
    const resolveTarget = (url: string): string => resolveStoredRedirects(url, this.#visited) ?? url;
    const needsCheck = (url: string): boolean =>
      !this.#results.has(url) && (checksExternalLinks || this.#site.covers(url));
    const semaphore = new Semaphore(SERVER_CONCURRENCY);
    // Repeat, since each fetched style sheet can add URLs.
    for (;;) {
      const uncheckedUrls = [...new Set([...referrersByTarget.keys()].map(resolveTarget))].filter(needsCheck);
      if (uncheckedUrls.length === 0) break;
      this.#totalCount += uncheckedUrls.length;
      await Promise.all(
        [...Map.groupBy(uncheckedUrls, getOrigin).values()].map((urls) =>
          semaphore.run(() => this.#checkServerUrls(urls)),
        ),
      );
    }
    if (!this.#isOnline) for (const linkFailure of this.#dnsFailures) Object.assign(linkFailure, OFFLINE_FAILURE);
    const links = [...referrersByTarget].flatMap(([url, from]) => {
      const linkFailure = this.#results.get(resolveTarget(url));
      return linkFailure ? [{ url, ...linkFailure, from }] : [];
    });
    return {
      checkedAt: Date.now(),
      pages: this.#collector.pageCount,
      checked: this.#results.size,
      links: links.sort(compareUrls),
      warnings: this.#collector.findMissingFragments(resolveTarget).sort(compareUrls),
    };
  }

  async #readPages(): Promise<void> {
    const withBodies = true;
    let after: string | undefined;
    do {
      const { pages, next } = await listStoredPages(this.#store, this.#site, after, withBodies);
      for (const { headers, body, ...page } of pages) {
        this.#visited.set(page.url, page);
        if (headers && body) this.#collector.addResource({ url: page.url, headers, body });
      }
      after = next;
    } while (after !== undefined);
  }

  /** Checks one server's `urls` sequentially. Uses GET, since a failed HEAD would need a second request to confirm. */
  async #checkServerUrls(urls: string[]): Promise<void> {
    let consecutiveFailures: LinkFailure[] = [];
    for (const url of urls) {
      const isStyleSheet = this.#collector.styleSheets.has(url);
      const storedPage = this.#visited.get(url);
      if (storedPage && (isGone(storedPage.status) || (storedPage.isStored && !storedPage.hasFailed))) {
        this.#results.set(url, classifyFailure(storedPage));
      } else if (consecutiveFailures.length >= MAX_CONSECUTIVE_FAILURES) {
        const { state, reason } = consecutiveFailures[0];
        this.#results.set(url, {
          state,
          status: null,
          reason: formatMessage('fetch.skippedAfterFailures', { cause: reason }),
        });
      } else {
        const response = await this.#checkUrl({ url, wantsBody: isStyleSheet });
        const linkFailure = classifyFailure(response);
        this.#results.set(url, linkFailure);
        const hostname = getHostname(url);
        this.#isOnline ||=
          response.status > 0 && !this.#site.covers(url) && !isIpAddress(hostname) && hostname.includes('.');
        if (linkFailure && response.failure?.kind === 'unresolved' && !hostname.endsWith('.invalid'))
          this.#dnsFailures.push(linkFailure);
        const shouldBackOff = response.status === 429 || response.failure?.kind === 'network';
        consecutiveFailures = linkFailure && shouldBackOff ? [...consecutiveFailures, linkFailure] : [];
        if (!linkFailure && response.headers['content-type']?.startsWith('text/css'))
          this.#collector.addResource(response);
      }
    }
  }
}

function classifyFailure({ status, failure }: Pick<CheckedUrl, 'status' | 'failure'>): LinkFailure | undefined {
  if (failure) return { state: FAILURE_STATES[failure.kind], status: null, reason: failure.message };
  if (status < 400) return undefined;
  const state = isGone(status) ? 'dead' : BLOCKED_STATUSES.includes(status) ? 'blocked' : 'unknown';
  return { state, status, reason: STATUS_CODES[status] ?? formatMessage('fetch.httpStatus', { status }) };
}

function compareUrls(a: { url: string }, b: { url: string }): number {
  return a.url < b.url ? -1 : 1;
}
