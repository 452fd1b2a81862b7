import { setFlagsFromString } from 'node:v8';
import type { CrawlCounters } from '../../../protocol/messages/crawl.ts';
import type { SiteSettings } from '../../../protocol/settings/crawl.ts';
import { listEnclosingSites, matchesHostPattern } from '../../common/url/domains.ts';
import { createKeyPrefix, FRONTIER, LOST_PASS, SITES, type Site } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import type { ScopedLink } from './scope.ts';

const HEAP_TUNING_SITE_COUNT = 1000;
export const MAX_CRAWL_HISTORY = 16;
export const MAX_PROBLEMS = 10;

export function createCounters(): CrawlCounters {
  return { queued: 0, fetched: 0, indexed: 0, failed: 0, skipped: 0 };
}

export function listPassCrawlIds({ crawls, crawlsInPass }: Site): string[] {
  return crawls.slice(-crawlsInPass);
}

export function hasWork(site: Site): boolean {
  return site.counters.queued > 0 || !site.isSwept || site.hasReviews === true;
}

/** Why a whole site cannot be fetched: an outage, or a pass that ended without a successful fetch. */
export function getFailure(site: Site): string | undefined {
  if (site.outage) return site.outage;
  const isFinished = !hasWork(site) || site.isRefreshing;
  return isFinished && site.counters.fetched === 0 ? site.problems.at(-1)?.reason : undefined;
}

export function hasReachedPageLimit({ counters, settings }: Site): boolean {
  return counters.fetched >= (settings.maxPages ?? Number.POSITIVE_INFINITY);
}

/** Whether `maxPages` ends the pass, as it has no stored page to recheck. */
export function isPassExhausted(site: Site): boolean {
  return hasReachedPageLimit(site) && !site.hasEarlierPages && !site.isRefreshing;
}

export function isRemoved(site: Site, url: string): boolean {
  return site.removedAt !== undefined || site.removedHosts?.some((host) => matchesHostPattern(host, url)) === true;
}

/** Whether the pattern `host` covers the whole site `key`. */
export function coversSite(host: string, { key }: Pick<Site, 'key'>): boolean {
  const alias = `www.${key}`;
  return matchesHostPattern(host, `http://${key}/`) || [alias, `${alias}:`, alias.replace(/:\d+$/, '')].includes(host);
}

export function saveSite(transaction: Transaction, site: Site): void {
  transaction.putOnCommit(createKeyPrefix(SITES, site.domain) + site.key, site);
}

/** Deletes a site's queued entries, and counts them as skipped. */
export function endPass(transaction: Transaction, site: Site): void {
  if (site.counters.queued > 0) transaction.batch.deletePrefix(createKeyPrefix(FRONTIER, site.domain, site.key));
  site.counters.skipped += site.counters.queued;
  site.counters.queued = 0;
  site.isSwept = true;
  saveSite(transaction, site);
}

export class SiteRegistry {
  readonly #store: DomainStore;
  readonly #sites = new Map<string, Site>();

  static async load(store: DomainStore): Promise<SiteRegistry> {
    const sites = new SiteRegistry(store);
    await sites.#readSites(SITES);
    return sites;
  }

  private constructor(store: DomainStore) {
    this.#store = store;
  }

  get(key: string): Site | undefined {
    return this.#sites.get(key);
  }

  /** The narrowest site that contains `url`. */
  findEnclosing(url: string): Site | undefined {
    return this.#listEnclosing(url)[0];
  }

  /** The narrowest site that contains `url` and was not removed. */
  findActive(url: string): Site | undefined {
    return this.#listEnclosing(url).find(({ removedAt }) => removedAt === undefined);
  }

  /** The site that recrawls `url`: the one whose current pass is `pass`, or else the narrowest. */
  findSchedulingSite(url: string, pass: number): Site | undefined {
    const enclosing = this.#listEnclosing(url).filter(({ removedAt }) => removedAt === undefined);
    return enclosing.find((site) => site.pass === pass) ?? enclosing[0];
  }

