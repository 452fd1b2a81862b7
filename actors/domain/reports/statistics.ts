import type { CrawlStatistics, Stats } from '../../../protocol/messages/reports.ts';
import { KIB, MIB } from '../../../protocol/units.ts';
import { sumBy } from '../../common/arrays.ts';
import { toSingleLine } from '../../common/matching/snippet.ts';
import type { SiteScope } from '../../common/url/site-scope.ts';
import { getOrigin } from '../../common/url/urls.ts';
import { scanUrlRecords } from '../store/pages.ts';
import type { StoredResponse, UrlRecord } from '../store/schema.ts';
import { createPageKey, LINK_SOURCES, type LinkSource, RESPONSES } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';

type Histogram = Record<string, number>;
export type StoreStats = Omit<Stats, 'partial'>;

const MAX_LIST_LENGTH = 1000;
const MAX_NAME_LENGTH = 100;
const UNKNOWN = 'unknown';
export const SIZE_CLASSES: [name: string, upperBound: number][] = [
  ['under 1 KB', KIB],
  ['1-10 KB', 10 * KIB],
  ['10-100 KB', 100 * KIB],
  ['100 KB-1 MB', MIB],
  ['over 1 MB', Number.POSITIVE_INFINITY],
];

/** Computes the statistics of `site`, or of all of the store's domains. The link index must have caught up. */
export async function computeLocalStats(store: DomainStore, site?: SiteScope): Promise<StoreStats> {
  const domainStats: StoreStats[] = [];
  for (const domain of site ? [site.domain] : [...store.domains.keys()]) {
    const counts = await computeDomainStats(store, domain, site);
    if (counts.urls > 0) domainStats.push({ ...counts, domains: [{ domain, ...counts }], domainCount: 1 });
  }
  return mergeStats(domainStats);
}

export function mergeStats(partialStats: StoreStats[]): StoreStats {
  const sum = (getAmount: (stats: StoreStats) => number): number => sumBy(partialStats, getAmount);
  const mergeHistograms = (name: 'software' | 'types' | 'sizes' | 'statuses' | 'depths'): Histogram =>
    createHistogram(partialStats.flatMap((stats) => Object.entries(stats[name])));
  return {
    urls: sum(({ urls }) => urls),
    pages: sum(({ pages }) => pages),
    bytes: sum(({ bytes }) => bytes),
    links: { internal: sum(({ links }) => links.internal), external: sum(({ links }) => links.external) },
    servers: takeLargest(partialStats.flatMap(({ servers }) => servers)),
    serverCount: sum(({ serverCount }) => serverCount),
    software: mergeHistograms('software'),
    types: mergeHistograms('types'),
    sizes: mergeHistograms('sizes'),
    statuses: mergeHistograms('statuses'),
    depths: mergeHistograms('depths'),
    domains: takeLargest(partialStats.flatMap(({ domains }) => domains)),
    domainCount: sum(({ domainCount }) => domainCount),
  };
}

async function computeDomainStats(store: DomainStore, domain: string, site?: SiteScope): Promise<CrawlStatistics> {
  const totals = { urls: 0, pages: 0, bytes: 0, links: { internal: 0, external: 0 } };
  const [types, sizes, statuses, depths] = [new Counter(), new Counter(), new Counter(), new Counter()];
  /** Per origin. The server software is read from the `Server` header of its most recently fetched page. */
  const origins = new Map<string, { pages: number; latestUrl: string; latestAt: number }>();
  const countUrl = (url: string, { status, mediaType, bytes, digest, pass, depth, visitedAt = 0 }: UrlRecord): void => {
    totals.urls++;
    if (status !== undefined) statuses.add(String(status));
    if (mediaType && status !== undefined && status < 300) types.add(mediaType.slice(0, MAX_NAME_LENGTH));
    if (digest === undefined) return;
    totals.pages++;
    totals.bytes += bytes ?? 0;
    if (bytes !== undefined) sizes.add(SIZE_CLASSES.find(([, upperBound]) => bytes < upperBound)?.[0] as string);
    if (pass > 0) depths.add(String(depth));
    const server = origins.get(getOrigin(url)) ?? { pages: 0, latestUrl: url, latestAt: 0 };
    origins.set(getOrigin(url), server);
    server.pages++;
    if (visitedAt > server.latestAt) Object.assign(server, { latestUrl: url, latestAt: visitedAt });
  };
  for await (const batch of scanUrlRecords(store, domain)) {
    const records = site ? batch.filter(([url]) => site.covers(url)) : batch;
    for (const [url, record] of records) countUrl(url, record);
    const loggedRecords = records.filter(([, { sequence }]) => sequence !== undefined);
    for (const source of await store.database.getMany<LinkSource>(
      loggedRecords.map(([url]) => createPageKey(LINK_SOURCES, url, domain)),
    )) {
      totals.links.internal += source?.internal ?? 0;
      totals.links.external += source?.external ?? 0;
    }
  }

  const servers: CrawlStatistics['servers'] = [];
  for (const [origin, { pages, latestUrl }] of origins) {
    const response = await store.database.get<StoredResponse>(createPageKey(RESPONSES, latestUrl, domain));
    servers.push({ origin, pages, software: toSingleLine(response?.headers.server ?? '', MAX_NAME_LENGTH) || UNKNOWN });
  }
  return {
    ...totals,
    servers: takeLargest(servers),
    serverCount: servers.length,
    software: createHistogram(servers.map(({ software }) => [software.split(/\/| \(/)[0], 1])),
    types: types.toHistogram(),
    sizes: sizes.toHistogram(),
    statuses: statuses.toHistogram(),
    depths: depths.toHistogram(),
  };
}

/**
 * Counts by name in a Map, since names come from response headers and may collide with `Object.prototype`, as
 * `constructor` does.
 */
class Counter {
  readonly #counts = new Map<string, number>();

  add(name: string, amount = 1): void {
    this.#counts.set(name, (this.#counts.get(name) ?? 0) + amount);
  }

  toHistogram(): Histogram {
    return Object.fromEntries([...this.#counts].sort(([, a], [, b]) => b - a).slice(0, MAX_LIST_LENGTH));
  }
}

function createHistogram(amounts: [name: string, amount: number][]): Histogram {
  const counter = new Counter();
  for (const [name, amount] of amounts) counter.add(name, amount);
  return counter.toHistogram();
}

function takeLargest<T extends { pages: number }>(items: T[]): T[] {
  return items.sort((a, b) => b.pages - a.pages).slice(0, MAX_LIST_LENGTH);
}
