import type { Clause } from '../../../protocol/messages/internal/shard.ts';
import { createPrefixRange, STEM_PREFIX, type TermRange, WILDCARD } from '../../common/analysis/terms.ts';
import { stemWord } from '../../common/analysis/token-filters.ts';
import type { Task } from '../../common/async/scheduler.ts';
import { type Cursor, NO_MORE_DOCS, type PostingsCursor } from '../segment/postings-cursor.ts';
import type { Segment } from '../segment/segment.ts';

const LOOKUPS_PER_STEP = 16;

/** One query's cursors in one segment. Its matchers and its scorer share one cursor per term. */
export class QueryCursors {
  readonly #segment: Segment;
  readonly #terms = new Map<string, PostingsCursor | undefined>();
  readonly #unions = new Map<string, Cursor | undefined>();

  constructor(segment: Segment) {
    this.#segment = segment;
  }

  getTermCursor(term: string): PostingsCursor | undefined {
    if (!this.#terms.has(term)) this.#terms.set(term, this.#segment.openPostings(term));
    return this.#terms.get(term);
  }

  /** `openClause` must have opened `range`. */
  getRangeCursor(range: TermRange): Cursor | undefined {
    return this.#unions.get(getRangeKey(range));
  }

  /** `openRankingTerms` must have opened `term`, which may be a prefix. */
  getRankingCursor(term: string): Cursor | undefined {
    return term.endsWith(WILDCARD) ? this.#unions.get(term) : this.getTermCursor(term);
  }

  /** Opens the cursors for a plan's ranking `terms`. */
  *openRankingTerms(terms: { term: string }[]): Task<void> {
    for (const { term } of terms) {
      if (term.endsWith(WILDCARD)) yield* this.#openUnion(term, getPrefixRanges(term.slice(0, -1)));
      else if (this.#openTerm(term)) yield;
    }
  }

  /** Opens the cursors that a matcher for `clause` needs, and returns the number of its terms and ranges. */
  *openClause(clause: Clause): Task<number> {
    let leafCount = 0;
    const pending = [clause];
    for (let next = pending.pop(); next; next = pending.pop()) {
      if (next.type === 'not') pending.push(next.clause);
      else if ('clauses' in next) pending.push(...next.clauses);
      else if (next.type === 'range') {
        leafCount++;
        yield* this.#openUnion(getRangeKey(next), [next]);
      } else {
        for (const term of next.type === 'term' ? [next.term] : next.terms) {
          leafCount++;
          if (this.#openTerm(term)) yield;
        }
      }
    }
    return leafCount;
  }

  /** Returns whether it is time to yield. */
  #openTerm(term: string): boolean {
    this.getTermCursor(term);
    return this.#terms.size % LOOKUPS_PER_STEP === 0;
  }

  *#openUnion(key: string, ranges: TermRange[]): Task<void> {
    if (this.#unions.has(key)) return;
    const union = yield* createUnionCursor(this.#segment, ranges);
    this.#unions.set(key, union.documentFrequency > 0 ? union : undefined);
    yield;
  }
}

function getRangeKey({ from, to }: TermRange): string {
  return `${from}\0${to}`;
}

/**
 * The term ranges that score `prefix`. English frequencies are indexed by stem, which may be shorter than the prefix.
 */
function getPrefixRanges(prefix: string): TermRange[] {
  const ranges = [createPrefixRange(prefix), createPrefixRange(STEM_PREFIX + prefix)];
  const stem = stemWord(prefix);
  return stem.startsWith(STEM_PREFIX) && stem !== STEM_PREFIX + prefix
    ? [...ranges, { from: stem, to: `${stem}\0` }]
    : ranges;
}

function* createUnionCursor(segment: Segment, ranges: TermRange[]): Task<UnionCursor> {
  const frequencies = new Int32Array(segment.documentCount);
  const fieldBoosts = new Int32Array(segment.documentCount);
  let documentFrequency = 0;
  for (const range of ranges) {
    yield* segment.visitPostings(range, (postings) => {
      for (let document = postings.seek(0); document !== NO_MORE_DOCS; document = postings.seek(document + 1)) {
        if (frequencies[document] === 0) documentFrequency++;
        frequencies[document] = (frequencies[document] || 1) + postings.getBodyFrequency();
        fieldBoosts[document] += postings.getFieldBoost();
      }
    });
  }
  return new UnionCursor(documentFrequency, frequencies, fieldBoosts);
}

/** The union of several terms' postings, with summed frequencies. */
class UnionCursor implements Cursor {
  readonly documentFrequency: number;
  #document = -1;
  /** The frequency in the body plus one, or 0 for a document that has none of the terms. */
  readonly #frequencies: Int32Array;
  readonly #fieldBoosts: Int32Array;

  constructor(documentFrequency: number, frequencies: Int32Array, fieldBoosts: Int32Array) {
    this.documentFrequency = documentFrequency;
    this.#frequencies = frequencies;
    this.#fieldBoosts = fieldBoosts;
  }

  clone(): Cursor {
    return new UnionCursor(this.documentFrequency, this.#frequencies, this.#fieldBoosts);
  }

  seek(target: number): number {
    if (target <= this.#document) return this.#document;
    const frequencies = this.#frequencies;
    let document = target;
    while (document < frequencies.length && frequencies[document] === 0) document++;
    this.#document = document < frequencies.length ? document : NO_MORE_DOCS;
    return this.#document;
  }

  seekCompetitive(target: number): number {
    return this.seek(target);
  }

  getBodyFrequency(): number {
    return this.#frequencies[this.#document] - 1;
  }

  getFieldBoost(): number {
    return this.#fieldBoosts[this.#document];
  }

  advanceShallow(): number {
    return NO_MORE_DOCS;
  }

  getMaxScore(): number {
    return Number.POSITIVE_INFINITY;
  }
}
