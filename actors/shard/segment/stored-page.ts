import { LRUCache } from 'lru-cache';
import type { PageMetadataFields } from '../../../protocol/messages/search.ts';
import { pack, unpack } from '../../../protocol/transport/codec.ts';
import type { Tokens } from '../../common/analysis/analyser.ts';
import { formatUtcDay } from '../../common/analysis/filter-terms.ts';
import type { Document } from '../../common/document/document.ts';
import type { TextContinuation } from '../../common/matching/snippet.ts';
import { ByteWriter } from './bytes.ts';
import type { TextStream, TextStreamWriter } from './text-stream.ts';

// A page in the text stream is: the header's length (4 bytes) | the header, in MessagePack | the body, in UTF-8.
// The header gives the byte length of each passage of the body, so that a position leads straight to its text.
export const POSITIONS_PER_PASSAGE = 64;

type PageHeader = [
  url: string,
  title: string,
  passageBytes: number[],
  language: string,
  type: string,
  date: number | null,
];

const headerBuffer = new ByteWriter();
const bodyBuffer = new ByteWriter();

export function writeStoredPage(
  stream: TextStreamWriter,
  url: string,
  { title, text, date, language, type }: Document,
  tokens: Tokens,
): void {
  const passageBytes: number[] = [];
  let from = 0;
  for (let token = POSITIONS_PER_PASSAGE; token < tokens.count; token += POSITIONS_PER_PASSAGE) {
    passageBytes.push(bodyBuffer.writeText(text.slice(from, tokens.starts[token])));
    from = tokens.starts[token];
  }
  passageBytes.push(bodyBuffer.writeText(text.slice(from)));
  const header = pack([url, title, passageBytes, language ?? '', type ?? '', date ?? null] satisfies PageHeader);
  headerBuffer.writeUint32(header.length);
  headerBuffer.writeBytes(header);
  stream.append(headerBuffer);
  stream.append(bodyBuffer);
}

/** A page with more passages than this has most of its text in other chunks than its header. */
const MIN_CACHED_PASSAGES = 16;
const HEADER_CACHE_BYTES = 8 * 1024 * 1024;
/** The headers of long pages, by stream and offset. A hit then costs one decompression instead of two. */
const headerCache = new LRUCache<string, { header: PageHeader; bodyStart: number }>({
  maxSize: HEADER_CACHE_BYTES,
  sizeCalculation: ({ header: [url, title, passageBytes] }) =>
    300 + 2 * (url.length + title.length) + 8 * passageBytes.length,
});

function readHeader(stream: TextStream, start: number): { header: PageHeader; bodyStart: number } {
  const cacheKey = `${stream.id} ${start}`;
  const cached = headerCache.get(cacheKey);
  if (cached) return cached;
  const bodyStart = start + 4 + stream.read(start, start + 4).readUInt32LE(0);
  const entry = { header: unpack<PageHeader>(stream.read(start + 4, bodyStart)), bodyStart };
  if (entry.header[2].length > MIN_CACHED_PASSAGES) headerCache.set(cacheKey, entry);
  return entry;
}

export class StoredPage {
  readonly url: string;
  readonly title: string;
  readonly metadata: PageMetadataFields;
  readonly #stream: TextStream;
  readonly #passageBytes: number[];
  readonly #bodyStart: number;

  constructor(stream: TextStream, start: number) {
    this.#stream = stream;
    const { header, bodyStart } = readHeader(stream, start);
    const [url, title, passageBytes, language, type, date] = header;
    this.#bodyStart = bodyStart;
    this.url = url;
    this.title = title;
    this.#passageBytes = passageBytes;
    this.metadata = {
      date: date !== null && formatUtcDay(date) ? new Date(date).toISOString() : undefined,
      language: language || undefined,
      type: (type || undefined) as PageMetadataFields['type'],
    };
  }

  get passageCount(): number {
    return this.#passageBytes.length;
  }

  /**
   * The passages that contain the positions `first` to `last`; by default, the whole body. `surroundings` tells whether
   * the body has more text before and after them.
   */
  readText(first = 0, last = Number.POSITIVE_INFINITY): { text: string; surroundings: TextContinuation } {
    const from = Math.floor(Math.max(0, first) / POSITIONS_PER_PASSAGE);
    const to = Math.min(this.passageCount, Math.floor(last / POSITIONS_PER_PASSAGE) + 1);
    let start = this.#bodyStart;
    let end = start;
    for (let passage = 0; passage < to; passage++) {
      end += this.#passageBytes[passage];
      if (passage < from) start = end;
    }
    return {
      text: this.#stream.read(start, end).toString(),
      surroundings: { before: from > 0, after: to < this.passageCount },
    };
  }
}
