import { hash } from 'node:crypto';
import { pack, unpack } from '../../../protocol/transport/codec.ts';
import { compress, decompress } from '../storage/compression.ts';

export const MAX_TITLE_LENGTH = 1000;

/** An outgoing link. It is a tuple to save space, since a page has hundreds. `kind` is unset for a link to a page. */
export type Link = [url: string, anchor: string, isFollowed: boolean, kind?: 'feed'];

export function isPageLink(link: Link): boolean {
  return !link[3];
}

/**
 * The content of a page, independent of its file format. Stores persist it and shards index it, so its property names
 * are part of the storage format.
 */
export interface Document {
  title: string;
  /** The main text. */
  text: string;
  links: Link[];
  /** Boilerplate, such as menus and footers. It is searchable, but is used for neither ranking nor snippets. */
  aside?: string;
  description?: string;
  keywords?: string;
  headings?: string[];
  /** A lower-case primary language tag, such as `ko`. */
  language?: string;
  /** Unset for an imported page. */
  type?: 'html' | 'text' | 'pdf';
  /** The publication or modification time, in Unix milliseconds. */
  date?: number;
  /** The input of `areDuplicates`. A document without a fingerprint is never treated as a duplicate. */
  fingerprint?: Fingerprint;
  /** Inlink counts and anchor texts. */
  inbound?: Inbound;
  /** Unset for the collection `default`. */
  collection?: string;
}

/** The output of a format's parser: the document, and the signals that are not stored with it. */
export interface ParsedPage {
  document: Document;
  /** The contents of the robots meta tags that apply to Kachi, joined by commas. */
  directives: string;
  /** The canonical URL, if it differs from the page's own. */
  canonical?: string;
  /** Non-boilerplate text that an inline style or the `hidden` attribute hides. It is also in the document's text. */
  hiddenText?: string;
  /** A client-side redirect: its target, its mechanism and its delay. */
  redirect?: { url: string; by: 'meta' | 'script'; seconds: number };
}

/** The fields of a document that do not come from the page itself. */
type DocumentHeader = Pick<Document, 'inbound' | 'collection'>;

/** A page's inlinks: the numbers of linking pages and domains, and their anchor texts. */
export interface Inbound {
  pages: number;
  domains: number;
  anchors: string[];
}

/** Two integers of up to 52 bits each. */
export type Fingerprint = [number, number];

export interface PackedDocument {
  bytes: Uint8Array;
  /** Equal for equal documents, so that an unchanged page is not indexed again. */
  digest: string;
}

/**
 * Layout: header length (2 bytes) | header, as one map of `Inbound`'s fields and `collection` | compressed content. The
 * digest excludes the header, which can be replaced without decompressing the content.
 */
const LENGTH_BYTES = 2;

export function packDocument({ inbound, collection, ...content }: Document): PackedDocument {
  const packed = pack(content);
  return { bytes: prependHeader({ inbound, collection }, compress(packed)), digest: hash('sha1', packed, 'base64url') };
}

export function unpackDocument(bytes: Uint8Array): Document {
  return Object.assign(unpack<Document>(decompress(bytes.subarray(getContentStart(bytes)))), readHeader(bytes));
}

/** The packed document with these header fields replaced. */
export function updateHeader(bytes: Uint8Array, fields: DocumentHeader): Uint8Array {
  return prependHeader({ ...readHeader(bytes), ...fields }, bytes.subarray(getContentStart(bytes)));
}

export function readHeader(bytes: Uint8Array): DocumentHeader {
  const start = getContentStart(bytes);
  if (start === LENGTH_BYTES) return {};
  const { collection, ...inbound } = unpack<Inbound & { collection?: string }>(bytes.subarray(LENGTH_BYTES, start));
  return { collection, inbound: 'pages' in inbound ? inbound : undefined };
}

function getContentStart(bytes: Uint8Array): number {
  return LENGTH_BYTES + bytes[0] + (bytes[1] << 8);
}

function prependHeader({ inbound, collection }: DocumentHeader, content: Uint8Array): Uint8Array {
  const header = inbound || collection ? pack({ ...inbound, collection }) : new Uint8Array();
  return Buffer.concat([Uint8Array.of(header.length, header.length >> 8), header, content]);
}

/** A 52-bit hash of `url`. It selects the page's shard, and breaks ties between equal scores. */
export function hashUrl(url: string): number {
  return Number.parseInt(hash('sha1', url, 'hex').slice(0, 13), 16);
}
