import { getErrorMessage } from '../../../protocol/errors.ts';
import { importedPage } from '../../../protocol/messages/pages.ts';
import { listValidationIssues } from '../../../protocol/validation.ts';
import { normaliseUrl } from '../../common/url/urls.ts';
import type { PlainPage } from '../store/pages.ts';

const NOT_UTF8 = 'This line is not UTF-8, which JSON Lines must be. Save the file as UTF-8.';
const MULTILINE_JSON =
  'This is JSON over several lines. Put one page on each line, as `jq -c ".[]"` does for an array.';
const utf8 = new TextDecoder('utf-8', { fatal: true });

/**
 * Parses a page, or the bytes of a JSON line. Returns an error message if it is invalid, or undefined for a blank line.
 */
export function parseImportedPage(input: unknown): PlainPage | string | undefined {
  return input instanceof Uint8Array ? parseLine(input) : parseValue(input);
}

function parseValue(value: unknown): PlainPage | string {
  const { data: page } = importedPage.safeParse(value);
  if (page) {
    const { url, title, text, collection } = page;
    return { url: normaliseUrl(url) as string, title: title ?? '', text, collection: collection ?? undefined };
  }
  return listValidationIssues(importedPage, value)
    .map(({ message }) => message)
    .join(' ');
}

function parseLine(bytes: Uint8Array): PlainPage | string | undefined {
  let text: string | undefined;
  let value: unknown;
  try {
    text = utf8.decode(bytes).trim();
    if (text === '') return undefined;
    value = JSON.parse(text);
  } catch (error) {
    if (text === undefined || text.includes('\0')) return NOT_UTF8;
    return /^[[\]{]$/.test(text)
      ? MULTILINE_JSON
      : `This is not one JSON value on one line: ${getErrorMessage(error)}.`;
  }
  return parseValue(value);
}
