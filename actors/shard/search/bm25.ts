import type { Plan, Statistics } from '../../../protocol/messages/internal/shard.ts';
import { computeIdf } from '../../common/analysis/terms.ts';
import type { WeightedTerm } from '../../common/matching/snippet.ts';
import type { ImpactScorer, MinCompetitiveFrequency } from '../segment/postings-cursor.ts';
import { FIELD_BOOST_UNIT } from '../segment/postings-format.ts';

const K1 = 1.2;
const B = 0.75;
/** The field boost that gives half of the navigational boost. A title match alone has much less. */
const NAVIGATIONAL_HALF_SATURATION = 30 * FIELD_BOOST_UNIT;

/** The plan's ranking terms, with each weight multiplied by the term's cluster-wide idf. */
export function weighTerms({ rank }: Plan, { documents, frequencies }: Statistics): WeightedTerm[] {
  return rank.map(({ term, weight }, index) => ({
    term,
    weight: weight * computeIdf(frequencies[index] ?? 0, documents),
  }));
}

/**
 * BM25F: a term's field boost adds to its frequency, without length
 * normalisation. Many long pages saturate that curve, so the field boost also gives a second, navigational component
 * that saturates far more slowly. Scores here exclude the term's weight, which holds its idf.
 */
export class Bm25 implements ImpactScorer {
  readonly #lengthSlope: number;
  readonly #navigationalBoost: number;

  constructor({ documents, totalLength }: Statistics, navigationalBoost: number) {
    this.#lengthSlope = totalLength > 0 ? (B * documents) / totalLength : 0;
    this.#navigationalBoost = navigationalBoost;
  }

  /** The length-normalised frequency of one occurrence in a body of `length` positions. */
  getOccurrenceWeight(length: number): number {
    return 1 / (1 - B + this.#lengthSlope * length);
  }

  /** The score for `weightedTf`, which is the normalised body frequency plus `fieldBoost / FIELD_BOOST_UNIT`. */
  scoreFrequency(weightedTf: number, fieldBoost: number): number {
    return fieldBoost === 0
      ? saturate(weightedTf)
      : saturate(weightedTf) + (this.#navigationalBoost * fieldBoost) / (fieldBoost + NAVIGATIONAL_HALF_SATURATION);
  }

  /**
   * An upper bound for a block. The formula is divided by the frequency, so that each argument can take its own
   * extreme.
   */
  scoreImpact(maxFrequency: number, minLengthPerOccurrence: number, fieldBoost: number): number {
    const bodyTf = maxFrequency === 0 ? 0 : 1 / ((1 - B) / maxFrequency + this.#lengthSlope * minLengthPerOccurrence);
    return this.scoreFrequency(bodyTf + fieldBoost / FIELD_BOOST_UNIT, fieldBoost);
  }

  /** Sets `minFrequency` so that it accepts every document whose body frequency alone gives at least `score`. */
  setMinFrequency(minFrequency: MinCompetitiveFrequency, score: number): void {
    const weightedTf = score < 1 ? (K1 * score) / (1 - score) : Number.MAX_SAFE_INTEGER;
    minFrequency.base = weightedTf * (1 - B);
    minFrequency.lengthSlope = weightedTf * this.#lengthSlope;
  }

  get maxScore(): number {
    return 1 + this.#navigationalBoost;
  }
}

/** BM25's saturation function, `tf / (tf + k1)`, from 0 to 1. */
export function saturate(weightedTf: number): number {
  return 1 - K1 / (weightedTf + K1);
}
