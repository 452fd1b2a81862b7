import { DomUtils, parseDocument } from 'htmlparser2';
import { formatMessage } from '../../../../protocol/catalog/index.ts';
import type { EngineSettings } from '../../../../protocol/settings/engines.ts';
import {
  type EngineAdapter,
  EngineError,
  type EngineResult,
  encodeUrlComponent,
  type PageRequest,
  parseDate,
  parseNumber,
  type ResultPage,
  resolveUrl,
  type SendRequest,
  stripMarkup,
} from '../adapter.ts';
import { SYNTAXES } from '../query-translation.ts';

type Node = ReturnType<typeof parseDocument>['children'][number];
type Element = ReturnType<typeof DomUtils.findAll>[number];

interface UrlTemplate {
  url: string;
  /** The `startIndex` of the first hit. Undefined until a description or a reply has stated it. */
  indexOffset?: number;
  pageOffset: number;
}

interface FeedPage extends ResultPage {
  startIndex?: number;
}

const PAGE_SIZE = 50;
const PARAMETER = /\{([\w:]+)\??\}/g;
const START_INDEX_PARAMETER = /(?<=[?&])[^?&=]+=\{startIndex\??\}&?/;
const ACCEPT_HEADER = { accept: 'application/atom+xml, application/rss+xml, application/xml, */*' };

/** OpenSearch 1.1. The `url` setting is either a description document or a URL template. */
export function createFeedAdapter(settings: EngineSettings): EngineAdapter {
  const { url = '', pageSize = PAGE_SIZE } = settings;
  let knownTemplate: UrlTemplate | undefined = url.includes('{searchTerms') ? { url, pageOffset: 1 } : undefined;
  return {
    syntax: SYNTAXES.words,
    pageSize,
    maxPages: settings.maxPages,
    async fetchPage(pageRequest, send) {
      knownTemplate ??= await fetchTemplate(url, send);
      const template = knownTemplate;
      const fetchFeed = async (templateUrl: string): Promise<FeedPage> => {
        const requestUrl = expandTemplate({ ...template, url: templateUrl }, pageRequest, pageSize, settings);
        return parseFeed(await send({ url: requestUrl, headers: ACCEPT_HEADER }), requestUrl);
      };
      const mustProbe =
        template.indexOffset === undefined && pageRequest.offset === 0 && START_INDEX_PARAMETER.test(template.url);
      const page = (mustProbe && (await probeIndexOffset(template, fetchFeed))) || (await fetchFeed(template.url));
      // A feed without a total is the last page.
      const hasPaging = page.total !== undefined && /\{start(?:Index|Page)/.test(template.url);
      return hasPaging ? page : { ...page, hasMore: false };
    },
  };
}

/**
 * OpenSearch counts hits from 1, but some feeds count from 0. A request without the start index gets the first page,
 * whose `startIndex` tells which. Sets `template.indexOffset`, and returns that page unless the feed refused it.
 */
async function probeIndexOffset(
  template: UrlTemplate,
  fetchFeed: (templateUrl: string) => Promise<FeedPage>,
): Promise<FeedPage | undefined> {
  try {
    const page = await fetchFeed(template.url.replace(START_INDEX_PARAMETER, ''));
    if (page.results.length > 0) template.indexOffset = page.startIndex === 0 ? 0 : 1;
    return page;
  } catch (error) {
    if (!(error instanceof EngineError) || error.kind === 'rateLimited' || error.kind === 'denied') throw error;
    // The feed may require the parameter. The failure may also be transient, so the next query probes again.
    return undefined;
  }
}

async function fetchTemplate(url: string, send: SendRequest): Promise<UrlTemplate> {
  const root = parseXmlRoot(await send({ url, headers: ACCEPT_HEADER }));
  const found = findChildren(root, 'Url').find(
    ({ attribs: { type = '', rel, template } }) =>
      template && /rss|atom/.test(type) && (!rel || /\bresults\b/.test(rel)),
  );
  if (!found) throw new EngineError(formatMessage('engine.noFeedTemplate'));
  const { template, indexOffset = '', pageOffset = '' } = found.attribs;
  return {
    url: resolveUrl(template, url).replace(/%7B([\w:]+\??)%7D/g, '{$1}'),
    indexOffset: parseNumber(indexOffset),
    pageOffset: parseNumber(pageOffset) ?? 1,
  };
}

function expandTemplate(
  template: UrlTemplate,
  pageRequest: PageRequest,
  count: number,
  { language = '*', key = '' }: EngineSettings,
): string {
  const values = new Map(
    Object.entries({
      searchTerms: pageRequest.branch.text,
      count,
      startIndex: pageRequest.offset + (template.indexOffset ?? 1),
      startPage: pageRequest.page + template.pageOffset,
      language,
      inputEncoding: 'UTF-8',
      outputEncoding: 'UTF-8',
      key,
    }),
  );
  return template.url.replace(PARAMETER, (_, name: string) => encodeUrlComponent(String(values.get(name) ?? '')));
}

function parseFeed(xml: string, url: string): FeedPage {
  const root = parseXmlRoot(xml);
  const channel = getLocalName(root) === 'feed' ? root : findChildren(root, 'channel')[0];
  if (!channel) throw new EngineError(formatMessage('engine.notFeed'));
  return {
    results: findChildren(channel, getLocalName(root) === 'feed' ? 'entry' : 'item').map((item) =>
      parseItem(item, url),
    ),
    total: parseNumber(getChildText(channel, 'totalResults', 'total')),
    startIndex: parseNumber(getChildText(channel, 'startIndex')),
  };
}

function parseItem(item: Element, url: string): EngineResult {
  const links = findChildren(item, 'link');
  const link = links.find(({ attribs: { rel = 'alternate' } }) => rel === 'alternate');
  const href = link ? (link.attribs.href ?? DomUtils.textContent(link)) : getChildText(item, 'guid', 'id');
  return {
    url: resolveUrl(href.trim(), url),
    title: getChildText(item, 'title'),
    snippet: getChildText(item, 'description', 'summary', 'content'),
    score: parseNumber(getChildText(item, 'score')),
    date: parseDate(getChildText(item, 'pubDate', 'published', 'updated')),
  };
}

function parseXmlRoot(xml: string): Element {
  const root = parseDocument(xml, { xmlMode: true }).children.find(isElement);
  if (!root) throw new EngineError(formatMessage('engine.notXml'));
  return root;
}

const isElement = (node: Node): node is Element => 'attribs' in node;

/** A namespace may have any prefix. */
const getLocalName = ({ name }: Element): string => name.slice(name.indexOf(':') + 1);

function findChildren(parent: Element, name: string): Element[] {
  return parent.children.filter(isElement).filter((child) => getLocalName(child) === name);
}

/**
 * The text of the first child with one of `names`. RSS may have escaped HTML anywhere; Atom only with `type="html"`.
 */
function getChildText(parent: Element, ...names: string[]): string {
  const [element] = names.flatMap((name) => findChildren(parent, name));
  if (!element) return '';
  const text = DomUtils.textContent(element);
  return getLocalName(parent) === 'item' || element.attribs.type === 'html' ? stripMarkup(text) : text;
}
