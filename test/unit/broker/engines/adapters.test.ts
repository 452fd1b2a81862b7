import { describe, expect, test } from 'vitest';
import { CircuitBreaker } from '../../../../actors/broker/engines/circuit-breaker.ts';
import { parseSettings } from '../../../../protocol/settings/yaml.ts';
import { createMetasearch, getHitUrls } from '../../../support/metasearch.ts';
import {
  createHits,
  createNumberedUrls,
  ENGINE_PROTOCOLS,
  KEY,
  serveEngine,
} from '../../../support/servers/engines.ts';
import { serveSite } from '../../../support/servers/site.ts';

const HITS = createHits(createNumberedUrls('a.example', 23));
const LONG_DEADLINE = { deadline: '50s' };

describe.each(Object.keys(ENGINE_PROTOCOLS))('%s', (type) => {
  async function createFixture(overrides = {}, fusion = LONG_DEADLINE) {
    const engine = await serveEngine(type, (query) => (query === '까치&magpie' || query === 'magpie' ? HITS : []));
    return {
      engine,
      search: createMetasearch([{ ...engine.settings, ...overrides }], fusion, { contact: 'ops@example.org' }),
    };
  }
  const respondWith = (status, headers, body) => (response) => response.writeHead(status, headers).end(body);

  test('reads as many pages as the limit needs', async () => {
    const { engine, search } = await createFixture();
    const first = await search('magpie');
    expect(first).toMatchObject({ partial: false, hits: { length: 10 } });
    expect(engine.requests).toHaveLength(1);
    expect(first.hits[0]).toMatchObject({
      url: type.includes('wiki') ? `${engine.origin}/wiki/Hit_1` : 'https://a.example/1',
      title: 'Hit 1',
      snippet: 'Text 1 & more',
      engines: [type],
    });
    expect(first.hits[0].sources[0].score).toBe(ENGINE_PROTOCOLS[type].hasScores ? 23 : undefined);

    const all = await search('magpie', { limit: 100 });
    expect(all.hits.map(({ title }) => title)).toEqual(HITS.map(({ title }) => title));
    expect(all).toMatchObject({ total: 23, partial: false });
    expect(engine.requests.filter(({ offset }) => offset === 0)).toHaveLength(1);
  });

  test('sends any text intact, and reads an empty reply', async () => {
    const { search } = await createFixture();
    expect((await search('까치&magpie', { match: 'any' })).hits).toHaveLength(10);
    expect(await search('nothing')).toMatchObject({ hits: [], total: 0, totalExact: true, partial: false });
  });

  test('is suspended after a 429 until Retry-After expires', async () => {
    const { engine, search } = await createFixture();
    engine.override = respondWith(429, { 'retry-after': '900' });
    expect((await search('magpie')).missing).toEqual([{ name: type, reason: 'It is rate-limited (HTTP 429).' }]);
    expect((await search('crow')).missing[0].reason).toMatch(/is suspended for [89]\d\d s/);
    expect(engine.requests).toHaveLength(1);
  });

  test('reports an invalid key without disclosing it', async () => {
    const invalidKey = `${KEY}-wrong`;
    const { engine, search } = await createFixture({ key: invalidKey, password: invalidKey });
    if (!ENGINE_PROTOCOLS[type].isAuthorized) engine.override = respondWith(401, {}, invalidKey);
    const reply = await search('magpie');
    expect(reply).toMatchObject({ partial: true, missing: [{ reason: 'It answered HTTP 401. Check its key.' }] });
    expect(search.logged).toHaveLength(1);
    expect(JSON.stringify([reply, search.logged])).not.toContain(KEY);
  });

  test('reports a malformed reply', async () => {
    const { engine, search } = await createFixture();
    engine.override = respondWith(200, {}, '{"results": [<p class=captcha>');
    expect((await search('magpie')).missing[0].reason).toMatch(/not JSON|neither RSS nor Atom|error page/);
  });

  test('times out if the engine hangs', async () => {
    const { engine, search } = await createFixture({}, { deadline: '30ms' });
    engine.override = () => undefined;
    expect((await search('magpie')).missing[0].reason).toMatch(/within 0.03 s/);
  });
});

