import type { KachiClient } from '../../../protocol/client.ts';
import type { CrawlProgress } from '../../../protocol/messages/crawl.ts';
import { clearProgress, formatCount, formatTime, printStderr, sanitizeText, showProgress } from '../terminal.ts';
import type { CrawlSites } from './options.ts';

/** Runs a crawl with a progress line, then prints its failures. */
export async function crawlWithProgress(client: KachiClient, sites: CrawlSites): Promise<CrawlProgress> {
  const result = await client.crawl({ sites }, createCrawlDisplay()).finally(clearProgress);
  printCrawlProblems(result);
  return result;
}

/** Returns a function that shows one crawl's progress on standard error. */
export function createCrawlDisplay(): (progress: CrawlProgress) => void {
  const startedAt = performance.now();
  const reportedSites = new Set<string>();
  let initialFetchCount: number | undefined;
  return ({ state, fetched, queued, failed, pausedSites, heldSites }) => {
    for (const { site, until } of heldSites.filter((held) => !reportedSites.has(held.site))) {
      reportedSites.add(site);
      printStderr(`${site} sent Retry-After until ${formatTime(until)}. To continue sooner: kachi resume ${site}`);
    }
    initialFetchCount ??= fetched;
    const rate = (fetched - initialFetchCount) / ((performance.now() - startedAt) / 1000);
    const counters = `${formatCount(fetched, 'page')} fetched, ${queued.toLocaleString('en')} queued, ${failed} failed${pausedSites.length > 0 ? `, paused: ${pausedSites.join(' ')}` : ''}`;
    showProgress(
      state === 'crawling'
        ? `Crawling: ${counters}, ${rate.toFixed(rate < 10 ? 1 : 0)} a second`
        : `Indexing: ${counters}`,
    );
  };
}

export function printCrawlProblems(result: CrawlProgress): void {
  for (const { site, reason } of result.failedSites)
    printStderr(sanitizeText(`kachi: The crawl of ${site} failed: ${reason}.`));
  const isSiteFailure = (reason: string): boolean => result.failedSites.some((site) => site.reason === reason);
  for (const { url, reason } of result.problems)
    if (!isSiteFailure(reason)) printStderr(sanitizeText(`${url}: ${reason}`));
  if (result.failed > result.problems.length)
    printStderr(`… and ${result.failed - result.problems.length} more that failed`);
  for (const site of result.pausedSites) printStderr(`${site} is paused. To continue: kachi resume ${site}`);
}
