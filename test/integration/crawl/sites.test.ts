import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { beforeAll, expect, test } from 'vitest';
import { createPreloadEnv, runKachi, searchUrls, startCluster } from '../../support/cluster.ts';
import { listStores } from '../../support/cluster-data.ts';
import { createCrawlHelpers, createRedirect, createTypedResponse } from '../../support/crawling.ts';
import { renderPage } from '../../support/servers/site.ts';
import { createCertificate } from '../../support/servers/tls-proxy.js';
import { registerCleanup } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

const PATHS = ['/', '/a', '/b', '/c', '/d'];
const SIGN_IN_PAGE = renderPage('Sign in', 'Enter your password');
const certificate = createCertificate('www.shop.example', 'help.shop.example');

let client;
let directory;
const { serveNewSite, crawl, listIndexedPaths, explain, getReason } = createCrawlHelpers('127.0.32', () => client);
const getSummary = async ({ host }) => (await client.listSites({ contains: host })).sites[0];
const createRoutes = () => Object.fromEntries(PATHS.map((path) => [path, renderPage(`Page ${path}`, 'stored', PATHS)]));

async function createCrawledSite(settings) {
  const site = await serveNewSite(createRoutes());
  await crawl(site, settings);
  return site;
}

function replaceRoutes({ routes }, replacements) {
  for (const path of Object.keys(routes)) delete routes[path];
  Object.assign(routes, { '/robots.txt': '' }, replacements);
}

const redirectEach = (status, getLocation) => (request, response) =>
  response.writeHead(status, { location: getLocation(request.url) }).end();

beforeAll(async () => {
  const env = createPreloadEnv('example-domains');
  const crawlSettings = { ca: certificate.certPath, allowAddresses: ['127.0.13.200', '127.0.32.0/24'] };
  ({ client, directory } = await startCluster({ crawl: crawlSettings }, { env }));
});

test.concurrent.for([
  ['302 to a sign-in page', { '/login': SIGN_IN_PAGE, '*': createRedirect('/login') }, /redirect to \S+\/login\./],
  ['301 to a sign-in page', { '/login': SIGN_IN_PAGE, '*': redirectEach(301, () => '/login') }, /redirect to/],
  ['302 to another host', { '*': redirectEach(302, (path) => `https://sso.example/?next=${path}`) }, /sso\.example/],
  [
    'a maintenance page',
    { '*': ({ url }, response) => response.end(renderPage('Maintenance', `${url} is down`)) },
    /"Maint/,
  ],
  ...[401, 403, 404].map((status) => [status, { '*': { status } }, new RegExp(`HTTP ${status}`)]),
])('a site that answers %s at every URL keeps its pages, and recovers', async ([, routes, cause]) => {
  const site = await createCrawledSite();
  replaceRoutes(site, routes);
  const reason = expect.stringMatching(cause);
  for (let round = 0; round < 2; round++)
    expect(await crawl(site)).toMatchObject({ failedSites: [{ site: site.host, reason }] });
  expect([await listIndexedPaths(site), await listIndexedPaths(site, 'stored')]).toEqual([PATHS, PATHS]);
  expect(await getSummary(site)).toMatchObject({ state: 'failed', failure: reason, indexed: 5 });
  expect(await explain(site, '/c')).toMatchObject({ indexed: true, reason });

  replaceRoutes(site, { ...createRoutes(), '/c': { status: 404 } });
  expect(await crawl(site)).toMatchObject({ failedSites: [], indexed: 4 });
  expect(await getSummary(site)).toMatchObject({ state: 'idle', indexed: 4 });
});

test.concurrent('`crawl` fails with the cause when all but two public pages redirect to a sign-in page', async () => {
  const site = await createCrawledSite();
  const signIn = ({ url }, response) =>
    url.startsWith('/login')
      ? response.end(SIGN_IN_PAGE)
      : response.writeHead(302, { location: `/login?next=${url}` }).end();
  replaceRoutes(site, { '/': site.routes['/'], '/b': site.routes['/b'], '*': signIn });
  expect(await runKachi(directory, 'crawl', site.origin, '--delay', '0')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/failed: Most pages that were checked redirect to \S+\/login/),
  });
  expect([await listIndexedPaths(site), await listIndexedPaths(site, 'stored')]).toEqual([PATHS, PATHS]);
});

test.concurrent('a scheduled recrawl keeps the pages of a site during an outage', async () => {
  const site = await createCrawledSite({ recrawl: '1s' });
  replaceRoutes(site, { '*': SIGN_IN_PAGE });
  await waitUntil(async () => (await getSummary(site)).failed === PATHS.length);
  expect(await listIndexedPaths(site, 'stored')).toEqual(PATHS);
  replaceRoutes(site, createRoutes());
  await waitUntil(async () => (await getSummary(site)).failure === undefined);
  await client.removePages({ target: site.host });
});

test.concurrent('a site that moves, or deletes all but its home page, is not classified as an outage', async () => {
  const [moved, pruned, target] = await Promise.all([
    createCrawledSite(),
    createCrawledSite(),
    serveNewSite(createRoutes()),
  ]);
  replaceRoutes(moved, { '*': redirectEach(301, (path) => target.origin + path) });
  replaceRoutes(pruned, { '/': renderPage('front') });
  for (const site of [moved, pruned]) expect(await crawl(site)).toMatchObject({ failedSites: [] });
  expect([await listIndexedPaths(moved), await listIndexedPaths(target), await listIndexedPaths(pruned)]).toEqual([
    [],
    PATHS,
    ['/'],
  ]);
});

