import { closeSync, fstatSync, fsyncSync, openSync, readSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { pack, unpack } from '../../../protocol/transport/codec.ts';
import { type ByteReader, ByteWriter, READ_PADDING_BYTES } from './bytes.ts';

// A segment file is: data pages | footer | the footer's length | the footer's CRC-32. The footer is the MessagePack of
// [the CRC-32 of each page, metadata].
const PAGE_BYTES = 16 * 1024;
const CHECKSUM_BYTES = 4;
const TRAILER_BYTES = 8;
const FLUSH_THRESHOLD_BYTES = 64 * PAGE_BYTES;

export type Extent = [offset: number, length: number];

export class DamagedSegmentError extends Error {
  override readonly name = 'DamagedSegmentError';

  constructor(path: string, reason: string) {
    super(`The segment ${path} is damaged: ${reason}.`);
  }
}

/** Writes a segment file sequentially, through a bounded buffer. */
export class SegmentFileWriter<Metadata = unknown> {
  /** The output buffer. Call `flushIfFull` regularly after writing to it. */
  readonly out = new ByteWriter();
  readonly #path: string;
  readonly #descriptor: number;
  readonly #checksums: number[] = [];
  #flushedBytes = 0;

  constructor(path: string) {
    this.#path = path;
    this.#descriptor = openSync(path, 'w', 0o600);
  }

  get offset(): number {
    return this.#flushedBytes + this.out.length;
  }

  flushIfFull(): void {
    if (this.out.length >= FLUSH_THRESHOLD_BYTES) this.#writePages(this.out.length - (this.out.length % PAGE_BYTES));
  }

  /** Writes `bytes` followed by their CRC-32, for `readChecksummed`. */
  writeChecksummed(bytes: Uint8Array): Extent {
    const { offset } = this;
    this.out.writeBytes(bytes);
    this.out.writeUint32(crc32(bytes));
    this.flushIfFull();
    return [offset, this.offset - offset];
  }

  /** Writes the footer with `metadata`, and syncs the file and its directory. */
  finish(metadata: Metadata): void {
    this.#writePages(this.out.length);
    const footer = pack([this.#checksums, metadata]);
    this.out.writeBytes(footer);
    this.out.writeUint32(footer.length);
    this.out.writeUint32(crc32(footer));
    writeFileSync(this.#descriptor, this.out.written);
    fsyncSync(this.#descriptor);
    const directory = openSync(dirname(this.#path), 'r');
    fsyncSync(directory);
    closeSync(directory);
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  #writePages(length: number): void {
    const bytes = this.out.written.subarray(0, length);
    for (let at = 0; at < length; at += PAGE_BYTES) this.#checksums.push(crc32(bytes.subarray(at, at + PAGE_BYTES)));
    writeFileSync(this.#descriptor, bytes);
    this.out.discardBytes(length);
    this.#flushedBytes += length;
  }
}

/** An LRU cache of file pages, shared by all segments of an index. */
export class PageCache extends LRUCache<number, DataView> {
  constructor(maxBytes: number) {
    super({ maxSize: Math.max(maxBytes, 4 * PAGE_BYTES), sizeCalculation: (view) => view.buffer.byteLength + 1 });
  }
}

let nextCacheKey = 0;

/** Reads a segment file through the page cache, and verifies each page's checksum when it is loaded. */
export class SegmentFileReader<Metadata = unknown> {
  readonly metadata: Metadata;
  readonly size: number;
  readonly #cache: PageCache;
  readonly #path: string;
  readonly #descriptor: number;
  readonly #checksums: number[];
  readonly #dataBytes: number;
  readonly #firstPageKey: number;
  #referenceCount = 1;

  constructor(path: string, cache: PageCache) {
    this.#path = path;
    this.#cache = cache;
    this.#descriptor = openSync(path, 'r');
    try {
      this.size = fstatSync(this.#descriptor).size;
      const trailer = this.#readBytes(this.size - TRAILER_BYTES, TRAILER_BYTES);
      const footerBytes = trailer.readUInt32LE(0);
      this.#dataBytes = this.size - TRAILER_BYTES - footerBytes;
      const footer = this.#readBytes(this.#dataBytes, footerBytes);
      if (footerBytes === 0 || crc32(footer) !== trailer.readUInt32LE(4)) {
        throw new DamagedSegmentError(path, 'its footer fails its checksum');
      }
      [this.#checksums, this.metadata] = unpack<[number[], Metadata]>(footer);
    } catch (error) {
      closeSync(this.#descriptor);
      throw error;
    }
    this.#firstPageKey = nextCacheKey;
    nextCacheKey += this.#checksums.length;
  }

  /** Positions `reader` at `length` bytes from `offset`. `READ_PADDING_BYTES` more are safe to read. */
  positionReader(reader: ByteReader, offset: number, length: number): void {
    const pageOffset = offset % PAGE_BYTES;
    if (length > 0 && pageOffset + length <= PAGE_BYTES) {
      reader.view = this.#getPage((offset - pageOffset) / PAGE_BYTES);
      reader.at = pageOffset;
    } else {
      reader.view = new DataView(this.#copyBytes(offset, length).buffer);
      reader.at = 0;
    }
  }

  /** Reads what `writeChecksummed` wrote. It bypasses the cache, since the caller keeps the decoded form. */
  readChecksummed(offset: number, length: number): Buffer {
    const stored = this.#readBytes(offset, length, Buffer.allocUnsafe);
    const bytes = stored.subarray(0, -CHECKSUM_BYTES);
    if (crc32(bytes) === stored.readUInt32LE(bytes.length)) return bytes;
    throw new DamagedSegmentError(this.#path, `the bytes at offset ${offset} fail their checksum`);
  }

  /** Increments the reference count. `close` decrements it, and closes the file at zero. */
  retain(): void {
    this.#referenceCount++;
  }

  close(): void {
    if (--this.#referenceCount > 0) return;
    for (let page = 0; page < this.#checksums.length; page++) this.#cache.delete(this.#firstPageKey + page);
    closeSync(this.#descriptor);
  }

  #copyBytes(offset: number, length: number): Uint8Array {
    const bytes = new Uint8Array(length + READ_PADDING_BYTES);
    for (let copiedBytes = 0; copiedBytes < length;) {
      const pageOffset = (offset + copiedBytes) % PAGE_BYTES;
      const count = Math.min(length - copiedBytes, PAGE_BYTES - pageOffset);
      bytes.set(
        new Uint8Array(this.#getPage((offset + copiedBytes - pageOffset) / PAGE_BYTES).buffer, pageOffset, count),
        copiedBytes,
      );
      copiedBytes += count;
    }
    return bytes;
  }

  #getPage(index: number): DataView {
    let page = this.#cache.get(this.#firstPageKey + index);
    if (page) return page;
    const bytes = this.#readBytes(index * PAGE_BYTES, Math.min(PAGE_BYTES, this.#dataBytes - index * PAGE_BYTES));
    if (crc32(bytes) !== this.#checksums[index])
      throw new DamagedSegmentError(this.#path, `page ${index} fails its checksum`);
    page = new DataView(bytes.buffer);
    this.#cache.set(this.#firstPageKey + index, page);
    return page;
  }

  #readBytes(offset: number, length: number, allocate = Buffer.allocUnsafeSlow): Buffer {
    if (offset < 0) throw new DamagedSegmentError(this.#path, 'the file is truncated');
    const bytes = allocate(length + READ_PADDING_BYTES);
    if (readSync(this.#descriptor, bytes, 0, length, offset) < length) {
      throw new DamagedSegmentError(this.#path, 'the file is truncated');
    }
    return bytes.subarray(0, length);
  }
}
