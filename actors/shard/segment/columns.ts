import { compress, decompress } from '../../common/storage/compression.ts';
import type { Extent, SegmentFileReader, SegmentFileWriter } from './segment-file.ts';

/** The columns (doc values), each with one number per document. The names are stored in the segment's footer. */
const COLUMN_TYPES = {
  /** The document id, ascending. It identifies the document between the requests of a query, and survives merges. */
  ids: Float64Array,
  /** The hash of the URL. */
  keys: Float64Array,
  /** The length of the body, in positions. */
  lengths: Int32Array,
  /** The position at which the body starts, after the title. */
  bodyStarts: Int32Array,
  /** The static prior, 1 or more. It multiplies the document's term frequencies. */
  priors: Float32Array,
  /** The host, as an index in the segment's `sites`. */
  sites: Int32Array,
  /** The result of `encodeLanguage`. */
  languages: Int32Array,
  /** The high and low halves of the near-duplicate fingerprint, or `NO_FINGERPRINT`. */
  printsHigh: Float64Array,
  printsLow: Float64Array,
  /** The offset of the stored page in the text stream. */
  textStarts: Float64Array,
  /** The change log entry that it came from: the store's index in the manifest, and the sequence number. */
  stores: Int32Array,
  sequences: Float64Array,
  /** 1 if it was imported. */
  imports: Uint8Array,
};

export type ColumnName = keyof typeof COLUMN_TYPES;
export type Columns<Name extends ColumnName = ColumnName> = { [N in Name]: InstanceType<(typeof COLUMN_TYPES)[N]> };
/** The location of each compressed column in the file. */
export type ColumnExtents = Record<ColumnName, Extent>;

export const COLUMN_NAMES = Object.keys(COLUMN_TYPES) as ColumnName[];
/** No query needs these columns, so they are read only on demand. */
export const ORIGIN_COLUMN_NAMES = ['stores', 'sequences', 'imports'] as const;
export type OriginColumns = Columns<(typeof ORIGIN_COLUMN_NAMES)[number]>;
export type QueryColumns = Omit<Columns, keyof OriginColumns>;

export const NO_FINGERPRINT = -1;

/** Encodes a language tag as a number, or as 0 if there is none. */
export function encodeLanguage(tag = ''): number {
  return Number.parseInt(tag.slice(0, 5), 36) || 0;
}

export function createColumn<Name extends ColumnName>(name: Name, documentCount: number): Columns[Name] {
  return new COLUMN_TYPES[name](documentCount) as Columns[Name];
}

export function createColumns(documentCount: number): Columns {
  return Object.fromEntries(COLUMN_NAMES.map((name) => [name, createColumn(name, documentCount)])) as Columns;
}

/** Calls `getColumn` for one column at a time, so that they need not all be in memory. */
export function writeColumns(
  file: SegmentFileWriter,
  getColumn: (name: ColumnName) => Columns[ColumnName],
): ColumnExtents {
  const extents = COLUMN_NAMES.map((name) => [
    name,
    file.writeChecksummed(compress(new Uint8Array(getColumn(name).buffer))),
  ]);
  return Object.fromEntries(extents);
}

export function readColumn<Name extends ColumnName>(
  file: SegmentFileReader<{ documents: number; columns: ColumnExtents }>,
  name: Name,
): Columns[Name] {
  const values = createColumn(name, file.metadata.documents);
  const [offset, length] = file.metadata.columns[name];
  new Uint8Array(values.buffer).set(decompress(file.readChecksummed(offset, length), values.byteLength));
  return values;
}
