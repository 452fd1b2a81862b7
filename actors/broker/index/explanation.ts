import type { Plan, ScoreBreakdown, Statistics } from '../../../protocol/messages/internal/shard.ts';
import type { ScorePart } from '../../../protocol/messages/search.ts';
import { BIGRAM_PREFIX, stripNamespace } from '../../common/analysis/terms.ts';
import type { QueryExpansion } from './relevance-feedback.ts';

interface ExplainedSearch {
  plan: Plan;
  statistics: Statistics;
  expansion?: QueryExpansion;
  /** The caller does not read every collection, and `statistics` counts them all. */
  isRestricted: boolean;
}

const formatNumber = (value: number): string => String(Number(value.toFixed(2)));

/** Splits `score` into the contributions of the plan's terms and pairs, and of relevance feedback. */
export function explainScore(
  { plan, statistics, expansion, isRestricted }: ExplainedSearch,
  breakdown: ScoreBreakdown,
  score: number,
): ScorePart[] {
  const getTermText = (index: number): string => stripNamespace(plan.rank[index].term);
  const prior = breakdown.prior > 1 ? `, with a factor of ${formatNumber(breakdown.prior)} for links to the page` : '';
  const language = breakdown.factor < 1 ? `; times ${breakdown.factor}, as the page is in another language` : '';
  const terms = breakdown.terms.map(({ score, inBody, elsewhere }, index) => ({
    part: `${plan.rank[index].term.startsWith(BIGRAM_PREFIX) ? 'bigram' : 'word'} ${getTermText(index)}`,
    score: score * breakdown.factor,
    detail:
      `${inBody} in the text, and worth ${formatNumber(elsewhere)} more in the title, headings, URL and links${prior}` +
      `${isRestricted ? '' : `; on ${statistics.frequencies[index]} of ${statistics.documents} pages`}${language}`,
  }));
  const pairs = breakdown.pairs.map((score, index) => ({
    part: `pair ${plan.pairs[index].map(getTermText).join(' ')}`,
    score: score * breakdown.factor,
    detail: 'the words stand close together',
  }));
  const feedback = {
    part: 'feedback',
    score: score - breakdown.score,
    detail: `words of the best hits: ${expansion?.plan.rank.map(({ term }) => stripNamespace(term)).join(', ')}`,
  };
  return [...terms, ...pairs, feedback].filter((part) => part.score > 0);
}
