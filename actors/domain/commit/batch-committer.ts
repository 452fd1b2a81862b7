import type { FoundLink } from '../../../protocol/messages/internal/store-crawl.ts';
import { MIB } from '../../../protocol/units.ts';
import { Condition } from '../../common/async/concurrency.ts';
import { stripTrackingParameters } from '../../common/url/urls.ts';
import type { DomainContext } from '../context.ts';
import { type FetchOutcome, isSeedRedirect, isTemporaryRedirect } from '../fetch/outcome.ts';
import type { Frontier, OriginQueue, QueuedEntry } from '../frontier/frontier.ts';
import type { LinkFilter } from '../frontier/link-filter.ts';
import { type Crawl, resolveScope, type ScopedLink } from '../frontier/scope.ts';
import { endPass, isPassExhausted, isRemoved, type SiteRegistry, saveSite } from '../frontier/sites.ts';
import { createChainCounter } from '../frontier/trap-detector.ts';
import type { UrlRecord } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import type { SiteCollections } from './site-collections.ts';
import { storeOutcome } from './store-outcome.ts';

export interface CompletedFetch {
  queue: OriginQueue;
  queued: QueuedEntry;
  outcome: FetchOutcome;
  /** The crawls whose scope its links may fall in. */
  crawls: Crawl[];
  /** The sitemap URLs in the origin's robots.txt. Set only for the first fetch after that was read. */
  sitemaps: string[];
}

/** A commit waits this long for more fetches, unless a queue is empty and needs their links. */
export const LINGER_MS = 80;
const MAX_PENDING_FETCHES = 512;
const MAX_PENDING_BYTES = 16 * MIB;

/**
 * The commit stage: group-commits completed fetches. One transaction deletes their frontier entries, stores their pages
 * and enqueues their links.
 */
export class BatchCommitter {
  /** The fetches that this process has committed since it started. */
  readonly totals = { fetched: 0, failed: 0 };
  readonly #store: DomainStore;
  readonly #collections: SiteCollections;
  readonly #sites: SiteRegistry;
  readonly #frontier: Frontier;
  readonly #linkFilter: LinkFilter;
  readonly #flushRequested = new Condition();
  #pending: CompletedFetch[] = [];
  #pendingBytes = 0;
  #isFlushRequested = false;
  #lastCommit: Promise<void> = Promise.resolve();

  constructor({ store, sites, collections }: DomainContext, frontier: Frontier, linkFilter: LinkFilter) {
    this.#store = store;
    this.#sites = sites;
    this.#collections = collections;
    this.#frontier = frontier;
    this.#linkFilter = linkFilter;
  }

