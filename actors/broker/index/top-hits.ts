import {
  compareHits,
  type Plan,
  type ShardHit,
  type SiteFingerprint,
  scoreHits,
  summariseHits,
} from '../../../protocol/messages/internal/shard.ts';
import { type Hit, LOCAL_ENGINE, type QueryReply } from '../../../protocol/messages/query.ts';
import { sumBy } from '../../common/arrays.ts';
import {
  filterInSteps,
  mapInSteps,
  mergeInSteps,
  sortInSteps,
  type Task,
  unpackChunks,
} from '../../common/async/scheduler.ts';
import type { Fingerprint } from '../../common/document/document.ts';
import { countDuplicates, Deduplicator } from './deduplicator.ts';
import { explainScore } from './explanation.ts';
import { type QueryExpansion, RERANK_DEPTH, rerankWithFeedback } from './relevance-feedback.ts';
import { type ReplicaHit, requestHitData, type SearchRound, type ShardSet } from './shard-set.ts';

export interface ResultOptions {
  offset: number;
  limit: number;
  count: boolean;
  sites?: number;
  perSite?: number;
  duplicates?: boolean;
  explain?: boolean;
}

export interface ExecutionOptions extends ResultOptions {
  /** Whether to rerank the top hits by pseudo-relevance feedback. */
  useFeedback?: boolean;
  /** Whether to omit `hit` from the results. */
  isExcluded?(hit: ReplicaHit): boolean;
}

export interface TopHits extends SearchRound {
  /** In their final order, at least up to the end of the requested page. */
  hits: ReplicaHit[];
  /** The number of duplicates and excluded hits that were removed from `hits`. */
  hiddenCount: number;
  /** Whether `hits` holds every match. */
  isExhaustive: boolean;
  expansion?: QueryExpansion;
}

/** If removing duplicates leaves too few hits, the search is repeated with `limit` multiplied by this. */
const DEPTH_GROWTH_FACTOR = 4;

/** A hit's rank depends only on better hits, so a later page continues an earlier one. */
export async function collectTopHits(shards: ShardSet, plan: Plan, options: ExecutionOptions): Promise<TopHits> {
  const { count, perSite, duplicates, isExcluded } = options;
  const requiredCount = options.limit === 0 ? 0 : options.offset + options.limit;
  const rerankDepth = options.useFeedback && requiredCount > 0 ? RERANK_DEPTH : 0;
  for (let limit = Math.max(requiredCount, rerankDepth); ; limit *= DEPTH_GROWTH_FACTOR) {
    const round = await shards.search({ plan, limit, count, perSite, countSites: Boolean(options.sites) });
    const { hits: mergedHits, isExhaustive } = await shards.schedule(mergeHits(round, limit, perSite));
    if (!isExhaustive && mergedHits.length < rerankDepth) continue;
    const { hits, expansion } =
      rerankDepth > 0 ? await rerankWithFeedback(shards, plan, mergedHits) : { hits: mergedHits };
    const deduplicator = new Deduplicator();
    const visibleHits = await shards.schedule(
      filterInSteps(hits, (hit) => !isExcluded?.(hit) && (duplicates || deduplicator.addIfUnique(hit.fingerprint))),
    );
    if (isExhaustive || visibleHits.length >= requiredCount) {
      return { hits: visibleHits, hiddenCount: hits.length - visibleHits.length, isExhaustive, expansion, ...round };
    }
  }
}

/**
 * Merges the shards' hits, with at most `perSite` per host. The list ends where a shard's unreturned hit could rank.
 */
function* mergeHits(
  { responses }: SearchRound,
  limit: number,
  perSite = Number.POSITIVE_INFINITY,
): Task<{ hits: ReplicaHit[]; isExhaustive: boolean }> {
  let merged: ReplicaHit[] = [];
  let cutoff: ShardHit | undefined;
  for (const { replica, reply } of responses) {
    const hits = yield* mapInSteps(yield* unpackChunks(reply.hits), (hit) => Object.assign(hit, { replica }));
    const last = hits[limit - 1];
    if (last && (!cutoff || compareHits(last, cutoff) < 0)) cutoff = last;
    merged = yield* mergeInSteps(merged, hits, compareHits);
  }
  const counts = new Map<string | undefined, number>();
  const hits = yield* filterInSteps(merged, (hit) => {
    const count = counts.get(hit.site) ?? 0;
    counts.set(hit.site, count + 1);
    return count < perSite && (!cutoff || compareHits(hit, cutoff) <= 0);
  });
  return { hits, isExhaustive: limit > 0 && !cutoff };
}

/** A host's count equals the total of a search of that host alone, so duplicates within it count once. */
export function* countMatches(
  { responses, hiddenCount }: TopHits,
  { sites, perSite, duplicates }: ResultOptions,
): Task<Pick<QueryReply, 'total' | 'sites'>> {
  const counts = new Map<string, number>();
  const fingerprints: Fingerprint[] = [];
  const siteFingerprints = new Map<string, Fingerprint[]>();
  for (const { reply } of responses) {
    const shardSites = yield* unpackChunks(reply.sites);
    yield* mapInSteps(shardSites, ([site, count]) => counts.set(site, (counts.get(site) ?? 0) + count));
    yield* mapInSteps(
      duplicates ? [] : yield* unpackChunks<SiteFingerprint>(reply.fingerprints),
      ([high, low, siteIndex]) => {
        const fingerprint: Fingerprint = [high, low];
        fingerprints.push(fingerprint);
        if (sites) siteFingerprints.getOrInsert(shardSites[siteIndex][0], []).push(fingerprint);
      },
    );
  }
  const total = perSite
    ? sumBy(counts.values(), (count) => Math.min(count, perSite)) - hiddenCount
    : sumBy(responses, ({ reply }) => reply.total) -
      (duplicates ? 0 : Math.max(hiddenCount, yield* countDuplicates(fingerprints)));
  if (!sites) return { total };

  const distinct: { site: string; count: number }[] = [];
  for (const [site, count] of counts) {
    distinct.push({ site, count: count - (yield* countDuplicates(siteFingerprints.get(site) ?? [])) });
    yield;
  }
  const sorted = yield* sortInSteps(distinct, (a, b) => b.count - a.count || (a.site < b.site ? -1 : 1));
  return { total, sites: sorted.slice(0, sites) };
}

/** Fetches the URL, title and snippet of each hit of `page`. A hit whose replica no longer has it is omitted. */
export async function fetchSummaries(
  page: ReplicaHit[],
  search: TopHits & { plan: Plan; isRestricted: boolean },
  shouldExplain = false,
): Promise<Hit[]> {
  const { plan, statistics } = search;
  const [summaries, scores] = await Promise.all([
    requestHitData(page, async (replica, ids) => (await replica(summariseHits, { plan, statistics, ids }))?.summaries),
    requestHitData(
      shouldExplain ? page : [],
      async (replica, ids) => (await replica(scoreHits, { plan, statistics, ids, inParts: true }))?.hits,
    ),
  ]);
  return page.flatMap(({ score }, index) => {
    const [summary, breakdown] = [summaries[index], scores[index]];
    if (!summary) return [];
    const hit: Hit = Object.assign(summary, { score, engines: [LOCAL_ENGINE] });
    if (breakdown) hit.scoreParts = explainScore(search, breakdown, score);
    return hit;
  });
}
