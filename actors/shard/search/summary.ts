import type { Summary } from '../../../protocol/messages/internal/shard.ts';
import type { Analyser } from '../../common/analysis/analyser.ts';
import { BLOCK_START, createPrefixRange, WILDCARD } from '../../common/analysis/terms.ts';
import { findFloorIndex } from '../../common/arrays.ts';
import type { Task } from '../../common/async/scheduler.ts';
import {
  createSnippet,
  findBestWindow,
  LEAD_WORDS,
  MAX_SNIPPET_TERMS,
  SNIPPET_WORDS,
  type WeightedTerm,
} from '../../common/matching/snippet.ts';
import type { Segment } from '../segment/segment.ts';

/** Only a term's first occurrences are snippet candidates, which bounds the cost of a very long page. */
const MAX_OCCURRENCES = 20_000;
/** Analysing a page this short costs less than reading its positions. */
const SHORT_PAGE_PASSAGES = 2;

export function* createSummary(
  segment: Segment,
  document: number,
  terms: WeightedTerm[],
  analyser: Analyser,
): Task<Summary> {
  const page = segment.readPage(document);
  const start =
    page.passageCount > SHORT_PAGE_PASSAGES
      ? findBestWindow(
          yield* findOccurrences(segment, document, terms, analyser),
          terms,
          openBlockStarts(segment, document),
        )
      : undefined;
  // `continuation` tells whether the page has more text before and after `text`.
  const { text, surroundings: continuation } =
    start === undefined ? page.readText() : page.readText(start - LEAD_WORDS, start + SNIPPET_WORDS);
  return {
    url: page.url,
    title: page.title,
    ...page.metadata,
    collection: segment.getCollection(document),
    ...createSnippet(analyser, text, terms, continuation, page.metadata.type),
  };
}

/** The start positions of text blocks, relative to the body. They are read on first use, as most hits need none. */
function openBlockStarts(segment: Segment, document: number): Pick<Set<number>, 'has'> {
  let starts: Int32Array | undefined;
  const readStarts = (): Int32Array => {
    const cursor = segment.openPostings(BLOCK_START);
    if (cursor?.seek(document) !== document) return new Int32Array();
    const count = cursor.loadPositions(MAX_OCCURRENCES);
    return cursor.positions.subarray(0, count);
  };
  return {
    has(bodyPosition) {
      starts ??= readStarts();
      const position = bodyPosition + segment.columns.bodyStarts[document];
      return starts[findFloorIndex(starts, position)] === position;
    },
  };
}

/** The sorted occurrences of `terms` in the body, each encoded as `position * MAX_SNIPPET_TERMS + termIndex`. */
function* findOccurrences(
  segment: Segment,
  document: number,
  terms: WeightedTerm[],
  analyser: Analyser,
): Task<Int32Array> {
  const occurrences: number[] = [];
  const bodyStart = segment.columns.bodyStarts[document];
  const length = segment.columns.lengths[document];
  for (const [termIndex, { term }] of terms.entries()) {
    const cursor = segment.openPostings(
      term.endsWith(WILDCARD) ? yield* resolvePrefix(segment, document, term, analyser) : term,
    );
    if (cursor?.seek(document) !== document) continue;
    const count = cursor.loadPositions(MAX_OCCURRENCES);
    for (let positionIndex = 0; positionIndex < count; positionIndex++) {
      const position = cursor.positions[positionIndex] - bodyStart;
      if (position >= 0 && position < length) occurrences.push(position * MAX_SNIPPET_TERMS + termIndex);
    }
  }
  return Int32Array.from(occurrences).sort();
}

/** The indexed term of the document's first word, in dictionary order, that has the prefix `wildcard`. */
function* resolvePrefix(segment: Segment, document: number, wildcard: string, analyser: Analyser): Task<string> {
  let word = '';
  yield* segment.visitPostings(createPrefixRange(wildcard.slice(0, -1)), (postings, termCursor) => {
    if (postings.seek(document) === document) word = termCursor.getTerm();
    return word !== '';
  });
  return analyser.listTerms(word)[0] ?? wildcard;
}
