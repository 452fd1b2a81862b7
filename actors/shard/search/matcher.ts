import type { Clause } from '../../../protocol/messages/internal/shard.ts';
import { BLOCK_START } from '../../common/analysis/terms.ts';
import { sumBy } from '../../common/arrays.ts';
import { type Cursor, NO_MORE_DOCS, type PostingsCursor } from '../segment/postings-cursor.ts';
import type { Segment } from '../segment/segment.ts';
import type { QueryCursors } from './query-cursors.ts';

/**
 * A Boolean clause over one segment, as a two-phase iterator: `nextCandidate` approximates, and `matches` confirms.
 * Targets never decrease, and no method moves a cursor past the first document at or after its target. So all clauses
 * and the scorer can share one cursor per term.
 */
export interface Matcher {
  /** The estimated number of candidates. */
  readonly cost: number;
  /** No document in `[target, result)` matches. The result is only a candidate. */
  nextCandidate(target: number): number;
  matches(document: number): boolean;
}

const MATCH_NONE: Matcher = { cost: 0, nextCandidate: () => NO_MORE_DOCS, matches: () => false };

/** `cursors.openClause` must have run for a clause with ranges. */
export function createMatcher(clause: Clause, cursors: QueryCursors): Matcher {
  switch (clause.type) {
    case 'term':
    case 'range': {
      const cursor = clause.type === 'term' ? cursors.getTermCursor(clause.term) : cursors.getRangeCursor(clause);
      return cursor ? new TermMatcher(cursor) : MATCH_NONE;
    }
    case 'phrase': {
      const found = clause.terms.flatMap((term) => cursors.getTermCursor(term) ?? []);
      return found.length < clause.terms.length
        ? MATCH_NONE
        : new PhraseMatcher(found, cursors.getTermCursor(BLOCK_START));
    }
    case 'not':
      return new NotMatcher(createMatcher(clause.clause, cursors));
    default: {
      const children = clause.clauses.map((child) => createMatcher(child, cursors));
      if (children.length === 1) return children[0];
      return clause.type === 'and' ? new AndMatcher(children) : new OrMatcher(children);
    }
  }
}

/** Limits `matcher` to the documents of `collections`. It is returned unchanged if the segment has no others. */
export function restrictMatcher(matcher: Matcher, segment: Segment, collections: string[] | undefined): Matcher {
  if (!collections || matcher === MATCH_NONE) return matcher;
  const { names, ordinals } = segment.collections;
  const isReadable = names.map((name) => collections.includes(name));
  if (!isReadable.includes(true)) return MATCH_NONE;
  return isReadable.includes(false) ? new CollectionMatcher(matcher, ordinals, isReadable) : matcher;
}

/** Whether every document of the segment is in one of `collections`. */
export function isFullyReadable(segment: Segment, collections: string[] | undefined): boolean {
  return !collections || segment.collections.names.every((name) => collections.includes(name));
}

/** The first live matching document in `[target, end)`, or `NO_MORE_DOCS`. */
export function findNextMatch(segment: Segment, matcher: Matcher, target: number, end = segment.documentCount): number {
  for (let document = target; document < end;) {
    const next = matcher.nextCandidate(document);
    if (next === document && !segment.isDeleted(document) && matcher.matches(document)) return document;
    document = Math.max(next, document + 1);
  }
  return NO_MORE_DOCS;
}

const sortByCost = (matchers: Matcher[]): Matcher[] => matchers.sort((a, b) => a.cost - b.cost);

class TermMatcher implements Matcher {
  readonly cost: number;
  readonly #cursor: Cursor;

  constructor(cursor: Cursor) {
    this.#cursor = cursor;
    this.cost = cursor.documentFrequency;
  }

  nextCandidate(target: number): number {
    return this.#cursor.seek(target);
  }

  matches(document: number): boolean {
    return this.#cursor.seek(document) === document;
  }
}

class AndMatcher implements Matcher {
  readonly cost: number;
  readonly #children: Matcher[];

  constructor(children: Matcher[]) {
    this.#children = sortByCost(children);
    this.cost = children[0]?.cost ?? NO_MORE_DOCS;
  }

  nextCandidate(target: number): number {
    for (const child of this.#children) {
      const next = child.nextCandidate(target);
      if (next !== target) return next;
    }
    return target;
  }

