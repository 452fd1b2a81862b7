import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { storePause } from '../../../protocol/messages/internal/store-crawl.ts';
import type { ParsedRequestOf } from '../../../protocol/transport/endpoint.ts';
import { sumBy } from '../../common/arrays.ts';
import { getSite, matchesHostPattern, parseSite } from '../../common/url/domains.ts';
import type { Table } from '../../runtime/state/table.ts';
import type { SiteCollections } from '../commit/site-collections.ts';
import type { DomainContext } from '../context.ts';
import type { HostRateLimiter } from '../fetch/host-rate-limiter.ts';
import { listSiteHostnames } from '../fetch/retry-after.ts';
import type { Crawler } from '../frontier/crawler.ts';
import { coversSite, endPass, type SiteRegistry, saveSite } from '../frontier/sites.ts';
import { removeUrls, scanUrlRecords } from '../store/pages.ts';
import type { Site, SiteControlRecord } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import { listStoredSites } from './site-list.ts';

/** Pauses, resumes, moves and removes the sites of this store. Each `host` is a pattern for `matchesHostPattern`. */
export class SiteControls {
  readonly #store: DomainStore;
  readonly #sites: SiteRegistry;
  readonly #collections: SiteCollections;
  readonly #rateLimiter: HostRateLimiter;
  readonly #crawler: Crawler;
  readonly #siteOverrides: Table<SiteControlRecord>;

  constructor({ store, sites, collections, siteOverrides, httpClient }: DomainContext, crawler: Crawler) {
    this.#store = store;
    this.#sites = sites;
    this.#collections = collections;
    this.#crawler = crawler;
    this.#siteOverrides = siteOverrides;
    this.#rateLimiter = httpClient.rateLimiter;
  }

