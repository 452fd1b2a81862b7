import type { lastCrawl } from '../../../protocol/messages/reports.ts';
import type { ReplyOf } from '../../../protocol/transport/endpoint.ts';
import type { SiteScope } from '../../common/url/site-scope.ts';
import type { CrawlService } from '../crawl-service.ts';
import { scanUrlRecords } from '../store/pages.ts';
import type { DomainStore } from '../store/store.ts';

/**
 * Returns the seeds and settings of a site's last crawl, with the scope narrowed to the site. Credentials and proxies
 * are omitted, since the recrawl reads them from cluster.yaml.
 */
export async function getLastCrawl(
  crawlService: CrawlService,
  store: DomainStore,
  site: SiteScope,
): Promise<ReplyOf<typeof lastCrawl>> {
  let url: string | undefined = site.url;
  let last = await crawlService.findLastCrawl(url);
  if (!last) {
    // `site.name` may omit the port or subdomain of the crawled site.
    url = await findCrawledUrl(store, site);
    last = url === undefined ? undefined : await crawlService.findLastCrawl(url);
  }
  if (!last || !url) return { sites: [] };
  const { delay, order, depth, maxPages, scope, include, exclude, sitemaps, encoding } = last.settings;
  const overrides = { delay: `${delay}ms`, order, depth, maxPages, include, exclude, sitemaps, encoding };
  const seeds = last.seeds.length > 0 ? last.seeds : [url];
  return { sites: seeds.map((seed) => ({ seed, ...overrides, scope: scope === 'path' ? scope : 'site' })), encoding };
}

/** Returns a stored URL of `site` that a crawl reached. A page that was only imported has a `pass` of 0. */
async function findCrawledUrl(store: DomainStore, site: SiteScope): Promise<string | undefined> {
  for await (const records of scanUrlRecords(store, site.domain)) {
    const found = records.find(([url, { pass, stored }]) => pass > 0 && stored && site.covers(url));
    if (found) return found[0];
  }
  return undefined;
}