  list(): Site[] {
    return [...this.#sites.values()];
  }

  /** Reloads the sites of `domains` from disk, and returns them. Call it within a transaction. */
  async reload(domains: string[]): Promise<Site[]> {
    const reloaded = new Set(domains);
    for (const { key, domain } of this.#sites.values()) if (reloaded.has(domain)) this.#sites.delete(key);
    const owned = [...reloaded].filter((domain) => this.#store.domains.has(domain));
    await Promise.all(owned.map((domain) => this.#store.loadCollectionRules(domain)));
    return (await Promise.all(owned.map((domain) => this.#readSites(createKeyPrefix(SITES, domain))))).flat();
  }

  /** Whether `site` is still the object of its site's current pass. Each pass has a new object. */
  isCurrent(site: Site): boolean {
    return this.#sites.get(site.key) === site && site.removedAt === undefined && this.#store.domains.has(site.domain);
  }

  /** Adds a site to a crawl. An unfinished pass resumes with the crawl's settings; otherwise a new pass starts. */
  joinCrawl(transaction: Transaction, scoped: ScopedLink): Site {
    const { crawl } = scoped;
    const previous = this.#sites.get(scoped.site.key);
    const isMember = previous?.crawls.includes(crawl.id) === true;
    const isRestarted = crawl.restartedAt > (previous?.restartedAt ?? 0);
    if (previous && isMember && !isRestarted) return previous;
    if (previous?.removedAt !== undefined && (isMember || crawl.startedAt < previous.removedAt)) return previous;

    const resumes = previous && !isRestarted && hasWork(previous) && !previous.isRefreshing && !previous.removedAt;
    const site = resumes ? previous : this.#startPass(transaction, scoped, previous);
    if (isMember)
      site.crawlsInPass = Math.max(previous?.crawlsInPass ?? 0, site.crawls.length - site.crawls.indexOf(crawl.id));
    else {
      site.crawls = [...site.crawls, crawl.id].slice(-MAX_CRAWL_HISTORY);
      site.crawlsInPass++;
    }
    if (crawl.startedAt > site.startedAt) {
      Object.assign(site, { settings: scoped.site.settings, startedAt: crawl.startedAt, removedHosts: undefined });
    }
    site.restartedAt = Math.max(site.restartedAt, crawl.restartedAt);
    this.#cacheSite(site);
    saveSite(transaction, site);
    return site;
  }

  #listEnclosing(url: string): Site[] {
    return listEnclosingSites(url).flatMap((key) => this.#sites.get(key) ?? []);
  }

  #cacheSite(site: Site): void {
    const { size } = this.#sites;
    this.#sites.set(site.key, site);
    // V8 lets the heap grow to four times the live size before it collects, which wastes too much memory with many
    // sites.
    if (size === HEAP_TUNING_SITE_COUNT) setFlagsFromString('--heap-growing-percent=20');
  }

  #startPass(transaction: Transaction, { link, site: { key, domain, settings } }: ScopedLink, previous?: Site): Site {
    if (previous) endPass(transaction, previous);
    const hasEarlierPages = this.#store.domains.get(domain)?.pages !== 0;
    return {
      key,
      domain,
      settings: previous?.settings ?? settings,
      pass: LOST_PASS + transaction.allocateSerial(),
      entrance: previous?.entrance ?? link.url,
      crawls: previous?.crawls ?? [],
      crawlsInPass: 0,
      startedAt: previous?.startedAt ?? 0,
      restartedAt: previous?.restartedAt ?? 0,
      checkedAt: Date.now(),
      counters: createCounters(),
      problems: [],
      isSwept: !hasEarlierPages,
      hasEarlierPages,
      hasReviews: previous?.hasReviews,
      dueAt: previous?.dueAt,
      pausedAt: previous?.pausedAt,
      removedHosts: previous?.removedHosts,
    };
  }

  async #readSites(prefix: string): Promise<Site[]> {
    const sites = [...(await this.#store.database.getAll<Site>(prefix)).values()].filter(({ domain }) =>
      this.#store.domains.has(domain),
    );
    // Thousands of sites have the same settings, and can share one copy.
    const profiles = new Map<string, SiteSettings>();
    for (const site of sites) {
      const serialised = JSON.stringify(site.settings);
      site.settings = profiles.get(serialised) ?? site.settings;
      profiles.set(serialised, site.settings);
      this.#cacheSite(site);
    }
    return sites;
  }
}
