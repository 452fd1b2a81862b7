import { shardCompletions, shardCorrections, type WordCounts } from '../../../protocol/messages/internal/shard.ts';
import { FILTERS } from '../../../protocol/query/tree.ts';
import { type Analyser, NO_TERM } from '../../common/analysis/analyser.ts';
import {
  getCompletionRanges,
  getMaxEditDistance,
  sortByEditDistance,
  sortByFrequency,
  toKeystrokes,
} from '../../common/analysis/spelling.ts';
import { foldWord, isStopTerm } from '../../common/analysis/token-filters.ts';
import { findLastWord, UNSPACED } from '../../common/analysis/tokenizer.ts';
import type { ShardSet } from './shard-set.ts';

const MAX_CORRECTED_WORDS = 4;
const MAX_CORRECTED_WORD_LENGTH = 32;
const MAX_CONTEXT_TERMS = 3;

const WORDS = /[\p{L}\p{N}\p{M}]+\*?/gu;
/** Query text that is not searched for: a filter other than `title:`, an operator, or an excluded word. */
const NON_SEARCH_TEXT = new RegExp(
  `\\b(?:${FILTERS.filter((name) => name !== 'title').join('|')}):\\S*|\\btitle:|\\bNOT\\s+\\S+|\\b(?:AND|OR)\\b|(?<!\\S)[-!]\\S+`,
  'g',
);

/** Replaces `NON_SEARCH_TEXT` with spaces, so that the remaining words keep their offsets. */
const maskNonSearchText = (query: string): string => query.replace(NON_SEARCH_TEXT, (text) => ' '.repeat(text.length));

/** Completes the last word of `query`, preferring words that co-occur with the earlier ones. Returns whole queries. */
export async function completeQuery(
  shards: ShardSet,
  analyser: Analyser,
  query: string,
  limit: number,
): Promise<string[]> {
  analyser.trimCache();
  const searchText = maskNonSearchText(query);
  await shards.schedule(analyser.cacheWords(searchText));
  const lastWord = findLastWord(searchText);
  const prefix = lastWord && foldWord(lastWord);
  if (!lastWord || !prefix) return [];
  const before = query.slice(0, -lastWord.length);
  const contextTerms = analyser.listTerms(searchText.slice(0, -lastWord.length)).filter((term) => !isStopTerm(term));
  const fetchCompletions = async (context: string[]): Promise<WordCounts> => {
    const replies = await shards.requestAll(shardCompletions, { ranges: getCompletionRanges(prefix), context, limit });
    return sortByFrequency(replies.flatMap(({ words }) => words));
  };
  let words = await fetchCompletions(contextTerms.slice(-MAX_CONTEXT_TERMS));
  if (words.length === 0 && contextTerms.length > 0) words = await fetchCompletions([]);
  return words.slice(0, limit).map(([word]) => before + word);
}

/** Replaces each word that `mayBeMisspelt` with the closest indexed word. Undefined if nothing changes. */
export async function correctSpelling(
  shards: ShardSet,
  analyser: Analyser,
  query: string,
  mayBeMisspelt: (terms: string[]) => boolean,
): Promise<string | undefined> {
  const misspellings = [...maskNonSearchText(query).matchAll(WORDS)]
    .filter(([word]) => word.length <= MAX_CORRECTED_WORD_LENGTH && !/[\d*]/.test(word) && !UNSPACED.test(word))
    .filter(([word]) => mayBeMisspelt(analyser.listTerms(word)))
    .map(({ 0: word, index }) => ({ index, word, stem: getIndexedForm(word, analyser) }))
    .filter(({ stem }) => getMaxEditDistance(toKeystrokes(stem)) > 0)
    .slice(0, MAX_CORRECTED_WORDS);
  if (misspellings.length === 0) return undefined;
  const replies = await shards.requestAll(shardCorrections, { words: misspellings.map(({ stem }) => stem) });

  let text = query;
  for (const [wordIndex, { index, word, stem }] of [...misspellings.entries()].reverse()) {
    const candidates = replies.flatMap((reply) => reply.candidates[wordIndex]);
    const best = sortByEditDistance(stem, candidates)[0]?.[0];
    if (best === undefined || best === stem) continue;
    text = text.slice(0, index) + best + foldWord(word).slice(stem.length) + text.slice(index + word.length);
  }
  return text === query ? undefined : text;
}

/** The indexed form of `word`: folded, and without a Korean ending. */
function getIndexedForm(word: string, analyser: Analyser): string {
  const folded = foldWord(word);
  const { count, terms, spellings } = analyser.analyse(word);
  const indexedForm =
    count > 0 ? analyser.vocabulary.getTerm(spellings[0] === NO_TERM ? terms[0] : spellings[0]) : folded;
  return indexedForm.length > 1 && folded.startsWith(indexedForm) ? indexedForm : folded;
}
