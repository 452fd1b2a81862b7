import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { createMetasearch, getHitUrls } from '../../../support/metasearch.ts';
import { createHits, createNumberedUrls, KEY, serveEngine } from '../../../support/servers/engines.ts';
import { serveSite } from '../../../support/servers/site.ts';

// Behaviour of single services, beyond what adapters.test.ts expects of every type.

const HITS = createHits(createNumberedUrls('a.example', 23));
const CONTACT = { contact: 'ops@example.org' };
const LOOPBACK = { allowAddresses: ['127.0.0.0/8'] };
const createSearch = (settings, crawl) => createMetasearch([settings], { deadline: '50s' }, crawl);
const getReason = ({ missing }) => missing[0]?.reason;

describe('redirects', () => {
  /** A server that redirects each request to the same path and query at `origin`. */
  const serveRedirects = (status, origin) =>
    serveSite({ '*': ({ url }, response) => response.writeHead(status, { location: origin + url }).end() });

  test.each([301, 302, 307, 308])('HTTP %i keeps the method, body and key of a POST', async (status) => {
    const engine = await serveEngine('elasticsearch', (query) => (query === 'magpie' ? HITS : []));
    engine.override = (response) => {
      engine.override = undefined;
      response.writeHead(status, { location: '/pages/_search?moved' }).end();
    };
    expect(await createSearch(engine.settings)('magpie')).toMatchObject({ partial: false, hits: { length: 10 } });
    expect(engine.requests[1]).toMatchObject({
      body: engine.requests[0].body,
      headers: { 'content-type': 'application/json' },
    });
  });

  test('another origin gets the query of a POST, but no credentials', async () => {
    let body;
    const other = await serveSite({
      '*': async (request, response) => {
        body = await text(request);
        response.end('{"hits":{"hits":[]}}');
      },
    });
    const { origin } = await serveRedirects(308, other.origin);
    const settings = { type: 'opensearch', url: origin, key: KEY, headers: { 'X-Token': '{key}' } };
    expect(await createSearch(settings, LOOPBACK)('magpie')).toMatchObject({ partial: false });
    expect(other.requests).toMatchObject([{ method: 'POST', headers: { 'content-type': 'application/json' } }]);
    expect(body).toContain('magpie');
    expect(JSON.stringify([other.requests, body])).not.toContain(KEY);
  });

  test.each([
    ['URL', { type: 'mojeek', key: `${KEY} +/` }],
    ['body', { type: 'json', body: { q: '{query}', token: KEY }, fields: { url: 'url' } }],
  ])('a key in the %s is not sent to another origin', async (_, settings) => {
    const other = await serveSite({});
    const { origin } = await serveRedirects(307, other.origin);
    const reply = await createSearch({ ...settings, url: origin }, LOOPBACK)('magpie');
    expect(other.requests).toEqual([]);
    expect(getReason(reply)).toContain(`redirects to ${other.origin}`);
  });
});

test("YaCy's links are XML-decoded once", async () => {
  const engine = await serveEngine('yacy', () => createHits(['https://a.example/?a=1&copy=2&amp;b']));
  expect(getHitUrls(await createSearch(engine.settings)('magpie'))).toEqual(['https://a.example/?a=1&copy=2&amp;b']);
});

