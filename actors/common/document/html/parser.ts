import { toSingleLine } from '../../matching/snippet.ts';
import { type Document, MAX_TITLE_LENGTH, type ParsedPage } from '../document.ts';
import { DATETIME, type Element, HREF, LANG, REL, SHADOW_ROOT_MODE, SRC, TYPE } from './elements.ts';
import { getElementFlags, INVISIBLE } from './flags.ts';
import { LinkResolver, MAX_LINKS, type RawLink, resolveDistinctLinks } from './links.ts';
import { classifyLines } from './main-text.ts';
import { PageMetadata, parseDate } from './metadata.ts';
import { Outline } from './outline.ts';
import { HtmlScanner, type TagHandler } from './scanner.ts';

const MAX_HEADINGS = 64;
const MAX_HEADING_BYTES = 300;
/** The relations of `<link>` that lead to a page, rather than to a style, an icon or a script. */
const PAGE_RELATION =
  /(?:^|\s)(?:alternate|canonical|contents|first|help|index|last|next|prev|search|start|up)(?:\s|$)/;

/**
 * Parses UTF-8 HTML in one streaming pass, without a DOM. `encoding` is the original encoding, which link queries use.
 */
export function parseHtmlBytes(bytes: Buffer, url: string, encoding: string): ParsedPage {
  const scanner = new HtmlScanner(bytes);
  const builder = new PageBuilder(scanner);
  scanner.scan(builder);
  return builder.finish(url, encoding);
}

/** `extractFullText` for UTF-8 `bytes`. */
export function extractFullTextFromBytes(bytes: Buffer): { title: string; text: string } {
  const scanner = new HtmlScanner(bytes);
  const builder = new PageBuilder(scanner);
  scanner.scan(builder);
  return { title: builder.title, text: scanner.getText(0, scanner.length) };
}

class PageBuilder implements TagHandler {
  readonly #scanner: HtmlScanner;
  readonly #outline = new Outline();
  readonly #metadata = new PageMetadata();
  readonly #links: RawLink[] = [];
  #openLink: RawLink | undefined;
  /** The offset of the anchor text that is not yet added to `linkBytes`, or -1 outside a link. */
  #linkTextStart = -1;
  /** The number of open `<template>` elements, from the outermost one that is not a declarative shadow root. */
  #templateDepth = 0;

  constructor(scanner: HtmlScanner) {
    this.#scanner = scanner;
  }

