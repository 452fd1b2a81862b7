import { text as readText } from 'node:stream/consumers';
import { serveSite } from './site.ts';

export const KEY = 'k3y-0f-th3-t3st';
export const ID = 'id-0f-th3-t3st';

const getNumberParam = (engineRequest, name) => Number(engineRequest.params.get(name));
const wrapInBold = (text) => `<b>${text.replaceAll('&', '&amp;')}</b>`;
const escapeXml = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

const createNaverProtocol = (path, idHeader, keyHeader) => ({
  settings: { id: ID, key: KEY, pageSize: 10 },
  path,
  isAuthorized: ({ headers }) => headers[idHeader] === ID && headers[keyHeader] === KEY,
  parseRequest: (engineRequest) => [
    engineRequest.params.get('query'),
    getNumberParam(engineRequest, 'start') - 1,
    getNumberParam(engineRequest, 'display'),
  ],
  renderReply: (hits, { total }) => ({
    total,
    items: hits.map(({ url, title, snippet }) => ({
      title: wrapInBold(title),
      link: url,
      description: wrapInBold(snippet),
    })),
  }),
});

const mediawiki = {
  settings: { pageSize: 10 },
  path: '/w/api.php',
  parseRequest: (engineRequest) => [
    engineRequest.params.get('srsearch'),
    getNumberParam(engineRequest, 'sroffset'),
    getNumberParam(engineRequest, 'srlimit'),
  ],
  renderReply: (hits, { hasMore }) => ({
    continue: hasMore ? { continue: '-||' } : undefined,
    query: { search: hits.map(({ title, snippet }) => ({ title, snippet: wrapInBold(snippet) })) },
  }),
};

const elasticsearch = {
  urlSuffix: '/pages',
  settings: { key: KEY, pageSize: 10, fields: { snippet: 'body' } },
  path: '/pages/_search',
  hasScores: true,
  isAuthorized: ({ headers }) => headers.authorization === `ApiKey ${KEY}`,
  parseRequest: ({ body }) => [body.query.multi_match?.query, body.from, body.size],
  renderReply: (hits, { total }) => ({
    hits: {
      total: { value: total },
      hits: hits.map(({ url, title, snippet, score }) => ({
        _score: score,
        _source: { url, title },
        highlight: { body: [snippet] },
      })),
    },
  }),
};

