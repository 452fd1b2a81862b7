import { beforeAll, expect, test } from 'vitest';
import { connect } from '../../../protocol/client.ts';
import { runKachi, runKachiJson, startCluster } from '../../support/cluster.ts';
import { getHitUrls } from '../../support/metasearch.ts';
import { createHits, KEY, serveEngine } from '../../support/servers/engines.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { createTempDirectory } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

const PROSE = 'It builds a domed nest of sticks in a tall tree, and keeps the same ground for years.';
const createRedirect = (location) => ({ status: 302, headers: { location } });

const urlsByQuery = new Map();
let cluster, visitor, web, seedSite, privateSite, town, wikipedia;

/** Makes the engine `town` return `urls`, and sends a verified query to that engine only. */
function searchVerified(query, urls, options = {}) {
  urlsByQuery.set('*', urls);
  return visitor.search(query, { engines: ['town'], verify: true, fresh: true, limit: 50, ...options });
}
const toWebUrls = (...paths) => paths.map((path) => web.origin + path);
const getDropReasons = ({ dropped }) =>
  Object.fromEntries(dropped.map(({ url, reason }) => [new URL(url).pathname, reason]));

beforeAll(async () => {
  web = await serveSite({ '/robots.txt': 'User-agent: *\nDisallow: /private' }, '127.0.6.1');
  seedSite = await serveSite({
    '/': renderPage('Heron', `The heron. ${PROSE}`, ['/gone']),
    '/gone': renderPage('Old heron', 'A heron flew.'),
  });
  privateSite = await serveSite({ '*': renderPage('Magpie', 'magpie') });
  town = await serveEngine('searxng', async (query) =>
    createHits((await urlsByQuery.get(query)) ?? urlsByQuery.get('*') ?? []),
  );
  wikipedia = await serveEngine('wikipedia', () => createHits([{ title: 'Grey heron' }]));
  cluster = await startCluster({
    crawl: { allowAddresses: ['127.0.6.0/24'] },
    engines: [
      { ...town.settings, name: 'town' },
      { name: 'wikipedia', url: wikipedia.origin, enabled: false },
    ],
    fusion: { deadline: '50s', block: ['blocked.example'] },
    verify: { processes: 2, deadline: '50s' },
  });
  visitor = await connect(cluster.info);
  await cluster.client.crawl({ sites: [{ seed: `${seedSite.origin}/`, delay: 0 }] });
  return () => visitor.close();
});

test("local hits are fused with an engine's, and keep their own scores in a local-only query", async () => {
  urlsByQuery.set('heron', ['https://a.example/', `${seedSite.origin}/#top`]);
  const reply = await visitor.search('heron');
  expect(reply).toMatchObject({ total: 3, totalExact: true, partial: false, fusion: 'combsum' });
  const both = reply.hits.find(({ url }) => url === `${seedSite.origin}/`);
  expect(both.engines).toEqual(['local', 'town']);

  const alone = await visitor.search('heron', { engines: ['local'] });
  expect(alone.hits.find(({ url }) => url === both.url).score).toBe(both.sources[0].score);
  expect(alone.fusion).toBeUndefined();
});

test('fusion.block also applies to local hits', async () => {
  const pages = ['blocked', 'open'].map((name) => ({ url: `https://www.${name}.example/`, text: `egret ${name}` }));
  await cluster.client.importPages({ pages });
  for (const match of ['all', 'any']) {
    expect(getHitUrls(await visitor.search('egret', { engines: ['local'], match }))).toEqual([pages[1].url]);
  }
});

test('only the operator can query a disabled engine', async () => {
  expect((await visitor.listEngines({})).engines.map(({ name }) => name)).toEqual(['local', 'town']);
  const request = { query: 'heron', engines: ['wikipedia'] };
  await expect(visitor.query(request)).rejects.toMatchObject({ code: 'bad_request' });
  await expect(visitor.queryAsOperator(request)).rejects.toMatchObject({ code: 'denied' });
  expect(wikipedia.requests).toEqual([]);

  const { stdout } = await runKachi(cluster.directory, 'search', 'heron', '--engines', 'wikipedia', '--explain');
  expect(stdout).toContain(`${wikipedia.origin}/wiki/Grey_heron`);
  expect(stdout).toContain('wikipedia #1');
});

