import { type ColumnExtents, type ColumnName, type Columns, readColumn } from './columns.ts';
import { type PageCache, SegmentFileReader } from './segment-file.ts';
import { TermDictionary, type TermDictionaryMetadata } from './term-dictionary.ts';
import { TextStream, type TextStreamMetadata } from './text-stream.ts';

/** Stored in a segment file's footer, property names included. */
export interface SegmentMetadata {
  /** The document count. */
  documents: number;
  columns: ColumnExtents;
  /** The host names that the `sites` column refers to. */
  sites: string[];
  text: TextStreamMetadata;
  dictionary: TermDictionaryMetadata;
}

export function isBitSet(bitmap: Uint8Array, index: number): boolean {
  return (bitmap[index >>> 3] & (1 << (index & 7))) !== 0;
}

/** A segment file and its deletion bitmap. It loads no column; `Segment` does, for queries. */
export class SegmentReader {
  readonly file: SegmentFileReader<SegmentMetadata>;
  readonly documentCount: number;
  readonly sites: string[];
  readonly dictionary: TermDictionary;
  readonly text: TextStream;
  deletions: Uint8Array;
  deletedCount = 0;
  #isBitmapShared = false;

  constructor(path: string, cache: PageCache, deletions?: Uint8Array) {
    this.file = new SegmentFileReader<SegmentMetadata>(path, cache);
    const { documents, sites, text, dictionary } = this.file.metadata;
    this.documentCount = documents;
    this.sites = sites;
    this.dictionary = new TermDictionary(this.file, dictionary);
    this.text = new TextStream(this.file, text);
    this.deletions = deletions ? Uint8Array.from(deletions) : new Uint8Array(Math.ceil(documents / 8));
    for (let document = 0; deletions && document < documents; document++)
      if (this.isDeleted(document)) this.deletedCount++;
  }

  isDeleted(document: number): boolean {
    return isBitSet(this.deletions, document);
  }

  /** An immutable snapshot of the deletion bitmap. The next `delete` copies it (copy-on-write). */
  snapshotDeletions(): Uint8Array {
    this.#isBitmapShared = true;
    return this.deletions;
  }

  delete(document: number): void {
    if (this.#isBitmapShared) this.deletions = this.deletions.slice();
    this.#isBitmapShared = false;
    if (!this.isDeleted(document)) this.deletedCount++;
    this.deletions[document >>> 3] |= 1 << (document & 7);
  }

  readColumn<Name extends ColumnName>(name: Name): Columns[Name] {
    return readColumn(this.file, name);
  }
}
