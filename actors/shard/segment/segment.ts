import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import { SCOPES } from '../../common/analysis/filter-terms.ts';
import { createPrefixRange, type TermRange } from '../../common/analysis/terms.ts';
import { findFloorIndex } from '../../common/arrays.ts';
import { runToCompletion, type Task } from '../../common/async/scheduler.ts';
import type { Fingerprint } from '../../common/document/document.ts';
import {
  COLUMN_NAMES,
  type ColumnName,
  type Columns,
  NO_FINGERPRINT,
  ORIGIN_COLUMN_NAMES,
  type OriginColumns,
  type QueryColumns,
} from './columns.ts';
import { NO_MORE_DOCS, PostingsCursor } from './postings-cursor.ts';
import type { PageCache } from './segment-file.ts';
import { SegmentReader } from './segment-reader.ts';
import { StoredPage } from './stored-page.ts';
import type { TermCursor } from './term-dictionary.ts';

/** A document's segment, and its number in that segment. */
export interface DocAddress {
  segment: Segment;
  document: number;
}

export interface CollectionColumn {
  names: string[];
  /** For each document, the index of its collection in `names`. Empty if all are in the default collection. */
  ordinals: Uint16Array;
}

/** An immutable part of a shard's index, with the columns that queries need in memory. */
export class Segment extends SegmentReader {
  readonly columns: QueryColumns;
  readonly totalLength: number;
  readonly hasFingerprints: boolean;
  #collections: CollectionColumn | undefined;
  #keyTable: UrlKeyTable | undefined;
  #origins: WeakRef<OriginColumns> | undefined;

  constructor(path: string, cache: PageCache, deletions?: Uint8Array) {
    super(path, cache, deletions);
    this.columns = this.#readColumns(
      COLUMN_NAMES.filter((name) => !ORIGIN_COLUMN_NAMES.some((origin) => origin === name)),
    );
    this.totalLength = this.columns.lengths.reduce((sum, length) => sum + length, 0);
    this.hasFingerprints = this.columns.printsHigh.some((half) => half !== NO_FINGERPRINT);
  }

  /** The number in this segment of the document with `id`, or -1. */
  findById(id: number): number {
    const document = findFloorIndex(this.columns.ids, id);
    return document >= 0 && this.columns.ids[document] === id ? document : -1;
  }

  /** The number of the live document with `url`, whose hash is `key`, or -1. */
  findByUrl(url: string, key: number): number {
    this.#keyTable ??= new UrlKeyTable(this.columns.keys);
    return this.#keyTable.find(key, (document) => !this.isDeleted(document) && this.readPage(document).url === url);
  }

  /** Built from the postings of the collection terms, on first use. */
  get collections(): CollectionColumn {
    if (this.#collections) return this.#collections;
    const names = [DEFAULT_COLLECTION];
    let ordinals = new Uint16Array(0);
    const task = this.visitPostings(createPrefixRange(SCOPES.collection), (postings, termCursor) => {
      if (ordinals.length === 0) ordinals = new Uint16Array(this.documentCount);
      const ordinal = names.push(termCursor.getTerm().slice(SCOPES.collection.length)) - 1;
      for (let document = postings.seek(0); document !== NO_MORE_DOCS; document = postings.seek(document + 1))
        ordinals[document] = ordinal;
    });
    runToCompletion(task);
    this.#collections = { names, ordinals };
    return this.#collections;
  }

  getCollection(document: number): string {
    const { names, ordinals } = this.collections;
    return names[ordinals[document] ?? 0];
  }

  getOrigins(): OriginColumns {
    const origins = this.#origins?.deref() ?? this.#readColumns([...ORIGIN_COLUMN_NAMES]);
    this.#origins = new WeakRef(origins);
    return origins;
  }

  getFingerprint(document: number): Fingerprint | undefined {
    const { printsHigh, printsLow } = this.columns;
    return printsHigh[document] === NO_FINGERPRINT ? undefined : [printsHigh[document], printsLow[document]];
  }

  openPostings(term: string): PostingsCursor | undefined {
    const entry = this.dictionary.find(term);
    return entry && new PostingsCursor(this.file, entry);
  }

  /** Visits each term of `range` and its postings until `visit` returns true. Cursors are valid only in the call. */
  visitPostings(range: TermRange, visit: (postings: PostingsCursor, termCursor: TermCursor) => unknown): Task<void> {
    let postings: PostingsCursor | undefined;
    return this.dictionary.visitTerms(range, (termCursor) => {
      if (postings) postings.reset(termCursor.getTermInfo());
      else postings = new PostingsCursor(this.file, termCursor.getTermInfo());
      return visit(postings, termCursor);
    });
  }

  readPage(document: number): StoredPage {
    return new StoredPage(this.text, this.columns.textStarts[document]);
  }

  #readColumns<Name extends ColumnName>(names: Name[]): Columns<Name> {
    return Object.fromEntries(names.map((name) => [name, this.readColumn(name)])) as Columns<Name>;
  }
}

/** The address of the document with `id`, even if it is deleted. `segments` are in id order. */
export function locateDocument(segments: readonly Segment[], id: number): DocAddress | undefined {
  const segment = segments.findLast(({ columns }) => columns.ids[0] <= id);
  const document = segment?.findById(id) ?? -1;
  return segment && document >= 0 ? { segment, document } : undefined;
}

/** An open-addressing hash table from a URL's hash to its documents, over the `keys` column. */
class UrlKeyTable {
  readonly #keys: Float64Array;
  /** A document's number plus one, or 0 for an empty slot. */
  readonly #slots: Int32Array;

  constructor(keys: Float64Array) {
    const slots = new Int32Array(2 ** Math.ceil(Math.log2(keys.length * 1.5 + 1)));
    this.#keys = keys;
    this.#slots = slots;
    for (let document = 0; document < keys.length; document++) {
      let slot = this.#getFirstSlot(keys[document]);
      while (slots[slot] !== 0) slot = (slot + 1) & (slots.length - 1);
      slots[slot] = document + 1;
    }
  }

  /** The first document with `key` that satisfies `predicate`, or -1. */
  find(key: number, predicate: (document: number) => boolean): number {
    const slots = this.#slots;
    for (let slot = this.#getFirstSlot(key); slots[slot] !== 0; slot = (slot + 1) & (slots.length - 1)) {
      const document = slots[slot] - 1;
      if (this.#keys[document] === key && predicate(document)) return document;
    }
    return -1;
  }

  /** The lowest bits of `key` selected the shard, so they are not uniform within it. */
  #getFirstSlot(key: number): number {
    return (key / 2 ** 20) & (this.#slots.length - 1);
  }
}