test('verification drops dead, spam and non-matching pages, with a reason for each', async () => {
  Object.assign(web.routes, {
    '/live': renderPage('Live', [PROSE.repeat(20), 'Here the magpie sings.', PROSE.repeat(20)].join(' ')),
    '/moved': createRedirect('/live'),
    '/refresh': '<meta http-equiv="refresh" content="0; url=/live">',
    '/gone': { status: 410 },
    '/soft': renderPage('Page not found | Birds', 'No magpie here.'),
    '/to-home': createRedirect('/'),
    '/': renderPage('Home', PROSE),
    '/loop': createRedirect('/loop'),
    '/changed': renderPage('Changed', PROSE),
    '/excluded': renderPage('Both', `A magpie and a crow. ${PROSE}`),
    '/stuffed': renderPage('Magpie', 'best magpie magpie offer '.repeat(60)),
  });
  const paths = [
    '/live',
    '/moved',
    '/refresh',
    '/gone',
    '/soft',
    '/to-home',
    '/loop',
    '/changed',
    '/excluded',
    '/stuffed',
  ];
  const down = await serveSite({}, '127.0.6.2');
  down.server.close();
  const reply = await searchVerified('magpie -crow', [...toWebUrls(...paths), `${down.origin}/refused`]);

  expect(reply).toMatchObject({ total: 1, hits: [{ url: toWebUrls('/live')[0], title: 'Live', verified: true }] });
  const [{ snippet, highlights }] = reply.hits;
  expect(snippet).toContain('Here the magpie sings.');
  expect(snippet.slice(...highlights[0])).toBe('magpie');
  expect(getDropReasons(reply)).toEqual({
    '/moved': expect.stringContaining('same page'),
    '/refresh': expect.stringContaining('same page'),
    '/gone': 'The link is dead: HTTP 410.',
    '/soft': expect.stringContaining('soft 404'),
    '/to-home': expect.stringContaining('home page'),
    '/loop': expect.stringContaining('redirects in a row'),
    '/changed': expect.stringContaining('lacks "magpie"'),
    '/excluded': expect.stringContaining('has the excluded "crow"'),
    '/stuffed': expect.stringContaining('keyword stuffing'),
    '/refused': expect.stringContaining('refuses connections'),
  });
});

test('a hit that cannot be verified is kept as unverified, and no private address is fetched', async () => {
  Object.assign(web.routes, {
    '/403': { status: 403 },
    '/503': { status: 503 },
    '/to-private': createRedirect(`${privateSite.origin}/`),
    '/app': '<div id=root></div><script src=app.js></script>',
  });
  const before = seedSite.requests.length;
  const urls = [
    ...toWebUrls('/403', '/503', '/private', '/to-private', '/app'),
    `${privateSite.origin}/`,
    `${seedSite.origin}/`,
  ];
  const reply = await searchVerified('magpie', urls);
  expect(reply.hits.map(({ url, verified }) => [url, verified])).toEqual(urls.map((url) => [url, false]));
  expect(reply.hits.map(({ unverifiedReason }) => unverifiedReason)).toEqual(
    ['blocked', '503', 'robots.txt', 'private address', 'browser', 'private address', 'private address'].map((part) =>
      expect.stringContaining(part),
    ),
  );
  expect(web.paths()).not.toContain('/private');
  expect(privateSite.requests).toEqual([]);
  expect(seedSite.requests).toHaveLength(before);
});

test('local hits are verified on the private origin of their seed', async () => {
  delete seedSite.routes['/gone'];
  const reply = await runKachiJson(cluster.directory, 'search', 'heron', '--engines', 'local', '--verify');
  expect(reply.hits).toMatchObject([{ url: `${seedSite.origin}/`, verified: true }]);
  expect(getDropReasons(reply)).toEqual({ '/gone': 'The link is dead: HTTP 404.' });
});

test('verification re-ranks by the live text, and a relaxed query does not require every word', async () => {
  web.routes['/aside'] = renderPage('Trees', `${`${PROSE} `.repeat(9)} A magpie passed.`);
  web.routes['/about'] = renderPage('The magpie', `The magpie is clever. A magpie knows itself in a mirror. ${PROSE}`);
  const reply = await searchVerified('clever magpie tricks?', toWebUrls('/aside', '/about'));
  expect(reply).toMatchObject({ relaxed: true, dropped: [] });
  expect(getHitUrls(reply)).toEqual(toWebUrls('/about', '/aside'));
});