test('an error in the body is shown without the key', async () => {
  const engine = await serveEngine('mojeek');
  engine.override = (response) =>
    response.end(JSON.stringify({ response: { status: `ERROR: Daily Limit for ${KEY}` } }));
  const { missing } = await createMetasearch([engine.settings], LONG_DEADLINE)('magpie');
  expect(missing[0].reason).toBe('It says: ERROR: Daily Limit for ***.');
});

test('a redirect to another private origin is rejected', async () => {
  const [engine, other] = await Promise.all([serveEngine('brave'), serveSite({})]);
  engine.override = (response) => response.writeHead(302, { location: other.origin }).end();
  expect((await createMetasearch([engine.settings], LONG_DEADLINE)('magpie')).missing[0].reason).toMatch(
    /private address/,
  );
  expect(other.requests).toEqual([]);
});

test('hits without an HTTP(S) URL are omitted', async () => {
  const engine = await serveEngine('searxng', () =>
    createHits(['javascript:alert(1)', '', { url: null }, 'https://a.example/']),
  );
  expect(getHitUrls(await createMetasearch([engine.settings], LONG_DEADLINE)('magpie'))).toEqual([
    'https://a.example/',
  ]);
});

test('a request is retried once after a connection reset', async () => {
  const engine = await serveEngine('kachi', () => HITS);
  engine.override = (response) => {
    engine.override = undefined;
    response.destroy();
  };
  expect(await createMetasearch([engine.settings], LONG_DEADLINE)('magpie')).toMatchObject({
    partial: false,
    total: 10,
  });
});

test('a reply with one array per field is parsed', async () => {
  const site = await serveSite({
    '*': JSON.stringify([
      ['One', 'Two'],
      ['/1', '/2'],
    ]),
  });
  const fields = { results: '1', url: '1.#', title: '0.#' };
  const { hits } = await createMetasearch(
    [{ type: 'json', url: `${site.origin}/?q={query}`, fields }],
    LONG_DEADLINE,
  )('magpie');
  expect(hits[1]).toMatchObject({ url: `${site.origin}/2`, title: 'Two' });
});

test('an engine that ignores the page number is not paged indefinitely', async () => {
  const engine = await serveEngine('searxng');
  engine.override = (response) => response.end(JSON.stringify({ results: HITS }));
  expect((await createMetasearch([engine.settings], LONG_DEADLINE)('magpie', { limit: 1000 })).hits).toHaveLength(23);
  expect(engine.requests.length).toBeLessThanOrEqual(4);
});

test('the backoff doubles with each consecutive failure, and a rejected query does not open the circuit', () => {
  let now = 0;
  const breaker = new CircuitBreaker(() => now);
  const recordFailure = (kind = 'failed') => {
    now += 1_000_000;
    breaker.recordFailure({ kind, message: 'Down.' });
    return breaker.openReason;
  };
  expect([recordFailure(), recordFailure(), recordFailure()]).toEqual(
    [2, 4, 8].map((seconds) => `Down. It is suspended for ${seconds} s more.`),
  );
  expect(recordFailure('queryRejected')).toBeUndefined();
  breaker.recordSuccess();
  expect(recordFailure()).toContain('2 s');
});

test.each([
  ['engines: [{ type: brave }]', '"engines[0].key" is missing, and type brave needs it'],
  ['engines: [wikipedia, wikipedia]', 'is the name of an earlier engine too'],
  ['engines: [{ name: local, type: mwmbl }]', "is taken by the cluster's own index"],
  ['engines: [{ type: json, url: "http://a.example/", fields: { url: u } }]', 'must have {query}'],
  ['engines: [{ type: searxng, url: "a.example/?key=hush" }]', 'must be a URL that starts with http'],
  ['engines: [{ type: mwmbl, headers: "X-Key: hush" }]', 'must be a map of header names'],
  ['fusion: { block: ["a.example/spam"] }', 'must be a domain'],
])('%s is rejected', (yaml, message) => {
  expect(() => parseSettings(yaml, 'cluster.yaml', {})).toThrow(message);
  expect(() => parseSettings(yaml, 'cluster.yaml', {})).not.toThrow('hush');
});
