import { ensureCapacity } from '../../common/arrays.ts';
import { ByteReader, getPackedLength, readPacked, sumPacked, unpackValues } from './bytes.ts';
import {
  DOCUMENTS_PER_BLOCK,
  POSITIONS_PER_GROUP,
  type PostingsBlock,
  SKIP_ENTRY,
  type TermInfo,
  WIDTH_BITS,
} from './postings-format.ts';
import type { SegmentFileReader } from './segment-file.ts';

/** Greater than any document number, and still a small integer (Smi) to V8. */
export const NO_MORE_DOCS = 0x3fffffff;

const LITTLE_ENDIAN = true;
const WIDTH_MASK = (1 << WIDTH_BITS) - 1;

/** Computes an upper bound of a block's scores from the impact in its skip entry. */
export interface ImpactScorer {
  scoreImpact(maxFrequency: number, minLengthPerOccurrence: number, maxFieldBoost: number): number;
}

/**
 * The minimum competitive score, as a test on frequencies. A document without a field boost is competitive if
 * `bodyFrequency * prior >= base + lengthSlope * length`.
 */
export interface MinCompetitiveFrequency {
  base: number;
  lengthSlope: number;
  lengths: Int32Array;
  priors: Float32Array;
}

/** The postings of one term, or of a union of terms, as matchers and scorers use them. */
export type Cursor = Pick<
  PostingsCursor,
  | 'documentFrequency'
  | 'seek'
  | 'seekCompetitive'
  | 'getBodyFrequency'
  | 'getFieldBoost'
  | 'advanceShallow'
  | 'getMaxScore'
> & {
  /** A new cursor on the same postings, before the first document. */
  clone(): Cursor;
};

/** Iterates forward over one term's postings. postings-format.ts describes the layout. */
export class PostingsCursor {
  /** The current document: -1 at first, and `NO_MORE_DOCS` after the last. */
  document = -1;
  documentFrequency = 0;
  /** Filled by `loadPositions`. */
  positions: Int32Array = new Int32Array(16);

  readonly #file: SegmentFileReader;
  readonly #skipReader = new ByteReader();
  readonly #blockReader = new ByteReader();
  readonly #positionReader = new ByteReader();
  #termInfo!: TermInfo;
  #blockCount = 0;
  #block = -1;
  #shallowBlock = 0;
  #blockLastDocument = -1;
  #index = 0;
  #gapWidth = 0;
  #bodyWidth = 0;
  #otherWidth = 0;
  #fieldBoostWidth = 0;
  #bodyOffset = 0;
  #otherOffset = 0;
  #fieldBoostOffset = 0;
  /** The block's documents before this index have `#positionsBefore` positions. -1 until `#openPositions` runs. */
  #countedIndex = -1;
  #positionsBefore = 0;
  /** The index in this block of the first position of the group that `#positionReader` is at. */
  #groupStart = 0;

  constructor(file: SegmentFileReader, termInfo: TermInfo) {
    this.#file = file;
    this.reset(termInfo);
  }

