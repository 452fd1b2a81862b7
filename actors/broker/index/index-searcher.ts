import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { findPage, type Plan, shardHasPages } from '../../../protocol/messages/internal/shard.ts';
import { LOCAL_ENGINE, type QueryReply } from '../../../protocol/messages/query.ts';
import type { readPage, similar } from '../../../protocol/messages/search.ts';
import type { ParsedQuery } from '../../../protocol/query/tree.ts';
import type { ReplyOf } from '../../../protocol/transport/endpoint.ts';
import type { Analyser } from '../../common/analysis/analyser.ts';
import { createUndatedClause } from '../../common/analysis/filter-terms.ts';
import { hashUrl } from '../../common/document/document.ts';
import { areDuplicates } from '../../common/document/fingerprint.ts';
import { normaliseUrl } from '../../common/url/urls.ts';
import { addFilter, planQuery, planText } from './planner.ts';
import { createExpansion, shouldUseFeedback } from './relevance-feedback.ts';
import type { ReplicaClient } from './replica-set.ts';
import type { ReplicaHit, ShardSet } from './shard-set.ts';
import { completeQuery, correctSpelling } from './suggestions.ts';
import { collectTopHits, countMatches, type ExecutionOptions, fetchSummaries, type ResultOptions } from './top-hits.ts';

export interface SearchOptions extends ResultOptions {
  /** The query as the user typed it. If it is undefined, no spelling correction is suggested. */
  query?: string;
  filter?: string;
}

export type IndexResults = Pick<
  QueryReply,
  'hits' | 'total' | 'totalExact' | 'missing' | 'sites' | 'didYouMean' | 'hasMore' | 'undated'
>;

interface PlanResults {
  results: IndexResults;
  /** The plan's ranking terms that no readable page has. */
  unknownTerms: Set<string>;
}

type FoundPage = NonNullable<ReplyOf<typeof findPage>['found']> & { replica: ReplicaClient };

/** The maximum number of executions of a plan whose hits are lost before their summaries are fetched. */
const MAX_ATTEMPTS = 3;
/** Bounds the size of a reply with `explain`, which has a part for each hit and each term or pair. */
const MAX_EXPLAINED_PARTS = 20_000;

/**
 * Searches the cluster's index as one caller may read it. Every read of the index goes through this class. An instance
 * remembers which replicas have failed, so `SearcherManager` opens a new one for each search.
 */
export class IndexSearcher {
  readonly #shards: ShardSet;
  readonly #analyser: Analyser;

  constructor(shards: ShardSet, analyser: Analyser) {
    this.#shards = shards;
    this.#analyser = analyser;
  }

