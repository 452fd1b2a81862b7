import type { FoundLink } from '../../../protocol/messages/internal/store-crawl.ts';
import { mapConcurrent, Semaphore, sleep } from '../../common/async/concurrency.ts';
import { getHostname } from '../../common/url/urls.ts';
import { BatchCommitter, LINGER_MS } from '../commit/batch-committer.ts';
import type { DomainContext } from '../context.ts';
import { FetchDispatcher } from '../fetch/dispatcher.ts';
import type { Site } from '../store/schema.ts';
import { Frontier, type OriginQueue } from './frontier.ts';
import { LinkFilter } from './link-filter.ts';
import { RecrawlScheduler } from './recrawl-scheduler.ts';
import { resolveScope, type ScopedLink } from './scope.ts';
import { isSiteActive } from './site-state.ts';
import { endPass, hasReachedPageLimit, hasWork, isPassExhausted } from './sites.ts';

/** Maximum number of origins that are fetched concurrently, which bounds the open connections. */
const MAX_ACTIVE_ORIGINS = 1536;
const MAX_FETCHES_PER_TURN = 32;
/** An origin whose next request is delayed for longer than this releases its slot in `#activeOrigins`. */
const MAX_ACTIVE_DELAY_MS = 2000;

/** The scheduling stage: runs one fetch loop for each origin that has queued URLs, over all sites of the store. */
export class Crawler {
  readonly linkFilter: LinkFilter;
  readonly recrawlScheduler: RecrawlScheduler;
  readonly #context: DomainContext;
  readonly #frontier: Frontier;
  readonly #committer: BatchCommitter;
  readonly #dispatcher: FetchDispatcher;
  readonly #running = new Map<Site, Set<OriginQueue>>();
  readonly #activeOrigins = new Semaphore(MAX_ACTIVE_ORIGINS);

