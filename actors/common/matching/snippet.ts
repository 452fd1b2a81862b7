import type { Highlight } from '../../../protocol/messages/query.ts';
import { type Analyser, NO_TERM, type Tokens } from '../analysis/analyser.ts';
import { findBlockStarts } from '../analysis/fields.ts';
import { BIGRAM_PREFIX, WILDCARD } from '../analysis/terms.ts';

export interface WeightedTerm {
  term: string;
  weight: number;
}

export interface Snippet {
  snippet: string;
  highlights: Highlight[];
}

/** A snippet has about `SNIPPET_WORDS` words, of which `LEAD_WORDS` precede the first match. */
export const SNIPPET_WORDS = 36;
export const LEAD_WORDS = 6;
export const MAX_SNIPPET_LENGTH = 320;
const MAX_LEAD_LENGTH = 60;
const WINDOW_WORDS = 24;

/** An occurrence is encoded as `position * MAX_SNIPPET_TERMS + termIndex`. */
export const MAX_SNIPPET_TERMS = 32;

/** The `MAX_SNIPPET_TERMS` terms of `ranking` with the highest weights, in query order and without bigrams. */
export function selectSnippetTerms(ranking: WeightedTerm[]): WeightedTerm[] {
  const terms = ranking.filter(({ term }) => !term.startsWith(BIGRAM_PREFIX));
  if (terms.length <= MAX_SNIPPET_TERMS) return terms;
  const topTerms = new Set(terms.toSorted((a, b) => b.weight - a.weight).slice(0, MAX_SNIPPET_TERMS));
  return terms.filter((term) => topTerms.has(term));
}

/**
 * The start position of the window with the highest total weight of distinct query terms. A term counts twice if it
 * directly follows the preceding query term within one block. `occurrences` must be sorted.
 */
export function findBestWindow(
  occurrences: ArrayLike<number>,
  terms: WeightedTerm[],
  blockStarts: Pick<Set<number>, 'has'>,
): number {
  const inWindow = new Int32Array(MAX_SNIPPET_TERMS * 2);
  let score = 0;
  const updateScore = (index: number, step: 1 | -1): void => {
    const term = occurrences[index] % MAX_SNIPPET_TERMS;
    const followsPrevious =
      term > 0 &&
      index > 0 &&
      occurrences[index - 1] === occurrences[index] - MAX_SNIPPET_TERMS - 1 &&
      !blockStarts.has(Math.floor(occurrences[index] / MAX_SNIPPET_TERMS));
    for (let slot = term; slot <= (followsPrevious ? term + MAX_SNIPPET_TERMS : term); slot += MAX_SNIPPET_TERMS) {
      inWindow[slot] += step;
      if (inWindow[slot] === (step > 0 ? 1 : 0)) score += step * terms[term].weight;
    }
  };

  let best = 0;
  let bestScore = 0;
  for (let first = 0, last = 0; last < occurrences.length; last++) {
    updateScore(last, 1);
    while (occurrences[last] - occurrences[first] > WINDOW_WORDS * MAX_SNIPPET_TERMS) updateScore(first++, -1);
    if (score > bestScore * (1 + 1e-9)) {
      bestScore = score;
      best = Math.floor(occurrences[first] / MAX_SNIPPET_TERMS);
    }
  }
  return best;
}

/** Whether the page has more text before and after the `text` that is passed to `createSnippet`. */
export interface TextContinuation {
  before: boolean;
  after: boolean;
}

