import type { FoundLink } from '../../../protocol/messages/internal/store-crawl.ts';
import type { Link } from '../../common/document/document.ts';
import { GenerationalCache } from '../../common/generational-cache.ts';
import { InlinkCounter, mergeInlinks, shouldReindexInlinks } from '../commit/inlinks.ts';
import { scheduleReconciliation } from '../commit/reconciliation.ts';
import type { Site, UrlRecord } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import { type Frontier, isInSession } from './frontier.ts';
import type { Outbox } from './outbox.ts';
import { type Crawl, resolveScope, type ScopedLink } from './scope.ts';
import { hasReachedPageLimit, isRemoved, type SiteRegistry } from './sites.ts';

const LINK_CACHE_CAPACITY = 60_000;
/**
 * The `chain` of a link from a sitemap or feed. Only that exempts a URL from trap detection, as any page may be in the
 * trap.
 */
const SITEMAP_CHAIN = 0;
/**
 * A temporary redirect chain that has no cookie after this many hops, and reaches a known redirect, is treated as a
 * loop.
 */
const MAX_HOPS_WITHOUT_COOKIE = 3;

interface SeenLink {
  crawl: Crawl;
  restartedAt: number;
  domain: string;
  /** The lowest depth at which it was seen. */
  depth: number;
  /** It was linked only from its own URL pattern, so a link from a sitemap must still be processed. */
  isPatternOnly: boolean;
  inlinkCounter: InlinkCounter;
}

/** The page that links were found on. */
export interface LinkSource {
  domain: string;
  depth: number;
  isSitemap: boolean;
  /** The number of consecutive links within one URL pattern that lead to `url` through this page. */
  getChainLength(url: string): number | undefined;
  /** Whether its link to `url` contributes an anchor and an inlink count. */
  countsAsInlink(url: string): boolean;
}

/** Deduplicates links, and routes each new one to this store's frontier or, through the outbox, to its owner's. */
export class LinkFilter {
  readonly #store: DomainStore;
  readonly #sites: SiteRegistry;
  readonly #frontier: Frontier;
  readonly #outbox: Outbox;
  readonly #onReconciliation: (site: Site) => void;
  /** Most links repeat from page to page. This cache saves their RocksDB lookups and messages to other stores. */
  readonly #seenLinks = new GenerationalCache<string, SeenLink>(LINK_CACHE_CAPACITY);

  constructor(
    store: DomainStore,
    sites: SiteRegistry,
    frontier: Frontier,
    outbox: Outbox,
    onReconciliation: (site: Site) => void,
  ) {
    this.#onReconciliation = onReconciliation;
    this.#store = store;
    this.#sites = sites;
    this.#frontier = frontier;
    this.#outbox = outbox;
  }

  /** Returns the `links` that are in scope and may change a record. The caller must pass the result to `routeLinks`. */
  filterLinks(crawls: Crawl[], links: Link[], source: LinkSource): ScopedLink[] {
    const found: ScopedLink[] = [];
    const depth = source.depth + 1;
    const toScopedLink = ([url, , , kind]: Link): ScopedLink | undefined => {
      const scoped = resolveScope(crawls, { url, depth, isMap: kind && true });
      if (scoped) scoped.link.chain = source.isSitemap ? SITEMAP_CHAIN : source.getChainLength(url);
      return scoped;
    };
    for (const link of links) {
      if (!link[2]) continue;
      const url = link[0];
      let seen = this.#seenLinks.get(url);
      let scoped: ScopedLink | undefined;
      if (!seen || !isCacheEntryValid(seen, crawls) || depth < seen.depth || (seen.isPatternOnly && source.isSitemap)) {
        scoped = toScopedLink(link);
        if (!scoped) continue;
        seen = this.#cacheLink(scoped, seen);
      }
      const isCrossDomain = seen.domain !== source.domain;
      const inlinks = source.countsAsInlink(url)
        ? seen.inlinkCounter.addInlink(link[1], isCrossDomain ? source.domain : undefined)
        : undefined;
      if (inlinks) scoped ??= toScopedLink(link);
      if (!scoped) continue;
      scoped.link.votes = inlinks;
      found.push(scoped);
    }
    return found;
  }

