import { decodeXML } from 'entities/decode';
import { formatMessage } from '../../../../protocol/catalog/index.ts';
import type { EngineSettings, EngineType } from '../../../../protocol/settings/engines.ts';
import { encodeUrlComponent } from '../adapter.ts';
import { SYNTAXES } from '../query-translation.ts';
import { createElasticsearchService } from './elasticsearch.ts';
import { createCustomService, getJsonValue, type JsonService } from './json.ts';

const searxng: JsonService = {
  url: 'http://localhost/search',
  endpoint: '/search',
  params: { q: '{query}', format: 'json', pageno: '{page}', language: '{language}' },
  syntax: SYNTAXES.web,
  // Its `score` is only a function of ranks.
  fields: { results: 'results', url: 'url', title: 'title', snippet: 'content', date: 'publishedDate', error: 'error' },
  postProcess(page, reply, pageRequest) {
    const hasFailures = getJsonValue(reply, 'unresponsive_engines.0') !== undefined;
    if (hasFailures && pageRequest.page === 0 && page.results.length === 0)
      page.warning = formatMessage('engine.upstreamUnresponsive');
  },
};

const brave: JsonService = {
  url: 'https://api.search.brave.com/res/v1/web/search',
  params: {
    q: '{query}',
    count: '{count}',
    offset: '{page0}',
    search_lang: '{language}',
    result_filter: 'web',
    text_decorations: 'false',
    spellcheck: 'false',
  },
  headers: { 'x-subscription-token': '{key}' },
  syntax: { ...SYNTAXES.web, or: 'flat', filters: { site: 'site:', title: 'intitle:' } },
  pageSize: 20,
  maxPages: 10,
  fields: {
    results: 'web.results',
    url: 'url',
    title: 'title',
    snippet: 'description',
    date: 'page_age',
    more: 'query.more_results_available',
  },
  markup: true,
  omitsEmptyList: true,
};

const mojeek: JsonService = {
  url: 'https://www.mojeek.com/search',
  params: { api_key: '{key}', q: '{query}', qm: '{excluded}', site: '{site}', s: '{start}', t: '{count}', fmt: 'json' },
  syntax: { not: true, filters: { site: 'site:', title: 'intitle:', url: 'inurl:' }, hasSeparateParameters: true },
  // The most that its smallest plan allows.
  pageSize: 10,
  fields: {
    results: 'response.results',
    url: 'url',
    title: 'title',
    snippet: 'desc',
    score: 'score',
    total: 'response.head.results',
    error: 'response.status',
  },
};

const marginalia: JsonService = {
  url: 'https://api2.marginalia-search.com/search',
  params: { query: '{query}', count: '{count}', page: '{page}', lang: '{language}' },
  syntax: SYNTAXES.web,
  pageSize: 100,
  fields: { results: 'results', url: 'url', title: 'title', snippet: 'description', score: 'quality' },
  postProcess(page, reply, pageRequest) {
    page.hasMore = pageRequest.page + 1 < Number(getJsonValue(reply, 'pages'));
    // A lower quality is better, and -100 means unknown.
    for (const result of page.results) {
      result.score = result.score === undefined || result.score === -100 ? undefined : -result.score;
    }
  },
};

const mediawiki: JsonService = {
  url: 'https://{language}.wikipedia.org/w/api.php',
  endpoint: '/api.php',
  params: {
    action: 'query',
    list: 'search',
    format: 'json',
    srwhat: 'text',
    srsearch: '{query}',
    srlimit: '{count}',
    sroffset: '{offset}',
  },
  syntax: { phrase: true, not: true, prefix: true, filters: { title: 'intitle:' } },
  pageSize: 50,
  fields: {
    results: 'query.search',
    url: '/wiki/{title}',
    title: 'title',
    snippet: 'snippet',
    date: 'timestamp',
    more: 'continue',
    error: 'error.info|error.code',
  },
  markup: true,
  classifyError(reply) {
    const code = String(getJsonValue(reply, 'error.code'));
    if (code === 'ratelimited') return 'rateLimited';
    // Such as `cirrussearch-query-too-long`, for over 300 characters.
    return /query-too-long|invalid-query|parse-error|syntax-error|too-complex/.test(code) ? 'queryRejected' : 'failed';
  },
  // MediaWiki leaves these characters unescaped in its own links, so other engines return that form.
  escape: (title) =>
    encodeUrlComponent(title.replaceAll(' ', '_')).replace(/%(?:24|2C|2F|3A|3B|40)/g, decodeURIComponent),
};

