import type { Clause } from '../../../protocol/messages/internal/shard.ts';
import { sumBy } from '../../common/arrays.ts';
import { type Cursor, type MinCompetitiveFrequency, NO_MORE_DOCS } from '../segment/postings-cursor.ts';
import { FIELD_BOOST_UNIT } from '../segment/postings-format.ts';
import type { Segment } from '../segment/segment.ts';
import { type Bm25, saturate } from './bm25.ts';
import { ROUNDING_MARGIN, type TermScorer } from './scorer.ts';

/** A window spans at least this many documents per term, so that its setup stays a small part of the work. */
const MIN_WINDOW_SIZE_PER_TERM = 32;
/** The maximum number of documents in a window, which bounds the candidate buffers. */
const MAX_WINDOW_SIZE = 1 << 14;
/** `nextCandidate` returns this after one step of work. A generator for each window would slow light queries. */
export const SUSPENDED = -1;
/** A step ends once the window sizes, summed over the terms applied, reach this. */
const MAX_STEP_COST = 8192;
const MAX_INSERTION_SORT_LENGTH = 64;

/** A term's state in the current window. Fields start at 0.5 so that V8 represents them as doubles. */
class WindowTerm {
  /** The upper bound of the term's score in the current window. */
  maxScore = 0.5;
  /** Whether a document without any higher-scoring term could be competitive, as of the last window. */
  isEssential = true;
  readonly cursor: Cursor;
  readonly weight: number;
  readonly pairWeight: number;
  readonly bm25: Bm25;
  readonly isRequired: boolean;

  constructor({ cursor, weight, pairWeight, bm25 }: TermScorer, isRequired: boolean) {
    this.cursor = cursor.clone();
    this.weight = weight;
    this.pairWeight = pairWeight;
    this.bm25 = bm25;
    this.isRequired = isRequired;
  }
}

/** Candidate documents in ascending order, each with an upper bound of its score from the terms applied so far. */
class CandidateBuffer {
  count = 0;
  readonly documents = new Int32Array(MAX_WINDOW_SIZE);
  readonly scores = new Float64Array(MAX_WINDOW_SIZE);
  /** The part of `scores` that is for proximity, while the document matches only one term and so has no pair. */
  readonly unpairedBounds = new Float64Array(MAX_WINDOW_SIZE);

  add(document: number, score: number, unpairedBound: number): void {
    this.documents[this.count] = document;
    this.scores[this.count] = score;
    this.unpairedBounds[this.count++] = unpairedBound;
  }
}

/** Unused buffers. Allocating them would cost more than most queries do. */
const bufferPool: CandidateBuffer[] = [];
const MAX_POOLED_BUFFERS = 8;

/**
 * Block-max MaxScore, like Lucene's MaxScoreBulkScorer: finds the documents whose score may be competitive. It
 * processes a window one term at a time, by descending `maxScore`. Essential terms add candidates; the others only add
 * to their scores. A candidate is dropped once the remaining terms cannot raise it to `minCompetitiveScore`. It clones
 * the cursors, since it runs ahead of the matcher and the scorer. Call `close` after use.
 */
export class MaxScoreScorer {
  /** The estimated number of postings that it decodes. */
  readonly cost: number;
  readonly #terms: WindowTerm[];
  readonly #minFrequency: MinCompetitiveFrequency;
  readonly #documentCount: number;
  #windowStart = 0;
  #windowEnd = -1;
  /** The last `#pendingCount` terms are not yet applied to the window. `#pendingMaxScore` sums their `maxScore`. */
  #pendingCount = 0;
  #pendingMaxScore = 0.5;
  /** Whether no term applied to this window so far is required, so that the next may add candidates. */
  #acceptsNewCandidates = true;
  #stepCost = 0;
  #candidates = bufferPool.pop() ?? new CandidateBuffer();
  #output = bufferPool.pop() ?? new CandidateBuffer();
  #nextIndex = 0;

  constructor(terms: TermScorer[], requiredTerms: Set<string>, { columns, documentCount }: Segment) {
    this.#documentCount = documentCount;
    this.#candidates.count = 0;
    this.#terms = terms.map((term) => new WindowTerm(term, requiredTerms.has(term.term)));
    this.#minFrequency = { base: 0.5, lengthSlope: 0.5, lengths: columns.lengths, priors: columns.priors };
    this.cost = Math.min(
      sumBy(terms, ({ cursor }) => cursor.documentFrequency),
      ...this.#terms.map(({ cursor, isRequired }) => (isRequired ? cursor.documentFrequency : NO_MORE_DOCS)),
    );
  }

