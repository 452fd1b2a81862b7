import type { Analyser } from '../analysis/analyser.ts';
import { findBlockStarts } from '../analysis/fields.ts';
import { stripNamespace, WILDCARD } from '../analysis/terms.ts';
import type { Document } from '../document/document.ts';
import {
  createSnippet,
  findBestWindow,
  MAX_SNIPPET_LENGTH,
  MAX_SNIPPET_TERMS,
  type Snippet,
  type WeightedTerm,
} from './snippet.ts';

/** A substring on word boundaries, and its offset in the full text. */
export interface Passage {
  start: number;
  text: string;
}

export interface MatchSummary extends Snippet {
  length: number;
  /** The term frequency of each query term. An occurrence in the title counts `TITLE_WEIGHT` times. */
  frequencies: number[];
}

const TITLE_WEIGHT = 3;
/** BM25 saturates, so further occurrences barely change the score. */
const MAX_MATCHES_PER_PATTERN = 40;
/**
 * A passage extends at least this many characters from the start of its match, so that it can contain a query phrase.
 */
const MIN_PASSAGE_LENGTH = 16;
const MAX_WORD_LENGTH = 40;
const AVERAGE_WORD_LENGTH = 6;
const MAX_SCAN_LENGTH = 30_000;

/** Concatenates `passages` with a separator token that prevents a phrase from matching across two. */
export function joinPassages(passages: Passage[]): string {
  return passages.map(({ text }) => text).join(' 0gap0 ');
}

/**
 * Finds candidate occurrences of a query's words by regular expression, which is many times faster than analysing the
 * text. Only those passages are then analysed. It can miss a variant spelling, so it never proves that a term is
 * absent.
 */
export class PassageFinder {
  readonly #terms: WeightedTerm[];
  readonly #analyser: Analyser;
  readonly #patterns: RegExp[];

  constructor(terms: WeightedTerm[], words: string[], analyser: Analyser) {
    this.#terms = terms;
    this.#analyser = analyser;
    // A stem's last letter may be one that the word lacks, as in "happi".
    const stems = terms.map(({ term }) => stripNamespace(term).replace(/(?<=\w{3})[ei]$|\*$/, ''));
    const starts = [...new Set([...stems, ...words])];
    this.#patterns = starts
      .filter((start) => start !== '' && !starts.some((other) => other !== start && start.startsWith(other)))
      .map((start) => new RegExp((/^\w/.test(start) ? '\\b' : '') + RegExp.escape(start), 'gi'));
  }

  find(text: string): Passage[] {
    const spans: [number, number][] = [];
    for (const offset of this.#findMatchOffsets(text)) {
      const last = spans.at(-1);
      const [start, end] = [findWordBoundary(text, offset, -1), findWordBoundary(text, offset + MIN_PASSAGE_LENGTH, 1)];
      if (last && start <= last[1] + 1) last[1] = Math.max(last[1], end);
      else spans.push([start, end]);
    }
    return spans.map(([start, end]) => ({ start, text: text.slice(start, end) }));
  }

  /** Creates the snippet of a document, and the statistics for ranking it. */
  summarise({ title, text, type }: Document, passages: Passage[]): MatchSummary {
    let found = this.#findOccurrences(passages, type);
    if (found.offsets.length === 0)
      found = this.#findOccurrences([{ start: 0, text: text.slice(0, MAX_SCAN_LENGTH) }], type);
    const { occurrences, offsets, blockStarts } = found;
    const frequencies = this.#terms.map(() => 0);
    for (const occurrence of occurrences) frequencies[occurrence % MAX_SNIPPET_TERMS]++;
    for (const occurrence of this.#findOccurrences([{ start: 0, text: title }]).occurrences) {
      frequencies[occurrence % MAX_SNIPPET_TERMS] += TITLE_WEIGHT;
    }

    const best = findBestWindow(occurrences, this.#terms, blockStarts) * MAX_SNIPPET_TERMS;
    const offset = offsets[occurrences.findIndex((occurrence) => occurrence >= best)] ?? 0;
    const start = findWordBoundary(
      text,
      Math.max(0, Math.min(offset - MAX_WORD_LENGTH, text.length - MAX_SNIPPET_LENGTH)),
      -1,
    );
    const end = findWordBoundary(text, offset + MAX_SNIPPET_LENGTH, 1);
    const continuation = { before: start > 0, after: end < text.length };
    const snippet = createSnippet(this.#analyser, text.slice(start, end), this.#terms, continuation, type);
    return { ...snippet, length: text.length, frequencies };
  }

  #findMatchOffsets(text: string): number[] {
    const offsets: number[] = [];
    for (const pattern of this.#patterns) {
      pattern.lastIndex = 0;
      for (
        let count = 0, match = pattern.exec(text);
        match && count < MAX_MATCHES_PER_PATTERN;
        count++, match = pattern.exec(text)
      ) {
        offsets.push(match.index);
      }
    }
    return offsets.sort((a, b) => a - b);
  }

  /** The occurrences of the query's terms, both in the encoding of `findBestWindow` and as character offsets. */
  #findOccurrences(
    passages: Passage[],
    pageType?: string,
  ): { occurrences: number[]; offsets: number[]; blockStarts: Set<number> } {
    const { vocabulary } = this.#analyser;
    const ids = this.#terms.map(({ term }) => vocabulary.intern(term));
    const prefixes = this.#terms.map(({ term }) => (term.endsWith(WILDCARD) ? term.slice(0, -1) : undefined));
    const hasPrefix = prefixes.some(Boolean);
    const occurrences: number[] = [];
    const offsets: number[] = [];
    const blockStarts = new Set<number>();
    let position = 0;
    for (const { start, text } of passages) {
      const tokens = this.#analyser.analyse(text);
      const { count, terms, starts, ends } = tokens;
      // Estimates the number of skipped words, so that distant passages do not share a window.
      position = Math.max(position, Math.floor(start / AVERAGE_WORD_LENGTH));
      for (const token of findBlockStarts(text, tokens, pageType)) blockStarts.add(position + token);
      for (let token = 0; token < count; token++, position++) {
        let index = ids.indexOf(terms[token]);
        if (index < 0 && hasPrefix) {
          const word = text.slice(starts[token], ends[token]).toLowerCase();
          index = prefixes.findIndex((prefix) => prefix && word.startsWith(prefix));
        }
        if (index < 0) continue;
        occurrences.push(position * MAX_SNIPPET_TERMS + index);
        offsets.push(start + starts[token]);
      }
    }
    return { occurrences, offsets, blockStarts };
  }
}

/** The nearest word boundary from offset `from` in the direction `step`, at most `MAX_WORD_LENGTH` characters away. */
function findWordBoundary(text: string, from: number, step: 1 | -1): number {
  let boundary = Math.min(from, text.length);
  const isInside = (): boolean => text.charCodeAt(step > 0 ? boundary : boundary - 1) > 0x20;
  for (let steps = 0; steps < MAX_WORD_LENGTH && isInside(); steps++) boundary += step;
  const splitsSurrogatePair = (text.charCodeAt(boundary) & 0xfc00) === 0xdc00;
  return splitsSurrogatePair ? boundary + step : boundary;
}