  /** Reuses the cursor for another term of the same segment. */
  reset(termInfo: TermInfo): void {
    this.#termInfo = termInfo;
    this.documentFrequency = termInfo.documentFrequency;
    this.document = -1;
    this.#blockCount = Math.ceil(termInfo.documentFrequency / DOCUMENTS_PER_BLOCK);
    this.#block = -1;
    this.#shallowBlock = 0;
    this.#blockLastDocument = -1;
    if (termInfo.skipBytes > 0) {
      this.#file.positionReader(
        this.#skipReader,
        termInfo.offset + termInfo.positionBytes + termInfo.documentBytes,
        termInfo.skipBytes,
      );
    }
  }

  clone(): PostingsCursor {
    return new PostingsCursor(this.#file, this.#termInfo);
  }

  /** Moves to the first document at or after `target` and returns it. It never moves back. */
  seek(target: number): number {
    if (target <= this.document) return this.document;
    if (target > this.#blockLastDocument && !this.#advanceBlock(target)) {
      this.document = NO_MORE_DOCS;
      return NO_MORE_DOCS;
    }
    const { view, at } = this.#blockReader;
    const width = this.#gapWidth;
    let { document } = this;
    let index = this.#index;
    while (document < target) document += readPacked(view, at, ++index, width) + 1;
    this.#index = index;
    this.document = document;
    return document;
  }

  /** Moves to the first competitive document in `[target, end]` and returns it, or else a number above `end`. */
  seekCompetitive(
    target: number,
    end: number,
    { base, lengthSlope, lengths, priors }: MinCompetitiveFrequency,
  ): number {
    // It never seeks past `end`, since the caller may be able to skip the next block.
    for (let from = target; from <= end && this.seek(from) <= end; from = this.document + 1) {
      const { view, at } = this.#blockReader;
      const gapWidth = this.#gapWidth;
      const bodyWidth = this.#bodyWidth;
      const bodyOffset = this.#bodyOffset;
      const hasFieldBoost = this.#fieldBoostWidth > 0;
      const last = Math.min(end, this.#blockLastDocument);
      let { document } = this;
      let index = this.#index;
      let isCompetitive = false;
      for (; ; document += readPacked(view, at, ++index, gapWidth) + 1) {
        isCompetitive =
          readPacked(view, bodyOffset, index, bodyWidth) * priors[document] >= base + lengthSlope * lengths[document] ||
          (hasFieldBoost && readPacked(view, this.#fieldBoostOffset, index, this.#fieldBoostWidth) > 0);
        if (isCompetitive || document >= last) break;
      }
      this.#index = index;
      this.document = document;
      if (isCompetitive) return document;
    }
    return end + 1;
  }

  getBodyFrequency(): number {
    return readPacked(this.#blockReader.view, this.#bodyOffset, this.#index, this.#bodyWidth);
  }

  getOtherFrequency(): number {
    return readPacked(this.#blockReader.view, this.#otherOffset, this.#index, this.#otherWidth);
  }

  getFieldBoost(): number {
    return readPacked(this.#blockReader.view, this.#fieldBoostOffset, this.#index, this.#fieldBoostWidth);
  }

  /** Reads up to `limit` of the current document's positions into `positions`, and returns their count. */
  loadPositions(limit = NO_MORE_DOCS): number {
    if (this.#countedIndex < 0) this.#openPositions();
    const columns = this.#blockReader.view;
    this.#positionsBefore +=
      sumPacked(columns, this.#bodyOffset, this.#countedIndex, this.#index, this.#bodyWidth) +
      sumPacked(columns, this.#otherOffset, this.#countedIndex, this.#index, this.#otherWidth);
    this.#countedIndex = this.#index;
    const count = Math.min(limit, this.getBodyFrequency() + this.getOtherFrequency());
    if (count > this.positions.length) this.positions = new Int32Array(count * 2);
    const { positions } = this;
    const { view } = this.#positionReader;
    let { at } = this.#positionReader;
    let indexInGroup = this.#positionsBefore - this.#groupStart;
    if (count === 0) return 0;
    for (; indexInGroup >= POSITIONS_PER_GROUP; indexInGroup -= POSITIONS_PER_GROUP) at += 1 + view.getUint8(at);
    this.#positionReader.at = at;
    this.#groupStart = this.#positionsBefore - indexInGroup;
    for (let index = 0, position = 0; index < count; indexInGroup = 0) {
      const width = view.getUint8(at++);
      for (; indexInGroup < POSITIONS_PER_GROUP && index < count; indexInGroup++) {
        position += readPacked(view, at, indexInGroup, width);
        positions[index++] = position;
      }
      at += width;
    }
    return count;
  }

  /** Unpacks the next block into `block`, and returns whether there was one. Do not mix it with `seek`. */
  readNextBlock(block: PostingsBlock): boolean {
    if (!this.#advanceBlock(0)) return false;
    const { view, at } = this.#blockReader;
    const { documents, bodyFrequencies, otherFrequencies } = block;
    const count = Math.min(DOCUMENTS_PER_BLOCK, this.documentFrequency - this.#block * DOCUMENTS_PER_BLOCK);
    unpackValues(view, at, count, this.#gapWidth, documents);
    unpackValues(view, this.#bodyOffset, count, this.#bodyWidth, bodyFrequencies);
    unpackValues(view, this.#otherOffset, count, this.#otherWidth, otherFrequencies);
    unpackValues(view, this.#fieldBoostOffset, count, this.#fieldBoostWidth, block.fieldBoosts);
    let positionCount = 0;
    for (let index = 0, { document } = this; index < count; index++) {
      document += documents[index] + 1;
      documents[index] = document;
      positionCount += bodyFrequencies[index] + otherFrequencies[index];
    }
    block.count = count;
    block.positionCount = positionCount;
    if (positionCount > 0) this.#unpackPositions(block);
    return true;
  }

  /** The last document of the block that would hold `target`. It decodes no block. `target` must never decrease. */
  advanceShallow(target: number): number {
    if (this.#blockCount === 1) return NO_MORE_DOCS;
    while (
      this.#shallowBlock < this.#blockCount &&
      this.#readSkipField(this.#shallowBlock, SKIP_ENTRY.lastDocument) < target
    )
      this.#shallowBlock++;
    return this.#shallowBlock < this.#blockCount
      ? this.#readSkipField(this.#shallowBlock, SKIP_ENTRY.lastDocument)
      : NO_MORE_DOCS;
  }

  /** An upper bound of the scores from the last `advanceShallow` target to `end`. Infinite without a skip table. */
  getMaxScore(end: number, scorer: ImpactScorer): number {
    if (this.document > end) return 0;
    if (this.#blockCount === 1) return Number.POSITIVE_INFINITY;
    let maxScore = 0;
    for (let block = this.#shallowBlock; block < this.#blockCount; block++) {
      const minLengthPerOccurrence = this.#skipReader.view.getFloat32(
        this.#skipReader.at + block * SKIP_ENTRY.bytes + SKIP_ENTRY.minLengthPerOccurrence,
        LITTLE_ENDIAN,
      );
      maxScore = Math.max(
        maxScore,
        scorer.scoreImpact(
          this.#readSkipField(block, SKIP_ENTRY.maxFrequency),
          minLengthPerOccurrence,
          this.#readSkipField(block, SKIP_ENTRY.maxFieldBoost),
        ),
      );
      if (this.#readSkipField(block, SKIP_ENTRY.lastDocument) >= end) break;
    }
    return maxScore;
  }

  #advanceBlock(target: number): boolean {
    let block = this.#block + 1;
    if (this.#blockCount > 1)
      while (block < this.#blockCount && this.#readSkipField(block, SKIP_ENTRY.lastDocument) < target) block++;
    if (block >= this.#blockCount) return false;

    const { offset, positionBytes, documentBytes } = this.#termInfo;
    this.#block = block;
    this.#openBlockRegion(this.#blockReader, offset + positionBytes, documentBytes, SKIP_ENTRY.blockOffset);
    const widths = this.#blockReader.readVarint();
    const { view, at } = this.#blockReader;
    const count = Math.min(DOCUMENTS_PER_BLOCK, this.documentFrequency - block * DOCUMENTS_PER_BLOCK);
    this.#gapWidth = widths & WIDTH_MASK;
    this.#bodyWidth = (widths >> WIDTH_BITS) & WIDTH_MASK;
    this.#otherWidth = (widths >> (2 * WIDTH_BITS)) & WIDTH_MASK;
    this.#fieldBoostWidth = widths >> (3 * WIDTH_BITS);
    this.#bodyOffset = at + getPackedLength(count, this.#gapWidth);
    this.#otherOffset = this.#bodyOffset + getPackedLength(count, this.#bodyWidth);
    this.#fieldBoostOffset = this.#otherOffset + getPackedLength(count, this.#otherWidth);
    this.document = block === 0 ? -1 : this.#readSkipField(block - 1, SKIP_ENTRY.lastDocument);
    this.#blockLastDocument =
      this.#blockCount > 1
        ? this.#readSkipField(block, SKIP_ENTRY.lastDocument)
        : sumPacked(view, at, 0, count, this.#gapWidth) + count - 1;
    this.#index = -1;
    this.#countedIndex = -1;
    return this.#blockLastDocument >= target;
  }

  #unpackPositions(block: PostingsBlock): void {
    this.#openPositions();
    block.positionGaps = ensureCapacity(block.positionGaps, block.positionCount);
    const { view } = this.#positionReader;
    for (let from = 0, { at } = this.#positionReader; from < block.positionCount; from += POSITIONS_PER_GROUP) {
      const width = view.getUint8(at++);
      unpackValues(
        view,
        at,
        Math.min(POSITIONS_PER_GROUP, block.positionCount - from),
        width,
        block.positionGaps,
        from,
      );
      at += width;
    }
  }

  #openPositions(): void {
    this.#openBlockRegion(
      this.#positionReader,
      this.#termInfo.offset,
      this.#termInfo.positionBytes,
      SKIP_ENTRY.positionOffset,
    );
    this.#countedIndex = 0;
    this.#positionsBefore = 0;
    this.#groupStart = 0;
  }

  /**
   * Positions `reader` at the current block's part of a region. `field` is the skip entry's offset into that region.
   */
  #openBlockRegion(reader: ByteReader, regionOffset: number, regionBytes: number, field: number): void {
    const start = this.#block === 0 ? 0 : this.#readSkipField(this.#block, field);
    const end = this.#block + 1 < this.#blockCount ? this.#readSkipField(this.#block + 1, field) : regionBytes;
    this.#file.positionReader(reader, regionOffset + start, end - start);
  }

  #readSkipField(block: number, field: number): number {
    return this.#skipReader.view.getInt32(this.#skipReader.at + block * SKIP_ENTRY.bytes + field, LITTLE_ENDIAN);
  }
}
