import { formatMessage } from '../../../protocol/catalog/index.ts';
import { ignoreNotFound } from '../../../protocol/errors.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { Condition, sleep } from '../../common/async/concurrency.ts';
import { NotSentError } from '../../common/http/fetcher.ts';
import { getSite } from '../../common/url/domains.ts';
import { stripTrackingParameters } from '../../common/url/urls.ts';
import type { BatchCommitter } from '../commit/batch-committer.ts';
import type { DomainContext } from '../context.ts';
import { getBudget } from '../frontier/budget.ts';
import type { OriginQueue } from '../frontier/frontier.ts';
import { type Crawl, getSeedDirectory, resolveScope, SEED_REMOVED_REASON } from '../frontier/scope.ts';
import { isSiteActive, loadSiteCrawls } from '../frontier/site-state.ts';
import { hasReachedPageLimit, isRemoved } from '../frontier/sites.ts';
import type { FrontierEntry, Site } from '../store/schema.ts';
import type { FetchContext } from './http-client.ts';
import { type FetchOutcome, isSeedRedirect } from './outcome.ts';
import { type FetchResult, PageFetcher } from './page-fetcher.ts';

/** A subdomain that is a separate site. A crawl of the enclosing site respects its pause, exclusions and settings. */
interface SubdomainSite {
  site: Site;
  crawls: Crawl[];
}

const NOT_SENT_DELAY_MS = 100;
const RESTART_POLL_INTERVAL_MS = 100;

/** Takes one frontier entry through the operator's limits and the `PageFetcher` to the `BatchCommitter`. */
export class FetchDispatcher {
  readonly #context: DomainContext;
  readonly #committer: BatchCommitter;
  readonly #pageFetcher: PageFetcher;
  /** Fetches whose request has been sent, and whose result the committer does not have yet. */
  readonly #inFlight = new Set<FetchContext>();
  /** For each site, the newest crawl that its collection rule reflects. */
  readonly #appliedCrawls = new WeakMap<Site, Crawl>();
  readonly #fetchCompleted = new Condition();

  constructor(context: DomainContext, committer: BatchCommitter) {
    this.#committer = committer;
    this.#context = context;
    this.#pageFetcher = new PageFetcher(context.store, context.httpClient);
  }