  constructor(context: DomainContext) {
    const { store, sites, outbox } = context;
    this.#context = context;
    this.#frontier = new Frontier(store, (queue) => this.#startQueue(queue));
    this.linkFilter = new LinkFilter(store, sites, this.#frontier, outbox, (site) =>
      this.recrawlScheduler.finishPass(site),
    );
    this.#committer = new BatchCommitter(context, this.#frontier, this.linkFilter);
    this.#dispatcher = new FetchDispatcher(context, this.#committer);
    this.recrawlScheduler = new RecrawlScheduler(context, this.#frontier, this.linkFilter);
  }

  get isActive(): boolean {
    return this.#running.size > 0;
  }

  get totals(): BatchCommitter['totals'] {
    return this.#committer.totals;
  }

  /** Opens the stored frontier queues of `sites`, and finishes the passes that have no queued URL. */
  async resumeSites(sites: Site[]): Promise<void> {
    for (const site of sites) {
      if (!hasWork(site) || !isSiteActive(this.#context, site)) continue;
      await this.#frontier.openQueues(site);
      this.recrawlScheduler.finishPass(site);
    }
  }

  /** Enqueues seeds, or links that another store found, for the crawl `id`. */
  async receiveLinks(id: string, restartedAt: number, links: FoundLink[]): Promise<void> {
    const { crawls } = this.#context;
    let crawl = await crawls.get(id);
    // The cached crawl may predate a restart, or a seed redirect that extended its scope.
    if (crawl.restartedAt < restartedAt || links.some((link) => !resolveScope([crawl], link)))
      crawl = await crawls.reload(id);
    await this.enqueueLinks(links.flatMap((link) => resolveScope([crawl], link) ?? []));
  }

  async enqueueLinks(links: ScopedLink[]): Promise<void> {
    const { store, sites, collections } = this.#context;
    // A paused site fetches nothing, but changes its collection too.
    const seeds = links.filter(({ link, site }) => link.isSeed && store.domains.has(site.domain));
    const seedsBySite = new Map(seeds.map((seed) => [seed.site.key, seed]));
    await mapConcurrent([...seedsBySite.values()], ({ site, crawl }) => collections.applySettings(site, [crawl]));
    const keys = [...new Set(links.map(({ site }) => site.key))];
    // These links may activate a suspended site, whose stored queues must then be opened.
    const suspended = keys.flatMap((key) => sites.get(key) ?? []).filter((site) => !isSiteActive(this.#context, site));
    await store.transact(async (transaction) => {
      await transaction.loadRecords(this.linkFilter.listLocalUrls(links));
      this.linkFilter.routeLinks(transaction, links);
    });
    await this.resumeSites(suspended);
  }

  /** Commits the completed fetches. */
  flush(): Promise<void> {
    return this.#committer.flush();
  }

  /** Waits for the in-flight requests, and commits their results. */
  async drainFetches(): Promise<void> {
    await this.#dispatcher.waitForInFlight();
    await this.flush();
  }

  #startQueue(queue: OriginQueue): void {
    const queues = this.#running.getOrInsertComputed(queue.site, () => new Set()).add(queue);
    if (this.#running.size === 1) this.#context.onActivity();
    this.#runQueue(queue, queues).catch(this.#context.runtime.fail);
  }

  async #runQueue(queue: OriginQueue, siblings: Set<OriginQueue>): Promise<void> {
    const { site } = queue;
    // Yield, so that the commit that opened this queue can insert its other entries.
    await Promise.resolve();
    // All fetches are committed before the queue closes, or the next queue for this origin would read their entries
    // again.
    while (this.#canFetch(queue) || queue.uncommittedCount > 0) {
      if (!this.#canFetch(queue)) await this.#committer.flush();
      else if (this.#getDelayMs(queue) > MAX_ACTIVE_DELAY_MS) await sleep(MAX_ACTIVE_DELAY_MS / 2);
      else await this.#activeOrigins.run(() => this.#runTurn(queue, siblings));
    }
    this.#frontier.closeQueue(queue);
    siblings.delete(queue);
    if (siblings.size === 0) this.#running.delete(site);
    this.recrawlScheduler.finishPass(site);
    if (this.#running.size === 0) this.#context.onActivity();
  }

  #canFetch(queue: OriginQueue): boolean {
    return isSiteActive(this.#context, queue.site) && queue.site.counters.queued > 0 && !queue.isEmpty;
  }

  #getDelayMs({ origin }: OriginQueue): number {
    return this.#context.httpClient.rateLimiter.getDelayMs(getHostname(`${origin}/`));
  }

  async #runTurn(queue: OriginQueue, siblings: Set<OriginQueue>): Promise<void> {
    const { site } = queue;
    const { store } = this.#context;
    for (let steps = 0; steps < MAX_FETCHES_PER_TURN && this.#getDelayMs(queue) <= MAX_ACTIVE_DELAY_MS; steps++) {
      if (queue.isEmpty && queue.uncommittedCount > 0) await this.#committer.flush(site.settings.delay < 2 * LINGER_MS);
      if (!this.#canFetch(queue)) return;
      if (isPassExhausted(site)) await this.#endPass(site);
      else if (site.isRefreshing || hasReachedPageLimit(site) || !mayExceedLimit(site, siblings))
        await this.#dispatcher.fetchNext(queue);
      else await Promise.all([this.#committer.flush(), store.committed.wait(100)]);
    }
  }

  #endPass(site: Site): Promise<void> {
    return this.#context.store.transact((transaction) => {
      if (this.#context.sites.isCurrent(site)) endPass(transaction, site);
    });
  }
}

/** Whether the uncommitted fetches of `queues` could bring the site to `maxPages`. */
function mayExceedLimit({ counters, settings }: Site, queues: Set<OriginQueue>): boolean {
  if (settings.maxPages === undefined) return false;
  let possible = counters.fetched;
  for (const queue of queues) possible += queue.uncommittedCount;
  return possible >= settings.maxPages;
}
