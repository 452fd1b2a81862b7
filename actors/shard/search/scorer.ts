import type { Plan, ScoreBreakdown, Statistics } from '../../../protocol/messages/internal/shard.ts';
import { sumBy } from '../../common/arrays.ts';
import type { WeightedTerm } from '../../common/matching/snippet.ts';
import { encodeLanguage } from '../segment/columns.ts';
import type { Cursor, PostingsCursor } from '../segment/postings-cursor.ts';
import { FIELD_BOOST_UNIT } from '../segment/postings-format.ts';
import type { Segment } from '../segment/segment.ts';
import { Bm25, saturate, weighTerms } from './bm25.ts';
import type { QueryCursors } from './query-cursors.ts';
import { computeDocumentFactor, PAIR_WEIGHT, scoreProximity } from './ranking-signals.ts';

/** Keeps an upper bound above its score despite rounding, in whatever order either is summed. */
export const ROUNDING_MARGIN = 1 + 1e-9;
export const NOT_COMPETITIVE = -1;

/** The scoring parameters of a plan under given cluster statistics. They are the same for every segment. */
export interface Scoring {
  terms: (WeightedTerm & { bm25: Bm25 })[];
  pairs: Plan['pairs'];
  language: number;
}

export function createScoring(plan: Plan, statistics: Statistics): Scoring {
  const weightedTerms = weighTerms(plan, statistics);
  const meanWeight = sumBy(weightedTerms, ({ weight }) => weight) / weightedTerms.length;
  // A page's name has frequent words as often as rare ones, so the navigational boost is independent of a term's idf.
  const terms = weightedTerms.map(({ term, weight }) => ({
    term,
    weight,
    bm25: new Bm25(statistics, (plan.navigationalBoost * meanWeight) / weight),
  }));
  return { terms, pairs: plan.pairs, language: encodeLanguage(plan.language) };
}

/** One ranking term in one segment. Fields start at 0.5 so that V8 represents them as doubles from the start. */
export class TermScorer {
  /** The summed weight of the pairs in which this is the rarer term. This term's score bounds include them. */
  pairWeight = 0.5;
  /** This term's weighted frequency and score in the document that was scored last. */
  weightedTf = 0.5;
  score = 0.5;
  readonly index: number;
  readonly term: string;
  readonly cursor: Cursor;
  readonly weight: number;
  readonly bm25: Bm25;

  constructor(index: number, cursor: Cursor, { term, weight, bm25 }: Scoring['terms'][number]) {
    this.index = index;
    this.term = term;
    this.cursor = cursor;
    this.weight = weight;
    this.bm25 = bm25;
    this.pairWeight = 0;
  }
}

interface PairScorer {
  readonly index: number;
  readonly first: TermScorer;
  readonly second: TermScorer;
  readonly weight: number;
  /** First the pair's upper bound for the current document, then its score. */
  score: number;
}

/**
 * Scores one segment's documents, in ascending order: (BM25F of each term + proximity of each pair) × document factor.
 */
export class Scorer {
  /** The ranking terms that the segment has, in query order, so that a score is bit-identical on every shard. */
  readonly terms: TermScorer[] = [];
  readonly #pairs: PairScorer[] = [];
  readonly #scoring: Scoring;
  readonly #columns: Segment['columns'];

  constructor(scoring: Scoring, segment: Segment, cursors: QueryCursors) {
    const terms = scoring.terms.map((weightedTerm, index) => {
      const cursor = cursors.getRankingCursor(weightedTerm.term);
      return cursor && new TermScorer(index, cursor, weightedTerm);
    });
    for (const term of terms) if (term) this.terms.push(term);
    for (const [index, pair] of scoring.pairs.entries()) {
      const first = terms[pair[0]];
      const second = terms[pair[1]];
      if (!first || !second) continue;
      const weight = PAIR_WEIGHT * Math.min(first.weight, second.weight);
      (first.weight > second.weight ? first : second).pairWeight += weight;
      this.#pairs.push({ index, first, second, weight, score: 0.5 });
    }
    this.#scoring = scoring;
    this.#columns = segment.columns;
  }

  /** The score of `document`, or `NOT_COMPETITIVE` as soon as it cannot reach `minCompetitiveScore`. */
  score(document: number, minCompetitiveScore: number): number {
    const factor = computeDocumentFactor(this.#columns, document, this.#scoring.language);
    const score = this.#sumScores(document, minCompetitiveScore / factor);
    return score === NOT_COMPETITIVE ? score : score * factor;
  }

  #sumScores(document: number, minCompetitiveScore: number): number {
    const { terms } = this;
    if (terms.length === 0) return 0;
    const occurrenceWeight =
      terms[0].bm25.getOccurrenceWeight(this.#columns.lengths[document]) * this.#columns.priors[document];
    let score = 0;
    for (const term of terms) {
      const { cursor } = term;
      if (cursor.seek(document) === document) {
        const fieldBoost = cursor.getFieldBoost();
        term.weightedTf = cursor.getBodyFrequency() * occurrenceWeight + fieldBoost / FIELD_BOOST_UNIT;
        term.score = term.weight * term.bm25.scoreFrequency(term.weightedTf, fieldBoost);
        score += term.score;
      } else {
        term.weightedTf = 0;
        term.score = 0;
      }
    }
    return this.#pairs.length === 0
      ? score
      : this.#addPairScores(score, document, occurrenceWeight, minCompetitiveScore);
  }

  /** The score of `document`, with the contribution of each term and pair. */
  explain(document: number): ScoreBreakdown {
    const score = this.score(document, 0);
    const terms = this.#scoring.terms.map(() => ({ score: 0, inBody: 0, elsewhere: 0 }));
    for (const { index, cursor, score } of this.terms) {
      if (score > 0)
        terms[index] = {
          score,
          inBody: cursor.getBodyFrequency(),
          elsewhere: cursor.getFieldBoost() / FIELD_BOOST_UNIT,
        };
    }
    const pairs = this.#scoring.pairs.map(() => 0);
    for (const pair of this.#pairs) pairs[pair.index] = pair.score;
    return {
      score,
      terms,
      pairs,
      prior: this.#columns.priors[document],
      factor: computeDocumentFactor(this.#columns, document, this.#scoring.language),
    };
  }

  /** Positions are read only while the remaining pairs could still raise the score to `minCompetitiveScore`. */
  #addPairScores(termScore: number, document: number, occurrenceWeight: number, minCompetitiveScore: number): number {
    let maxScore = termScore;
    for (const pair of this.#pairs) {
      pair.score = pair.weight * saturate(Math.min(pair.first.weightedTf, pair.second.weightedTf));
      maxScore += pair.score;
    }
    const bodyStart = this.#columns.bodyStarts[document];
    const layout = { bodyStart, bodyEnd: bodyStart + this.#columns.lengths[document], occurrenceWeight };
    let score = termScore;
    for (const pair of this.#pairs) {
      if (maxScore * ROUNDING_MARGIN < minCompetitiveScore) return NOT_COMPETITIVE;
      if (pair.score === 0) continue;
      maxScore -= pair.score;
      // A plan pairs no prefixes, so these are plain terms.
      pair.score =
        pair.weight * scoreProximity(pair.first.cursor as PostingsCursor, pair.second.cursor as PostingsCursor, layout);
      maxScore += pair.score;
      score += pair.score;
    }
    return score;
  }
}
