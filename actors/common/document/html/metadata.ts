import { decodeHTML } from 'entities/decode';
import { CONTENT, HTTP_EQUIV, ITEMPROP, NAME, PROPERTY } from './elements.ts';
import type { HtmlScanner } from './scanner.ts';

const DATE_NAME =
  /^(?:article:published_time|date|datepublished|pubdate|publish-?date|dc\.date(?:\.issued)?|dcterms\.(?:date|issued|created))$/;
const MODIFIED_NAME = /^(?:article:modified_time|og:updated_time|datemodified|dcterms\.modified|last-modified)$/;
const REFRESH = /^\s*([\d.]*)\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]+)/i;
const SCRIPT_REDIRECT = /\blocation(?:\.href)?\s*(?:=|\.(?:replace|assign)\s*\()\s*(['"])([^'"]+)\1/;
/** A script that redirects only on a condition or an event does not count as a redirect. */
const CONDITIONAL = /\b(?:if|function|switch)\b|=>/;
const MAX_REDIRECT_SCRIPT_BYTES = 1000;
const MAX_JSON_LD_BYTES = 20_000;
const MAX_VALUE_LENGTH = 4096;

/** The metadata of an HTML page. The first value of each field wins. */
export class PageMetadata {
  title: string | undefined;
  base: string | undefined;
  canonical: string | undefined;
  language: string | undefined;
  description: string | undefined;
  keywords: string | undefined;
  socialTitle: string | undefined;
  socialDescription: string | undefined;
  published: number | undefined;
  modified: number | undefined;
  /** The `datetime` of the first `<time>` element. It is used only if `isArticle` is set. */
  time: number | undefined;
  isArticle = false;
  /** The `content` of each `robots` or `kachi` meta tag, each after a comma. */
  directives = '';
  redirect: { href: string; by: 'meta' | 'script'; seconds: number } | undefined;

  get date(): number | undefined {
    return this.published ?? (this.isArticle ? this.time : undefined) ?? this.modified;
  }

  /** Reads a `<meta>` tag, and returns its target if it is a refresh. */
  readMeta(scanner: HtmlScanner): string | undefined {
    const content = scanner.getAttribute(CONTENT)?.slice(0, MAX_VALUE_LENGTH).trim();
    if (!content) return undefined;
    const declaredName =
      scanner.getAttribute(NAME) ?? scanner.getAttribute(PROPERTY) ?? scanner.getAttribute(HTTP_EQUIV);
    const name = (declaredName ?? scanner.getAttribute(ITEMPROP) ?? '').toLowerCase();
    if (name === 'robots' || name === 'kachi') this.directives += `,${content}`;
    else if (name === 'description') this.description ??= content;
    else if (name === 'keywords') this.keywords ??= content;
    else if (name === 'og:title') this.socialTitle ??= content;
    else if (name === 'og:description') this.socialDescription ??= content;
    else if (name === 'content-language') this.language ??= content;
    else if (DATE_NAME.test(name)) this.published ??= parseDate(content);
    else if (MODIFIED_NAME.test(name)) this.modified ??= parseDate(content);
    this.isArticle ||= name.startsWith('article:') || (name === 'og:type' && /article|blog/i.test(content));
    const [, seconds, href] = (name === 'refresh' && REFRESH.exec(content)) || [];
    if (href) this.redirect ??= { href, by: 'meta', seconds: Number(seconds) || 0 };
    return href;
  }

  readTitle(scanner: HtmlScanner, start: number, end: number): void {
    this.title ??= decodeHTML(scanner.sliceSource(start, Math.min(end, start + 4 * MAX_VALUE_LENGTH)));
  }

  readScript(scanner: HtmlScanner, type: string | undefined, start: number, end: number): void {
    if (type === 'application/ld+json') {
      const json = scanner.source.slice(start, Math.min(end, start + MAX_JSON_LD_BYTES));
      this.published ??= parseDate(/"datePublished"\s*:\s*"([^"]+)/.exec(json)?.[1]);
      this.isArticle ||= /"@type"\s*:\s*"(?:\w*NewsArticle|Article|BlogPosting)"/.test(json);
    } else if (end > start && end - start <= MAX_REDIRECT_SCRIPT_BYTES) {
      const code = scanner.sliceSource(start, end);
      const href = SCRIPT_REDIRECT.exec(code)?.[2];
      if (href && !CONDITIONAL.test(code)) this.redirect ??= { href, by: 'script', seconds: 0 };
    }
  }
}

/**
 * Parses a year-first date or an HTTP date. The default time zone is UTC, so the result is the same on every machine.
 */
export function parseDate(text = ''): number | undefined {
  const [, year, month, day, time = '00:00', zone = 'Z'] =
    /^(\d{4})[-./]? ?(\d\d?)[-./]? ?(\d\d?)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.\d+)? ?(Z|[+-]\d\d:?\d\d)?)?/.exec(text) ??
    [];
  if (!year) return (text.endsWith('GMT') && Date.parse(text)) || undefined;
  return Date.parse(`${year}-${month.padStart(2, '0')}-${day.padStart(2, '0')}T${time}${zone}`) || undefined;
}
