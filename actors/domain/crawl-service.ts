import { ignoreNotFound } from '../../protocol/errors.ts';
import type { CrawlStatusFields } from '../../protocol/messages/crawl.ts';
import { deliverLinks } from '../../protocol/messages/internal/store-crawl.ts';
import type { SiteSettings } from '../../protocol/settings/crawl.ts';
import type { ParsedRequestOf, ReplyOf } from '../../protocol/transport/endpoint.ts';
import { retryTransient } from '../../protocol/transport/retry.ts';
import type { FollowedResponse } from '../common/http/redirects.ts';
import { getOrigin } from '../common/url/urls.ts';
import type { DomainContext } from './context.ts';
import type { FetchContext, HopRequest } from './fetch/http-client.ts';
import { persistRetryAfter } from './fetch/retry-after.ts';
import { Crawler } from './frontier/crawler.ts';
import type { LinkTransport } from './frontier/outbox.ts';
import { loadSiteCrawls } from './frontier/site-state.ts';
import { runCrawlExpiry } from './jobs/crawl-expiry.ts';
import { CrawlJobs } from './jobs/crawl-jobs.ts';
import { sumCounters } from './jobs/progress.ts';
import { SiteControls } from './jobs/site-controls.ts';
import { restartRecoveredDomain } from './migration/restart-crawls.ts';
import type { Router } from './routing/router.ts';

export interface PoliteRequest extends HopRequest {
  /** A URL of the crawled site whose settings and seeds apply. Default: `url`. */
  site?: string;
  /** Overrides the site's `delay`. */
  delayMs?: number;
  /** The operator gave this URL, so its origin may have a private address. */
  isTrustedOrigin?: boolean;
  /** An untrusted user gave this URL, so no seed origin, `allowAddresses` range or credential applies at any hop. */
  isPublicOnly?: boolean;
}

const OUTBOX_POLL_INTERVAL_MS = 100;

/**
 * The crawl pipeline of a domain process, as migrations, writes and reports use it. A URL passes through four stages:
 *
 * 1. Schedule (frontier/): `Crawler` takes it from its origin's queue in the `Frontier`.
 * 2. Fetch (fetch/): `FetchDispatcher` applies the limits, and `PageFetcher` checks robots.txt and sends the request.
 * 3. Parse (fetch/parse.ts): `parseBody` turns the response into a `FetchOutcome`.
 * 4. Commit (commit/): `BatchCommitter` stores that, and `LinkFilter` returns its links to a frontier.
 *
 * To add a crawl setting, declare it in `siteShape` in protocol/settings/crawl.ts. It then reaches every stage as
 * `site.settings`, and a request as `fetchContext.settings`. A `Site` stored by an earlier version lacks it until
 * `loadSiteCrawls` has run. Rules on which URLs are followed belong in `Crawl.getSkipReason`.
 */
export class CrawlService {
  readonly jobs: CrawlJobs;
  readonly controls: SiteControls;
  readonly #context: DomainContext;
  readonly #crawler: Crawler;

  /** Applies cluster.yaml to the stored sites, and restores their Retry-After times. */
  static async open(context: DomainContext): Promise<CrawlService> {
    await context.collections.applySettingsToAll(context.sites.list());
    await persistRetryAfter(context.store, context.httpClient.rateLimiter);
    return new CrawlService(context);
  }

