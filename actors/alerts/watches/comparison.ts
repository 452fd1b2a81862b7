import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../protocol/errors.ts';
import { KIB } from '../../../protocol/units.ts';
import { getMediaType, isSupportedFormat } from '../../common/document/parser.ts';
import type { WebResponse } from '../../common/http/fetcher.ts';
import { compress, decompress, HIGH_COMPRESSION } from '../../common/storage/compression.ts';
import type { DiffRules } from '../schema.ts';
import type { TimedResponse } from './conditional-fetch.ts';
import { computeDiff, type Diff } from './diff.ts';
import { extractText, HTML_TYPE, selectElements, TEXT_TYPE, type TextOptions } from './page-text.ts';

/** A baseline must fit in one NATS message. */
const MAX_BASELINE_BYTES = 900 * KIB;

export interface ComparisonRequest extends Omit<TextOptions, 'hasInputLabels'> {
  response: TimedResponse;
  /** The same page, fetched seconds after `response`. */
  secondResponse?: TimedResponse;
  rules: DiffRules;
  /** `text` is the compressed text of the last successful check. */
  baseline?: { text: Uint8Array; fetchedAt: number; hasInputLabels: boolean };
}

/** `isAbsent` is true if the page, or the part that its selector matches, has no text. It is false for other problems. */
export type ComparisonResult =
  { problem: string; isAbsent: boolean } | { title: string; text: Uint8Array; diff?: Diff; hasIgnoredValues?: boolean };

/** Returns the parser's error message if `selector` is invalid. */
export async function getSelectorError(selector: string): Promise<string | undefined> {
  try {
    await selectElements('<p></p>', selector);
    return undefined;
  } catch (error) {
    return getErrorMessage(error);
  }
}

/** Extracts the watched text of `response`, and compares it with `baseline`. */
export async function comparePage(comparison: ComparisonRequest): Promise<ComparisonResult> {
  const { response, secondResponse, selector, encoding, rules, baseline } = comparison;
  const page = toWebResponse(response);
  const type = getMediaType(page);
  if (selector && !HTML_TYPE.test(type))
    return { problem: formatMessage('alerts.selectorRequiresHtml', { mediaType: type }), isAbsent: false };
  const readText = async (source: TimedResponse, hasInputLabels: boolean): Promise<{ title: string; text: string }> => {
    const { title, text: raw } = await extractText(toWebResponse(source), source.url, {
      selector,
      encoding,
      hasInputLabels,
    });
    const text = raw.normalize('NFC').replace(/\r\n?/g, '\n').trim();
    return { title, text: selector || !title || !text ? text : `${title}\n${text}` };
  };
  const { title, text } = await readText(response, true);
  if (text === '')
    return {
      problem: selector ? formatMessage('alerts.emptySelection') : formatMessage('alerts.emptyPage'),
      isAbsent: true,
    };
  const stored = compress(Buffer.from(text), HIGH_COMPRESSION);
  if (stored.length > MAX_BASELINE_BYTES) {
    return { problem: formatMessage('alerts.textTooLong'), isAbsent: false };
  }
  if (!baseline) return { title, text: stored };

  const { hasInputLabels, fetchedAt } = baseline;
  const before = decompress(baseline.text).toString();
  const after = hasInputLabels ? text : (await readText(response, false)).text;
  const refetched = secondResponse && (await readText(secondResponse, hasInputLabels)).text;
  // A file without text is compared by its checksum, which is never treated as volatile.
  const exact = rules.exact || !(TEXT_TYPE.test(type) || isSupportedFormat(response.url, page));
  const diff = computeDiff(
    { before, after, refetched: refetched || after, times: [fetchedAt, response.fetchedAt] },
    { ...rules, exact },
  );
  return { title, text: stored, diff, hasIgnoredValues: !exact && before !== after };
}

/** A body arrives on this thread as a plain `Uint8Array`. */
function toWebResponse(response: TimedResponse): WebResponse {
  const { buffer, byteOffset, length } = response.body;
  return { ...response, isTruncated: response.isCut, body: Buffer.from(buffer, byteOffset, length) };
}
