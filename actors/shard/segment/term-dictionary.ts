import type { TermRange } from '../../common/analysis/terms.ts';
import { ensureCapacity, findFloorIndex } from '../../common/arrays.ts';
import type { Task } from '../../common/async/scheduler.ts';
import { ByteReader, ByteWriter } from './bytes.ts';
import { getSkipTableLength, type TermInfo } from './postings-format.ts';
import type { Extent, SegmentFileReader, SegmentFileWriter } from './segment-file.ts';

// Terms are sorted by UTF-16 code unit, as JavaScript sorts them, and prefix-coded in blocks. A block is the offset of
// its first term's postings, then for each term these varints: prefix length, suffix length, the suffix's code units,
// document frequency, position bytes, document bytes. The first term of each block is held in memory.
const TERMS_PER_BLOCK = 32;
/** Blocks are flushed between the postings in runs of this size, which bounds the writer's memory. */
const RUN_BYTES = 256 * 1024;
/** `visitTerms` yields after terms with this many postings in total. Each term adds a cost of `POSTINGS_PER_TERM`. */
const POSTINGS_PER_STEP = 8192;
const POSTINGS_PER_TERM = 64;

/** Stored in the segment's footer, property names included. */
export interface TermDictionaryMetadata {
  /** The first term of each block, concatenated. In UTF-16, since a truncated term may end in a lone surrogate. */
  firstTerms: Extent;
  firstTermLengths: number[];
  blockOffsets: number[];
  blockLengths: number[];
}

export class TermDictionaryWriter {
  readonly #file: SegmentFileWriter;
  readonly #run = new ByteWriter();
  readonly #firstTerms = new ByteWriter();
  readonly #firstTermLengths: number[] = [];
  readonly #blockOffsets: number[] = [];
  readonly #blockLengths: number[] = [];
  #blockStart = 0;
  #previous: Uint16Array = new Uint16Array(256);
  #previousLength = 0;
  #blockTermCount = 0;

  constructor(file: SegmentFileWriter) {
    this.#file = file;
  }

