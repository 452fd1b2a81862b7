import type { KachiClient } from '../../protocol/client.ts';
import type { startCrawl } from '../../protocol/messages/crawl.ts';
import type { StoredPage } from '../../protocol/messages/reports.ts';
import type { RequestOf } from '../../protocol/transport/endpoint.ts';
import { MAX_REDIRECTS } from './http/fetcher.ts';
import type { SiteScope } from './url/site-scope.ts';
import { stripTrackingParameters } from './url/urls.ts';

type CrawlSites = RequestOf<typeof startCrawl>['sites'];
export type CrawlOverrides = Omit<CrawlSites[number], 'seed'>;

/**
 * Returns the `sites` of a crawl that refreshes `site`: the seeds and settings of its last crawl, with `overrides`
 * applied. Returns an empty array if the site was only imported.
 */
export async function planRecrawl(
  client: KachiClient,
  site: SiteScope,
  overrides: CrawlOverrides,
): Promise<CrawlSites> {
  const { sites: previous } = await client.lastCrawl({ site: site.name });
  if (previous.length === 0 && (await hasStoredPages(client, site))) return [];
  const sites = previous.map((settings) => ({ ...settings, ...overrides }));
  const namesNewPage = new URL(site.url).pathname !== '/' && !previous.some(({ seed }) => seed === site.url);
  if (previous.length === 0 || namesNewPage) sites.push({ ...previous[0], ...overrides, seed: site.url });
  return sites;
}

export async function hasStoredPages(client: KachiClient, site: SiteScope): Promise<boolean> {
  let after: string | undefined;
  do {
    const { pages, next } = await client.storedPages({ site: site.name, after });
    if (pages.some(({ isStored }) => isStored)) return true;
    after = next;
  } while (after !== undefined);
  return false;
}

/**
 * Follows the stored redirects in `visited` from `start`. Returns the final URL, or undefined after `MAX_REDIRECTS`
 * hops.
 */
export function resolveStoredRedirects(start: string, visited: Map<string, StoredPage>): string | undefined {
  let url = start;
  for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
    const page = visited.get(url);
    if (!page?.location || page.isStored) return url;
    url = stripTrackingParameters(page.location);
  }
  return undefined;
}
