import type { LiveVerdict, Verdict } from '../../../protocol/messages/internal/verifier.ts';
import type { Hit } from '../../../protocol/messages/query.ts';
import { computeIdf } from '../../common/analysis/terms.ts';
import { sumBy } from '../../common/arrays.ts';
import { roundScore } from '../fusion/score-fusion.ts';

/** The weight of the live text's score. The fused score keeps weight 1, since it reflects links and popularity. */
const LIVE_WEIGHT = 3;
const BM25_K1 = 1.2;
const BM25_B = 0.75;
/** IDF smoothing: extra pages without any term, so that a term that occurs in every hit keeps a positive weight. */
const SMOOTHING_PAGE_COUNT = 10;

export interface CheckedHit {
  hit: Hit;
  verdict: Verdict;
  boost: number;
}

/**
 * Updates one page of hits from their verdicts, and rescores them. The score combines the fused score and the live
 * text's BM25, each divided by its maximum. An unverified hit gets the median BM25.
 */
export function rescoreHits(checkedHits: CheckedHit[]): Hit[] {
  const pages = checkedHits.flatMap(({ verdict }) => (verdict.state === 'live' ? verdict : []));
  const scores = normaliseByMax(computeBm25Scores(pages));
  const liveScores = new Map<Verdict, number>(pages.map((page, index) => [page, scores[index]]));
  const median = scores.toSorted((a, b) => a - b)[(scores.length - 1) >> 1] ?? 0;
  const fused = normaliseByMax(checkedHits.map(({ hit }) => hit.score));
  return checkedHits.map(({ hit, verdict, boost }, index) => {
    const live = liveScores.get(verdict) ?? median;
    const text = `${verdict.state === 'live' ? 'live' : 'assumed'} text ${roundScore(live)}`;
    const boosted = boost === 1 ? '' : ` × ${boost} boost`;
    return {
      ...hit,
      ...getVerdictFields(hit, verdict),
      score: fused[index] + LIVE_WEIGHT * live * boost,
      explanation: `${LIVE_WEIGHT} × ${text}${boosted} + fused share ${roundScore(fused[index])} (from ${hit.explanation})`,
    };
  });
}

function getVerdictFields(hit: Hit, verdict: Verdict): Partial<Hit> {
  if (verdict.state !== 'live') return { verified: false, unverifiedReason: verdict.reason };
  const { title, snippet, highlights } = verdict;
  return { verified: true, title: title || hit.title, snippet, highlights };
}

function normaliseByMax(values: number[]): number[] {
  const max = Math.max(...values);
  return values.map((value) => (max > 0 ? value / max : 0));
}

/** The collection statistics come from `pages`, since external engines report none. */
function computeBm25Scores(pages: LiveVerdict[]): number[] {
  const meanLength = sumBy(pages, ({ length }) => length) / pages.length || 1;
  const idfs = (pages[0]?.frequencies ?? []).map((_, term) => {
    const documentFrequency = pages.filter(({ frequencies }) => frequencies[term] > 0).length;
    return computeIdf(documentFrequency, pages.length + SMOOTHING_PAGE_COUNT);
  });
  return pages.map(({ length, frequencies }) => {
    const lengthNorm = BM25_K1 * (1 - BM25_B + (BM25_B * length) / meanLength);
    return sumBy(idfs.entries(), ([term, weight]) => (weight * frequencies[term]) / (frequencies[term] + lengthNorm));
  });
}
