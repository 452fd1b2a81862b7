import type { WebResponse } from '../http/fetcher.ts';
import { resolveLink } from '../url/links.ts';
import { decodeBody, UNKNOWN_ENCODING } from './encoding.ts';
import { type ReferenceRewriter, type ReferenceRole, ReferenceScanner, rewriteCss } from './html/reference-scanner.ts';
import { getMediaType } from './parser.ts';

export interface WebResource {
  url: string;
  headers: WebResponse['headers'];
  body: Uint8Array;
}

export interface Reference {
  /** The normalised absolute URL, without a fragment. */
  url: string;
  /** The fragment, without the leading `#`. */
  fragment: string;
  role: ReferenceRole;
}

export interface ParsedReferences {
  targets: Reference[];
  /** The valid fragment targets: element ids and anchor names. Undefined for a style sheet. */
  fragments?: string[];
  scripts: string[];
  /**
   * Returns the content with each HTTP(S) reference replaced by `replace`, encoded so that it needs no Content-Type
   * header.
   */
  rewrite(replace: (target: Reference) => string): Buffer;
}

/** A byte order mark takes precedence over any charset declaration in the text. */
const BYTE_ORDER_MARK = '\ufeff';

export function isHtml(mediaType: string): boolean {
  return mediaType === 'text/html' || mediaType === 'application/xhtml+xml';
}

export function toWebResponse({ headers, body }: Omit<WebResource, 'url'>, status = 200): WebResponse {
  return { status, headers, body: Buffer.from(body.buffer, body.byteOffset, body.length), isTruncated: false };
}

/**
 * Parses the references of a page or a style sheet, and resolves them as the crawler does. Undefined for other media
 * types.
 */
export function readReferences(content: WebResource, siteEncoding?: string): ParsedReferences | undefined {
  const response = toWebResponse(content);
  const mediaType = getMediaType(response);
  if (!isHtml(mediaType) && mediaType !== 'text/css') return undefined;
  const cssCharset = /^@charset "([\w-]+)"/.exec(response.body.toString('latin1', 0, 64))?.[1];
  const { text, encoding } = decodeBody(response, cssCharset ?? siteEncoding);
  const scanner = isHtml(mediaType) ? new ReferenceScanner(text) : undefined;
  const base = (scanner?.base !== undefined && URL.parse(scanner.base, content.url)?.href) || content.url;

  const resolved = new Map<string, string | undefined>();
  const createRewriter =
    (replace: (target: Reference) => string | undefined): ReferenceRewriter =>
    (reference, role) => {
      const trimmed = reference.trim();
      const fragmentIndex = trimmed.indexOf('#');
      // An empty source loads nothing, and `url(#name)` refers to the document that uses the style sheet.
      if (role !== 'link' && (trimmed === '' || fragmentIndex === 0)) return undefined;
      const href = fragmentIndex < 0 ? trimmed : trimmed.slice(0, fragmentIndex);
      if (!resolved.has(href)) resolved.set(href, resolveLink(href, base, encoding));
      const url = resolved.get(href);
      return url && replace({ url, fragment: fragmentIndex < 0 ? '' : trimmed.slice(fragmentIndex + 1), role });
    };
  const targets: Reference[] = [];
  const collectTarget = createRewriter((target) => void targets.push(target));
  if (scanner) scanner.visitReferences(collectTarget);
  else rewriteCss(text, collectTarget);
  return {
    targets,
    fragments: scanner?.fragments,
    scripts: scanner?.scripts ?? [],
    rewrite(replace) {
      const result = scanner ? scanner.rewrite(createRewriter(replace)) : rewriteCss(text, createRewriter(replace));
      // Text in an unknown encoding has each byte in the low 8 bits of a code unit, so latin1 restores the original
      // bytes.
      return encoding === UNKNOWN_ENCODING ? Buffer.from(result, 'latin1') : Buffer.from(BYTE_ORDER_MARK + result);
    },
  };
}
