import type {
  ShardHit,
  ShardHits,
  ShardSearch,
  SiteFingerprint,
  Statistics,
} from '../../../protocol/messages/internal/shard.ts';
import { isWordTerm, WILDCARD } from '../../common/analysis/terms.ts';
import { sumBy } from '../../common/arrays.ts';
import { mapInSteps, type Task } from '../../common/async/scheduler.ts';
import { NO_MORE_DOCS } from '../segment/postings-cursor.ts';
import type { Segment } from '../segment/segment.ts';
import { Collector, SiteCollector } from './collector.ts';
import { createMatcher, findNextMatch, isFullyReadable, restrictMatcher } from './matcher.ts';
import { getRequiredTerms } from './max-score-scorer.ts';
import { QueryCursors } from './query-cursors.ts';
import { createScoring, Scorer } from './scorer.ts';
import type { ScoreDoc } from './top-hits.ts';

/** Pruning starts only after this many matches, so that small totals are always exact. */
export const TOTAL_HITS_THRESHOLD = 100;

/** A shard's reply to a search, before its lists are packed. */
export interface SearchResult extends Omit<ShardHits, 'hits' | 'fingerprints' | 'sites'> {
  hits: ShardHit[];
  fingerprints: SiteFingerprint[];
  sites: [site: string, count: number][];
}

function createStatistics(segments: readonly Segment[], frequencies: number[]): Statistics {
  return {
    documents: sumBy(segments, (segment) => segment.documentCount),
    totalLength: sumBy(segments, (segment) => segment.totalLength),
    frequencies,
  };
}

export function* computeStatistics(segments: readonly Segment[], terms: string[]): Task<Statistics> {
  const frequencies: number[] = [];
  for (const term of terms) {
    let frequency = 0;
    for (const segment of segments) {
      const cursors = term.endsWith(WILDCARD) ? new QueryCursors(segment) : undefined;
      if (cursors) yield* cursors.openRankingTerms([{ term }]);
      frequency += (cursors ? cursors.getRankingCursor(term) : segment.dictionary.find(term))?.documentFrequency ?? 0;
    }
    frequencies.push(frequency);
    yield;
  }
  return createStatistics(segments, frequencies);
}

/** Finds the top hits of `request` in one shard's `segments`. */
export function* searchSegments(segments: readonly Segment[], request: ShardSearch): Task<SearchResult> {
  const snapshots = segments.map((segment) => ({ segment, deletions: segment.snapshotDeletions() }));
  const { plan, statistics, limit, count, countSites, perSite, collections } = request;
  const scoring = createScoring(plan, statistics);
  const { terms } = scoring;
  const frequencies = terms.map(() => 0);
  const siteCollector = countSites || perSite ? new SiteCollector(limit, perSite) : undefined;
  // At least `limit + 1` matches are counted, so that a caller can tell whether there is a next page.
  const totalHitsThreshold =
    count || siteCollector ? Number.POSITIVE_INFINITY : Math.max(limit, TOTAL_HITS_THRESHOLD) + 1;
  const collector = new Collector(limit, totalHitsThreshold, getRequiredTerms(plan.match), siteCollector);
  for (const { segment, deletions } of snapshots) {
    const cursors = new QueryCursors(segment);
    yield* cursors.openRankingTerms(terms);
    const leafCount = yield* cursors.openClause(plan.match);
    for (const [index, { term }] of terms.entries())
      frequencies[index] += cursors.getRankingCursor(term)?.documentFrequency ?? 0;
    const matcher = restrictMatcher(createMatcher(plan.match, cursors), segment, collections);
    yield;
    if (matcher.cost === 0) continue;
    yield* collector.collect({ segment, deletions, matcher, leafCount, scorer: new Scorer(scoring, segment, cursors) });
  }

  const { match } = plan;
  const isTotalKnown =
    match.type === 'term' &&
    match.term === terms[0]?.term &&
    segments.every(
      (segment) => segment.deletedCount === 0 && !segment.hasFingerprints && isFullyReadable(segment, collections),
    );
  const matchedTerms = new Set(collector.total > 0 ? getRequiredTerms(match) : []);
  const hasTerm = (term: string): boolean =>
    matchedTerms.has(term) ||
    !isWordTerm(term) ||
    segments.some((segment) => hasReadableTerm(segment, term, collections));
  return {
    hits: yield* mapInSteps(yield* collector.getSortedHits(), (scoreDoc) => createHit(scoreDoc, perSite !== undefined)),
    total: isTotalKnown ? frequencies[0] : collector.total,
    totalExact: isTotalKnown || !collector.hasSkipped,
    fingerprints: collector.hasSkipped ? [] : collector.fingerprints,
    sites: siteCollector?.getCounts() ?? [],
    hasTerms: yield* mapInSteps(terms, ({ term }, index) => frequencies[index] > 0 && hasTerm(term), 1),
    statistics: createStatistics(segments, frequencies),
  };
}

function hasReadableTerm(segment: Segment, term: string, collections: string[] | undefined): boolean {
  if (isFullyReadable(segment, collections)) return segment.dictionary.find(term) !== undefined;
  const matcher = restrictMatcher(
    createMatcher({ type: 'term', term }, new QueryCursors(segment)),
    segment,
    collections,
  );
  return findNextMatch(segment, matcher, 0) !== NO_MORE_DOCS;
}

function createHit({ id, key, score, segment, document }: ScoreDoc, includesSite: boolean): ShardHit {
  const site = includesSite ? segment.sites[segment.columns.sites[document]] : undefined;
  return { id, key, score, fingerprint: segment.getFingerprint(document), site };
}
