import { Parser } from 'htmlparser2';
import { MIB } from '../../../protocol/units.ts';
import { decompressBody, type WebResponse } from '../http/fetcher.ts';
import { resolveLink } from '../url/links.ts';
import type { Link } from './document.ts';
import { decodeBody } from './encoding.ts';

/** The sitemap protocol allows 50 MB and 50,000 URLs. */
export const MAX_SITEMAP_BYTES = 64 * MIB;
const MAX_SITEMAP_LINKS = 200_000;
const MAX_NESTING = 64;
const ROOT_ELEMENTS = new Set(['urlset', 'sitemapindex', 'rss', 'feed', 'rdf']);
/** The elements whose text is a URL, as "parent child". */
const URL_ELEMENT = /^(?:url loc|sitemap loc|sitemapindex sitemap|item link|item guid)$/;

/**
 * The links of a sitemap, a sitemap index, a list of URLs, or an RSS or Atom feed, gzipped or not. An index's links
 * have the kind `feed`. Undefined if it is none of these.
 */
export async function parseSitemap(url: string, response: WebResponse): Promise<Link[] | undefined> {
  const isGzipped = response.body[0] === 0x1f && response.body[1] === 0x8b;
  const decompressed = isGzipped
    ? { ...response, ...(await decompressBody(response, 'gzip', MAX_SITEMAP_BYTES)) }
    : response;
  if (decompressed.isTruncated) throw new Error(`The sitemap is larger than ${MAX_SITEMAP_BYTES / MIB} MB`);
  const text = decodeBody(decompressed, 'utf-8').text.trimStart();
  const links = new Map<string, Link>();
  const addLink = (href: string, base = url, isSitemap = false): void => {
    const target = links.size < MAX_SITEMAP_LINKS && href.trim() !== '' && resolveLink(href.trim(), base);
    if (target) links.set(target, isSitemap ? [target, '', true, 'feed'] : [target, '', true]);
  };
  if (text.startsWith('<')) return parseXml(text, url, addLink) ? [...links.values()] : undefined;
  for (const [line] of text.matchAll(/^[ \t]*https?:\/\/.*/gim)) addLink(line);
  return links.size > 0 ? [...links.values()] : undefined;
}

/**
 * Calls `addLink` for each URL, and returns whether the root is in `ROOT_ELEMENTS`. Custom entities are not expanded.
 */
function parseXml(
  xml: string,
  url: string,
  addLink: (href: string, base: string, isSitemap?: boolean) => void,
): boolean {
  const openElements: string[] = [];
  /** The base URL (`xml:base`) at each depth. */
  const bases = [url];
  let root: string | undefined;
  let content = '';
  const getElementPath = (): string => openElements.slice(-2).join(' ');
  const parser: Parser = new Parser(
    {
      onopentag(name, { href, rel = 'alternate', 'xml:base': base }) {
        const outer = bases[openElements.length];
        bases[openElements.length + 1] = (base && resolveLink(base, outer)) || outer;
        openElements.push(name.slice(name.indexOf(':') + 1).toLowerCase());
        root ??= openElements[0];
        content = '';
        if (!ROOT_ELEMENTS.has(root) || openElements.length > MAX_NESTING) parser.pause();
        if (href && rel === 'alternate' && /^(entry|item|url) link$/.test(getElementPath()))
          addLink(href, bases[openElements.length]);
      },
      ontext(text) {
        content += text;
      },
      onclosetag() {
        // A GUID that is not a URL would otherwise be resolved as a relative one.
        const isUrl =
          URL_ELEMENT.test(getElementPath()) && (openElements.at(-1) !== 'guid' || /^\s*https?:/.test(content));
        if (isUrl) addLink(content, bases[openElements.length], root === 'sitemapindex');
        content = '';
        openElements.pop();
      },
    },
    { xmlMode: true },
  );
  parser.end(xml);
  return ROOT_ELEMENTS.has(root ?? '');
}
