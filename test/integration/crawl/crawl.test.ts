import { beforeAll, expect, test } from 'vitest';
import { startCluster } from '../../support/cluster.ts';
import { createCrawlHelpers, createRedirect } from '../../support/crawling.ts';
import { renderPage } from '../../support/servers/site.ts';

let client;
const { serveNewSite, listIndexedPaths } = createCrawlHelpers('127.0.10', () => client);
const crawl = (sites, settings = {}) =>
  client.crawl({ sites: sites.map(({ origin }) => ({ seed: `${origin}/`, delay: 0, ...settings })) });
const createTreeRoutes = () => ({
  '/': renderPage('root', '', ['/a', '/b']),
  '/a': renderPage('a', '', ['/a1', '/a2', '/']),
  '/b': renderPage('b', '', ['/b1']),
  ...Object.fromEntries(['/a1', '/a2', '/b1'].map((path) => [path, renderPage(path)])),
});

beforeAll(async () => {
  ({ client } = await startCluster({ crawl: { processes: 2 } }));
});

test('each domain gets a process up to crawl.processes, and a dedicated process is not shared', async () => {
  const sites = await Promise.all([1, 2, 3, 4].map(() => serveNewSite({ '/': renderPage('hello') })));
  await crawl(sites.slice(0, 1), { dedicated: true });
  await crawl(sites.slice(1, 3));
  const listDomainProcesses = async () =>
    (await client.status(1500))
      .filter(({ kind }) => kind === 'domain')
      .map(({ dedicated, domainCount }) => `${dedicated} ${domainCount}`)
      .sort();
  expect(await listDomainProcesses()).toEqual(['false 1', 'false 1', 'true 1']);
  await crawl(sites.slice(3));
  expect(await listDomainProcesses()).toEqual(['false 1', 'false 2', 'true 1']);
});

test.concurrent.each([
  [{}, ['/', '/a', '/b', '/a1', '/a2', '/b1']],
  [{ order: 'depth' }, ['/', '/a', '/a1', '/a2', '/b', '/b1']],
  [{ depth: 1 }, ['/', '/a', '/b']],
  [{ depth: 0 }, ['/']],
  [{ maxPages: 4 }, ['/', '/a', '/b', '/a1']],
])('with %j the crawl fetches %j', async (settings, paths) => {
  const site = await serveNewSite(createTreeRoutes());
  expect(await crawl([site], settings)).toMatchObject({ fetched: paths.length, indexed: paths.length, failed: 0 });
  expect(site.paths()).toEqual(paths);
  expect(await listIndexedPaths(site)).toEqual(paths.toSorted());
});

test.concurrent('the depth limit uses the shortest path, also in depth-first order', async () => {
  const site = await serveNewSite({
    '/': renderPage('', '', ['/a', '/b']),
    '/a': renderPage('', '', ['/a1']),
    '/a1': renderPage('', '', ['/meeting']),
    '/b': renderPage('', '', ['/meeting']),
    '/meeting': renderPage('', '', ['/beyond']),
    '/beyond': renderPage('', '', ['/too-far']),
  });
  await crawl([site], { order: 'depth', depth: 3 });
  expect(site.paths()).toEqual(['/', '/a', '/a1', '/meeting', '/b', '/beyond']);
});

test.concurrent.each(['breadth', 'depth'])(
  'each URL of a frontier that exceeds its in-memory window is fetched once, %s-first',
  async (order) => {
    const links = Array.from({ length: 700 }, (_, number) => `/${number}`);
    const site = await serveNewSite({
      '/': renderPage('', '', links),
      '/robots.txt': { status: 404 },
      '*': renderPage('leaf', '', ['/', '/7']),
    });
    await crawl([site], { order });
    expect(site.paths()).toEqual(['/', ...links]);
  },
);

test.concurrent.each([
  ['by default', undefined, '', 1000],
  ['from Crawl-delay', 0, 'User-agent: *\nCrawl-delay: 0.4', 400],
])('requests to one host have the delay that applies %s', async (_, delay, robots, gapMs) => {
  const site = await serveNewSite({
    '/robots.txt': robots,
    '/': renderPage('', '', ['/a', '/b']),
    '/a': renderPage('a'),
    '/b': renderPage('b'),
  });
  await crawl([site], { delay });
  const gaps = site.requests.slice(1).map(({ startedAt }, index) => startedAt - site.requests[index].startedAt);
  expect(gaps).toHaveLength(3);
  expect(Math.min(...gaps)).toBeGreaterThanOrEqual(gapMs);
});

test.concurrent('robots.txt, noindex and nofollow are obeyed, also behind a redirect', async () => {
  const site = await serveNewSite({
    '/robots.txt': 'User-agent: *\nDisallow: /\n\nUser-agent: kachi\nDisallow: /secret',
    '/': `${renderPage('', '', ['/secret/a', '/indirect', '/hidden'])}<a rel=nofollow href=/ad>ad</a>`,
    '/indirect': createRedirect('/secret/b'),
    '/hidden': `<meta name=robots content=noindex>${renderPage('', '', ['/behind'])}`,
    '/behind': renderPage('behind'),
  });
  await crawl([site]);
  expect(site.paths()).toEqual(['/', '/indirect', '/hidden', '/behind']);
  expect(await listIndexedPaths(site)).toEqual(['/', '/behind']);
});

