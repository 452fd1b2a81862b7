import type { DomainContext } from '../context.ts';
import type { Crawler } from '../frontier/crawler.ts';
import { type Crawl, listSeedLinks, resolveScope, type ScopedLink } from '../frontier/scope.ts';
import { loadSiteCrawls } from '../frontier/site-state.ts';
import { saveSite } from '../frontier/sites.ts';
import { markRemoved } from '../jobs/site-controls.ts';
import { LOST_PASS } from '../store/schema.ts';

const URL_BATCH_SIZE = 4096;
/** Only this many unfinished crawls are restarted. Older ones are assumed to be abandoned. */
const MAX_UNFINISHED_CRAWLS = 4;

/**
 * Restarts the sites of a domain whose store was lost, from the crawl records in JetStream. Links that other stores had
 * delivered to the lost one are lost too, so an unfinished crawl restarts on all its sites.
 */
export async function restartRecoveredDomain(
  context: DomainContext,
  crawler: Crawler,
  domain: string,
  urls: string[],
): Promise<void> {
  const { store, sites, crawls, collections, siteOverrides } = context;
  await collections.restoreRules(domain);
  const { paused = [], removed = [] } = (await siteOverrides.get(domain)) ?? {};
  const starts = (await crawls.listCrawls()).map((crawl) => {
    // A site that was removed during a wide crawl must be listed as removed, or a link would bring it back.
    const removedSince = removed.filter(([, at]) => at >= crawl.startedAt).map(([host]) => `http://${host}/`);
    return { crawl, links: listEntryLinks(crawl, domain, crawl.isWide ? [...urls, ...removedSince] : []) };
  });
  const newest = new Map(starts.flatMap(({ crawl, links }) => links.map(({ site }) => [site.key, crawl])));
  const unfinished = starts
    .filter(({ crawl, links }) => !crawl.isDone && (links.length > 0 || crawl.isWide))
    .slice(-MAX_UNFINISHED_CRAWLS)
    .map(({ crawl }) => crawl);
  const remoteSeeds: ScopedLink[] = [];
  for (const crawl of unfinished) {
    const before = crawl.restartedAt;
    if ((await crawls.restart(crawl.id)).restartedAt === before) continue;
    for (const seed of listSeedLinks(crawl)) if (seed.site.domain !== domain) remoteSeeds.push(seed);
  }
  const localLinks = starts.flatMap(({ crawl, links }) =>
    links.filter(({ site }) => unfinished.includes(crawl) || newest.get(site.key) === crawl),
  );

  // With `LOST_PASS`, recovered pages are fetched at the end of the new pass if no link leads to them.
  const newestFirst = [...new Set(localLinks.map(({ crawl }) => crawl))].reverse();
  for (let start = 0; start < urls.length; start += URL_BATCH_SIZE) {
    const urlBatch = urls.slice(start, start + URL_BATCH_SIZE);
    await store.transact(async (transaction) => {
      await transaction.loadRecords(urlBatch);
      for (const url of urlBatch.filter((candidate) => !transaction.getRecord(candidate)?.pass)) {
        const depth = resolveScope(newestFirst, { url, depth: 0 })?.site.settings.depth ?? 1;
        transaction.updateRecord(url, { pass: LOST_PASS, depth, state: 'fetched' });
      }
    });
  }

  const links = [...localLinks, ...remoteSeeds];
  const restartedSites = await store.transact(async (transaction) => {
    await transaction.loadRecords(crawler.linkFilter.listLocalUrls(links));
    for (const link of localLinks) sites.joinCrawl(transaction, link);
    const startedSites = [...newest.keys()].flatMap((key) => sites.get(key) ?? []);
    for (const site of startedSites) {
      site.pausedAt = paused.find(([key]) => key === site.key)?.[1];
      site.isSwept = false;
      site.hasEarlierPages = true;
      for (const [host, at] of removed) if (at >= site.startedAt) markRemoved(transaction, site, host, at);
      saveSite(transaction, site);
    }
    crawler.linkFilter.routeLinks(transaction, links);
    return startedSites;
  });
  for (const site of restartedSites) await collections.applySettings(site, await loadSiteCrawls(context, site));
  await crawler.resumeSites(restartedSites);
}

/**
 * The links with which `crawl` enters each of its sites in `domain`: the seeds, or one of `urls` for a site without
 * seeds.
 */
function listEntryLinks(crawl: Crawl, domain: string, urls: string[]): ScopedLink[] {
  const reached = new Map<string, ScopedLink>();
  for (const url of urls) {
    const site = crawl.findSite(url);
    if (site?.seeds.length === 0 && !reached.has(site.key))
      reached.set(site.key, { link: { url, depth: site.settings.depth ?? 1 }, crawl, site });
  }
  return [...listSeedLinks(crawl, domain), ...reached.values()];
}