/** Creates a highlighted snippet from the best window of `text`. `terms` has at most `MAX_SNIPPET_TERMS` entries. */
export function createSnippet(
  analyser: Analyser,
  text: string,
  terms: WeightedTerm[],
  continuation: TextContinuation = { before: false, after: false },
  pageType?: string,
): Snippet {
  const tokens = analyser.analyse(text);
  const { vocabulary } = analyser;
  const ids = terms.map(({ term }) => vocabulary.intern(term));
  const prefixes = terms.map(({ term }) => (term.endsWith(WILDCARD) ? term.slice(0, -1) : undefined));
  const hasPrefix = prefixes.some(Boolean);
  const findPrefixIndex = (id: number): number =>
    id === NO_TERM ? -1 : prefixes.findIndex((prefix) => prefix && vocabulary.getTerm(id).startsWith(prefix));
  const matches: number[] = [];
  const occurrences: number[] = [];
  for (let token = 0; token < tokens.count; token++) {
    let index = ids.indexOf(tokens.terms[token]);
    if (index < 0 && hasPrefix)
      index = Math.max(findPrefixIndex(tokens.terms[token]), findPrefixIndex(tokens.spellings[token]));
    if (index < 0) continue;
    matches.push(token);
    occurrences.push(token * MAX_SNIPPET_TERMS + index);
  }
  const blockStarts = new Set(terms.length > 1 ? findBlockStarts(text, tokens, pageType) : undefined);
  const [start, end] = findSnippetRange(text, tokens, findBestWindow(occurrences, terms, blockStarts));

  let snippet = start > 0 || continuation.before ? '… ' : '';
  let copiedEnd = start;
  const highlights: Highlight[] = [];
  for (const token of matches) {
    if (tokens.starts[token] < copiedEnd || tokens.starts[token] >= end) continue;
    const gap = text.slice(copiedEnd, tokens.starts[token]).replace(/\s+/g, ' ');
    snippet += snippet ? gap : gap.trimStart();
    copiedEnd = Math.min(tokens.ends[token], end);
    const from = snippet.length;
    snippet += text.slice(tokens.starts[token], copiedEnd);
    const previous = highlights.at(-1);
    if (previous?.[1] === from) previous[1] = snippet.length;
    else highlights.push([from, snippet.length]);
  }
  snippet = (snippet + text.slice(copiedEnd, end).replace(/\s+/g, ' ')).trim();
  return { snippet: end < text.length || continuation.after ? `${snippet} …` : snippet, highlights };
}

/** The start and end offset, on word boundaries, of a snippet whose first match is the token at index `match`. */
function findSnippetRange(text: string, { count, starts, ends }: Tokens, match: number): [number, number] {
  if (count === 0) return [0, floorToCodePoint(text, MAX_SNIPPET_LENGTH)];
  // A match near the end of the text gets more leading words, so that the snippet keeps its length.
  const lead = Math.max(LEAD_WORDS, SNIPPET_WORDS - (count - match));
  const leadLength = Math.max(MAX_LEAD_LENGTH, MAX_SNIPPET_LENGTH - (text.length - starts[match]));
  let first = match;
  while (first > 0 && match - first < lead && starts[match] - starts[first - 1] <= leadLength) first--;
  const start = first === 0 && starts[match] <= leadLength ? 0 : starts[first];

  const limit = start + MAX_SNIPPET_LENGTH;
  let last = match;
  while (last < count - 1 && last + 1 - first < SNIPPET_WORDS && ends[last + 1] <= limit) last++;
  // A Korean token excludes its particle, so extend to the end of the word.
  const wordEnd = ends[last] + (/^[가-힣]*/.exec(text.slice(ends[last], limit))?.[0].length ?? 0);
  const end = last === count - 1 && text.length <= limit ? text.length : wordEnd;
  return [start, floorToCodePoint(text, Math.min(end, limit))];
}

/** The greatest length up to `length` that does not cut a surrogate pair. */
export function floorToCodePoint(text: string, length: number): number {
  if (length >= text.length) return text.length;
  return (text.codePointAt(length - 1) ?? 0) > 0xffff ? length - 1 : length;
}

/** `text` on one line, and at most `length` characters long. */
export function toSingleLine(text: string, length: number): string {
  const line = text.replace(/\s+/g, ' ').trim();
  return line.slice(0, floorToCodePoint(line, length));
}