/** The server side of each engine type. `parseRequest` returns the query, offset and count of a request. */
export const ENGINE_PROTOCOLS = {
  searxng: {
    settings: { user: 'me', password: KEY },
    path: '/search',
    isAuthorized: ({ headers, params }) =>
      headers.authorization === `Basic ${btoa(`me:${KEY}`)}` && params.get('format') === 'json',
    parseRequest: (engineRequest) => [
      engineRequest.params.get('q'),
      (getNumberParam(engineRequest, 'pageno') - 1) * 10,
      10,
    ],
    renderReply: (hits) => ({
      results: hits.map(({ url, title, snippet, score }) => ({ url, title, content: snippet, score })),
    }),
  },
  brave: {
    settings: { key: KEY, pageSize: 10 },
    path: '/res/v1/web/search',
    isAuthorized: ({ headers }) => headers['x-subscription-token'] === KEY,
    parseRequest: (engineRequest) => [
      engineRequest.params.get('q'),
      getNumberParam(engineRequest, 'offset') * getNumberParam(engineRequest, 'count'),
      getNumberParam(engineRequest, 'count'),
    ],
    renderReply: (hits, { hasMore }) => ({
      query: { more_results_available: hasMore },
      web:
        hits.length > 0
          ? {
              results: hits.map(({ url, title, snippet }) => ({
                url,
                title: escapeXml(title),
                description: wrapInBold(snippet),
              })),
            }
          : undefined,
    }),
  },
  mojeek: {
    settings: { key: KEY },
    path: '/search',
    hasScores: true,
    isAuthorized: ({ params }) => params.get('api_key') === KEY && params.get('fmt') === 'json',
    parseRequest: (engineRequest) => [
      engineRequest.params.get('q'),
      getNumberParam(engineRequest, 's') - 1,
      getNumberParam(engineRequest, 't'),
    ],
    renderReply: (hits, { total }) => ({
      response: {
        status: 'OK',
        head: { results: total },
        results: hits.map(({ snippet, ...hit }) => ({ ...hit, desc: snippet })),
      },
    }),
  },
  marginalia: {
    settings: { key: KEY, pageSize: 10 },
    path: '/search',
    hasScores: true,
    isAuthorized: ({ headers }) => headers['api-key'] === KEY,
    parseRequest: (engineRequest) => [
      engineRequest.params.get('query'),
      (getNumberParam(engineRequest, 'page') - 1) * getNumberParam(engineRequest, 'count'),
      getNumberParam(engineRequest, 'count'),
    ],
    renderReply: (hits, { total }) => ({
      pages: Math.ceil(total / 10),
      results: hits.map(({ url, title, snippet, score }) => ({ url, title, description: snippet, quality: -score })),
    }),
  },
  mediawiki,
  wikipedia: mediawiki,
  naver: createNaverProtocol('/search/v1/webkr', 'x-ncp-apigw-api-key-id', 'x-ncp-apigw-api-key'),
  'naver-developers': createNaverProtocol('/v1/search/webkr.json', 'x-naver-client-id', 'x-naver-client-secret'),
  kakao: {
    settings: { key: KEY, pageSize: 10 },
    path: '/v2/search/web',
    isAuthorized: ({ headers }) => headers.authorization === `KakaoAK ${KEY}`,
    parseRequest: (engineRequest) => [
      engineRequest.params.get('query'),
      (getNumberParam(engineRequest, 'page') - 1) * getNumberParam(engineRequest, 'size'),
      getNumberParam(engineRequest, 'size'),
    ],
    renderReply: (hits, { hasMore }) => ({
      meta: { is_end: !hasMore },
      documents: hits.map(({ url, title, snippet }) => ({
        url,
        title: wrapInBold(title),
        contents: wrapInBold(snippet),
      })),
    }),
  },
  yacy: {
    settings: { pageSize: 10 },
    path: '/yacysearch.json',
    parseRequest: (engineRequest) => [
      engineRequest.params.get('query'),
      getNumberParam(engineRequest, 'startRecord'),
      getNumberParam(engineRequest, 'maximumRecords'),
    ],
    renderReply: (hits, { total }) => ({
      channels: [
        {
          totalResults: String(total),
          items: [
            ...hits.map(({ url, title, snippet }) => ({
              link: escapeXml(url),
              title,
              description: wrapInBold(snippet),
            })),
            {},
          ],
        },
      ],
    }),
  },
  mwmbl: {
    settings: { key: KEY },
    path: '/api/v2/search/',
    isAuthorized: ({ headers }) => headers['x-api-key'] === KEY,
    parseRequest: (engineRequest) => [engineRequest.params.get('q'), 0, 1000],
    renderReply: (hits) => ({
      results: hits.map(({ url, title, snippet }, index) => ({ url, title, content: snippet, score: 1 / (index + 1) })),
    }),
  },
  opensearch: elasticsearch,
  elasticsearch,
  kachi: {
    settings: { key: KEY, pageSize: 10 },
    path: '/api/query',
    hasScores: true,
    isAuthorized: ({ headers }) => headers.authorization === `Bearer ${KEY}`,
    parseRequest: ({ body }) => [body.query, body.offset, body.limit],
    renderReply: (hits, { total }) => ({ hits, total, totalExact: true }),
  },
  feed: {
    urlSuffix: '/description.xml',
    settings: { pageSize: 10 },
    path: '/rss',
    hasScores: true,
    parseRequest: (engineRequest) => [
      engineRequest.params.get('q'),
      getNumberParam(engineRequest, 'from'),
      getNumberParam(engineRequest, 'n'),
    ],
    renderReply: (hits, { total }) =>
      `<rss xmlns:os="http://a9.com/-/spec/opensearch/1.1/"><channel><os:totalResults>${total}</os:totalResults>${hits
        .map(
          ({ url, title, snippet, score }) =>
            `<item><title>${escapeXml(title)}</title><link>${url}</link><description>${escapeXml(wrapInBold(snippet))}</description><r:score>${score}</r:score></item>`,
        )
        .join('')}</channel></rss>`,
  },
  json: {
    urlSuffix: '/find',
    settings: {
      key: KEY,
      headers: { 'X-Token': '{key}' },
      body: { text: '{query}', range: { skip: '{offset}', take: '{count}' } },
      fields: { results: 'data.found', url: 'at[0]', title: 'name.*.part', snippet: 'absent|about', score: 'worth' },
    },
    path: '/find',
    hasScores: true,
    isAuthorized: ({ headers }) => headers['x-token'] === KEY,
    parseRequest: ({ body }) => [body.text, body.range.skip, body.range.take],
    renderReply: (hits) => ({
      data: {
        found: hits.map(({ url, title, snippet, score }) => ({
          at: [url],
          name: [...title].map((part) => ({ part })),
          about: snippet,
          worth: score,
        })),
      },
    }),
  },
  html: {
    urlSuffix: '/find?q={query}&p={page}',
    settings: { fields: { results: 'li.hit', url: 'h2 a', snippet: 'p', more: 'a.next', error: '.captcha' } },
    path: '/find',
    parseRequest: (engineRequest) => [engineRequest.params.get('q'), (getNumberParam(engineRequest, 'p') - 1) * 10, 10],
    renderReply: (hits, { hasMore }) =>
      `<ul>${hits.map(({ url, title, snippet }) => `<li class=hit><h2><a href="${url}">${title}</a></h2><p>${wrapInBold(snippet)}`).join('')}</ul>${hasMore ? '<a class=next>more</a>' : ''}`,
  },
};

