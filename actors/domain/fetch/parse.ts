import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../protocol/errors.ts';
import type { FoundLink } from '../../../protocol/messages/internal/store-crawl.ts';
import { MAX_TEXT_LENGTH, MIB } from '../../../protocol/units.ts';
import { type Document, packDocument } from '../../common/document/document.ts';
import {
  getHeaderRestrictions,
  getMediaType,
  isSupportedFormat,
  type Page,
  parseResponse,
} from '../../common/document/parser.ts';
import { MAX_SITEMAP_BYTES, parseSitemap } from '../../common/document/sitemap.ts';
import { MAX_BODY_BYTES, type WebResponse } from '../../common/http/fetcher.ts';
import { detectSpam } from '../../common/spam/detector.ts';
import { compress } from '../../common/storage/compression.ts';
import { getUrlDomain } from '../../common/url/domains.ts';
import { getPathAndQuery } from '../frontier/scope.ts';
import type { FetchOutcome, PageOutcome } from './outcome.ts';

const FEED_TYPE = /^(?:text|application)\/(?:(?:rss|atom|rdf)\+)?xml$/;
const SITEMAP_NAME = /sitemap[^/]*\.(?:xml|txt|gz)$/i;

export function getMaxBodyBytes({ url, isMap }: FoundLink): number {
  return isMap || SITEMAP_NAME.test(url) ? MAX_SITEMAP_BYTES : MAX_BODY_BYTES;
}

/** Whether the body should be downloaded. Only the headers of `response` are read. */
export function isParseable(link: FoundLink, response: WebResponse): boolean {
  return isSupportedFormat(link.url, response) || mayBeSitemap(link, response);
}

function mayBeSitemap({ url, isMap }: FoundLink, response: WebResponse): boolean {
  return isMap || FEED_TYPE.test(getMediaType(response)) || SITEMAP_NAME.test(url);
}

/** Parses the body of a 2xx response. `observe` is called with the document of a page. */
export async function parseBody(
  link: FoundLink,
  response: WebResponse,
  encoding: string | undefined,
  observe: (document: Document) => void,
): Promise<FetchOutcome> {
  const { url } = link;
  if (response.isTruncated)
    return { kind: 'failed', reason: formatMessage('crawl.tooLarge', { limit: getMaxBodyBytes(link) / MIB }) };
  try {
    const links = mayBeSitemap(link, response) && (await parseSitemap(url, response));
    if (links) {
      const noindex = { reason: formatMessage('crawl.sitemap', { urlCount: links.length }) };
      return { ...createPageOutcome({ title: '', text: '', links }, response), noindex, isSitemap: true };
    }
    const page = await parseResponse(url, response, encoding);
    if (!page)
      return {
        kind: 'excluded',
        reason: formatMessage('crawl.unsupportedType', { mediaType: getMediaType(response) }),
      };
    if (page.isBinary)
      return { kind: 'excluded', reason: formatMessage('crawl.binary', { mediaType: getMediaType(response) }) };
    observe(page.document);
    const isTruncated = page.document.text.length >= MAX_TEXT_LENGTH || undefined;
    return {
      noindex: getNoindexReason(url, page),
      canonical: getCanonicalUrl(url, page),
      isTruncated,
      ...createPageOutcome(page.document, response),
    };
  } catch (error) {
    return { kind: 'failed', reason: getErrorMessage(error) };
  }
}

function createPageOutcome(document: Document, response: WebResponse): PageOutcome {
  const { status, headers, body } = response;
  const { etag, 'last-modified': lastModified } = headers;
  // A session cookie must not appear in an export.
  const { 'set-cookie': _cookies, ...storedHeaders } = headers;
  // The fetcher joins the values of a repeated header with a line feed, which is invalid in a request header.
  const hasValidators = (etag ?? lastModified) !== undefined && !`${etag}${lastModified}`.includes('\n');
  return {
    kind: 'page',
    document: packDocument(document),
    response: { status, headers: storedHeaders, body: compress(body) },
    validators: hasValidators ? { etag, lastModified, restrictions: getHeaderRestrictions(response) } : undefined,
    links: document.links,
  };
}

function getNoindexReason(url: string, page: Page): PageOutcome['noindex'] {
  if (!page.isIndexable) return { reason: formatMessage('crawl.noindex') };
  if (page.isGarbled) {
    const reason = formatMessage('crawl.unknownEncoding');
    return { reason, isFailure: true };
  }
  const spam = detectSpam({ url, ...page });
  return spam && { reason: formatMessage('crawl.spam', { rule: spam.rule, evidence: spam.reason }) };
}

/**
 * The page's canonical URL within its domain. Many sites wrongly give the root page for every page, so that is ignored.
 */
function getCanonicalUrl(url: string, { canonical }: Page): string | undefined {
  if (canonical === undefined || getUrlDomain(canonical) !== getUrlDomain(url)) return undefined;
  const isRootPage = (page: string): boolean =>
    /^\/(?:(?:index|default|home)\.\w+)?(?:\?|$)/i.test(getPathAndQuery(page));
  return getPathAndQuery(canonical) === '/' && !isRootPage(url) ? undefined : canonical;
}
