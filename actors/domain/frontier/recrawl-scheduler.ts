import { runPeriodically } from '../../common/async/concurrency.ts';
import { reconcileBatch } from '../commit/reconciliation.ts';
import type { DomainContext } from '../context.ts';
import { scanUrlRecords } from '../store/pages.ts';
import type { Site, UrlRecord } from '../store/schema.ts';
import type { Frontier } from './frontier.ts';
import type { LinkFilter } from './link-filter.ts';
import { getDueTime, MIN_INTERVAL_FACTOR } from './recrawl-policy.ts';
import { resolveScope } from './scope.ts';
import { isSiteActive, loadSiteCrawls } from './site-state.ts';
import { hasWork, saveSite } from './sites.ts';

const NEVER = Number.POSITIVE_INFINITY;
const CHECK_INTERVAL_MS = 1000;
const BACKLOG_INTERVAL_MS = 50;
const REFRESH_CONCURRENCY = 64;
/** A page that is due within this fraction of its interval is fetched together with those that are due now. */
const EARLY_FETCH_FRACTION = 0.1;

/** Runs a site's tasks while its frontier is empty: it finishes the pass, and later enqueues the pages that are due. */
export class RecrawlScheduler {
  readonly #context: DomainContext;
  readonly #frontier: Frontier;
  readonly #linkFilter: LinkFilter;
  readonly #busySites = new Set<Site>();

  constructor(context: DomainContext, frontier: Frontier, linkFilter: LinkFilter) {
    this.#context = context;
    this.#frontier = frontier;
    this.#linkFilter = linkFilter;
  }

  /** Enqueues pages as they become due, until the process stops. */
  async run(): Promise<void> {
    const { runtime, sites, crawls } = this.#context;
    // `crawl.recrawl` may have changed since the last start, so these sites' due times are recomputed.
    for (const site of sites.list())
      if (site.settings.recrawl !== crawls.configured.general.recrawl) site.dueAt = Date.now();
    let hasBacklog = this.#startDueRefreshes(sites.list(), Date.now());
    await runPeriodically(
      () => (hasBacklog ? BACKLOG_INTERVAL_MS : CHECK_INTERVAL_MS),
      runtime.signal,
      () => {
        hasBacklog = this.#startDueRefreshes(sites.list(), Date.now());
      },
    );
  }

  /** If a site's frontier is empty, enqueues its unlinked pages, and after those runs its reconciliations. */
  finishPass(site: Site): void {
    const { store } = this.#context;
    if (!hasWork(site) || !this.#isIdle(site)) return;
    this.#runTask(site, () =>
      site.isSwept
        ? store.transact((transaction) =>
            isSiteActive(this.#context, site) ? reconcileBatch(store, transaction, site) : undefined,
          )
        : this.#enqueueUnlinkedPages(site),
    );
  }

  /** Enqueues the due pages of `sites`. Returns true if `REFRESH_CONCURRENCY` left some sites waiting. */
  #startDueRefreshes(sites: Site[], now: number): boolean {
    for (const site of sites) {
      if (site.dueAt === undefined || site.dueAt > now || hasWork(site) || !this.#isIdle(site)) continue;
      if (this.#busySites.size >= REFRESH_CONCURRENCY) return true;
      this.#runTask(site, () => this.#enqueueDuePages(site, now));
    }
    return false;
  }

  #isIdle(site: Site): boolean {
    return site.counters.queued === 0 && isSiteActive(this.#context, site) && !this.#busySites.has(site);
  }

  #runTask(site: Site, work: () => Promise<void>): void {
    this.#busySites.add(site);
    work().then(() => {
      this.#busySites.delete(site);
      this.finishPass(site);
    }, this.#context.runtime.fail);
  }

  /** Enqueues the indexed pages that no link led to in this pass, so that deleted ones leave the index. */
  async #enqueueUnlinkedPages(site: Site): Promise<void> {
    const { store } = this.#context;
    const crawls = await loadSiteCrawls(this.#context, site);
    for await (const records of scanUrlRecords(store, site.domain)) {
      const links = records
        .filter(([, { pass, digest }]) => pass > 0 && pass < site.pass && digest !== undefined)
        .map(([url, { depth }]) => ({ url, depth }))
        .filter((link) => resolveScope(crawls, link)?.site.key === site.key);
      if (links.length === 0) continue;
      await store.transact(async (transaction) => {
        await transaction.loadRecords(links.map(({ url }) => url));
        if (isSiteActive(this.#context, site))
          for (const link of links) this.#linkFilter.enqueue(transaction, site, link);
      });
    }
    await store.transact((transaction) => {
      if (!isSiteActive(this.#context, site)) return;
      site.isSwept = true;
      saveSite(transaction, site);
    });
  }

  async #enqueueDuePages(site: Site, now: number): Promise<void> {
    const { store, sites } = this.#context;
    // This reloads `site.settings`, including `recrawl`.
    await loadSiteCrawls(this.#context, site);
    const getSiteDueTime = (url: string, record: UrlRecord): number => {
      const time = getDueTime(site, record);
      return time !== undefined && (record.pass === site.pass || sites.findSchedulingSite(url, record.pass) === site)
        ? time
        : NEVER;
    };
    const isDue = (url: string, record?: UrlRecord): boolean =>
      !!record &&
      getSiteDueTime(url, record) - (record.troubles ? 0 : EARLY_FETCH_FRACTION * (record.intervalMs ?? 0)) <= now;
    let next = NEVER;
    site.checkedAt = now;
    for await (const records of scanUrlRecords(store, site.domain)) {
      const urls: string[] = [];
      for (const [url, record] of records) {
        if (isDue(url, record)) urls.push(url);
        else next = Math.min(next, getSiteDueTime(url, record));
      }
      if (urls.length === 0) continue;
      await store.transact(async (transaction) => {
        await transaction.loadRecords(urls);
        if (!isSiteActive(this.#context, site)) return;
        site.isRefreshing = true;
        for (const url of urls.filter((candidate) => isDue(candidate, transaction.getRecord(candidate)))) {
          const { pass, depth, validators, isMap, digest } = transaction.updateRecord(url, { dueAt: undefined });
          const isSeed = depth === 0 && pass === site.pass;
          this.#frontier.enqueue(transaction, site, {
            url,
            depth,
            validators,
            isMap,
            isSeed,
            isIndexed: digest !== undefined,
            isDue: true,
          });
        }
      });
      // These pages get a new `dueAt` when they are fetched, possibly before this scan ends.
      next = Math.min(next, now + site.settings.recrawl * MIN_INTERVAL_FACTOR);
    }
    await store.transact((transaction) => {
      if (!isSiteActive(this.#context, site)) return;
      // Each refresh scans all the domain's records, so refreshes have a minimum interval.
      site.dueAt = Number.isFinite(next)
        ? Math.max(next, now + site.settings.recrawl * MIN_INTERVAL_FACTOR)
        : undefined;
      saveSite(transaction, site);
    });
  }
}
