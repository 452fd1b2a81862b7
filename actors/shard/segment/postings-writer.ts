import { ensureCapacity } from '../../common/arrays.ts';
import { ByteWriter, getBitWidth } from './bytes.ts';
import type { Columns } from './columns.ts';
import { DOCUMENTS_PER_BLOCK, POSITIONS_PER_GROUP, PostingsBlock, WIDTH_BITS } from './postings-format.ts';
import type { SegmentFileWriter } from './segment-file.ts';
import { type TermDictionaryMetadata, TermDictionaryWriter } from './term-dictionary.ts';

/** Keeps a value from growing when it is rounded to a 32-bit float, so that it stays a lower bound. */
const ROUND_DOWN_FACTOR = 1 - 1e-6;

export class PostingsWriter {
  readonly #file: SegmentFileWriter;
  readonly #lengths: Int32Array;
  readonly #priors: Float32Array;
  readonly #dictionary: TermDictionaryWriter;
  readonly #blocks = new ByteWriter();
  readonly #skips = new ByteWriter();
  readonly #block = new PostingsBlock();
  readonly #gaps = new Int32Array(DOCUMENTS_PER_BLOCK);
  #documentFrequency = 0;
  /** The last document of the previous block. */
  #lastDocument = -1;
  #termOffset: number;

  constructor(file: SegmentFileWriter, { lengths, priors }: Columns<'lengths' | 'priors'>) {
    this.#file = file;
    this.#dictionary = new TermDictionaryWriter(file);
    this.#lengths = lengths;
    this.#priors = priors;
    this.#termOffset = file.offset;
  }

  /** Adds `document` to the current term. Its `bodyFrequency + otherFrequency` position gaps start at `gaps[from]`. */
  add(
    document: number,
    bodyFrequency: number,
    otherFrequency: number,
    fieldBoost: number,
    gaps: Int32Array,
    from: number,
  ): void {
    const block = this.#block;
    if (block.count === DOCUMENTS_PER_BLOCK) this.#endBlock(/* isLast */ false);
    const slot = block.count++;
    block.documents[slot] = document;
    block.bodyFrequencies[slot] = bodyFrequency;
    block.otherFrequencies[slot] = otherFrequency;
    block.fieldBoosts[slot] = fieldBoost;
    const count = bodyFrequency + otherFrequency;
    const to = block.positionCount;
    if (to + count > block.positionGaps.length) block.positionGaps = ensureCapacity(block.positionGaps, to + count);
    const { positionGaps } = block;
    for (let index = 0; index < count; index++) positionGaps[to + index] = gaps[from + index];
    block.positionCount = to + count;
  }

  /** Ends the current term, whose text is `units[start, end)`. A term without documents is omitted. */
  endTerm(units: Uint16Array, start: number, end: number): void {
    if (this.#block.count === 0) return;
    this.#endBlock(/* isLast */ true);
    const termInfo = {
      documentFrequency: this.#documentFrequency,
      offset: this.#termOffset,
      positionBytes: this.#file.offset - this.#termOffset,
      documentBytes: this.#blocks.length,
      skipBytes: this.#skips.length,
    };
    this.#file.out.moveBytes(this.#blocks);
    this.#file.out.moveBytes(this.#skips);
    this.#dictionary.add(units, start, end, termInfo);
    this.#file.flushIfFull();
    this.#termOffset = this.#file.offset;
    this.#documentFrequency = 0;
    this.#lastDocument = -1;
  }

  finish(): TermDictionaryMetadata {
    return this.#dictionary.finish();
  }

  #addSkipEntry(): void {
    const { count, documents, bodyFrequencies, fieldBoosts } = this.#block;
    let maxFrequency = 0;
    let maxFieldBoost = 0;
    let minLengthPerOccurrence = Number.POSITIVE_INFINITY;
    for (let index = 0; index < count; index++) {
      if (fieldBoosts[index] > maxFieldBoost) maxFieldBoost = fieldBoosts[index];
      if (bodyFrequencies[index] === 0) continue;
      const frequency = bodyFrequencies[index] * this.#priors[documents[index]];
      const lengthPerOccurrence = this.#lengths[documents[index]] / frequency;
      if (frequency > maxFrequency) maxFrequency = frequency;
      if (lengthPerOccurrence < minLengthPerOccurrence) minLengthPerOccurrence = lengthPerOccurrence;
    }
    const skips = this.#skips;
    skips.writeUint32(documents[count - 1]);
    skips.writeUint32(this.#blocks.length);
    skips.writeUint32(this.#file.offset - this.#termOffset);
    skips.writeUint32(Math.ceil(maxFrequency));
    skips.writeUint32(maxFieldBoost);
    skips.writeFloat32(minLengthPerOccurrence * ROUND_DOWN_FACTOR);
  }

  #writeBlock(): void {
    const { count, documents, bodyFrequencies, otherFrequencies, fieldBoosts } = this.#block;
    const gaps = this.#gaps;
    for (let index = 0; index < count; index++) {
      gaps[index] = documents[index] - this.#lastDocument - 1;
      this.#lastDocument = documents[index];
    }
    const gapWidth = getBitWidth(gaps, count);
    const bodyWidth = getBitWidth(bodyFrequencies, count);
    const otherWidth = getBitWidth(otherFrequencies, count);
    const fieldBoostWidth = getBitWidth(fieldBoosts, count);
    this.#blocks.writeVarint(
      gapWidth | (bodyWidth << WIDTH_BITS) | (otherWidth << (2 * WIDTH_BITS)) | (fieldBoostWidth << (3 * WIDTH_BITS)),
    );
    this.#blocks.writePacked(gaps, count, gapWidth);
    this.#blocks.writePacked(bodyFrequencies, count, bodyWidth);
    this.#blocks.writePacked(otherFrequencies, count, otherWidth);
    this.#blocks.writePacked(fieldBoosts, count, fieldBoostWidth);
  }

  #writePositions(): void {
    const { out } = this.#file;
    const { positionCount, positionGaps } = this.#block;
    for (let from = 0; from < positionCount; from += POSITIONS_PER_GROUP) {
      const count = Math.min(POSITIONS_PER_GROUP, positionCount - from);
      const width = getBitWidth(positionGaps, count, from);
      out.writeVarint(width);
      out.writePacked(positionGaps, count, width, from);
    }
    this.#file.flushIfFull();
  }

  /** Writes the buffered block. `isLast` is true for the term's last block. */
  #endBlock(isLast: boolean): void {
    this.#documentFrequency += this.#block.count;
    // Most terms have one block, and so no skip table.
    if (!isLast || this.#documentFrequency > DOCUMENTS_PER_BLOCK) this.#addSkipEntry();
    this.#writeBlock();
    this.#writePositions();
    this.#block.count = 0;
    this.#block.positionCount = 0;
  }
}
