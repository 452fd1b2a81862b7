import { findFloorIndex } from '../../common/arrays.ts';
import { type CompressionLevel, compress, decompress, hasCompressionLevel } from '../../common/storage/compression.ts';
import { ByteWriter } from './bytes.ts';
import type { SegmentFileReader, SegmentFileWriter } from './segment-file.ts';

// The stored text of a segment is one stream of bytes, compressed in chunks. Short documents share a chunk,
// and a snippet from a long one decompresses only the chunks that it needs.
const CHUNK_BYTES = 8 * 1024;

/**
 * The offset of each chunk in the stream and in the file, then the end of the last. Stored, property names included.
 */
export interface TextStreamMetadata {
  starts: number[];
  offsets: number[];
}

export class TextStreamWriter {
  readonly #file: SegmentFileWriter;
  readonly #level: CompressionLevel;
  readonly #pending = new ByteWriter();
  readonly #copyBuffer = new ByteWriter();
  readonly #metadata: TextStreamMetadata;
  #flushedLength = 0;

  constructor(file: SegmentFileWriter, level: CompressionLevel) {
    this.#file = file;
    this.#level = level;
    this.#metadata = { starts: [0], offsets: [file.offset] };
  }

  get length(): number {
    return this.#flushedLength + this.#pending.length;
  }

  /** Appends the bytes of `source`, and empties it. */
  append(source: ByteWriter): void {
    this.#pending.moveBytes(source);
    if (this.#pending.length < CHUNK_BYTES) return;
    const bytes = this.#pending.written;
    let at = 0;
    for (; at + CHUNK_BYTES <= bytes.length; at += CHUNK_BYTES) {
      this.#addChunk(compress(bytes.subarray(at, at + CHUNK_BYTES), this.#level), CHUNK_BYTES);
    }
    this.#pending.discardBytes(at);
  }

  /**
   * Appends `[start, end)` of `source`. Whole chunks are copied as they are, unless their compression level is lower.
   */
  copy(source: TextStream, start: number, end: number): void {
    for (let at = start; at < end;) {
      const chunk = findFloorIndex(source.starts, at);
      const chunkEnd = source.starts[chunk + 1];
      const isWhole = at === source.starts[chunk] && chunkEnd <= end && chunkEnd - at === CHUNK_BYTES;
      const compressed = isWhole && source.readCompressedChunk(chunk);
      if (compressed && hasCompressionLevel(compressed, this.#level)) {
        this.#flushPending();
        this.#addChunk(compressed, CHUNK_BYTES);
      } else {
        this.#copyBuffer.writeBytes(source.read(at, Math.min(end, chunkEnd)));
        this.append(this.#copyBuffer);
      }
      at = chunkEnd;
    }
  }

  finish(): TextStreamMetadata {
    this.#flushPending();
    return this.#metadata;
  }

  #flushPending(): void {
    if (this.#pending.length === 0) return;
    this.#addChunk(compress(this.#pending.written, this.#level), this.#pending.length);
    this.#pending.length = 0;
  }

  #addChunk(compressed: Uint8Array, length: number): void {
    this.#file.writeChecksummed(compressed);
    this.#flushedLength += length;
    this.#metadata.starts.push(this.#flushedLength);
    this.#metadata.offsets.push(this.#file.offset);
  }
}

export class TextStream {
  static #instanceCount = 0;
  /** Unique within the process. */
  readonly id = TextStream.#instanceCount++;
  readonly starts: number[];
  readonly #offsets: number[];
  readonly #file: SegmentFileReader;
  /** Only the last chunk is cached. More would evict postings, and be promoted out of V8's young generation. */
  #lastChunk = -1;
  #lastBytes: Buffer = Buffer.alloc(0);

  constructor(file: SegmentFileReader, { starts, offsets }: TextStreamMetadata) {
    this.#file = file;
    this.starts = starts;
    this.#offsets = offsets;
  }

  read(start: number, end: number): Buffer {
    const slices: Buffer[] = [];
    for (let at = start, chunk = findFloorIndex(this.starts, start); at < end; at = this.starts[++chunk]) {
      slices.push(this.#getChunk(chunk).subarray(at - this.starts[chunk], end - this.starts[chunk]));
    }
    return slices.length === 1 ? slices[0] : Buffer.concat(slices);
  }

  readCompressedChunk(chunk: number): Uint8Array {
    return this.#file.readChecksummed(this.#offsets[chunk], this.#offsets[chunk + 1] - this.#offsets[chunk]);
  }

  #getChunk(chunk: number): Buffer {
    if (chunk !== this.#lastChunk) {
      this.#lastBytes = decompress(this.readCompressedChunk(chunk), this.starts[chunk + 1] - this.starts[chunk]);
      this.#lastChunk = chunk;
    }
    return this.#lastBytes;
  }
}