  /**
   * Adds a fetch to the next batch. It resolves immediately unless the batch is full, which is the backpressure from
   * disk.
   */
  async add(fetch: CompletedFetch): Promise<void> {
    if (this.#pending.push(fetch) === 1) this.#lastCommit = this.#commitAfterLinger();
    if (fetch.outcome.kind === 'page') this.#pendingBytes += fetch.outcome.response.body.length;
    if (this.#pending.length >= MAX_PENDING_FETCHES || this.#pendingBytes >= MAX_PENDING_BYTES) await this.flush();
  }

  /** Resolves when every fetch added so far is committed. Unless `isUrgent`, the commit still waits for `LINGER_MS`. */
  flush(isUrgent = true): Promise<void> {
    if (!isUrgent) return this.#lastCommit;
    this.#isFlushRequested = this.#pending.length > 0;
    this.#flushRequested.notifyAll();
    return this.#lastCommit;
  }

  async #commitAfterLinger(): Promise<void> {
    await this.#flushRequested.waitUntil(() => this.#isFlushRequested, LINGER_MS);
    // A failed transaction ends the process, so the rejection needs no handling.
    await this.#store.transact((transaction) => this.#commit(transaction)).catch(() => undefined);
  }

  async #commit(transaction: Transaction): Promise<void> {
    const all = this.#pending;
    this.#pending = [];
    this.#pendingBytes = 0;
    this.#isFlushRequested = false;
    transaction.afterCommit.push(() => {
      for (const { queue, queued } of all) queue.acknowledge(queued);
    });

    const fetches = all.filter(({ queue }) => this.#sites.isCurrent(queue.site) && queue.site.counters.queued > 0);
    await transaction.loadRecords(fetches.map(({ queued }) => queued.entry.url));
    const found = fetches.map((fetch) => this.#extractLinks(fetch, transaction.getRecord(fetch.queued.entry.url)));
    await transaction.loadRecords(this.#linkFilter.listLocalUrls(found.flat()));
    for (const [index, fetch] of fetches.entries()) {
      // The links of an earlier fetch in this batch may have started a new pass of this site.
      if (this.#sites.isCurrent(fetch.queue.site)) await this.#applyFetch(transaction, fetch);
      this.#linkFilter.routeLinks(transaction, found[index]);
    }
    for (const site of new Set(fetches.map(({ queue }) => queue.site))) {
      if (this.#sites.isCurrent(site) && isPassExhausted(site)) endPass(transaction, site);
    }
  }

  /** The links of a fetch that are in scope and may change a record. */
  #extractLinks(
    { queue, queued: { entry }, outcome, crawls, sitemaps }: CompletedFetch,
    record: UrlRecord | undefined,
  ): ScopedLink[] {
    const depth = Math.min(entry.depth, record?.depth ?? entry.depth);
    // Only the links of a page that was never stored before are counted, so that none counts twice.
    const isNew = outcome.kind === 'page' && !outcome.noindex && record?.addedAt === undefined;
    const isFromSitemap = (outcome.kind === 'page' ? outcome.isSitemap : record?.isMap) === true;
    const collection = this.#collections.selectCollection(entry.url, record);
    const isPublic = this.#collections.isPublic(collection);
    const countsAsInlink = (url: string): boolean =>
      isNew && (isPublic || this.#collections.selectCollection(url) === collection);
    const source = {
      domain: queue.site.domain,
      depth,
      countsAsInlink,
      isSitemap: isFromSitemap,
      getChainLength: createChainCounter(entry),
    };
    const found = 'links' in outcome ? this.#linkFilter.filterLinks(crawls, outcome.links, source) : [];

    const others: FoundLink[] = sitemaps.map((url) => ({ url, depth: 1, isMap: true }));
    const location = outcome.kind === 'redirect' ? outcome.location : outcome.kind === 'replayed' && record?.location;
    if (location) {
      // A redirect is a link that adds no depth.
      const { isMap, chain, hops = 0 } = entry;
      const url = stripTrackingParameters(location);
      const cookies = outcome.kind === 'redirect' && outcome.cookies.length > 0 ? outcome.cookies : undefined;
      others.push({
        url,
        depth,
        isSeed: isSeedRedirect(entry, outcome) || undefined,
        isDetour: entry.isDetour || isTemporaryRedirect(record, outcome) || undefined,
        isMap,
        chain,
        hops: hops + 1,
        cookies,
        address: url === location ? undefined : location,
      });
    }
    return [...found, ...others.flatMap((link) => resolveScope(crawls, link) ?? [])];
  }

  async #applyFetch(
    transaction: Transaction,
    { queue: { site }, queued: { key, entry }, outcome }: CompletedFetch,
  ): Promise<void> {
    transaction.batch.delete(key);
    site.counters.queued--;
    saveSite(transaction, site);
    if (outcome.kind === 'replayed' || isRemoved(site, entry.url)) return;
    // The URL was skipped as a trap, but a sitemap listed it while it was queued.
    if (outcome.kind === 'skipped' && entry.chain && !transaction.getRecord(entry.url)?.isKinOnly)
      return this.#frontier.enqueue(transaction, site, { ...entry, chain: undefined });
    if (outcome.kind === 'retry') {
      const tries = (entry.tries ?? 0) + 1;
      return this.#frontier.enqueue(transaction, site, { ...entry, tries, notBefore: Date.now() + outcome.afterMs });
    }
    const { url } = entry;
    transaction.setCollection(url, this.#collections.selectCollection(url, transaction.getRecord(url)));
    const { state, isMap } = await storeOutcome(this.#store, transaction, site, entry, outcome);
    if (state === 'failed' || (state === 'fetched' && !isMap)) this.totals[state]++;
  }
}