describe('Wikipedia', () => {
  const OR_QUERY = 'one | two | three | four | five | six | seven | eight';

  test('gets at most 3 concurrent requests', async () => {
    let [activeCount, maxActiveCount] = [0, 0];
    const engine = await serveEngine('wikipedia', async () => {
      maxActiveCount = Math.max(maxActiveCount, ++activeCount);
      await sleep(50);
      activeCount--;
      return [];
    });
    const search = createSearch(engine.settings, CONTACT);
    for (const fresh of [false, true]) expect(await search(OR_QUERY, { fresh })).toMatchObject({ partial: false });
    expect(maxActiveCount).toBeLessThanOrEqual(3);
    expect([engine.requests.length, search.logged]).toEqual([16, []]);
    expect(engine.requests[0].headers['user-agent']).toContain(CONTACT.contact);
  });

  test('gets 10 requests a minute without crawl.contact, which the log and the reply ask for', async () => {
    const engine = await serveEngine('wikipedia', () => []);
    const search = createSearch(engine.settings);
    expect(await search(OR_QUERY)).toMatchObject({ partial: false });
    expect(JSON.stringify(search.logged)).toContain('crawl.contact');
    expect(getReason(await search('nine | ten | eleven'))).toMatch(/10 requests a minute.*crawl\.contact/);
    expect(engine.requests).toHaveLength(10);
    expect(await search('nine')).toMatchObject({ partial: false });
  });

  test('gets no more branches after a 429', async () => {
    const engine = await serveEngine('wikipedia');
    engine.override = (response) => response.writeHead(429).end();
    expect(getReason(await createSearch(engine.settings)(OR_QUERY))).toMatch(/429.*crawl\.contact/);
    expect(engine.requests.length).toBeLessThanOrEqual(3);
  });

  test('still answers after a query of over 300 characters', async () => {
    const engine = await serveEngine('wikipedia', () => HITS);
    const search = createSearch(engine.settings, CONTACT);
    const error = { code: 'cirrussearch-query-too-long', info: 'The query has 359 characters, over the limit of 300.' };
    engine.override = (response) => response.end(JSON.stringify({ error }));
    expect(getReason(await search('magpie '.repeat(50)))).toContain(error.info);
    engine.override = undefined;
    expect(await search('magpie')).toMatchObject({ partial: false, hits: { length: 10 } });
  });
});

test("Brave's 422 means an invalid key only if its error code says so", async () => {
  const engine = await serveEngine('brave');
  const search = createSearch(engine.settings);
  const createErrorResponder = (code) => (response) => response.writeHead(422).end(JSON.stringify({ error: { code } }));
  engine.override = createErrorResponder('VALIDATION');
  expect(getReason(await search('magpie'))).toBe('It refused the request (HTTP 422).');
  engine.override = createErrorResponder('SUBSCRIPTION_TOKEN_INVALID');
  expect(getReason(await search('crow'))).toBe('It answered HTTP 422. Check its key.');
});

test.each([
  ['elasticsearch', 'max_analyzed_offset', 'opensearch'],
  ['opensearch', 'max_analyzer_offset', 'elasticsearch'],
])('%s bounds highlighting with %s', async (type, option, otherType) => {
  const engine = await serveEngine(type);
  engine.override = (response, { body: { highlight } }) => {
    const unknown = Object.keys(highlight).find((name) => name.startsWith('max_') && name !== option);
    if (unknown) return response.writeHead(400).end(`{"error":{"reason":"[highlight] unknown field [${unknown}]"}}`);
    if (!(highlight[option] < 1_000_000)) return response.writeHead(400).end('{"error":"The field is too long"}');
    response.end(JSON.stringify({ hits: { hits: [{ _source: { url: 'https://a.example/long' } }] } }));
  };
  expect(getHitUrls(await createSearch(engine.settings)('magpie'))).toEqual(['https://a.example/long']);
  expect(getReason(await createSearch({ ...engine.settings, type: otherType })('magpie'))).toContain('Check its type');
});

test.each([
  ['counts from 0', { base: 0 }],
  ['counts from 1', { base: 1 }],
  ['counts from 1 and requires startIndex', { base: 1, isRequired: true }],
  ['counts from 1 and does not state startIndex', { base: 1, isUnstated: true }],
])('a feed that %s gives every hit', async (_, { base, isRequired, isUnstated }) => {
  const urls = createNumberedUrls('a.example', 23);
  const site = await serveSite({
    '*': ({ url }, response) => {
      const parameter = new URL(url, site.origin).searchParams.get('start');
      const start = Number(parameter ?? base);
      if (parameter === '' || start < base || (isRequired && parameter === null)) return response.writeHead(400).end();
      const entries = urls
        .slice(start - base, start - base + 10)
        .map((href) => `<entry><link href="${href}"/></entry>`);
      const startIndex = isUnstated ? '' : `<os:startIndex>${start}</os:startIndex>`;
      response.end(`<feed><os:totalResults>23</os:totalResults>${startIndex}${entries.join('')}</feed>`);
    },
  });
  const search = createSearch({
    type: 'feed',
    url: `${site.origin}/?start={startIndex}&q={searchTerms}`,
    pageSize: 10,
  });
  for (const query of ['magpie', 'crow']) expect(getHitUrls(await search(query, { limit: 100 }))).toEqual(urls);
  expect(site.requests.length).toBe(isRequired ? 8 : 6);
});
