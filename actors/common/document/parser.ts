import { MAX_TEXT_LENGTH } from '../../../protocol/units.ts';
import { ROBOT_NAME, type WebResponse } from '../http/fetcher.ts';
import type { Document, ParsedPage } from './document.ts';
import { transcodeToUtf8, UNKNOWN_ENCODING } from './encoding.ts';
import { computeFingerprint } from './fingerprint.ts';
import { parseHtmlBytes } from './html/parser.ts';
import { resolveLanguage } from './language.ts';
import { parsePdf } from './pdf/parser.ts';

/** A parsed response, with its headers applied. */
export interface Page extends Omit<ParsedPage, 'directives'> {
  /** False if a robots meta tag or X-Robots-Tag has `noindex`. */
  isIndexable: boolean;
  /** The page declares no encoding and is not valid UTF-8, so its text is mojibake. Its links are still usable. */
  isGarbled?: boolean;
  /** The body is binary data, despite its media type. */
  isBinary?: boolean;
}

/** `bytes` is UTF-8, and `encoding` is the encoding that it was transcoded from. */
type TextParser = (bytes: Buffer, url: string, encoding: string) => ParsedPage;

interface BinaryFormat {
  mediaType: RegExp;
  /** The file name extension, which identifies the format if the media type is generic. */
  extension: string;
  parse(bytes: Uint8Array): Promise<Document>;
}

// To support a new file format, add it to one of these two tables. If it has a new `Document.type`, also add that to:
// - `Document.type` in document.ts
// - `TYPES` in ../analysis/filter-terms.ts, the values of the `type:` filter
// - `TYPES_BY_EXTENSION` and the extension pattern in `findPreviewMismatch`, in ../matching/query-matcher.ts
// - `EXPECTED_FILTER_VALUES` in ../matching/query-compiler.ts
// - the description of `pageMetadataFields.type` in protocol/messages/search.ts
// - the media type pattern in actors/cli/reports/archive/warc-reader.ts
const TEXT_FORMATS = new Map<string, TextParser>([
  ['text/html', parseHtmlBytes],
  ['application/xhtml+xml', parseHtmlBytes],
  ['text/plain', parsePlainText],
  ['text/markdown', parsePlainText],
]);
const BINARY_FORMATS: BinaryFormat[] = [{ mediaType: /^application\/(x-)?pdf$/, extension: 'pdf', parse: parsePdf }];

const GENERIC_MEDIA_TYPE = /^(?:application|binary)\/(?:octet-stream|(?:x-|force-)?download|x-msdownload|unknown)$/;

export function getMediaType({ headers }: Pick<WebResponse, 'headers'>): string {
  return (headers['content-type'] || 'text/html').split(/[;\n]/)[0].trim().toLowerCase();
}

export function isTextFormat(response: WebResponse): boolean {
  return TEXT_FORMATS.has(getMediaType(response));
}

/** Uses only the headers of `response`, so it can be called before the body is read. */
export function isSupportedFormat(url: string, response: WebResponse): boolean {
  return isTextFormat(response) || findBinaryFormat(url, response) !== undefined;
}

function findBinaryFormat(url: string, response: WebResponse): BinaryFormat | undefined {
  const type = getMediaType(response);
  if (!GENERIC_MEDIA_TYPE.test(type)) return BINARY_FORMATS.find(({ mediaType }) => mediaType.test(type));
  const disposition = response.headers['content-disposition'] ?? '';
  return BINARY_FORMATS.find(
    ({ extension }) =>
      new RegExp(`\\.${extension}($|\\?)`, 'i').test(url) ||
      new RegExp(`\\.${extension}("|;|$)`, 'i').test(disposition),
  );
}

/**
 * Parses a response of any supported format, or resolves to undefined. Rejects if a binary file cannot be parsed.
 * `fallbackEncoding` applies to text that declares no encoding and is not valid UTF-8.
 */
export async function parseResponse(
  url: string,
  response: WebResponse,
  fallbackEncoding?: string,
): Promise<Page | undefined> {
  const format = findBinaryFormat(url, response);
  if (!format) return parseTextResponse(url, response, fallbackEncoding);
  return finalisePage({ document: await format.parse(response.body), directives: '' }, response);
}

