// Query-time ranking signals: those that depend on the query as well as the page. Index-time ones are in
// ../index/ranking-signals.ts, and the base score is in bm25.ts.
//
// To add a signal, multiply it into `computeDocumentFactor`. For a new per-document value, add a column in
// ../segment/columns.ts, fill it in `SegmentBuilder.add`, and raise `INDEX_FORMAT`. A signal that adds to the score, as
// proximity does, must also be added to the upper bounds in max-score-scorer.ts, or pruning would lose hits.
import { TITLE_WEIGHT } from '../../common/analysis/fields.ts';
import type { QueryColumns } from '../segment/columns.ts';
import type { PostingsCursor } from '../segment/postings-cursor.ts';
import { saturate } from './bm25.ts';

/** The score multiplier of a page that is not in the query's language. */
const OTHER_LANGUAGE_FACTOR = 0.85;

/** The maximum proximity score of a term pair, as a fraction of the weight of its more frequent term. */
export const PAIR_WEIGHT = 0.4;
const MAX_NEAR_DISTANCE = 8;
/** Only a term's first occurrences are paired, which bounds the cost of a long page. */
const MAX_PAIRED_POSITIONS = 64;

/** A multiplier of the whole score. It must be in (0, 1], so that the score bounds stay valid. Language 0 is unknown. */
export function computeDocumentFactor({ languages }: QueryColumns, document: number, queryLanguage: number): number {
  const language = languages[document];
  return language === queryLanguage || language === 0 || queryLanguage === 0 ? 1 : OTHER_LANGUAGE_FACTOR;
}

/** The position range of a document's body, and the weighted frequency of one occurrence in it. */
export interface DocumentLayout {
  bodyStart: number;
  bodyEnd: number;
  occurrenceWeight: number;
}

/**
 * The proximity of two terms, from 0 to 1: half for how often `second` directly follows `first`, and half for how often
 * they are within `MAX_NEAR_DISTANCE`. No occurrence is paired twice, so the result is at most `saturate` of the
 * smaller of the two `weightedTf`.
 */
export function scoreProximity(first: PostingsCursor, second: PostingsCursor, layout: DocumentLayout): number {
  const { bodyStart, bodyEnd, occurrenceWeight } = layout;
  const firstCount = first.loadPositions(MAX_PAIRED_POSITIONS);
  const secondCount = second.loadPositions(MAX_PAIRED_POSITIONS);
  const firstPositions = first.positions;
  const secondPositions = second.positions;
  let adjacentTf = 0;
  let nearTf = 0;
  for (let at = 0, next = 0, unpaired = 0; at < firstCount && firstPositions[at] < bodyEnd; at++) {
    const position = firstPositions[at];
    const weight = position < bodyStart ? TITLE_WEIGHT : occurrenceWeight;
    while (next < secondCount && secondPositions[next] <= position) next++;
    if (next < secondCount && secondPositions[next] === position + 1) adjacentTf += weight;
    while (unpaired < secondCount && secondPositions[unpaired] < position - MAX_NEAR_DISTANCE) unpaired++;
    if (unpaired < secondCount && secondPositions[unpaired] <= position + MAX_NEAR_DISTANCE) {
      nearTf += weight;
      unpaired++;
    }
  }
  return (saturate(adjacentTf) + saturate(nearTf)) / 2;
}