  async fetchNext(queue: OriginQueue): Promise<void> {
    const { site } = queue;
    const queued = await queue.dequeue();
    if (!queued) return;
    const { entry } = queued;
    if (entry.notBefore) await sleep(entry.notBefore - Date.now());
    const crawls = await loadSiteCrawls(this.#context, site);
    const subdomain = await this.#findSubdomainSite(queue);
    await this.#applyCollectionRule(site, crawls);
    if (subdomain) await this.#applyCollectionRule(subdomain.site, subdomain.crawls);
    const fetchContext = this.#createFetchContext(site, crawls, subdomain);
    try {
      const reason =
        this.#getSkipReason(queue, entry, crawls, subdomain) ?? (await this.#consumeLimits(site, entry, crawls[0]));
      const result: FetchResult = reason
        ? { outcome: { kind: 'skipped', reason }, sitemaps: [] }
        : await this.#pageFetcher.fetchPage(queue, entry, fetchContext);
      if (this.#context.runtime.signal.aborted) return queue.requeue(queued);
      await this.#followSeedRedirect(entry, result.outcome, crawls);
      await this.#committer.add({ queue, queued, ...result, crawls });
    } catch (error) {
      if (!(error instanceof NotSentError)) throw error;
      queue.requeue(queued);
      await sleep(NOT_SENT_DELAY_MS);
    } finally {
      fetchContext.onWaiting?.();
    }
    // Depth-first order continues with this page's links, so they must be committed first.
    if (site.settings.order === 'depth') await this.#committer.flush();
  }

  /** Resolves when the requests that are now in flight have reached the committer. */
  async waitForInFlight(): Promise<void> {
    const fetchContexts = [...this.#inFlight];
    await this.#fetchCompleted.waitUntil(() => !fetchContexts.some((fetchContext) => this.#inFlight.has(fetchContext)));
  }

  async #applyCollectionRule(site: Site, crawls: Crawl[]): Promise<void> {
    if (this.#appliedCrawls.get(site) === crawls[0]) return;
    await this.#context.collections.applySettings(site, crawls);
    this.#appliedCrawls.set(site, crawls[0]);
  }

  async #findSubdomainSite({ site, origin }: OriginQueue): Promise<SubdomainSite | undefined> {
    const narrowest = origin.endsWith(`/${site.key}`) ? site : this.#context.sites.findEnclosing(`${origin}/`);
    if (!narrowest || narrowest === site || narrowest.removedAt !== undefined) return undefined;
    return { site: narrowest, crawls: await loadSiteCrawls(this.#context, narrowest) };
  }

  #getSkipReason(
    queue: OriginQueue,
    entry: FrontierEntry,
    [crawl]: Crawl[],
    subdomain?: SubdomainSite,
  ): string | undefined {
    if (isRemoved(queue.site, entry.url)) return formatMessage('crawl.removed');
    const seededSite = crawl?.findSite(entry.url);
    if (seededSite && crawl.isSeedRemoved(seededSite)) return SEED_REMOVED_REASON;
    if (subdomain?.site.pausedAt) return formatMessage('crawl.skippedWhilePaused', { site: subdomain.site.key });
    return (
      crawl?.getExclusionReason(entry) ??
      subdomain?.crawls[0]?.getExclusionReason(entry) ??
      this.#pageFetcher.getSkipReason(queue, entry)
    );
  }

  /** Counts a fetch against `maxPages` and `budget`. Returns the skip reason if it would exceed either. */
  async #consumeLimits(
    site: Site,
    { isDue, isDetour, isReplay, isIndexed, tries }: FrontierEntry,
    crawl: Crawl | undefined,
  ): Promise<string | undefined> {
    if (isDue || isDetour || isReplay || tries) return undefined;
    if (hasReachedPageLimit(site) && !isIndexed)
      return formatMessage('crawl.pageLimit', { limit: site.settings.maxPages });
    const budget = getBudget(site.settings);
    if (budget === undefined || !crawl || (await this.#context.budgets.tryConsume(crawl, budget))) return undefined;
    return formatMessage('crawl.budgetExhausted', { budget });
  }

  #createFetchContext(site: Site, crawls: Crawl[], subdomain?: SubdomainSite): FetchContext {
    const fetchContext: FetchContext = {
      settings: subdomain ? { ...subdomain.site.settings, depth: site.settings.depth } : site.settings,
      crawls: subdomain ? [...crawls, ...subdomain.crawls] : crawls,
      waitUntilPermitted: async () => {
        await this.#waitUntilPermitted(site.domain);
        if (!isSiteActive(this.#context, site)) throw new Error(`The site ${site.key} is no longer active.`);
        this.#inFlight.add(fetchContext);
      },
      onWaiting: () => {
        if (this.#inFlight.delete(fetchContext)) this.#fetchCompleted.notifyAll();
      },
    };
    return fetchContext;
  }

  async #waitUntilPermitted(domain: string): Promise<void> {
    const { store, cpuThrottle, domainsAwaitingRestart } = this.#context;
    await cpuThrottle.acquire();
    while (domainsAwaitingRestart.has(domain) && store.meta.isInheriting) await sleep(RESTART_POLL_INTERVAL_MS);
    await this.#context.waitUntilPermitted();
  }

  /** Adds the target of a seed's redirect to the crawl's scope, if it is on another site or path. */
  async #followSeedRedirect(entry: FrontierEntry, outcome: FetchOutcome, crawls: Crawl[]): Promise<void> {
    if (outcome.kind !== 'redirect' || !isSeedRedirect(entry, outcome)) return;
    const target = stripTrackingParameters(outcome.location);
    const profile = crawls[0]?.findSite(entry.url)?.profile;
    if (profile === undefined || resolveScope(crawls, { url: target, depth: 0 })) return;
    // A redirect to the top directory of the same site, such as a login page, must not extend a `path` scope to the
    // site.
    if (getSite(target) === getSite(entry.url) && getSeedDirectory(target) === '') return;
    await retryTransient(Number.POSITIVE_INFINITY, () =>
      this.#context.crawls.addRedirectSeed(crawls[0].id, [target, profile]),
    ).catch(ignoreNotFound);
  }
}