test.concurrent('a site whose robots.txt fails is not crawled, and the crawl reports the cause', async () => {
  const site = await serveNewSite({ '/robots.txt': { status: 500 }, '/': renderPage('no') });
  expect(await crawl([site])).toMatchObject({
    indexed: 0,
    failed: 1,
    problems: [{ reason: expect.stringContaining('robots.txt answered HTTP 500') }],
  });
  expect(site.paths()).toEqual([]);
});

test.concurrent('a failing URL is retried, and counts as failed after three attempts', async () => {
  const site = await serveNewSite({
    '/': renderPage('', '', ['/flaky', '/broken', '/missing']),
    '/broken': { status: 500 },
  });
  site.routes['/flaky'] = (_, response) => {
    site.routes['/flaky'] = renderPage('recovered');
    response.destroy();
  };
  expect(await crawl([site])).toMatchObject({ indexed: 2, failed: 2 });
  expect(site.paths().filter((path) => path === '/broken')).toHaveLength(3);
});

test.concurrent('links to another site of the crawl are forwarded to its owner, and other external links are ignored', async () => {
  const [first, second, third, outside] = await Promise.all(
    [{}, {}, {}, { '*': renderPage('outside') }].map(serveNewSite),
  );
  const ring = [first, second, third];
  for (const [index, site] of ring.entries()) {
    const next = ring[(index + 1) % 3].origin;
    site.routes['/'] = renderPage('front', '', index === 0 ? [`${next}/1`] : []);
    for (let hop = 1; hop <= 12; hop++)
      site.routes[`/${hop}`] = renderPage(`hop ${hop}`, '', [
        `${outside.origin}/`,
        ...(hop < 12 ? [`${next}/${hop + 1}`] : []),
      ]);
  }
  expect(await crawl(ring, { allowAddresses: ['127.0.10.0/24'] })).toMatchObject({ fetched: 15, indexed: 15 });
  expect(await listIndexedPaths(first)).toEqual(['/', '/12', '/3', '/6', '/9']);
  expect(outside.requests).toEqual([]);
});

test.concurrent("a seed's redirect to a private address is followed only within crawl.allowAddresses", async () => {
  const target = await serveNewSite({ '/': renderPage('moved', '', ['/a']), '/a': renderPage('a') });
  const seed = await serveNewSite({ '/': createRedirect(`${target.origin}/`) });
  expect(await crawl([seed])).toMatchObject({
    indexed: 0,
    problems: [{ reason: expect.stringContaining('crawl.allowAddresses') }],
  });
  expect(target.requests).toEqual([]);
  expect(await crawl([seed], { allowAddresses: ['127.0.10.0/24'] })).toMatchObject({ indexed: 2 });
});

test.concurrent('a recrawl replaces changed pages, removes deleted ones, and keeps a page after one error', async () => {
  const site = await serveNewSite({
    ...createTreeRoutes(),
    '/a': (request, response) =>
      request.headers['if-none-match'] === '"1"'
        ? response.writeHead(304).end()
        : response.writeHead(200, { etag: '"1"' }).end(renderPage('a', '', ['/a1', '/a2'])),
  });
  await crawl([site]);
  Object.assign(site.routes, {
    '/b': renderPage('b', 'rewritten'),
    '/b1': { status: 410 },
    '/a1': renderPage('a1', 'rewritten'),
    '/a2': { status: 403 },
  });
  await crawl([site]);
  // It may be requested again, as a control for the pages that changed.
  expect(site.requests.flatMap(({ path, status }) => (path === '/a' ? status : [])).join()).toMatch(/^200(,304)+$/);
  expect(await listIndexedPaths(site)).toEqual(['/', '/a', '/a1', '/a2', '/b']);
  expect(await listIndexedPaths(site, 'rewritten')).toEqual(['/a1', '/b']);
});

test.concurrent('removing a site stops its crawl, and a later crawl indexes it again', async () => {
  const site = await serveNewSite({
    '/robots.txt': '',
    '*': (request, response) => response.end(renderPage(request.url, '', [`/${Number(request.url.slice(1)) + 1}`])),
  });
  const crawling = crawl([site], { delay: '10ms' });
  await expect.poll(() => site.requests.length).toBeGreaterThan(10);
  expect((await client.removePages({ target: site.host })).removed).toBeGreaterThan(0);
  await crawling;
  expect(await listIndexedPaths(site)).toEqual([]);
  await crawl([site], { maxPages: 3 });
  expect(await client.removePages({ target: `${site.origin}/1` })).toEqual({ removed: 1 });
  expect(await listIndexedPaths(site)).toEqual(['/', '/2']);
});
