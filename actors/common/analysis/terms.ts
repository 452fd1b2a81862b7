// Each kind of term has a namespace, whose prefix is a control character. A term without a prefix is an unstemmed word;
// prefix queries, completion and spelling correction read only those.
export const FILTER_PREFIX = '\u0001';
/** An English stem. */
export const STEM_PREFIX = '\u0002';
/** Two adjacent Hangul, Han or kana characters. Bigrams affect ranking, but not matching. */
export const BIGRAM_PREFIX = '\u0003';

/** Indexed at the position of the first word of each block but the first. No phrase continues onto such a position. */
export const BLOCK_START = `${FILTER_PREFIX}b`;

/** The suffix of a ranking term that matches every word with that prefix. */
export const WILDCARD = '*';

export interface TermRange {
  from: string;
  /** Exclusive. */
  to: string;
}

export function createPrefixRange(prefix: string): TermRange {
  return { from: prefix, to: `${prefix}\uffff` };
}

/** `term` without its namespace prefix, for display. */
export function stripNamespace(term: string): string {
  return term < ' ' ? term.slice(1) : term;
}

export function isWordTerm(term: string): boolean {
  return !term.startsWith(BIGRAM_PREFIX) && !term.endsWith(WILDCARD);
}

/** BM25's inverse document frequency. */
export function computeIdf(documentFrequency: number, documentCount: number): number {
  const clampedFrequency = Math.min(documentFrequency, documentCount);
  return Math.log(1 + (documentCount - clampedFrequency + 0.5) / (clampedFrequency + 0.5));
}
