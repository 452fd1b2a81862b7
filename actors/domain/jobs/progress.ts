import type { CrawlCounters } from '../../../protocol/messages/crawl.ts';
import type { StoreProgress, storeProgress } from '../../../protocol/messages/internal/store-crawl.ts';
import type { ParsedRequestOf } from '../../../protocol/transport/endpoint.ts';
import type { DomainContext } from '../context.ts';
import { getRetryAfterTime } from '../fetch/retry-after.ts';
import { createCounters, getFailure, hasWork, MAX_PROBLEMS } from '../frontier/sites.ts';
import type { Site } from '../store/schema.ts';

const MAX_LISTED_SITES = 20;

type ProgressSummary = CrawlCounters &
  Pick<StoreProgress, 'problems' | 'emptySites' | 'failedSites' | 'pausedSites' | 'heldSites'>;

export function sumCounters(partials: CrawlCounters[]): CrawlCounters {
  const sum = createCounters();
  for (const partial of partials) {
    sum.queued += partial.queued;
    sum.fetched += partial.fetched;
    sum.indexed += partial.indexed;
    sum.failed += partial.failed;
    sum.skipped += partial.skipped;
  }
  return sum;
}

export function mergeProgress(partials: ProgressSummary[]): ProgressSummary {
  return {
    ...sumCounters(partials),
    problems: partials.flatMap(({ problems }) => problems).slice(0, 2 * MAX_PROBLEMS),
    emptySites: partials.flatMap(({ emptySites }) => emptySites).slice(0, MAX_LISTED_SITES),
    failedSites: partials.flatMap(({ failedSites }) => failedSites).slice(0, MAX_LISTED_SITES),
    heldSites: partials.flatMap(({ heldSites }) => heldSites).slice(0, MAX_LISTED_SITES),
    pausedSites: partials.flatMap(({ pausedSites }) => pausedSites).slice(0, MAX_LISTED_SITES),
  };
}

/** This store's progress in a crawl. It is read under the transaction lock, so that it shows only committed state. */
export async function readStoreProgress(
  { store, sites, outbox, owners, httpClient: { rateLimiter } }: DomainContext,
  { crawl, sites: expectedSites }: ParsedRequestOf<typeof storeProgress>,
): Promise<StoreProgress> {
  const progress = await store.transact(() => {
    const crawlSites = sites.list().filter(({ crawls }) => crawls.includes(crawl));
    const selectSites = (test: (site: Site) => boolean): Site[] => crawlSites.filter(test).slice(0, MAX_LISTED_SITES);
    return {
      ...sumCounters(crawlSites.map(({ counters }) => counters)),
      problems: selectSites(({ problems }) => problems.length > 0).flatMap(({ problems }) => problems),
      emptySites: selectSites(({ counters, problems }) => counters.indexed === 0 && problems.length > 0).map(
        ({ key }) => key,
      ),
      failedSites: selectSites((site) => site.counters.indexed > 0 && getFailure(site) !== undefined).map((site) => ({
        site: site.key,
        reason: getFailure(site) as string,
      })),
      pausedSites: selectSites(({ pausedAt }) => pausedAt !== undefined).map(({ key }) => key),
      // Only `MAX_LISTED_SITES` are checked, since a large crawl is polled repeatedly.
      heldSites: selectSites(blocksCrawlCompletion).flatMap((site) => {
        const until = getRetryAfterTime(rateLimiter, site);
        return until ? { site: site.key, until } : [];
      }),
      isBusy:
        crawlSites.some(blocksCrawlCompletion) ||
        outbox.hasPendingLinks(crawl) ||
        expectedSites.some((key) => !sites.get(key)),
      head: store.head,
    };
  });
  // A crawl must not end while one of its domains is between two stores.
  return { ...progress, isBusy: progress.isBusy || owners.isMigrating };
}

/** A crawl waits for a site that was paused after the crawl started, but not for one that was paused before. */
function blocksCrawlCompletion(site: Site): boolean {
  const wasPaused = site.pausedAt !== undefined && site.pausedAt <= site.startedAt;
  return hasWork(site) && !site.isRefreshing && !wasPaused && site.removedAt === undefined;
}
