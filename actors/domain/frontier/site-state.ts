import { ignoreNotFound } from '../../../protocol/errors.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import type { DomainContext } from '../context.ts';
import type { Site } from '../store/schema.ts';
import type { Crawl } from './scope.ts';
import { listPassCrawlIds } from './sites.ts';

/** Whether `site` may be fetched: it is in its current pass, and is neither paused nor suspended by `crawlsSince`. */
export function isSiteActive({ runtime, sites, crawlsSince }: DomainContext, site: Site): boolean {
  return (
    sites.isCurrent(site) && site.pausedAt === undefined && site.startedAt >= crawlsSince && !runtime.signal.aborted
  );
}

/**
 * The crawls that share a site's current pass, newest first, without any that JetStream has lost. It also reassigns
 * `site.settings` from the newest, since cluster.yaml may have changed after they were stored.
 */
export async function loadSiteCrawls({ crawls }: DomainContext, site: Site): Promise<Crawl[]> {
  const found: Crawl[] = [];
  for (const id of listPassCrawlIds(site)) {
    const crawl =
      crawls.peek(id) ?? (await retryTransient(Number.POSITIVE_INFINITY, () => crawls.get(id)).catch(ignoreNotFound));
    if (crawl) found.unshift(crawl);
  }
  const [newest] = found.sort((a, b) => b.startedAt - a.startedAt);
  const seededSite = newest?.startedAt === site.startedAt ? newest.findSite(site.entrance) : undefined;
  if (seededSite)
    site.settings = newest.isSeedRemoved(seededSite) ? { ...seededSite.settings, recrawl: 0 } : seededSite.settings;
  return found;
}