  get title(): string {
    return toSingleLine(this.#metadata.title?.trim() || (this.#metadata.socialTitle ?? ''), MAX_TITLE_LENGTH);
  }

  onOpenTag(element: Element, isSelfClosing: boolean): void {
    const scanner = this.#scanner;
    const outline = this.#outline;
    if (element.isBlock) this.#endLine();
    if (element.hasLinkOrMetadata) this.#readAttributes(element.name);
    if (element.isVoid || (isSelfClosing && (element.isUnrendered || scanner.isSkippingText))) return;
    if (element.name === 'template' && (this.#templateDepth > 0 || !scanner.hasAttribute(SHADOW_ROOT_MODE)))
      this.#templateDepth++;
    if (element.isBlock) outline.headingLevel = element.isHeading ? Number(element.name[1]) : 0;
    outline.closeImplied(element, scanner.length);
    const flags = getElementFlags(element, scanner);
    // An element nested in one of the same name also gets a node, so that end tags pair with the right start tags.
    if (flags !== 0 || element.isContainer || outline.isOpen(element)) outline.open(element, flags, scanner.length);
    scanner.isSkippingText = outline.unrenderedDepth > 0;
  }

  onCloseTag(element: Element): void {
    const outline = this.#outline;
    if (element.name === 'a') this.#closeLink();
    if (this.#templateDepth > 0 && element.name === 'template') this.#templateDepth--;
    if (element.isBlock) {
      this.#endLine();
      outline.headingLevel = 0;
    }
    if (!outline.isOpen(element)) return;
    outline.close(element, this.#scanner.length);
    this.#scanner.isSkippingText = outline.unrenderedDepth > 0;
  }

  onRawText({ name }: Element, start: number, end: number): void {
    const scanner = this.#scanner;
    if (name === 'title' && !scanner.isSkippingText) this.#metadata.readTitle(scanner, start, end);
    if (name === 'script') this.#metadata.readScript(scanner, scanner.getAttribute(TYPE), start, end);
  }

  finish(url: string, encoding: string): ParsedPage {
    const metadata = this.#metadata;
    this.#closeLink();
    this.#outline.finish(this.#scanner.length);
    const resolver = new LinkResolver(url, metadata.base, encoding);
    const resolveOtherUrl = (href: string | undefined): string | undefined => {
      const target = href === undefined ? undefined : resolver.resolve(href);
      return target === url ? undefined : target;
    };
    const toMetadataLine = (text: string | undefined): string | undefined =>
      text && toSingleLine(text, MAX_TITLE_LENGTH);
    const { text, aside, headings } = this.#partitionText();
    const document: Document = {
      title: this.title,
      text,
      aside,
      headings,
      links: resolveDistinctLinks(this.#links, url, resolver, this.#scanner),
      description: toMetadataLine(metadata.description ?? metadata.socialDescription),
      keywords: toMetadataLine(metadata.keywords),
      language: metadata.language,
      date: metadata.date,
      type: 'html',
    };
    const target = resolveOtherUrl(metadata.redirect?.href);
    return {
      document,
      directives: metadata.directives,
      canonical: resolveOtherUrl(metadata.canonical),
      hiddenText: this.#collectHiddenText(),
      redirect:
        metadata.redirect && target
          ? { url: target, by: metadata.redirect.by, seconds: metadata.redirect.seconds }
          : undefined,
    };
  }

  #partitionText(): Pick<Document, 'text' | 'aside' | 'headings'> {
    const { lines } = this.#outline;
    const isMain = classifyLines(this.#outline, this.#metadata.isArticle);
    const [main, aside, headings]: string[][] = [[], [], []];
    let runStart = 0;
    for (let index = 0; index < lines.length; index++) {
      const { end, headingLevel } = lines[index];
      if (
        headingLevel > 0 &&
        headings.length < MAX_HEADINGS &&
        (isMain[index] || (headingLevel === 1 && lines[index].linkBytes === 0))
      ) {
        const start = index > 0 ? lines[index - 1].end : 0;
        headings.push(this.#scanner.getText(start, Math.min(end, start + MAX_HEADING_BYTES)));
      }
      if (index + 1 < lines.length && isMain[index + 1] === isMain[index]) continue;
      (isMain[index] ? main : aside).push(this.#scanner.getText(runStart, end));
      runStart = end;
    }
    return {
      text: main.join('\n'),
      aside: aside.join('\n') || undefined,
      headings: headings.length > 0 ? headings : undefined,
    };
  }

  #collectHiddenText(): string | undefined {
    const parts: string[] = [];
    let collectedEnd = 0;
    for (const { flags, isExcluded, start, end } of this.#outline.nodes) {
      if (!(flags & INVISIBLE) || isExcluded || start < collectedEnd || start === end) continue;
      parts.push(this.#scanner.getText(start, end));
      collectedEnd = end;
    }
    return parts.join('\n') || undefined;
  }

  #endLine(): void {
    const { length } = this.#scanner;
    if (this.#linkTextStart >= 0) {
      this.#outline.linkBytes += length - this.#linkTextStart;
      this.#linkTextStart = length;
    }
    this.#outline.endLine(length);
    this.#scanner.breakLine();
  }

  #readAttributes(name: string): void {
    const scanner = this.#scanner;
    const metadata = this.#metadata;
    if (name === 'a') {
      this.#closeLink();
      this.#openLink = this.#addLink(scanner.getAttribute(HREF));
      if (scanner.hasAttribute(HREF)) this.#linkTextStart = scanner.length;
    } else if (name === 'area') this.#addLink(scanner.getAttribute(HREF));
    else if (name === 'frame' || name === 'iframe') this.#addLink(scanner.getAttribute(SRC));
    else if (name === 'meta') this.#addLink(metadata.readMeta(scanner));
    else if (name === 'link') this.#readLink();
    else if (name === 'base') metadata.base ??= scanner.getAttribute(HREF);
    else if (name === 'html') metadata.language ??= scanner.getAttribute(LANG);
    else metadata.time ??= parseDate(scanner.getAttribute(DATETIME));
  }

  #readLink(): void {
    const scanner = this.#scanner;
    const relation = scanner.getAttribute(REL)?.toLowerCase() ?? '';
    const type = scanner.getAttribute(TYPE)?.toLowerCase() ?? 'html';
    if (relation.includes('canonical')) this.#metadata.canonical ??= scanner.getAttribute(HREF);
    if (relation === 'sitemap' || (relation.includes('alternate') && /(?:rss|atom)\+xml/.test(type)))
      this.#addLink(scanner.getAttribute(HREF), /* isFeed */ true);
    else if (type.includes('html') && !relation.includes('stylesheet') && PAGE_RELATION.test(relation))
      this.#addLink(scanner.getAttribute(HREF));
  }

  #addLink(reference: string | undefined, isFeed = false): RawLink | undefined {
    if (reference === undefined || this.#templateDepth > 0 || this.#links.length >= MAX_LINKS) return undefined;
    const fragment = reference.indexOf('#');
    if (fragment === 0) return undefined;
    const href = fragment < 0 ? reference : reference.slice(0, fragment);
    const isFollowed =
      !this.#scanner.hasAttribute(REL) || !/\bnofollow\b/i.test(this.#scanner.getAttribute(REL) as string);
    const link = { href, isFollowed, isFeed, start: this.#scanner.length, end: 0 };
    this.#links.push(link);
    return link;
  }

  #closeLink(): void {
    const { length } = this.#scanner;
    if (this.#linkTextStart >= 0) this.#outline.linkBytes += length - this.#linkTextStart;
    if (this.#openLink) this.#openLink.end = length;
    this.#openLink = undefined;
    this.#linkTextStart = -1;
  }
}

/** Parses decoded HTML, such as a fragment of a page. For an HTTP response, use `parseResponse`. */
export function parseHtml(html: string, url: string): ParsedPage {
  return parseHtmlBytes(Buffer.from(html), url, 'utf-8');
}

/** The title and all the text, including boilerplate, in document order. */
export function extractFullText(html: string): { title: string; text: string } {
  return extractFullTextFromBytes(Buffer.from(html));
}
