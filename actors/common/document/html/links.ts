import { MAX_URL_LENGTH } from '../../../../protocol/units.ts';
import { GenerationalCache } from '../../generational-cache.ts';
import { resolveLink } from '../../url/links.ts';
import { getOrigin, normaliseUrl } from '../../url/urls.ts';
import type { Link } from '../document.ts';
import { detachString } from '../text-builder.ts';
import type { HtmlScanner } from './scanner.ts';

export const MAX_LINKS = 200_000;
const MAX_ANCHOR_BYTES = 160;

export interface RawLink {
  href: string;
  isFollowed: boolean;
  isFeed: boolean;
  /** The byte offsets of its anchor text in the page's text. */
  start: number;
  end: number;
}

/** A path that needs no escaping and has only leading dot segments. Most links match. */
const PLAIN_PATH = /^(?:\/|(?:\.\.\/)*)(?:[\w-][\w.-]*\/)*(?:[\w-][\w.-]*)?$/;
const ABSOLUTE = /^https?:\/\/[ -~]*$/;
const absoluteUrlCache = new GenerationalCache<string, string | null>(8192);

/** Resolves the references of one page. */
export class LinkResolver {
  readonly #base: string;
  readonly #encoding: string;
  /** The base URL's directory and each ancestor, ending with the root. */
  readonly #directories: string[] = [];

  constructor(url: string, baseHref: string | undefined, encoding: string) {
    this.#base = (baseHref !== undefined && normaliseUrl(baseHref, url)) || url;
    this.#encoding = encoding;
    const path = this.#base.split('?', 1)[0];
    const { length } = getOrigin(path);
    // A stray `%` could form an escape with the appended path, so the fast path is disabled.
    if (/%(?![\dA-F]{2})|;/.test(path)) return;
    for (let offset = path.lastIndexOf('/'); offset >= length; offset = path.lastIndexOf('/', offset - 1))
      this.#directories.push(path.slice(0, offset + 1));
  }

  /** Equivalent to `resolveLink`, with a fast path for plain paths and a cache for absolute URLs. */
  resolve(href: string): string | undefined {
    const directories = this.#directories;
    if (
      href !== '' &&
      directories.length > 0 &&
      href.length + directories[0].length <= MAX_URL_LENGTH &&
      PLAIN_PATH.test(href)
    ) {
      if (href[0] === '/') return detachString(directories[directories.length - 1] + href.slice(1));
      let parentCount = 0;
      while (href[3 * parentCount] === '.') parentCount++;
      return detachString(directories[Math.min(parentCount, directories.length - 1)] + href.slice(3 * parentCount));
    }
    if (!ABSOLUTE.test(href)) return resolveLink(href, this.#base, this.#encoding);
    let url = absoluteUrlCache.get(href);
    if (url === undefined) {
      url = resolveLink(href, this.#base) ?? null;
      absoluteUrlCache.set(detachString(href), url);
    }
    return url ?? undefined;
  }
}

/** Cloudflare replaces a `mailto:` link with this path, and restores it by script. The path itself is not a page. */
export function isObfuscatedMailLink(url: string): boolean {
  return url.endsWith('/cdn-cgi/l/email-protection');
}

/**
 * One link per distinct URL other than `url`. It has the first non-empty anchor, and is followed if any duplicate is.
 */
export function resolveDistinctLinks(
  raw: RawLink[],
  url: string,
  resolver: LinkResolver,
  scanner: HtmlScanner,
): Link[] {
  const links = new Map<string, Link>();
  const byHref = new Map<string, Link | null>();
  for (const { href, isFollowed, isFeed, start, end } of raw) {
    let link = byHref.get(href);
    if (link === undefined) {
      const target = resolver.resolve(href);
      link =
        target === undefined || target === url || isObfuscatedMailLink(target)
          ? null
          : (links.get(target) ?? [target, '', false]);
      if (link) links.set(link[0], link);
      byHref.set(href, link);
    }
    if (!link) continue;
    if (end > start) link[1] ||= scanner.getText(start, Math.min(end, start + MAX_ANCHOR_BYTES));
    link[2] ||= isFollowed;
    if (isFeed) link[3] = 'feed';
  }
  return [...links.values()];
}