  matches(document: number): boolean {
    for (const child of this.#children) if (!child.matches(document)) return false;
    return true;
  }
}

class OrMatcher implements Matcher {
  readonly cost: number;
  readonly #children: Matcher[];

  constructor(children: Matcher[]) {
    this.#children = sortByCost(children.filter((child) => child !== MATCH_NONE));
    this.cost = sumBy(children, (child) => child.cost);
  }

  nextCandidate(target: number): number {
    let minDocument = NO_MORE_DOCS;
    for (const child of this.#children) {
      const next = child.nextCandidate(target);
      if (next === target) return target;
      if (next < minDocument) minDocument = next;
    }
    return minDocument;
  }

  matches(document: number): boolean {
    for (const child of this.#children) if (child.matches(document)) return true;
    return false;
  }
}

class CollectionMatcher implements Matcher {
  readonly cost: number;
  readonly #child: Matcher;
  readonly #ordinals: Uint16Array;
  readonly #isReadable: boolean[];

  constructor(child: Matcher, ordinals: Uint16Array, isReadable: boolean[]) {
    this.cost = child.cost;
    this.#child = child;
    this.#ordinals = ordinals;
    this.#isReadable = isReadable;
  }

  nextCandidate(target: number): number {
    const ordinals = this.#ordinals;
    let document = this.#child.nextCandidate(target);
    while (document < ordinals.length && !this.#isReadable[ordinals[document]]) document++;
    return document < ordinals.length ? document : NO_MORE_DOCS;
  }

  matches(document: number): boolean {
    return this.#isReadable[this.#ordinals[document]] && this.#child.matches(document);
  }
}

class NotMatcher implements Matcher {
  readonly cost = NO_MORE_DOCS;
  readonly #child: Matcher;

  constructor(child: Matcher) {
    this.#child = child;
  }

  nextCandidate(target: number): number {
    return target;
  }

  matches(document: number): boolean {
    return !this.#child.matches(document);
  }
}

class PhraseMatcher implements Matcher {
  readonly cost: number;
  readonly #conjunction: AndMatcher;
  readonly #words: { cursor: PostingsCursor; offset: number; count: number; index: number }[];
  readonly #blockStarts: PostingsCursor | undefined;

  constructor(cursors: PostingsCursor[], blockStarts: PostingsCursor | undefined) {
    this.#blockStarts = blockStarts;
    this.#conjunction = new AndMatcher(cursors.map((cursor) => new TermMatcher(cursor)));
    this.cost = this.#conjunction.cost;
    this.#words = cursors.map((cursor, offset) => ({ cursor, offset, count: 0, index: 0 }));
  }

  nextCandidate(target: number): number {
    return this.#conjunction.nextCandidate(target);
  }

  matches(document: number): boolean {
    if (!this.#conjunction.matches(document)) return false;
    const words = this.#words;
    for (const word of words) {
      word.count = word.cursor.loadPositions();
      word.index = 0;
    }
    let start = this.#findOccurrence(0);
    if (start === NO_MORE_DOCS) return false;
    const blockStarts = this.#blockStarts;
    if (blockStarts?.seek(document) !== document) return true;
    const blockCount = blockStarts.loadPositions();
    const { positions } = blockStarts;
    for (let block = 0; start !== NO_MORE_DOCS; start = this.#findOccurrence(positions[block])) {
      while (block < blockCount && positions[block] <= start) block++;
      if (block === blockCount || positions[block] >= start + words.length) return true;
    }
    return false;
  }

  /** The first position at or after `from` at which the phrase starts, or `NO_MORE_DOCS`. */
  #findOccurrence(from: number): number {
    const words = this.#words;
    let start = from;
    // Leapfrog: advance `start` to each word's next occurrence in turn, until all words are aligned.
    for (
      let alignedCount = 0, index = 0;
      alignedCount < words.length;
      index = index + 1 < words.length ? index + 1 : 0
    ) {
      const word = words[index];
      const { positions } = word.cursor;
      while (word.index < word.count && positions[word.index] - word.offset < start) word.index++;
      if (word.index === word.count) return NO_MORE_DOCS;
      const found = positions[word.index] - word.offset;
      alignedCount = found === start ? alignedCount + 1 : 1;
      start = found;
    }
    return start;
  }
}
