import { AsyncIterReader, WARCParser, type WARCRecord } from 'warcio';
import { getErrorMessage } from '../../../../protocol/errors.ts';
import type { ArchivedResponse } from '../../../../protocol/messages/reports.ts';
import { MIB } from '../../../../protocol/units.ts';
import { getMediaType } from '../../../common/document/parser.ts';
import { toWebResponse } from '../../../common/document/references.ts';
import { decompressBody, MAX_BODY_BYTES } from '../../../common/http/fetcher.ts';
import type { InputEntry } from './json-lines.ts';
import { TRANSPORT_HEADERS } from './warc-writer.ts';

const MAX_HEADER_BYTES = 64 * 1024;
const ESTIMATED_HEADER_BYTES = 1024;
const MIN_CHUNK_BYTES = 16;
/**
 * WARC record types that contain a page: an HTTP response, or content without headers, such as the text in a WET file.
 */
const CONTENT_RECORD_TYPES = ['response', 'resource', 'conversion'];
const NON_DOCUMENT_TYPE = /^(?:image|audio|video|font)\//;
const TOO_LARGE_MESSAGE = `The page is larger than ${MAX_BODY_BYTES / MIB} MB.`;

/**
 * Yields the responses in an uncompressed WARC stream. Records are numbered from 1. An invalid record yields an
 * `error`.
 */
export async function* readWarc(chunks: AsyncIterable<Buffer>): AsyncGenerator<InputEntry[]> {
  let number = 0;
  // warcio's HTTP parser is disabled, since it reads past the end of a non-HTTP record such as a DNS response.
  for await (const record of new WARCParser(new AsyncIterReader(coalesceChunks(chunks), null), { parseHttp: false })) {
    number++;
    const isRecord = /^WARC\/\d/.test(record.warcHeaders.statusline) && record.warcHeader('Content-Length') !== null;
    const block = isRecord ? await readBlock(record) : undefined;
    if (!block)
      return yield [{ number, length: 0, error: 'The file is corrupt or truncated here. The rest is not read.' }];
    if (!CONTENT_RECORD_TYPES.includes(record.warcType) || !/^https?:/i.test(record.warcTargetURI ?? '')) continue;
    try {
      const value = await parseResponse(record, block);
      if (value) yield [{ number, length: value.body.length + ESTIMATED_HEADER_BYTES, value }];
    } catch (error) {
      yield [{ number, length: 0, error: `${record.warcTargetURI}: ${getErrorMessage(error)}` }];
    }
  }
}

/**
 * Merges chunks below `MIN_CHUNK_BYTES`, which a pipe may deliver, since warcio misses a header terminator split across
 * them.
 */
async function* coalesceChunks(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let buffered: Buffer | undefined;
  for await (const chunk of chunks) {
    buffered = buffered ? Buffer.concat([buffered, chunk]) : chunk;
    if (buffered.length < MIN_CHUNK_BYTES) continue;
    yield buffered;
    buffered = undefined;
  }
  if (buffered) yield buffered;
}

/**
 * Reads a record's content block, truncated just above the page size limit. Returns undefined if the input ends inside
 * the block, where warcio would loop forever.
 */
async function readBlock(record: WARCRecord): Promise<Buffer | undefined> {
  const parts: Uint8Array[] = [];
  let length = 0;
  for await (const part of record.reader) {
    if (length <= MAX_BODY_BYTES + MAX_HEADER_BYTES) parts.push(part);
    length += part.length;
  }
  return length === record.warcContentLength ? Buffer.concat(parts) : undefined;
}

async function parseResponse(record: WARCRecord, block: Buffer): Promise<ArchivedResponse | undefined> {
  const {
    status,
    headers,
    body: encodedBody,
  }: Omit<ArchivedResponse, 'url'> = record.warcType === 'response'
    ? parseHttpResponse(block)
    : { status: 200, headers: { 'content-type': record.warcContentType ?? undefined }, body: block };
  const metadata = {
    url: record.warcTargetURI as string,
    status,
    fetchedAt: Date.parse(record.warcDate ?? '') || undefined,
  };
  if (status >= 300) return { ...metadata, headers, body: new Uint8Array() };
  if (NON_DOCUMENT_TYPE.test(getMediaType({ headers }))) return undefined;

  const isChunked = /chunked/i.test(headers['transfer-encoding'] ?? '');
  let response = toWebResponse({
    headers,
    body: isChunked ? await new AsyncIterReader([encodedBody], null, isChunked).readFully() : encodedBody,
  });
  const encoding = headers['content-encoding'];
  if (encoding && encodedBody.length > 0)
    response = { ...response, ...(await decompressBody(response, encoding, MAX_BODY_BYTES)) };
  if (response.isTruncated || response.body.length > MAX_BODY_BYTES) {
    if (/html|text|pdf/.test(getMediaType(response))) throw new Error(TOO_LARGE_MESSAGE);
    return undefined;
  }
  for (const name of TRANSPORT_HEADERS) delete headers[name];
  return { ...metadata, headers, body: response.body };
}

function parseHttpResponse(block: Buffer): Omit<ArchivedResponse, 'url'> {
  const headerText = block.toString('latin1', 0, MAX_HEADER_BYTES);
  const end = /\r?\n\r?\n/.exec(headerText);
  const [statusLine, ...lines] = headerText.slice(0, end?.index).split(/\r?\n(?![ \t])/);
  const status = Number(/^HTTP\/[\d.]+ +(\d{3})/.exec(statusLine)?.[1]);
  if (!end || !status) throw new Error('The record contains no HTTP response.');
  const headers = new Map<string, string>();
  for (const line of lines) {
    const colon = line.indexOf(':');
    if (colon < 1) continue;
    const [name, value] = [
      line.slice(0, colon).toLowerCase(),
      line
        .slice(colon + 1)
        .replace(/\r?\n/g, '')
        .trim(),
    ];
    headers.set(name, headers.has(name) ? `${headers.get(name)}\n${value}` : value);
  }
  return { status, headers: Object.fromEntries(headers), body: block.subarray(end.index + end[0].length) };
}