  /** The sites that the pattern `host` covers. Throws `not_found` if there are none. */
  requireSites(domain: string, host: string): Site[] {
    const sites = this.#listDomainSites(domain).filter(
      (site) => site.removedAt === undefined && coversSite(host, site),
    );
    if (sites.length > 0) return sites;
    const enclosing = this.#sites.findEnclosing(`http://${host}/`);
    if (!enclosing || enclosing.removedAt !== undefined) throwNotCrawled({ host });
    throw new KachiError(
      'not_found',
      formatMessage('crawl.partOfSite', { host: formatHost(host), site: enclosing.key }),
    );
  }

  /** Resuming also clears the hosts' Retry-After. Returns the keys of the sites that `host` covers. */
  async setPaused({ domain, host, isPaused }: ParsedRequestOf<typeof storePause>): Promise<{ sites: string[] }> {
    if (!isPaused)
      for (const hostname of this.requireSites(domain, host).flatMap(listSiteHostnames))
        this.#rateLimiter.clearRetryAfter(hostname);
    const keys = this.requireSites(domain, host).map(({ key }) => key);
    const now = Date.now();
    await this.#updateOverrides(domain, ({ paused }) => ({
      paused: [
        ...paused.filter(([key]) => !keys.includes(key)),
        ...(isPaused ? keys.map((key): [string, number] => [key, now]) : []),
      ],
    }));
    const sites = await this.#store.transact((transaction) =>
      keys
        .flatMap((key) => this.#sites.get(key) ?? [])
        .map((site) => {
          site.pausedAt = isPaused ? (site.pausedAt ?? now) : undefined;
          saveSite(transaction, site);
          return site;
        }),
    );
    await this.#crawler.resumeSites(sites);
    await this.#store.sync();
    return { sites: keys };
  }

  /** The sites and the number of indexed pages that `removeSites` would remove. */
  async previewRemoval(domain: string, host: string): Promise<{ sites: string[]; pageCount: number }> {
    const listed = await listStoredSites(this.#store, this.#sites, domain);
    const isCovered = this.#createUrlFilter(host);
    const pageCounts = listed.flatMap((site) => site.pageCounts).filter(({ origin }) => isCovered(`${origin}/`));
    return {
      sites: listed.flatMap((site) => (coversSite(host, site) ? site.key : [])).sort(),
      pageCount: sumBy(pageCounts, ({ count }) => count),
    };
  }

  /** The sites that a move of `host` applies to, and those whose rules it sets. A subdomain with a private rule keeps it. */
  async planMove(domain: string, host: string): Promise<{ sites: string[]; ruleKeys: string[] }> {
    const rootHost = getSite(`http://${host}/`).replace(/:\d+$/, '');
    const pattern = rootHost + (/:\d*$/.exec(host)?.[0] ?? '');
    const listed = await listStoredSites(this.#store, this.#sites, domain);
    const hosts = listed.flatMap(({ key, pageCounts }) => [key, ...pageCounts.map(({ origin }) => getSite(origin))]);
    const covered = [...new Set(hosts)].filter((key) => coversSite(pattern, { key })).sort();
    if (covered.length === 0)
      throw new KachiError('not_found', formatMessage('crawl.noPages', { site: formatHost(host) }));
    const roots = new Set(covered.map((key) => rootHost + (/:\d+$/.exec(key)?.[0] ?? '')));
    const { collectionRules } = this.#store;
    const subdomainRules = collectionRules
      .list()
      .filter(({ site }) => !roots.has(site) && coversSite(pattern, { key: site }));
    const publicKeys = subdomainRules.flatMap(({ site, collection }) =>
      collection && this.#collections.isPublic(collection) ? site : [],
    );
    const isKept = (key: string): boolean =>
      subdomainRules.some(({ site }) => site === key) && !publicKeys.includes(key);
    return { sites: covered.filter((key) => !isKept(key)), ruleKeys: [...roots, ...publicKeys] };
  }

  /** Stops crawling a host and its subdomains, and removes their pages. */
  async removeSites(domain: string, host: string): Promise<number> {
    const now = Date.now();
    const isCovered = this.#createUrlFilter(host);
    await this.#updateOverrides(domain, ({ paused, removed }) => ({
      paused: paused.filter(([key]) => !coversSite(host, { key })),
      removed: [...removed.filter(([other]) => other !== host), [host, now]],
    }));
    await this.#store.transact((transaction) => {
      for (const site of this.#listDomainSites(domain)) markRemoved(transaction, site, host, now);
    });
    let removed = 0;
    for await (const records of scanUrlRecords(this.#store, domain)) {
      removed += await removeUrls(this.#store, records.map(([url]) => url).filter(isCovered));
    }
    return removed;
  }

  /** A `www.` host matches all the pages of its site, but not a subdomain that is a separate site. */
  #createUrlFilter(host: string): (url: string) => boolean {
    return (url) =>
      matchesHostPattern(host, url) || coversSite(host, this.#sites.findEnclosing(url) ?? { key: getSite(url) });
  }

  #listDomainSites(domain: string): Site[] {
    return this.#sites.list().filter((site) => site.domain === domain);
  }

  async #updateOverrides(
    domain: string,
    change: (overrides: SiteControlRecord) => Partial<SiteControlRecord>,
  ): Promise<void> {
    await this.#siteOverrides.update(domain, (overrides = { paused: [], removed: [] }) => ({
      ...overrides,
      ...change(overrides),
    }));
  }
}

export function markRemoved(transaction: Transaction, site: Site, host: string, at: number): void {
  if (coversSite(host, site)) {
    Object.assign(site, { removedAt: at, pausedAt: undefined, dueAt: undefined });
    endPass(transaction, site);
  } else if (matchesHostPattern(site.key.replace(/:\d+$/, ''), `http://${host}/`)) {
    site.removedHosts = [...new Set([...(site.removedHosts ?? []), host])];
    saveSite(transaction, site);
  }
}

function formatHost(hostPattern: string): string {
  return hostPattern.replace(/:$/, '');
}

export function throwNotCrawled({ host }: { host: string }): never {
  throw new KachiError('not_found', formatMessage('crawl.notCrawled', { host: formatHost(host) }));
}

/** The domain and the host pattern of a site as the operator gave it. */
export function parseHostPattern(site: string): { domain: string; host: string } {
  const { domain, hostPattern } = parseSite(site);
  return { domain, host: hostPattern };
}