const DESCRIPTION = `<OpenSearchDescription xmlns="http://a9.com/-/spec/opensearch/1.1/">
  <Url type="text/html" template="/page?q={searchTerms}"/>
  <Url type="application/rss+xml" indexOffset="0" template="/rss?q={searchTerms}&amp;from={startIndex?}&amp;n={count?}&amp;b={geo:box?}"/>
</OpenSearchDescription>`;

/**
 * A mock engine of `type` on loopback. `findHits(query)` returns all hits for a query. Set `override` to a function
 * of `(response, engineRequest)` to replace the reply.
 */
export async function serveEngine(type, findHits) {
  const protocol = ENGINE_PROTOCOLS[type];
  const engine = { requests: [], override: undefined };
  const site = await serveSite({
    '/description.xml': DESCRIPTION,
    '*': async (request, response) => {
      const { pathname, searchParams: params } = new URL(request.url, site.origin);
      const engineRequest = { params, headers: request.headers, body: JSON.parse((await readText(request)) || '{}') };
      if (pathname !== protocol.path) return response.writeHead(404).end();
      const [query, offset, count] = protocol.parseRequest(engineRequest);
      engine.requests.push({ ...engineRequest, query, offset });
      if (engine.override) return engine.override(response, engineRequest);
      if (protocol.isAuthorized && !protocol.isAuthorized(engineRequest))
        return response.writeHead(401).end(JSON.stringify(request.headers) + request.url);
      const hits = await findHits(query);
      const reply = protocol.renderReply(hits.slice(offset, offset + count), {
        total: hits.length,
        hasMore: offset + count < hits.length,
      });
      response.end(typeof reply === 'string' ? reply : JSON.stringify(reply));
    },
  });
  return Object.assign(engine, {
    origin: site.origin,
    settings: { type, url: site.origin + (protocol.urlSuffix ?? ''), ...protocol.settings },
  });
}

/** Hits with descending scores. Each of `items` is a URL or a partial hit. */
export function createHits(items) {
  return items.map((item, index) => ({
    title: `Hit ${index + 1}`,
    snippet: `Text ${index + 1} & more`,
    score: items.length - index,
    ...(typeof item === 'string' ? { url: item } : item),
  }));
}

export const createNumberedUrls = (host, count) =>
  Array.from({ length: count }, (_, index) => `https://${host}/${index + 1}`);