test('a recrawl with maxPages rechecks every stored page, and the fetch counter never decreases', async () => {
  const getFetchedCount = async () => (await listStores(client))[0].fetched;
  const site = await createCrawledSite();
  await client.status(1100);
  const fetchedCount = await getFetchedCount();
  Object.assign(site.routes, { '/c': renderPage('c', '', ['/new']), '/new': renderPage('new'), '/d': { status: 404 } });
  await crawl(site, { maxPages: 2 });
  expect(await listIndexedPaths(site)).toEqual(['/', '/a', '/b', '/c']);
  await crawl(site, { depth: 0 });
  expect(await getSummary(site)).toMatchObject({ fetched: 1, indexed: 4 });
  await expect.poll(getFetchedCount).toBe(fetchedCount + 5);
});

test.concurrent('an origin selects one port, and a bare host name selects every port', async () => {
  const site = await createCrawledSite();
  const [hostname] = site.host.split(':');
  const importPage = () => client.importPages({ pages: [{ url: `http://${hostname}/`, text: 'imported' }] });
  await importPage();
  expect((await client.listSites({ contains: hostname })).sites).toContainEqual(
    expect.objectContaining({ site: hostname, state: 'imported', indexed: 1 }),
  );
  await expect(client.pauseSite({ site: `http://${hostname}/` })).rejects.toThrow('not among the crawled sites');
  expect(await client.removePages({ target: `http://${hostname}` })).toEqual({ removed: 1, sites: [hostname] });
  await importPage();
  expect((await runKachi(directory, 'remove', hostname)).stdout).toBe(
    `Removed 6 pages of ${hostname}, ${site.host}.\n`,
  );
});

test.concurrent('a canonical link between pages of different text is ignored', async () => {
  const site = await serveNewSite({
    '/': renderPage('', '', ['/list', '/list?page=2']),
    '/list': renderPage('List', 'magpie'),
    '/list?page=2': `<link rel=canonical href=/list>${renderPage('List', 'heron')}`,
  });
  await crawl(site);
  expect(await listIndexedPaths(site, 'heron')).toEqual(['/list?page=2']);
});

test.concurrent('explain reports skipped binary data and truncated text', async () => {
  const bytes = Buffer.concat(Array.from({ length: 100 }, (_, index) => hash('sha256', String(index), 'buffer')));
  const site = await serveNewSite({
    '/': renderPage('', '', ['/binary', '/long']),
    '/binary': createTypedResponse('text/html; charset=utf-8', bytes),
    '/long': createTypedResponse('text/plain', `start${' '.repeat(17 * 2 ** 20)}end`),
  });
  await crawl(site);
  expect(await explain(site, '/binary')).toMatchObject({ indexed: false, reason: expect.stringContaining('binary') });
  expect(await getReason(site, '/long')).toContain('cut at the limit');
});

test.concurrent('explain resolves an inexact URL, and names the page that is shown instead of a duplicate', async () => {
  const copy = renderPage('Nesting', 'Kingfishers burrow');
  const site = await serveNewSite({
    '/': renderPage('', '', ['/dir/', '/1', '/2']),
    '/dir/': renderPage('dir'),
    '/1': copy,
    '/2': copy,
  });
  await crawl(site);
  expect((await runKachi(directory, 'explain', `${site.host}/dir`)).stdout).toContain(
    `${site.origin}/dir/ is in the index`,
  );
  const [shown] = await searchUrls(client, 'kingfishers');
  const hidden = site.origin + (shown.endsWith('/1') ? '/2' : '/1');
  expect(await client.explain({ url: hidden })).toMatchObject({ duplicateOf: shown });
  expect((await client.explain({ url: shown })).duplicateOf).toBeUndefined();
});

test.concurrent('a recrawl of a running or paused site is rejected with the reason', async () => {
  const site = await serveNewSite({ '/': () => {} });
  await client.startCrawl({ sites: [{ seed: site.origin }] });
  await expect(client.recrawlSite({ site: site.host })).rejects.toThrow('is being crawled now');
  await client.pauseSite({ site: site.host });
  await expect(client.recrawlSite({ site: site.host })).rejects.toThrow('is paused');
  await client.removePages({ target: site.host });
});

test.concurrent('an https seed on an http port fails with a plain message', async () => {
  const site = await serveNewSite({});
  await crawl({ origin: `https://${site.host}` });
  expect(await getSummary(site)).toMatchObject({
    state: 'failed',
    failure: `The server cannot be reached: https://${site.host} does not answer with HTTPS. If the site uses plain HTTP, give its URL with http://`,
  });
});

test.concurrent('pause, explain and remove accept the www. name of an HTTPS site, and include its subdomain', async () => {
  const server = createServer(certificate, ({ headers }, response) =>
    response.end(renderPage(headers.host, 'shop', [help])),
  );
  await once(server.listen(0, '127.0.13.200'), 'listening');
  registerCleanup(() => server.close().closeAllConnections());
  const site = `shop.example:${server.address().port}`;
  const [front, help] = [`https://www.${site}/`, `https://help.${site}/`];
  await client.crawl({ sites: [{ seed: front, delay: 0 }] });

  for (const name of [front, 'www.shop.example', 'shop.example'])
    expect(await client.pauseSite({ site: name })).toEqual({ sites: [site] });
  await expect(client.pauseSite({ site: help })).rejects.toThrow(`is crawled as a part of ${site}`);
  expect(await client.explain({ url: site })).toMatchObject({ url: front, indexed: true, site });
  expect(await client.explain({ url: `help.${site}` })).toMatchObject({ url: help, indexed: true, site });

  expect(await client.removePages({ target: `help.${site}`, dryRun: true })).toMatchObject({ removed: 1 });
  expect(await client.removePages({ target: `https://www.${site}` })).toEqual({ removed: 2, sites: [site] });
  expect(await searchUrls(client, 'shop')).toEqual([]);
});