  /**
   * Adds the term `units[start, end)`. Call it in term order, directly after writing the postings. It may write to the
   * file.
   */
  add(units: Uint16Array, start: number, end: number, termInfo: TermInfo): void {
    const out = this.#run;
    const length = end - start;
    if (this.#blockTermCount++ === 0) {
      this.#firstTerms.writeBytes(new Uint8Array(units.buffer, units.byteOffset + start * 2, length * 2));
      this.#firstTermLengths.push(length);
      this.#blockStart = out.length;
      this.#previousLength = 0;
      out.writeVarint(termInfo.offset);
    }
    const previous = ensureCapacity(this.#previous, length);
    const maxLength = Math.min(length, this.#previousLength);
    let prefixLength = 0;
    while (prefixLength < maxLength && units[start + prefixLength] === previous[prefixLength]) prefixLength++;
    out.writeVarint(prefixLength);
    out.writeVarint(length - prefixLength);
    for (let at = prefixLength; at < length; at++) {
      previous[at] = units[start + at];
      out.writeVarint(previous[at]);
    }
    out.writeVarint(termInfo.documentFrequency);
    out.writeVarint(termInfo.positionBytes);
    out.writeVarint(termInfo.documentBytes);
    this.#previous = previous;
    this.#previousLength = length;
    if (this.#blockTermCount < TERMS_PER_BLOCK) return;
    this.#endBlock();
    if (out.length >= RUN_BYTES) this.#writeRun();
  }

  finish(): TermDictionaryMetadata {
    if (this.#blockTermCount > 0) this.#endBlock();
    this.#writeRun();
    return {
      firstTerms: this.#file.writeChecksummed(this.#firstTerms.written),
      firstTermLengths: this.#firstTermLengths,
      blockOffsets: this.#blockOffsets,
      blockLengths: this.#blockLengths,
    };
  }

  #endBlock(): void {
    this.#blockLengths.push(this.#run.length - this.#blockStart);
    this.#blockTermCount = 0;
  }

  #writeRun(): void {
    let { offset } = this.#file;
    for (const length of this.#blockLengths.slice(this.#blockOffsets.length)) {
      this.#blockOffsets.push(offset);
      offset += length;
    }
    this.#file.out.moveBytes(this.#run);
  }
}

export class TermDictionary {
  readonly file: SegmentFileReader;
  readonly firstTerms: string[];
  readonly blockOffsets: number[];
  readonly blockLengths: number[];
  readonly #lookupCursor: TermCursor;

  constructor(
    file: SegmentFileReader,
    { firstTerms, firstTermLengths, blockOffsets, blockLengths }: TermDictionaryMetadata,
  ) {
    const bytes = file.readChecksummed(...firstTerms);
    let end = 0;
    this.file = file;
    this.firstTerms = firstTermLengths.map((length) => {
      end += length * 2;
      return bytes.toString('utf16le', end - length * 2, end);
    });
    this.blockOffsets = blockOffsets;
    this.blockLengths = blockLengths;
    this.#lookupCursor = new TermCursor(this);
  }

  /** Visits the terms of a range in order, until `visit` returns true. The cursor is valid only during each call. */
  *visitTerms({ from, to }: TermRange, visit: (cursor: TermCursor) => unknown): Task<void> {
    const cursor = new TermCursor(this);
    let cost = 0;
    for (let hasTerm = cursor.seek(from); hasTerm && cursor.compareTerm(to) < 0; hasTerm = cursor.next()) {
      if (visit(cursor) === true) return;
      cost += POSTINGS_PER_TERM + cursor.documentFrequency;
      if (cost < POSTINGS_PER_STEP) continue;
      cost = 0;
      yield;
    }
  }

  find(term: string): TermInfo | undefined {
    return this.#lookupCursor.seek(term) && this.#lookupCursor.compareTerm(term) === 0
      ? this.#lookupCursor.getTermInfo()
      : undefined;
  }
}

/** Iterates over a dictionary in term order. It starts before the first term. */
export class TermCursor implements TermInfo {
  documentFrequency = 0;
  offset = 0;
  positionBytes = 0;
  documentBytes = 0;
  skipBytes = 0;
  /** The current term is the first `length` of these code units. */
  units: Uint16Array = new Uint16Array(32);
  length = 0;
  readonly #dictionary: TermDictionary;
  readonly #reader = new ByteReader();
  #block = -1;
  #blockEnd = 0;

  constructor(dictionary: TermDictionary) {
    this.#dictionary = dictionary;
  }

  /** Moves to the next term, and returns whether there is one. */
  next(): boolean {
    const reader = this.#reader;
    if (reader.at >= this.#blockEnd && !this.#openBlock(this.#block + 1)) return false;
    this.offset += this.positionBytes + this.documentBytes + this.skipBytes;
    const prefixLength = reader.readVarint();
    this.length = prefixLength + reader.readVarint();
    this.units = ensureCapacity(this.units, this.length);
    for (let at = prefixLength; at < this.length; at++) this.units[at] = reader.readVarint();
    this.documentFrequency = reader.readVarint();
    this.positionBytes = reader.readVarint();
    this.documentBytes = reader.readVarint();
    this.skipBytes = getSkipTableLength(this.documentFrequency);
    return true;
  }

  /** Moves to the first term at or after `term`, and returns whether there is one. */
  seek(term: string): boolean {
    if (!this.#openBlock(Math.max(0, findFloorIndex(this.#dictionary.firstTerms, term)))) return false;
    while (this.next()) if (this.compareTerm(term) >= 0) return true;
    return false;
  }

  compareTerm(term: string): number {
    const maxLength = Math.min(this.length, term.length);
    for (let at = 0; at < maxLength; at++) {
      const difference = this.units[at] - term.charCodeAt(at);
      if (difference !== 0) return difference;
    }
    return this.length - term.length;
  }

  compareCursor({ units, length }: TermCursor): number {
    const maxLength = Math.min(this.length, length);
    for (let at = 0; at < maxLength; at++) if (this.units[at] !== units[at]) return this.units[at] - units[at];
    return this.length - length;
  }

  getTerm(): string {
    let term = '';
    for (let at = 0; at < this.length; at++) term += String.fromCharCode(this.units[at]);
    return term;
  }

  getTermInfo(): TermInfo {
    const { documentFrequency, offset, positionBytes, documentBytes, skipBytes } = this;
    return { documentFrequency, offset, positionBytes, documentBytes, skipBytes };
  }

  #openBlock(block: number): boolean {
    const { file, blockOffsets, blockLengths } = this.#dictionary;
    if (block >= blockOffsets.length) return false;
    const length = blockLengths[block];
    file.positionReader(this.#reader, blockOffsets[block], length);
    this.#block = block;
    this.#blockEnd = this.#reader.at + length;
    this.offset = this.#reader.readVarint();
    this.positionBytes = 0;
    this.documentBytes = 0;
    this.skipBytes = 0;
    return true;
  }
}