  close(): void {
    if (bufferPool.length < MAX_POOLED_BUFFERS) bufferPool.push(this.#candidates, this.#output);
  }

  /**
   * No document in `[target, result)` can reach `minCompetitiveScore`. That must be above 0, and neither argument may
   * decrease between calls. After `SUSPENDED`, call it again with the same arguments.
   */
  nextCandidate(target: number, minCompetitiveScore: number): number {
    for (;;) {
      if (!this.#applyPendingTerms(minCompetitiveScore / ROUNDING_MARGIN)) return SUSPENDED;
      const { count, documents, scores, unpairedBounds } = this.#candidates;
      for (let index = this.#nextIndex; index < count; index++) {
        if (
          documents[index] < target ||
          (scores[index] - unpairedBounds[index]) * ROUNDING_MARGIN < minCompetitiveScore
        )
          continue;
        this.#nextIndex = index;
        return documents[index];
      }
      const start = Math.max(target, this.#windowEnd + 1);
      if (start >= this.#documentCount) return NO_MORE_DOCS;
      this.#windowStart = start;
      this.#pendingMaxScore = this.#openWindow(start);
      this.#pendingCount = this.#terms.length;
      this.#acceptsNewCandidates = true;
      this.#candidates.count = 0;
      this.#nextIndex = 0;
    }
  }

  /** Applies the pending terms to the window. Returns false if it reaches the step's work limit first. */
  #applyPendingTerms(minCompetitiveScore: number): boolean {
    for (; this.#pendingCount > 0; this.#pendingCount--) {
      if (this.#stepCost >= MAX_STEP_COST) {
        this.#stepCost = 0;
        return false;
      }
      const term = this.#terms[this.#terms.length - this.#pendingCount];
      term.isEssential = this.#acceptsNewCandidates && this.#pendingMaxScore * ROUNDING_MARGIN >= minCompetitiveScore;
      this.#pendingMaxScore -= term.maxScore;
      if (term.isEssential || this.#candidates.count > 0)
        this.#applyTerm(term, this.#windowStart, minCompetitiveScore - this.#pendingMaxScore * ROUNDING_MARGIN);
      this.#acceptsNewCandidates &&= !term.isRequired;
      this.#stepCost += this.#windowEnd - this.#windowStart + 1;
    }
    return true;
  }

  /** Chooses the end of the window that begins at `start`, sorts the terms, and returns the sum of their `maxScore`. */
  #openWindow(start: number): number {
    const terms = this.#terms;
    let end = NO_MORE_DOCS;
    for (let index = 0; index < terms.length; index++) {
      const blockEnd = terms[index].cursor.advanceShallow(start);
      // Non-essential terms are frequent, so their blocks span few documents and would make the windows too small.
      if (blockEnd < end && (index === 0 || terms[index].isEssential)) end = blockEnd;
    }
    end = Math.min(Math.max(end, start + MIN_WINDOW_SIZE_PER_TERM * terms.length), start + MAX_WINDOW_SIZE - 1);
    this.#windowEnd = end;
    let sum = 0;
    for (const term of terms) {
      const maxTfScore = Math.min(term.cursor.getMaxScore(end, term.bm25), term.bm25.maxScore);
      term.maxScore = term.weight * maxTfScore + term.pairWeight * Math.min(maxTfScore, 1);
      sum += term.maxScore;
    }
    sortByMaxScore(terms);
    return sum;
  }

  /** Adds `term`'s scores, and its documents if it is essential. Drops candidates below `minPartialScore`. */
  #applyTerm(term: WindowTerm, start: number, minPartialScore: number): void {
    const { count, documents, scores, unpairedBounds } = this.#candidates;
    const { cursor, isEssential, isRequired } = term;
    const output = this.#output;
    output.count = 0;
    if (isEssential) term.bm25.setMinFrequency(this.#minFrequency, minPartialScore / (term.weight + term.pairWeight));
    for (let index = 0, from = start; index < count; from = documents[index++] + 1) {
      const document = documents[index];
      if (isEssential) this.#addNewCandidates(term, from, document - 1, minPartialScore);
      if (cursor.seek(document) === document) this.#addIfCompetitive(term, document, scores[index], minPartialScore);
      else if (!isRequired && scores[index] >= minPartialScore)
        output.add(document, scores[index], unpairedBounds[index]);
    }
    if (isEssential)
      this.#addNewCandidates(term, count === 0 ? start : documents[count - 1] + 1, this.#windowEnd, minPartialScore);
    this.#output = this.#candidates;
    this.#candidates = output;
  }

  #addNewCandidates(term: WindowTerm, start: number, end: number, minPartialScore: number): void {
    const { cursor } = term;
    const minFrequency = this.#minFrequency;
    for (
      let document = cursor.seekCompetitive(start, end, minFrequency);
      document <= end;
      document = cursor.seekCompetitive(document + 1, end, minFrequency)
    ) {
      this.#addIfCompetitive(term, document, 0, minPartialScore);
    }
  }

  #addIfCompetitive(
    { cursor, bm25, weight, pairWeight }: WindowTerm,
    document: number,
    partialScore: number,
    minPartialScore: number,
  ): void {
    const { lengths, priors } = this.#minFrequency;
    const fieldBoost = cursor.getFieldBoost();
    const weightedTf =
      cursor.getBodyFrequency() * bm25.getOccurrenceWeight(lengths[document]) * priors[document] +
      fieldBoost / FIELD_BOOST_UNIT;
    const pairBound = pairWeight * saturate(weightedTf);
    const score = partialScore + weight * bm25.scoreFrequency(weightedTf, fieldBoost) + pairBound;
    if (score >= minPartialScore) this.#output.add(document, score, partialScore === 0 ? pairBound : 0);
  }
}

/** Sorts descending. The order changes little between windows, so an insertion sort is fastest for a few terms. */
function sortByMaxScore(terms: WindowTerm[]): void {
  if (terms.length > MAX_INSERTION_SORT_LENGTH) terms.sort((a, b) => b.maxScore - a.maxScore);
  for (let index = 1; index < terms.length; index++) {
    const term = terms[index];
    let to = index;
    for (; to > 0 && terms[to - 1].maxScore < term.maxScore; to--) terms[to] = terms[to - 1];
    terms[to] = term;
  }
}

/** The terms that every match of `clause` contains. */
export function getRequiredTerms(clause: Clause): string[] {
  if (clause.type === 'term') return [clause.term];
  if (clause.type === 'phrase') return clause.terms;
  return clause.type === 'and' ? clause.clauses.flatMap(getRequiredTerms) : [];
}
