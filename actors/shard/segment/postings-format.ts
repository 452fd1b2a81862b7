// The postings of one term are: its positions | its document blocks | its skip table.
//
// A block is a varint that holds four bit widths, then four bit-packed arrays: document gaps, body frequencies,
// frequencies in the other fields, and field boosts. Positions are gaps within each document, in groups of eight. A
// group is one byte with its bit width, which is also its length in bytes, then the packed gaps.
//
// Only a term with several blocks has a skip table, with one `SKIP_ENTRY` for each block. The entry's impact (maximum
// body frequency, maximum field boost, minimum length per body occurrence) includes the documents' priors, and bounds
// the block's scores under any cluster statistics.
export const DOCUMENTS_PER_BLOCK = 128;
export const POSITIONS_PER_GROUP = 8;
export const WIDTH_BITS = 5;
/** The byte offset of each field of a skip entry, and the size of the entry. */
export const SKIP_ENTRY = {
  lastDocument: 0,
  blockOffset: 4,
  positionOffset: 8,
  maxFrequency: 12,
  maxFieldBoost: 16,
  minLengthPerOccurrence: 20,
  bytes: 24,
};
/** A field boost is a term's summed weight outside the body, in fixed point. This value is a weight of 1. */
export const FIELD_BOOST_UNIT = 8;

/** The document frequency of a term, and the location of its postings in the segment file. */
export interface TermInfo {
  documentFrequency: number;
  offset: number;
  positionBytes: number;
  documentBytes: number;
  skipBytes: number;
}

export function getSkipTableLength(documentFrequency: number): number {
  return documentFrequency > DOCUMENTS_PER_BLOCK
    ? Math.ceil(documentFrequency / DOCUMENTS_PER_BLOCK) * SKIP_ENTRY.bytes
    : 0;
}

/** One block, unpacked. */
export class PostingsBlock {
  count = 0;
  readonly documents: Int32Array = new Int32Array(DOCUMENTS_PER_BLOCK);
  readonly bodyFrequencies: Int32Array = new Int32Array(DOCUMENTS_PER_BLOCK);
  readonly otherFrequencies: Int32Array = new Int32Array(DOCUMENTS_PER_BLOCK);
  readonly fieldBoosts: Int32Array = new Int32Array(DOCUMENTS_PER_BLOCK);
  positionCount = 0;
  positionGaps: Int32Array = new Int32Array(4096);
}