test('lower-ranked hits replace dropped ones on every page', async () => {
  const paths = Array.from({ length: 18 }, (_, index) => `/jay${index}`);
  const livePaths = paths.filter((_, index) => index % 3 > 0);
  for (const path of livePaths) web.routes[path] = renderPage(path, `A jay. ${PROSE}`);
  const pages = [];
  for (const offset of [0, 5, 10])
    pages.push(getHitUrls(await searchVerified('jay', toWebUrls(...paths), { offset, limit: 5 })));
  expect(pages.map(({ length }) => length)).toEqual([5, 5, 2]);
  expect(pages.flat().sort()).toEqual(toWebUrls(...livePaths).sort());
  expect(web.paths().filter((path) => path.startsWith('/jay'))).toHaveLength(18);
});

test('lower-ranked hits are fetched speculatively while one page is slow', async () => {
  web.routes['/speculative'] = renderPage('Speculative', `A lark. ${PROSE}`);
  web.routes['/slow'] = async (_, response) => {
    await waitUntil(() => web.paths().includes('/speculative'));
    response.end(renderPage('Slow', `A lark. ${PROSE}`));
  };
  const reply = await searchVerified('lark', toWebUrls('/slow', '/absent', '/speculative'), { limit: 2 });
  expect(reply.hits).toMatchObject([
    { title: 'Slow', verified: true },
    { title: 'Speculative', verified: true },
  ]);
});

test('verification sends at most six concurrent requests to a host', async () => {
  const pendingResponses = [];
  const site = await serveSite(
    { '/robots.txt': '', '*': (_, response) => pendingResponses.push(response) },
    '127.0.6.3',
  );
  const replying = searchVerified(
    'rook',
    Array.from({ length: 9 }, (_, index) => `${site.origin}/${index}`),
  );
  await waitUntil(() => pendingResponses.length >= 6);
  await visitor.search('heron', { engines: ['local'] });
  expect(pendingResponses).toHaveLength(6);
  site.routes['*'] = renderPage('Rook', PROSE);
  for (const response of pendingResponses) response.end(renderPage('Rook', PROSE));
  expect((await replying).hits.filter((hit) => hit.verified)).toHaveLength(9);
});

test("metasearch queries beyond the queue's capacity are rejected, and do not block a local query", async () => {
  let release;
  urlsByQuery.set('stall', new Promise((resolve) => (release = () => resolve([]))));
  const clientWithoutRetries = await connect({ ...cluster.info, patienceMs: 0 });
  const codes = [];
  const pendingQueries = Array.from({ length: 300 }, () =>
    clientWithoutRetries.search('stall', { engines: ['town'] }).catch(({ code }) => codes.push(code)),
  );
  await waitUntil(() => codes.length === 300 - 256);
  expect(new Set(codes)).toEqual(new Set(['overloaded']));
  expect((await clientWithoutRetries.search('heron', { engines: ['local'] })).total).toBe(2);
  release();
  await Promise.all(pendingQueries);
  await clientWithoutRetries.close();
  expect(JSON.stringify(await visitor.status()) + cluster.output.stderr).not.toContain(KEY);
});

test('`search --verify` starts a verifier without a running cluster, and keeps a hit that times out', async () => {
  const site = await serveSite({ '/robots.txt': '', '*': () => undefined }, '127.0.6.4');
  urlsByQuery.set('wren', [`${site.origin}/`]);
  const settings = {
    index: { shards: 1 },
    crawl: { allowAddresses: ['127.0.6.0/24'] },
    engines: [town.settings],
    fusion: { deadline: '50s' },
    verify: { deadline: '300ms' },
  };
  const reply = await runKachiJson(
    createTempDirectory({ 'cluster.yaml': JSON.stringify(settings) }),
    'search',
    'wren',
    '--verify',
  );
  expect(reply.hits).toMatchObject([
    { verified: false, unverifiedReason: expect.stringMatching(/too slow|in time|no time left/) },
  ]);
});