  async search(query: ParsedQuery, options: SearchOptions): Promise<IndexResults> {
    const analyser = this.#analyser;
    await this.#shards.schedule(analyser.cacheWords(`${options.query ?? ''} ${options.filter ?? ''}`));
    const queryPlan =
      'tree' in query ? planQuery(query.tree, analyser) : planText(query.text, analyser, query.constraint);
    const plan = addFilter(queryPlan, options.filter, analyser);
    const useFeedback = 'text' in query && shouldUseFeedback(plan);
    const [{ results, unknownTerms }, undatedCount] = await Promise.all([
      this.#execute(plan, { useFeedback, ...options }),
      this.#countUndated(plan),
    ]);
    if (undatedCount > 0) results.undated = [{ engine: LOCAL_ENGINE, count: undatedCount }];

    const isEmpty = results.total === 0;
    if (options.query === undefined || results.missing.length > 0 || (unknownTerms.size === 0 && !isEmpty))
      return results;
    // A misspelt Korean word may split into terms that are all in the index, though never in one page.
    const mayBeMisspelt = (terms: string[]): boolean =>
      terms.some((term) => unknownTerms.has(term)) || (isEmpty && terms.length > 1);
    const didYouMean = await correctSpelling(this.#shards, analyser, options.query, mayBeMisspelt);
    return didYouMean === undefined ? results : { ...results, didYouMean };
  }

  /** "More like this": searches for the highest TF-IDF terms of the page at `url`, omitting it and its duplicates. */
  async findSimilar(url: string, limit: number): Promise<ReplyOf<typeof similar>> {
    const { id, replica, fingerprint, page } = await this.#findPage(url, 0, 0);
    const urlHash = hashUrl(page.url);
    const { plan } = await createExpansion(this.#shards, [{ id, key: urlHash, score: 1, replica }], 1);
    const isExcluded = (hit: ReplicaHit): boolean => hit.key === urlHash || areDuplicates(hit.fingerprint, fingerprint);
    const { results } = await this.#execute(plan, { offset: 0, limit, count: false, isExcluded });
    return { hits: results.hits, partial: results.missing.length > 0 };
  }

  /** Returns up to `length` code units of the indexed text of `url`, from `offset`. */
  async readPage(url: string, offset: number, length: number): Promise<ReplyOf<typeof readPage>> {
    return (await this.#findPage(url, offset, length)).page;
  }

  completeQuery(query: string, limit: number): Promise<string[]> {
    return completeQuery(this.#shards, this.#analyser, query, limit);
  }

  async hasPhrase(text: string): Promise<boolean> {
    const query: ParsedQuery = { tree: { type: 'phrase', text, position: 0 } };
    return (await this.search(query, { offset: 0, limit: 1, count: false })).total > 0;
  }

  /** Whether each of `urls` is indexed in a readable collection. */
  async hasPages(urls: string[]): Promise<boolean[]> {
    const { replicaSets, collections } = this.#shards;
    const urlsByShard = Map.groupBy(urls, (url) => hashUrl(url) % replicaSets.length);
    const found = await Promise.all(
      [...urlsByShard].map(async ([shard, shardUrls]) => {
        const response = await replicaSets[shard]?.request(shardHasPages, { urls: shardUrls, collections });
        if (!response) throw new KachiError('unavailable', formatMessage('query.shardUnavailable', { shard }));
        return shardUrls.filter((_, index) => response.reply.exists[index]);
      }),
    );
    const indexedUrls = new Set(found.flat());
    return urls.map((url) => indexedUrls.has(url));
  }

  /** Executes `plan` on every shard, merges the top hits, and fetches the summaries of the requested page. */
  async #execute(plan: Plan, options: ExecutionOptions): Promise<PlanResults> {
    const shards = this.#shards;
    const end = options.offset + options.limit;
    for (let attempt = 1; ; attempt++) {
      const topHits = await collectTopHits(shards, plan, options);
      const page = topHits.hits.slice(options.offset, end);
      // An explanation has one part for each ranking term (`plan.rank`) and each term pair.
      const partCount = page.length * (plan.rank.length + plan.pairs.length);
      if (options.explain && partCount > MAX_EXPLAINED_PARTS) {
        const message = formatMessage('query.explanationTooLarge', { partCount, limit: MAX_EXPLAINED_PARTS });
        throw new KachiError('too_large', message);
      }
      const isRestricted = shards.collections !== undefined;
      const hits = await fetchSummaries(page, { plan, isRestricted, ...topHits }, options.explain);
      // A hit is lost if its replica dies between the two round trips, or a merge drops a page that was just replaced.
      if (hits.length < page.length && attempt < MAX_ATTEMPTS) continue;

      const { missing } = shards;
      if (missing.length === 0 && hits.length < page.length) {
        missing.push({ name: LOCAL_ENGINE, reason: formatMessage('query.hitsChanged') });
      }
      const areCountsExact = topHits.responses.every(({ reply }) => reply.totalExact);
      const { total, sites } = await shards.schedule(countMatches(topHits, options));
      const hasMore = topHits.hits.length > end || (!topHits.isExhaustive && (total > end || !areCountsExact));
      const totalExact = missing.length === 0 && areCountsExact;
      const results: IndexResults = { hits, total, totalExact, hasMore, missing };
      if (sites) results.sites = sites;
      const unknown = plan.rank.filter((_, index) => !topHits.responses.some(({ reply }) => reply.hasTerms[index]));
      return { results, unknownTerms: new Set(unknown.map(({ term }) => term)) };
    }
  }

  /** The number of pages that the date filters of `plan` exclude only because they have no date. */
  async #countUndated(plan: Plan): Promise<number> {
    const match = createUndatedClause(plan.match);
    if (!match) return 0;
    const countPlan = { match, rank: [], pairs: [], navigationalBoost: 0 };
    return (await this.#execute(countPlan, { offset: 0, limit: 0, count: true })).results.total;
  }

  async #findPage(requestedUrl: string, offset: number, length: number): Promise<FoundPage> {
    const { replicaSets, collections } = this.#shards;
    const url = normaliseUrl(requestedUrl) ?? requestedUrl;
    const replicaSet = replicaSets[hashUrl(url) % replicaSets.length];
    const response = await replicaSet?.request(findPage, { url, offset, length, collections });
    if (!response) throw new KachiError('unavailable', formatMessage('query.pageShardUnavailable', { url }));
    const { found } = response.reply;
    if (!found) throw new KachiError('not_found', formatMessage('query.pageNotIndexed', { url }));
    return { ...found, replica: response.replica };
  }
}
