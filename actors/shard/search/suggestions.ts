import type { shardCompletions, WordCounts } from '../../../protocol/messages/internal/shard.ts';
import type { RequestOf } from '../../../protocol/transport/endpoint.ts';
import {
  computeEditDistance,
  getCorrectionCandidates,
  getMaxEditDistance,
  sortByEditDistance,
  sortByFrequency,
  toKeystrokes,
} from '../../common/analysis/spelling.ts';
import type { TermRange } from '../../common/analysis/terms.ts';
import type { Task } from '../../common/async/scheduler.ts';
import { NO_MORE_DOCS } from '../segment/postings-cursor.ts';
import type { Segment } from '../segment/segment.ts';
import { createMatcher, findNextMatch, isFullyReadable, restrictMatcher } from './matcher.ts';
import { QueryCursors } from './query-cursors.ts';

/** `limit` times this many words are counted, since their order differs between segments and contexts. */
const OVERSAMPLING = 3;
const MAX_SPELLINGS = 100;
const DOCUMENTS_PER_STEP = 4096;

/** The most frequent words in `ranges`, counted over the live pages that contain every term of `context`. */
export function* findCompletions(
  segments: readonly Segment[],
  { ranges, context, limit, collections }: RequestOf<typeof shardCompletions>,
): Task<WordCounts> {
  const maxWordCount = limit * OVERSAMPLING;
  const frequentWords: WordCounts = [];
  for (const segment of segments)
    frequentWords.push(...(yield* findFrequentWords(segment, ranges, maxWordCount, collections)));
  const words = sortByFrequency(frequentWords)
    .slice(0, maxWordCount)
    .map(([word]) => word);
  return yield* countPages(segments, words, context, collections);
}

/** The words of live pages within an edit distance of 1 or 2 from `word`, depending on its length. */
export function* findSpellings(
  segments: readonly Segment[],
  word: string,
  collections: string[] | undefined,
): Task<WordCounts> {
  const keystrokes = toKeystrokes(word);
  const maxEditDistance = getMaxEditDistance(keystrokes);
  const { range, words } = getCorrectionCandidates(word);
  const isHangul = keystrokes !== word;
  const getEditDistance = (candidate: string): number =>
    computeEditDistance(keystrokes, isHangul ? toKeystrokes(candidate) : candidate, maxEditDistance);
  const candidates = new Set<string>();
  for (const { dictionary } of segments) {
    for (const candidate of words) {
      if (dictionary.find(candidate) && getEditDistance(candidate) <= maxEditDistance) candidates.add(candidate);
      yield;
    }
    yield* dictionary.visitTerms(range, (cursor) => {
      if (
        Math.abs(cursor.length - word.length) <= maxEditDistance &&
        getEditDistance(cursor.getTerm()) <= maxEditDistance
      )
        candidates.add(cursor.getTerm());
    });
  }
  return sortByEditDistance(word, yield* countPages(segments, [...candidates], [], collections)).slice(
    0,
    MAX_SPELLINGS,
  );
}

/** For each of `words`, the number of pages that contain it and `context`. Words with a count of 0 are omitted. */
function* countPages(
  segments: readonly Segment[],
  words: string[],
  context: string[],
  collections: string[] | undefined,
): Task<WordCounts> {
  const counts: WordCounts = words.map((word) => [word, 0]);
  for (const segment of segments) {
    const countWord = yield* createCounter(segment, context, collections);
    for (const entry of counts) {
      entry[1] += countWord(entry[0]);
      yield;
    }
  }
  return counts.filter(([, count]) => count > 0);
}

/** Counts only the pages of `collections`, so that words of unreadable pages cannot displace readable ones. */
function* findFrequentWords(
  segment: Segment,
  ranges: TermRange[],
  limit: number,
  collections: string[] | undefined,
): Task<WordCounts> {
  const countWord = isFullyReadable(segment, collections) ? undefined : yield* createCounter(segment, [], collections);
  let topWords: WordCounts = [];
  let minPageCount = 0;
  for (const range of ranges) {
    yield* segment.dictionary.visitTerms(range, (cursor) => {
      if (cursor.documentFrequency <= minPageCount) return;
      const pageCount = countWord?.(cursor.getTerm()) ?? cursor.documentFrequency;
      if (pageCount <= minPageCount || topWords.push([cursor.getTerm(), pageCount]) < limit * 2) return;
      topWords = sortByFrequency(topWords).slice(0, limit);
      minPageCount = topWords[limit - 1][1];
    });
  }
  return topWords;
}

/** Returns a counter of the live pages with a word and `context`, so that removed pages give no suggestions. */
function* createCounter(
  segment: Segment,
  context: string[],
  collections: string[] | undefined,
): Task<(word: string) => number> {
  if (context.length === 0 && segment.deletedCount === 0 && isFullyReadable(segment, collections))
    return (word) => segment.dictionary.find(word)?.documentFrequency ?? 0;
  const clauses = context.map((term) => ({ type: 'term' as const, term }));
  const matcher = restrictMatcher(
    createMatcher({ type: 'and', clauses }, new QueryCursors(segment)),
    segment,
    collections,
  );
  const counts = new Uint8Array(segment.documentCount);
  for (let start = 0; start < segment.documentCount; start += DOCUMENTS_PER_STEP) {
    const end = Math.min(start + DOCUMENTS_PER_STEP, segment.documentCount);
    for (
      let document = findNextMatch(segment, matcher, start, end);
      document !== NO_MORE_DOCS;
      document = findNextMatch(segment, matcher, document + 1, end)
    )
      counts[document] = 1;
    yield;
  }
  return (word) => {
    const postings = segment.openPostings(word);
    if (!postings) return 0;
    let count = 0;
    for (let document = postings.seek(0); document !== NO_MORE_DOCS; document = postings.seek(document + 1))
      count += counts[document];
    return count;
  };
}
