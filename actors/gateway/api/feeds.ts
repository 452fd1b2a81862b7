import { html as xml } from 'hono/html';
import { getPublicOrigin, type RequestContext } from '../http/context.ts';
import { type Html, isWebUrl, sendResponse } from '../http/response.ts';

/** XML 1.0 forbids these even as character references, and one of them makes a feed reader reject the document. */
const INVALID_XML_CHARACTERS = /[^\t\n\r\x20-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

/** HTML escapes are valid in XML, so `document` is built with the `html` template tag. */
export function sendXml(context: RequestContext, type: string, document: Html): Response {
  const text = `<?xml version="1.0" encoding="UTF-8"?>\n${String(document).replace(INVALID_XML_CHARACTERS, ' ')}\n`;
  return sendResponse(context, `${type}; charset=utf-8`, text);
}

export const OPENSEARCH_NAMESPACE = 'http://a9.com/-/spec/opensearch/1.1/';
const ATOM_NAMESPACE = 'http://www.w3.org/2005/Atom';
export const FEED_TYPES = { rss: 'application/rss+xml', atom: 'application/atom+xml' };
const FEED_RENDERERS = { rss: renderRss, atom: renderAtom };
export type FeedFormat = keyof typeof FEED_TYPES;

export interface FeedItem {
  url: string;
  title: string;
  /** A stable identifier. Defaults to `url`. */
  id?: string;
  summary?: string;
  /** Sanitised HTML content. Only Atom includes it. */
  html?: string;
  /** Milliseconds since 1970. */
  at?: number;
}

export interface Feed {
  id?: string;
  title: string;
  /** The path of the HTML page with the same items. */
  path: string;
  /** The path of the next page of items. */
  next?: string;
  items: FeedItem[];
  paging?: { total: number; offset: number; limit: number };
}

export function isFeedFormat(format: string | undefined): format is FeedFormat {
  return format === 'rss' || format === 'atom';
}

export function sendFeed(context: RequestContext, format: FeedFormat, feed: Feed): Response {
  const pageUrl = getPublicOrigin(context) + feed.path;
  const auth = context.req.query('auth') === 'required' ? '&auth=required' : '';
  const getFeedUrl = (path: string): string =>
    `${getPublicOrigin(context)}${path}${path.includes('?') ? '&' : '?'}format=${format}${auth}`;
  const selfUrl = getFeedUrl(feed.path);
  const safeFeed = {
    ...feed,
    next: feed.next && getFeedUrl(feed.next),
    items: feed.items.filter(({ url }) => isWebUrl(url)),
  };
  return sendXml(context, FEED_TYPES[format], FEED_RENDERERS[format](safeFeed, pageUrl, selfUrl));
}

function renderRss({ title, next, items, paging }: Feed, pageUrl: string, selfUrl: string): Html {
  // Feed readers parse an RSS description as HTML, so it is escaped twice.
  const renderItem = ({ url, id, title, summary, at }: FeedItem): Html => xml`
<item><title>${neutralizeTags(title || url)}</title><link>${url}</link>${id ? xml`<guid isPermaLink="false">${id}</guid>` : xml`<guid>${url}</guid>`}
<description>${String(xml`${summary}`)}</description>${at !== undefined && xml`<pubDate>${new Date(at).toUTCString()}</pubDate>`}</item>`;
  return xml`<rss version="2.0" xmlns:atom="${ATOM_NAMESPACE}" xmlns:opensearch="${OPENSEARCH_NAMESPACE}"><channel>
<title>${neutralizeTags(title)}</title><link>${pageUrl}</link><description>${String(xml`${title}`)}</description>
<atom:link rel="self" type="${FEED_TYPES.rss}" href="${selfUrl}"/>${next && xml`<atom:link rel="next" href="${next}"/>`}${renderOpenSearchPaging(paging)}${items.map(renderItem)}
</channel></rss>`;
}

/** RSS does not specify whether a title is text or HTML. With a tag's `<` replaced by `‹`, both render alike. */
function neutralizeTags(title: string): string {
  return title.replace(/<(?=[a-z/!?])/gi, '‹');
}

function renderAtom({ id, title, next, items, paging }: Feed, pageUrl: string, selfUrl: string): Html {
  const now = Date.now();
  const renderEntry = ({ url, id = url, title, summary, html, at = now }: FeedItem): Html => xml`
<entry><title>${title || url}</title><link href="${url}"/><id>${id}</id>
<updated>${new Date(at).toISOString()}</updated>${html ? xml`<content type="html">${html}</content>` : xml`<summary>${summary}</summary>`}</entry>`;
  return xml`<feed xmlns="${ATOM_NAMESPACE}" xmlns:opensearch="${OPENSEARCH_NAMESPACE}">
<title>${title}</title><id>${id ?? pageUrl}</id><updated>${new Date(now).toISOString()}</updated><author><name>Kachi</name></author>
<link href="${pageUrl}"/><link rel="self" type="${FEED_TYPES.atom}" href="${selfUrl}"/>${next && xml`<link rel="next" href="${next}"/>`}${renderOpenSearchPaging(paging)}${items.map(renderEntry)}
</feed>`;
}

function renderOpenSearchPaging(paging: Feed['paging']): Html | undefined {
  return (
    paging &&
    xml`
<opensearch:totalResults>${paging.total}</opensearch:totalResults>
<opensearch:startIndex>${paging.offset + 1}</opensearch:startIndex>
<opensearch:itemsPerPage>${paging.limit}</opensearch:itemsPerPage>`
  );
}
