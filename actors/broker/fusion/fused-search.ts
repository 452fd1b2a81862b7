import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { FusionMethod, Hit, QueryReply, Source } from '../../../protocol/messages/query.ts';
import { Deadline, Semaphore } from '../../common/async/concurrency.ts';
import type { Snippet } from '../../common/matching/snippet.ts';
import { rescoreHits } from '../verification/rescoring.ts';
import type { VerifiedHits } from '../verification/verified-hits.ts';
import type { FusedEntry, FusedRanking } from './fused-ranking.ts';
import type { LocalList } from './local-list.ts';

/** The reply for one interpretation of a query. */
export type SearchResults = Omit<QueryReply, 'partial' | 'relaxed'>;

export interface FusedSearchOptions {
  ranking: FusedRanking;
  method: FusionMethod;
  localList: LocalList | undefined;
  /** Set if the hits are to be verified. */
  verifiedHits: VerifiedHits | undefined;
  highlight(text: string): Snippet;
  engineDeadlineMs: number;
  verifyDeadlineMs: number;
}

/** The maximum length of `dropped` in a reply, which lists the omitted hits and the reasons. */
const MAX_REPORTED_DROPPED_HITS = 2000;
/** Verification checks this many hits per requested hit, plus `EXTRA_CHECKS`, before it returns a short page. */
const MAX_CHECKS_PER_HIT = 3;
const EXTRA_CHECKS = 50;

/** The state of one query across several engines. It is cached so that each page continues the previous one. */
export class FusedSearch {
  readonly #options: FusedSearchOptions;
  readonly #semaphore = new Semaphore();

  constructor(options: FusedSearchOptions) {
    this.#options = options;
  }

  /** The number of hits in memory, for the cache's size limit. */
  get size(): number {
    return this.#options.ranking.lists.reduce((sum, { hits }) => sum + hits.length, 1);
  }

  /** The URLs that came from the index. */
  getLocalUrls(): Set<string> {
    return new Set(this.#options.localList?.hits.map(({ url }) => url));
  }

  /** The hits are in their fused order, even where verification has given them new scores. */
  getPage(offset: number, limit: number, isCancelled: () => boolean = () => false): Promise<SearchResults> {
    return this.#semaphore.run(async () => {
      const { ranking, localList, verifiedHits, engineDeadlineMs } = this.#options;
      if (localList) localList.isCancelled = isCancelled;
      const end = offset + limit;
      await runWithDeadline(engineDeadlineMs, (deadline) => ranking.extend(end, deadline));
      if (!verifiedHits) {
        const hits = ranking.entries.slice(offset, end).map((entry) => this.#createHit([entry]));
        return this.#createResults(hits, ranking.hasMoreThan(end));
      }
      await runWithDeadline(this.#options.verifyDeadlineMs, (deadline) =>
        this.#verifyHits(end, verifiedHits, deadline, isCancelled),
      );
      const hasUnchecked = ranking.hasMoreThan(verifiedHits.checkedCount);
      while (hasUnchecked && verifiedHits.kept.length < end) verifiedHits.kept.push(undefined);
      const kept = verifiedHits.kept.slice(offset, end).filter((verifiedHit) => verifiedHit !== undefined);
      const checkedHits = kept.map(({ entry, merged, verdict }) => ({
        hit: this.#createHit([entry, ...merged], verdict.state !== 'live'),
        verdict,
        boost: entry.boost,
      }));
      return this.#createResults(rescoreHits(checkedHits), hasUnchecked || verifiedHits.kept.length > end);
    });
  }

  /** Verifies entries until `end` hits are kept. Later entries replace dropped ones. */
  async #verifyHits(
    end: number,
    verifiedHits: VerifiedHits,
    deadline: Deadline,
    isCancelled: () => boolean,
  ): Promise<void> {
    const { ranking } = this.#options;
    const maxCheckedCount =
      verifiedHits.checkedCount + MAX_CHECKS_PER_HIT * (end - verifiedHits.kept.length) + EXTRA_CHECKS;
    while (verifiedHits.kept.length < end) {
      if (isCancelled()) throw new KachiError('timeout', formatMessage('query.abandoned'));
      const batchEnd = Math.min(verifiedHits.checkedCount + end - verifiedHits.kept.length, maxCheckedCount);
      if (deadline.remainingMs > 0) await ranking.extend(batchEnd, deadline);
      const entries = ranking.entries.slice(verifiedHits.checkedCount, batchEnd);
      if (entries.length === 0) return;
      const prefetchEntries = ranking.entries.slice(batchEnd, batchEnd + Math.min(entries.length, EXTRA_CHECKS));
      await verifiedHits.verifyEntries(entries, prefetchEntries, deadline);
    }
  }

  #createHit(entries: FusedEntry[], needsSnippet = true): Hit {
    const { ranking, highlight } = this.#options;
    const [{ representative, score, explanation }] = entries;
    const sources = deduplicateSources(entries.flatMap((entry) => ranking.getSources(entry)));
    const page = representative.localHit ?? {
      url: representative.url,
      title: representative.title,
      ...(needsSnippet ? highlight(representative.snippet) : { snippet: '', highlights: [] }),
      date: representative.date === undefined ? undefined : new Date(representative.date).toISOString(),
    };
    return { ...page, score, engines: sources.map(({ engine }) => engine), sources, explanation };
  }

  #createResults(hits: Hit[], hasMore: boolean): SearchResults {
    const { ranking, verifiedHits, localList, method } = this.#options;
    // `firstResults` is the index's first reply. Its `total` includes the matches that are not fetched yet.
    const unfetchedLocalCount =
      localList?.state === 'exhausted'
        ? 0
        : Math.max(0, (localList?.firstResults?.total ?? 0) - (localList?.hits.length ?? 0));
    const isLocalOnly = ranking.lists.length === 1 && localList !== undefined;
    const isTotalExact = isLocalOnly
      ? localList.firstResults?.totalExact
      : ranking.lists.every(({ state }) => state === 'exhausted');
    // Unfetched hits of the index may duplicate the external engines' hits, so the counts cannot be added.
    const matchCount = isLocalOnly
      ? ranking.matchCount + unfetchedLocalCount
      : Math.max(ranking.matchCount, unfetchedLocalCount && (localList?.firstResults?.total ?? 0));
    const dropped: QueryReply['dropped'] = [...(verifiedHits?.dropped ?? []), ...ranking.dropped];
    const undated = [...(localList?.firstResults?.undated ?? []), ...ranking.countUndated()];
    return {
      ...localList?.firstResults,
      hits,
      hasMore,
      undated: undated.length > 0 ? undated : undefined,
      total: matchCount - (verifiedHits?.dropped.length ?? 0),
      totalExact: isTotalExact === true && (verifiedHits?.checkedCount ?? matchCount) === matchCount,
      missing: ranking.lists.flatMap(({ missing }) => missing),
      dropped: dropped.slice(0, MAX_REPORTED_DROPPED_HITS),
      fusion: method,
    };
  }
}

async function runWithDeadline(ms: number, work: (deadline: Deadline) => Promise<void>): Promise<void> {
  const deadline = new Deadline(ms);
  await work(deadline).finally(() => deadline.cancel());
}

function deduplicateSources(sources: Source[]): Source[] {
  return sources.filter(({ engine }, index) => sources.findIndex((source) => source.engine === engine) === index);
}
