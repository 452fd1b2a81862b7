import type { KachiClient } from '../../../protocol/client.ts';
import type { StoredPage } from '../../../protocol/messages/reports.ts';
import { type CrawlOverrides, planRecrawl } from '../../common/stored-site.ts';
import type { SiteScope } from '../../common/url/site-scope.ts';
import { type CrawlOptions, readCrawlSites } from '../crawl/options.ts';
import { crawlWithProgress } from '../crawl/progress.ts';
import { printStderr } from '../terminal.ts';

/** `crawl`: recrawl the site first. `outside`: also check or copy the URLs of other sites. */
export type RecrawlOptions = CrawlOptions & { crawl: boolean; outside: boolean };

/**
 * Yields a site's visited URLs in batches, and prefetches the next batch while the caller processes the current one.
 */
export async function* readStoredPages(
  client: KachiClient,
  site: SiteScope,
  { withBodies: bodies }: { withBodies: boolean },
): AsyncGenerator<StoredPage[]> {
  for (let pendingReply = client.storedPages({ site: site.name, bodies }); ;) {
    const { pages, next } = await pendingReply;
    if (next === undefined) return yield pages;
    pendingReply = client.storedPages({ site: site.name, bodies, after: next });
    // Suppress the unhandled rejection. The promise is awaited in the next iteration.
    pendingReply.catch(() => undefined);
    yield pages;
  }
}

/** Validates the crawl options and returns them as overrides of the site's settings. */
export function readCrawlOverrides(site: SiteScope, options: RecrawlOptions): CrawlOverrides {
  const [{ seed: _, ...overrides }] = readCrawlSites([site.url], options);
  return overrides;
}

/** Recrawls `site` with a progress line, unless its pages were only imported. */
export async function recrawlSite(client: KachiClient, site: SiteScope, overrides: CrawlOverrides): Promise<void> {
  const sites = await planRecrawl(client, site, overrides);
  if (sites.length > 0) await crawlWithProgress(client, sites);
  else printImportedNote(site);
}

export function printImportedNote(site: SiteScope): void {
  printStderr(`The pages of ${site.name} were imported, so they are not recrawled.`);
}