  clearCache(): void {
    this.#seenLinks.clear();
  }

  /** The URLs whose records must be loaded before `routeLinks`. */
  listLocalUrls(links: ScopedLink[]): string[] {
    return links.filter(({ site }) => this.#store.domains.has(site.domain)).map(({ link }) => link.url);
  }

  routeLinks(transaction: Transaction, links: ScopedLink[]): void {
    const remoteLinks: ScopedLink[] = [];
    // Depth-first order fetches the newest entry next, which should be the page's first link.
    for (const scoped of links[0]?.site.settings.order === 'depth' ? links.toReversed() : links) {
      if (this.#store.domains.has(scoped.site.domain))
        this.enqueue(transaction, this.#sites.joinCrawl(transaction, scoped), scoped.link);
      else remoteLinks.push(scoped);
    }
    this.#outbox.enqueue(transaction, remoteLinks);
  }

  /** Enqueues a URL of this store, unless the current pass has seen it. */
  enqueue(transaction: Transaction, site: Site, { votes: inlinks, ...link }: FoundLink): void {
    const { url, depth } = link;
    const record = transaction.getRecord(url);
    const isIndexed = record?.digest !== undefined || undefined;
    if (isRemoved(site, url) || (hasReachedPageLimit(site) && !isIndexed)) return;
    const push = (): void =>
      this.#frontier.enqueue(transaction, site, { validators: record?.validators, isIndexed, ...link });
    if (!record || record.pass < site.pass) {
      const isKinOnly = link.chain ? true : undefined;
      transaction.updateRecord(url, { pass: site.pass, depth, state: 'queued', dueAt: undefined, isKinOnly });
      push();
    } else {
      const isListedInSitemap = record.isKinOnly && link.chain === SITEMAP_CHAIN;
      if (isListedInSitemap) transaction.updateRecord(url, { isKinOnly: undefined });
      if (mustRefetchRedirectTarget(link, record, site) || (isListedInSitemap && record.state === 'skipped')) push();
      if (depth < record.depth) this.#reduceDepth(transaction, site, url, depth);
    }
    // A pinned page may be in another collection than the pages of its site that link to it.
    if (
      inlinks &&
      !record?.isPinned &&
      shouldReindexInlinks(transaction.updateRecord(url, { inbound: mergeInlinks(record?.inbound, inlinks) }))
    ) {
      scheduleReconciliation(transaction, site, url);
      transaction.afterCommit.push(() => this.#onReconciliation(site));
    }
  }

  /**
   * Lowers the depth of `url` and replays its links, since the `depth` limit applies to the shortest path from a seed.
   */
  #reduceDepth(transaction: Transaction, site: Site, url: string, depth: number): void {
    const { state } = transaction.updateRecord(url, { depth });
    if (site.settings.depth !== undefined && (state === 'fetched' || state === 'redirected'))
      this.#frontier.enqueue(transaction, site, { url, depth, isReplay: true });
  }

  #cacheLink({ link, crawl, site }: ScopedLink, previous: SeenLink | undefined): SeenLink {
    const seen = {
      crawl,
      restartedAt: crawl.restartedAt,
      domain: site.domain,
      depth: link.depth,
      isPatternOnly: Boolean(link.chain),
      inlinkCounter: previous?.inlinkCounter ?? new InlinkCounter(),
    };
    this.#seenLinks.set(link.url, seen);
    return seen;
  }
}

function isCacheEntryValid({ crawl, restartedAt }: SeenLink, crawls: Crawl[]): boolean {
  return crawl === crawls[0] && restartedAt === crawl.restartedAt;
}

/** Whether a redirect must be followed, though this pass has seen its target. */
function mustRefetchRedirectTarget(link: FoundLink, { state, visitedAt = 0 }: UrlRecord, site: Site): boolean {
  // A URL's response depends on the session, so an earlier response does not apply.
  if (isInSession(link) && (state === 'queued' || state === 'redirected')) return true;
  if (!link.isDetour || state === 'queued') return false;
  return visitedAt < site.checkedAt || (state === 'redirected' && (link.hops ?? 0) <= MAX_HOPS_WITHOUT_COOKIE);
}