const naver: JsonService = {
  url: 'https://naverapihub.apigw.ntruss.com/search/v1/webkr',
  params: { query: '{query}', display: '{count}', start: '{start}' },
  headers: { 'x-ncp-apigw-api-key-id': '{id}', 'x-ncp-apigw-api-key': '{key}' },
  syntax: SYNTAXES.words,
  pageSize: 100,
  fields: { results: 'items', url: 'link', title: 'title', snippet: 'description', total: 'total' },
  markup: true,
};

const kakao: JsonService = {
  url: 'https://dapi.kakao.com/v2/search/web',
  params: { query: '{query}', page: '{page}', size: '{count}' },
  headers: { authorization: 'KakaoAK {key}' },
  syntax: SYNTAXES.words,
  pageSize: 50,
  maxPages: 50,
  fields: { results: 'documents', url: 'url', title: 'title', snippet: 'contents', date: 'datetime' },
  markup: true,
  postProcess(page, reply) {
    page.hasMore = getJsonValue(reply, 'meta.is_end') === false;
  },
};

const yacy: JsonService = {
  url: 'http://localhost/yacysearch.json',
  endpoint: '/yacysearch.json',
  params: { query: '{query}', maximumRecords: '{count}', startRecord: '{offset}' },
  syntax: { phrase: true, filters: { site: 'site:', url: 'inurl:' } },
  pageSize: 50,
  fields: {
    results: 'channels.0.items',
    url: 'link',
    title: 'title',
    snippet: 'description',
    date: 'pubDate',
    total: 'channels.0.totalResults',
  },
  markup: true,
  postProcess(page) {
    // Its list may end with an empty object.
    if (page.results.at(-1)?.url === '') page.results.pop();
    // It escapes links for RSS, in JSON too.
    for (const result of page.results) result.url = decodeXML(result.url);
  },
};

const mwmbl: JsonService = {
  url: 'https://api.mwmbl.org/api/v2/search/',
  params: { q: '{query}' },
  headers: { 'x-api-key': '{key}' },
  syntax: SYNTAXES.words,
  maxPages: 1,
  fields: { results: 'results', url: 'url', title: 'title', snippet: 'content' },
};

const kachi: JsonService = {
  url: 'http://localhost/api/query',
  endpoint: '/api/query',
  headers: { authorization: 'Bearer {key}' },
  // Only the remote index is searched, so that two clusters that list each other do not recurse.
  body: ({ branch, offset }, values) => ({
    query: branch.text,
    match: branch.tree ? 'all' : 'any',
    engines: ['local'],
    offset,
    limit: values.get('count'),
  }),
  syntax: { isNative: true },
  pageSize: 100,
  fields: { results: 'hits', url: 'url', title: 'title', snippet: 'snippet', score: 'score', error: 'error.message' },
  postProcess(page, reply) {
    if (getJsonValue(reply, 'totalExact') === true) page.total = Number(getJsonValue(reply, 'total'));
    if (getJsonValue(reply, 'partial') === true) page.warning = formatMessage('engine.shardsUnresponsive');
  },
};

type JsonType = Exclude<EngineType, 'html' | 'feed'>;

const JSON_SERVICES: Record<JsonType, JsonService | ((settings: EngineSettings) => JsonService)> = {
  searxng,
  brave,
  mojeek,
  marginalia: ({ key }) => ({ ...marginalia, headers: { 'api-key': key ? '{key}' : 'public' } }),
  mediawiki,
  wikipedia: mediawiki,
  naver,
  'naver-developers': {
    ...naver,
    url: 'https://openapi.naver.com/v1/search/webkr.json',
    headers: { 'x-naver-client-id': '{id}', 'x-naver-client-secret': '{key}' },
  },
  kakao,
  yacy,
  mwmbl,
  opensearch: createElasticsearchService,
  elasticsearch: createElasticsearchService,
  kachi,
  json: createCustomService,
};

/** The definition of the service `type`, with the `fields` of `settings` overriding its own. */
export function createJsonService(type: JsonType, settings: EngineSettings): JsonService {
  const definition = JSON_SERVICES[type];
  const service = typeof definition === 'function' ? definition(settings) : definition;
  return definition === createElasticsearchService
    ? service
    : { ...service, fields: { ...service.fields, ...settings.fields } };
}