/** The synchronous form of `parseResponse`, for `TEXT_FORMATS` only. */
export function parseTextResponse(url: string, response: WebResponse, fallbackEncoding?: string): Page | undefined {
  const parse = TEXT_FORMATS.get(getMediaType(response));
  if (!parse) return undefined;
  const { bytes, encoding } = transcodeToUtf8(response, fallbackEncoding);
  const page = finalisePage(parse(bytes, url, encoding), response);
  page.isGarbled = encoding === UNKNOWN_ENCODING;
  page.isBinary = isBinaryData(bytes);
  return page;
}

function parsePlainText(bytes: Buffer): ParsedPage {
  return { document: { title: '', text: bytes.toString(), links: [], type: 'text' }, directives: '' };
}

const SNIFFED_BYTES = 4096;
/** About a tenth of random or compressed bytes are control characters. Text has a stray one at most. */
const MAX_CONTROL_FRACTION = 0.03;
const MAX_STRAY_CONTROLS = 8;
/** Tab, line feed, form feed, carriage return and escape. */
const TEXT_CONTROLS = [0x09, 0x0a, 0x0c, 0x0d, 0x1b];

function isBinaryData(bytes: Buffer): boolean {
  const sample = bytes.subarray(0, SNIFFED_BYTES);
  let controlCount = 0;
  for (let index = 0; index < sample.length; index++)
    if (sample[index] < 0x20 && !TEXT_CONTROLS.includes(sample[index])) controlCount++;
  return controlCount > Math.max(MAX_STRAY_CONTROLS, sample.length * MAX_CONTROL_FRACTION);
}

/** Truncates the text, applies the response headers and robots directives, and derives the language and fingerprint. */
export function finalisePage({ directives, ...page }: ParsedPage, response: WebResponse): Page {
  const { document } = page;
  const { headers } = response;
  document.text = document.text.slice(0, MAX_TEXT_LENGTH);
  document.aside &&= document.aside.slice(0, MAX_TEXT_LENGTH - document.text.length);
  document.language = resolveLanguage(
    document.language ?? headers['content-language'],
    document.text || document.title,
  );
  document.date ??= getLastModifiedDay(response);
  document.fingerprint = computeFingerprint([document.title, ...(document.headings ?? [])].join('\n'), document.text);

  const restrictions = parseRestrictions(`${directives},${getHeaderDirectives(response)}`);
  if (restrictions.includes('nofollow')) for (const link of document.links) link[2] = false;
  return { isIndexable: !restrictions.includes('noindex'), ...page };
}

/** The X-Robots-Tag restrictions that apply to Kachi (`noindex`, `nofollow`), joined by commas, or undefined. */
export function getHeaderRestrictions(response: WebResponse): string | undefined {
  return parseRestrictions(getHeaderDirectives(response)).join() || undefined;
}

function parseRestrictions(directives: string): string[] {
  const rules = directives
    .toLowerCase()
    .replace(/\s+/g, ' ')
    .split(/ ?, ?|(?<!:) /);
  return ['noindex', 'nofollow'].filter((rule) => rules.includes(rule) || rules.includes('none'));
}

const DAY_MS = 86_400_000;

/** Truncated to the day, since many servers send the current time as Last-Modified. */
function getLastModifiedDay({ headers }: WebResponse): number | undefined {
  return Math.floor(Date.parse(headers['last-modified'] ?? '') / DAY_MS) * DAY_MS || undefined;
}

/** An X-Robots-Tag value may start with the user agent that it applies to. */
function getHeaderDirectives({ headers }: WebResponse): string {
  const lines = (headers['x-robots-tag'] ?? '').split('\n').map((line) => {
    const [, robot, rest] = /^\s*(?!max-|unavailable_after)([\w-]+)\s*:(.*)/i.exec(line) ?? [];
    if (!robot) return line;
    return robot.toLowerCase() === ROBOT_NAME.toLowerCase() ? rest : '';
  });
  return lines.join();
}
