import {
  compareHits,
  listTopTerms,
  type Plan,
  type Statistics,
  scoreHits,
} from '../../../protocol/messages/internal/shard.ts';
import { computeIdf, isWordTerm } from '../../common/analysis/terms.ts';
import { sumBy } from '../../common/arrays.ts';
import { createAnyTermClause } from '../../common/matching/query-compiler.ts';
import { type ReplicaHit, requestHitData, type ShardSet } from './shard-set.ts';

/** Pseudo-relevance feedback reranks this many hits, using the terms of the top `FEEDBACK_HIT_COUNT`. */
export const RERANK_DEPTH = 100;
const FEEDBACK_HIT_COUNT = 10;
/** A feedback hit's weight is (score / top score) to this power, so weak hits contribute little. */
const HIT_WEIGHT_EXPONENT = 6;
const MAX_EXPANSION_TERMS = 20;
/** Document frequencies are fetched for only this many candidate terms. */
const MAX_CANDIDATE_TERMS = 100;
const MIN_QUERY_TERMS = 4;

export interface QueryExpansion {
  plan: Plan;
  statistics: Statistics;
}

/** Feedback helps long queries, except CJK ones, whose bigrams already match related words. */
export function shouldUseFeedback({ rank }: Plan): boolean {
  return rank.length >= MIN_QUERY_TERMS && rank.every(({ term }) => isWordTerm(term));
}

/** A plan for the highest TF-IDF terms of `feedbackHits`. The terms' weights sum to `weight`. */
export async function createExpansion(
  shards: ShardSet,
  feedbackHits: ReplicaHit[],
  weight: number,
): Promise<QueryExpansion> {
  const lists = await requestHitData(
    feedbackHits,
    async (replica, ids) => (await replica(listTopTerms, { ids }))?.hits,
  );
  const termWeights = new Map<string, number>();
  for (const [index, list = []] of lists.entries()) {
    const hitWeight = (feedbackHits[index].score / feedbackHits[0].score) ** HIT_WEIGHT_EXPONENT;
    for (const [term, termWeight] of list) termWeights.set(term, (termWeights.get(term) ?? 0) + hitWeight * termWeight);
  }
  const candidates = [...termWeights]
    .filter(([, termWeight]) => termWeight > 0)
    .sort((a, b) => b[1] - a[1])
    .slice(0, MAX_CANDIDATE_TERMS);
  const statistics = await shards.fetchStatistics(candidates.map(([term]) => term));
  const selected = candidates
    .map(([term, termWeight], index) => {
      const frequency = statistics.frequencies[index];
      return { term, frequency, value: termWeight * computeIdf(frequency, statistics.documents) };
    })
    // A term that occurs in only one page cannot match another.
    .filter(({ frequency }) => frequency > 1)
    .sort((a, b) => b.value - a.value)
    .slice(0, MAX_EXPANSION_TERMS);
  const sum = sumBy(selected, ({ value }) => value);
  const rank = selected.map(({ term, value }) => ({ term, weight: (weight * value) / sum }));
  return {
    plan: { match: createAnyTermClause(rank.map(({ term }) => term)), rank, pairs: [], navigationalBoost: 0 },
    statistics: { ...statistics, frequencies: selected.map(({ frequency }) => frequency) },
  };
}

/** Reranks the top hits. Feedback only increases their scores, so they stay ahead of the others at any offset. */
export async function rerankWithFeedback(
  shards: ShardSet,
  plan: Plan,
  hits: ReplicaHit[],
): Promise<{ hits: ReplicaHit[]; expansion?: QueryExpansion }> {
  if (hits.length <= FEEDBACK_HIT_COUNT || hits[0].score === 0) return { hits };
  // The expansion terms get the same total weight as the query's terms.
  const weight = sumBy(plan.rank, ({ weight }) => weight);
  const expansion = await createExpansion(shards, hits.slice(0, FEEDBACK_HIT_COUNT), weight);
  const topHits = hits.slice(0, RERANK_DEPTH);
  const expansionScores = await requestHitData(
    topHits,
    async (replica, ids) => (await replica(scoreHits, { ...expansion, ids, inParts: false }))?.hits,
  );
  const reranked = topHits.map((hit, index) => ({ ...hit, score: hit.score + (expansionScores[index]?.score ?? 0) }));
  return { hits: [...reranked.sort(compareHits), ...hits.slice(RERANK_DEPTH)], expansion };
}
