import { createHash } from 'node:crypto';
import { escapeUTF8 } from 'entities/escape';
import { Parser } from 'htmlparser2';
import { decodeBody } from '../../common/document/encoding.ts';
import { extractFullText } from '../../common/document/html/parser.ts';
import { getMediaType, parseResponse } from '../../common/document/parser.ts';
import type { WebResponse } from '../../common/http/fetcher.ts';

export const HTML_TYPE = /^(text\/html|application\/xhtml\+xml)$/;
export const TEXT_TYPE = /^text\/|[/+](json|xml|yaml|javascript)$/;
/** Replaces the newline between two cells of a table row. */
export const CELL_SEPARATOR = '\u001f';

// Unicode noncharacters, which mark where rows and cells start until the text has been extracted.
const ROW_MARK = '\ufdd0';
const CELL_MARK = '\ufdd1';
const MARK_RUN = /\n?[\ufdd0\ufdd1][\s\ufdd0\ufdd1]*/g;

export interface TextOptions {
  selector?: string;
  /** The fallback for a page that declares no encoding and is not UTF-8. */
  encoding?: string;
  /** Include the `value` of `<input>` buttons. */
  hasInputLabels: boolean;
}

/** The text that a watch compares. A file without text is represented by its checksum. */
export async function extractText(
  page: WebResponse,
  url: string,
  { selector, encoding, hasInputLabels }: TextOptions,
): Promise<{ title: string; text: string }> {
  const type = getMediaType(page);
  if (HTML_TYPE.test(type)) {
    const html = decodeBody(page, encoding).text;
    if (!selector) return extractHtmlText(html, hasInputLabels);
    const parts = (await selectElements(html, selector)).map((part) => extractHtmlText(part, hasInputLabels));
    return { title: extractFullText(html).title, text: parts.map(({ text, title }) => text || title).join('\n') };
  }
  if (TEXT_TYPE.test(type)) return { title: '', text: decodeBody(page, encoding).text };
  const document = (await parseResponse(url, page))?.document;
  if (document) return document;
  const checksum = createHash('sha256').update(page.body).digest('hex');
  return { title: '', text: page.body.length > 0 ? `${type}, ${page.body.length} bytes, SHA-256 ${checksum}` : '' };
}

/** The HTML of each element that matches. */
export async function selectElements(html: string, selector: string): Promise<string[]> {
  const page = (await import('cheerio')).load(html);
  return page
    .root()
    .find(selector)
    .toArray()
    .map((element) => page.html(element));
}

/** Extracts text as the crawler does, but also keeps table rows and the labels of input buttons. */
function extractHtmlText(html: string, hasInputLabels: boolean): { title: string; text: string } {
  let annotated = '';
  let copiedLength = 0;
  const insertAfterTag = (text: string): void => {
    annotated += html.slice(copiedLength, parser.endIndex + 1) + text;
    copiedLength = parser.endIndex + 1;
  };
  const parser = new Parser({
    onopentag(name, { type = '', value }) {
      if (name === 'tr') insertAfterTag(ROW_MARK);
      else if (name === 'td' || name === 'th') insertAfterTag(CELL_MARK);
      else if (hasInputLabels && name === 'input' && value && /^(submit|button|reset)$/i.test(type))
        insertAfterTag(`${escapeUTF8(value)}<br>`);
    },
  });
  parser.end(html);
  const { title, text } = extractFullText(annotated + html.slice(copiedLength));
  const rows = text.replace(MARK_RUN, (run) => (run.includes(ROW_MARK) ? '\n' : CELL_SEPARATOR));
  return { title, text: rows.split('\n').map(trimSeparators).join('\n') };
}

const trimSeparators = (row: string): string => row.split(CELL_SEPARATOR).filter(Boolean).join(CELL_SEPARATOR);
