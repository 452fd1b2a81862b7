import { domainToUnicode } from 'node:url';
import type { listSites, SiteSummary } from '../../../protocol/messages/crawl.ts';
import { storeSites } from '../../../protocol/messages/internal/store-crawl.ts';
import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { sumBy } from '../../common/arrays.ts';
import { getSite } from '../../common/url/domains.ts';
import type { DomainContext } from '../context.ts';
import { getRetryAfterTime } from '../fetch/retry-after.ts';
import { loadSiteCrawls } from '../frontier/site-state.ts';
import { createCounters, getFailure, hasWork, type SiteRegistry } from '../frontier/sites.ts';
import { type PageCount, readPageCounts } from '../store/page-counts.ts';
import type { Site } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';

const MAX_SHOWN_SEEDS = 5;

/** A site that is crawled, or has imported pages. */
export interface ListedSite {
  key: string;
  domain: string;
  /** Unset if it was only imported. */
  site?: Site;
  pageCounts: PageCount[];
}

/** The sites of a store, or of one of its domains, in no order. */
export async function listStoredSites(
  store: DomainStore,
  sites: SiteRegistry,
  onlyDomain?: string,
): Promise<ListedSite[]> {
  const listed = new Map<string, ListedSite>();
  for (const site of sites.list()) {
    const { key, domain, removedAt } = site;
    if (removedAt === undefined && domain === (onlyDomain ?? domain))
      listed.set(key, { key, domain, site, pageCounts: [] });
  }
  for (const pageCount of await readPageCounts(store.database, onlyDomain)) {
    const { domain, origin } = pageCount;
    if (!store.domains.has(domain)) continue;
    const host = origin.slice(origin.indexOf('//') + 2);
    const key = listed.has(host) ? host : (sites.findActive(`${origin}/`)?.key ?? getSite(origin));
    listed.getOrInsertComputed(key, () => ({ key, domain, pageCounts: [] })).pageCounts.push(pageCount);
  }
  return [...listed.values()];
}

/** One store's partition of a page of sites. */
export async function summarizeSites(
  context: DomainContext,
  { after, contains, limit }: ParsedRequestOf<typeof storeSites>,
): Promise<ReplyOf<typeof storeSites>> {
  const text = contains.toLowerCase();
  const listed = (await listStoredSites(context.store, context.sites)).filter(
    ({ key }) =>
      key.includes(text) || (key.includes('xn--') && domainToUnicode(key.replace(/:\d+$/, '')).includes(text)),
  );
  const later = listed.filter(({ key }) => key > after).sort((a, b) => (a.key < b.key ? -1 : 1));
  const sites = await Promise.all(later.slice(0, limit).map((site) => createSummary(context, site)));
  return { sites, total: listed.length, hasMore: later.length > limit };
}

async function createSummary(
  context: DomainContext,
  { key, domain, site, pageCounts }: ListedSite,
): Promise<SiteSummary> {
  const collection =
    pageCounts.toSorted((a, b) => b.count - a.count)[0]?.collection ??
    (site && context.store.collectionRules.findCollection(site.entrance)) ??
    DEFAULT_COLLECTION;
  const common = { site: key, domain, collection, indexed: sumBy(pageCounts, ({ count }) => count) };
  if (!site) return { ...createCounters(), ...common, seeds: [], state: 'imported', problems: [], startedAt: 0 };
  const [crawl] = await loadSiteCrawls(context, site);
  const failure = getFailure(site);
  return {
    ...site.counters,
    ...common,
    seeds: crawl?.findSeededSite(key)?.seeds.slice(0, MAX_SHOWN_SEEDS) ?? [],
    state: site.pausedAt ? 'paused' : hasWork(site) ? 'crawling' : failure ? 'failed' : 'idle',
    failure,
    heldUntil: getRetryAfterTime(context.httpClient.rateLimiter, site),
    problems: site.problems,
    startedAt: site.startedAt,
    dueAt: site.settings.recrawl === 0 ? undefined : site.dueAt,
  };
}

/** Merges the stores' partitions of a page of sites. */
export async function listClusterSites(
  { runtime }: DomainContext,
  request: ParsedRequestOf<typeof listSites>,
): Promise<ReplyOf<typeof listSites>> {
  const stores = await runtime.state.stores.keys();
  const results = await Promise.allSettled(stores.map((to) => runtime.bus.request(storeSites, request, { to })));
  const replies = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  const all = replies.flatMap(({ sites }) => sites).sort((a, b) => (a.site < b.site ? -1 : 1));
  const sites = all.slice(0, request.limit);
  return {
    sites,
    total: replies.reduce((sum, { total }) => sum + total, 0),
    next: all.length > sites.length || replies.some(({ hasMore }) => hasMore) ? sites.at(-1)?.site : undefined,
    partial: replies.length < stores.length,
  };
}