  private constructor(context: DomainContext) {
    this.#context = context;
    this.#crawler = new Crawler(context);
    this.jobs = new CrawlJobs(context, this.#crawler);
    this.controls = new SiteControls(context, this.#crawler);
    context.runtime.onStop(() => this.#crawler.flush());
    context.runtime.onStop(() => context.httpClient.close());
  }

  /** Starts the outbox delivery, the stored frontier queues and, in a daemon, the schedules. */
  start(): void {
    const { runtime, router, outbox, sites, crawlsSince } = this.#context;
    outbox.runDelivery(createLinkTransport(router), runtime.signal).catch(runtime.fail);
    // Opening the queues of many sites is slow, so the process serves requests meanwhile.
    this.#crawler.resumeSites(sites.list()).catch(runtime.fail);
    if (crawlsSince === 0)
      Promise.all([this.#crawler.recrawlScheduler.run(), runCrawlExpiry(this.#context)]).catch(runtime.fail);
  }

  getStatusFields(): CrawlStatusFields {
    const sites = this.#context.sites.list();
    const { queued } = sumCounters(sites.map(({ counters }) => counters));
    const state = this.#crawler.isActive ? 'crawling' : sites.some(({ pausedAt }) => pausedAt) ? 'paused' : 'idle';
    return { state, queued, ...this.#crawler.totals };
  }

  /** Resolves when the links are durable, since the sender deletes them from its outbox on the reply. */
  async receiveLinks({
    crawl,
    restartedAt,
    links,
  }: ParsedRequestOf<typeof deliverLinks>): Promise<ReplyOf<typeof deliverLinks>> {
    await this.#crawler.receiveLinks(crawl, restartedAt, links);
    await this.#context.store.sync();
    return {};
  }

  /** Reloads the sites of `domains` from disk. A domain that the store no longer owns stops, and loses its uncommitted fetches. */
  async reload(domains: string[]): Promise<void> {
    const { store, sites, collections, domainsAwaitingRestart } = this.#context;
    this.#crawler.linkFilter.clearCache();
    for (const domain of domains) domainsAwaitingRestart.add(domain);
    const reloaded = await store.transact(() => sites.reload(domains));
    for (const { domain } of reloaded) domainsAwaitingRestart.delete(domain);
    await collections.applySettingsToAll(reloaded);
    await this.#crawler.resumeSites(reloaded);
  }

  /** Resolves when the completed and in-flight fetches are committed and the outbox is empty. */
  async drain(): Promise<void> {
    const { runtime, store, outbox } = this.#context;
    await this.#crawler.drainFetches();
    while (!outbox.isEmpty && !runtime.signal.aborted) await store.committed.wait(OUTBOX_POLL_INTERVAL_MS);
  }

  /** Restarts the sites of a domain that was recovered without its frontier, and refetches `urls`, which must be stored. */
  async restartDomain(domain: string, urls: string[]): Promise<void> {
    await retryTransient(Number.POSITIVE_INFINITY, () =>
      restartRecoveredDomain(this.#context, this.#crawler, domain, urls),
    );
    this.#context.domainsAwaitingRestart.delete(domain);
  }

  /** Fetches one URL of any type and domain with the crawl's politeness. It throws as `fetchWithRedirects` does. */
  async fetchPolitely({
    site: siteUrl,
    delayMs,
    isTrustedOrigin,
    isPublicOnly,
    ...request
  }: PoliteRequest): Promise<FollowedResponse> {
    const context = this.#context;
    const site = context.sites.findEnclosing(siteUrl ?? request.url);
    const crawls = site ? await loadSiteCrawls(context, site) : [];
    const settings = site?.settings ?? context.crawls.configured.general;
    const fetchContext: FetchContext = {
      settings: { ...settings, delay: delayMs ?? settings.delay, ...(isPublicOnly && { allowAddresses: [] }) },
      trustedOrigin: isTrustedOrigin && !isPublicOnly ? getOrigin(request.url) : undefined,
      crawls: isPublicOnly ? [] : crawls,
      waitUntilPermitted: () => (site ? context.waitUntilPermitted() : context.runtime.lease.waitUntilHeld()),
    };
    return context.httpClient.fetchPolitely(fetchContext, request, isPublicOnly);
  }

  /** The seeds and settings with which the site that contains `url` was last crawled. */
  async findLastCrawl(url: string): Promise<{ seeds: string[]; settings: SiteSettings } | undefined> {
    const site = this.#context.sites.findEnclosing(url);
    if (!site || site.removedAt !== undefined) return undefined;
    const [crawl] = await loadSiteCrawls(this.#context, site);
    return { seeds: crawl?.findSeededSite(site.key)?.seeds ?? [], settings: site.settings };
  }
}

function createLinkTransport(router: Router): LinkTransport {
  return {
    findStores: (domains) => router.assignStores(domains).catch(() => new Map()),
    async send(linkBatches) {
      const [{ crawl }] = linkBatches;
      const restartedAt = Math.max(...linkBatches.map((linkBatch) => linkBatch.restartedAt));
      // Links of a crawl whose record has been deleted are discarded.
      await router
        .sendToOwners(
          deliverLinks,
          linkBatches,
          ({ domain }) => domain,
          (partition) => ({ crawl, restartedAt, links: partition.flatMap(({ links }) => links) }),
        )
        .catch(ignoreNotFound);
    },
  };
}
