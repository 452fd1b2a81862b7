import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { connectState, createPreloadEnv, runKachi, spawnKachi, startCluster } from '../../support/cluster.ts';
import { createCrawlHelpers, createRedirect } from '../../support/crawling.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { createTempDirectory } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

let cluster;
let client;
const { serveNewSite, crawl, listIndexedPaths, explain, getReason } = createCrawlHelpers('127.0.13', () => client);
const removeSite = ({ host }) => client.removePages({ target: host });
const MINUTE_MS = 60_000;
/** How often a test checks that a page is indexed during a recrawl. */
const SAMPLE_INTERVAL_MS = 10;

beforeAll(async () => {
  const env = createPreloadEnv('example-domains');
  cluster = await startCluster({ crawl: { processes: 2, allowAddresses: ['127.0.13.0/24'] } }, { env });
  ({ client } = cluster);
});

test.concurrent.for([
  ['an error', createRedirect('/notice'), { status: 403 }, ['/', '/a'], 10],
  ['a page', createRedirect('/notice'), renderPage('sign in'), ['/', '/notice'], 10],
  ['a 404', createRedirect('/notice'), { status: 404 }, ['/'], 10],
  ['an error, permanently', { ...createRedirect('/notice'), status: 301 }, { status: 403 }, ['/'], 36 * 60],
])(
  'an indexed page that starts to redirect to %s has the expected index state and recrawl interval',
  async ([, redirectRoute, targetRoute, paths, minutes]) => {
    const site = await serveNewSite({ '/': renderPage('', '', ['/a']), '/a': renderPage('a'), '/notice': targetRoute });
    await crawl(site);
    site.routes['/a'] = redirectRoute;
    expect(await crawl(site)).toMatchObject({ indexed: paths.length });
    expect(await listIndexedPaths(site)).toEqual(paths);
    const { dueAt, visitedAt } = await explain(site, '/a');
    expect(dueAt - visitedAt).toBe(minutes * MINUTE_MS);
  },
);

test.concurrent('pages behind a shared cookie-setting redirect are all indexed, and stay indexed during a recrawl', async () => {
  const paths = ['/', '/1', '/2', '/3', '/4'];
  const site = await serveNewSite({
    '/robots.txt': '',
    '/gate': ({ headers: { cookie } }, response) =>
      response.writeHead(302, { location: /back=([^;]*)/.exec(cookie)[1], 'set-cookie': 'ok=1' }).end(),
    '*': ({ url, headers: { cookie } }, response) =>
      cookie?.includes('ok=1')
        ? response.end(renderPage(url, '', paths))
        : response.writeHead(302, { location: '/gate', 'set-cookie': `back=${url}` }).end(),
  });
  expect(await crawl(site)).toMatchObject({ fetched: 5, indexed: 5 });
  let isDone = false;
  const again = crawl(site, { delay: '150ms' }).finally(() => {
    isDone = true;
  });
  for (; !isDone; await sleep(SAMPLE_INTERVAL_MS))
    for (const path of paths) expect(await explain(site, path)).toMatchObject({ indexed: true });
  expect(await again).toMatchObject({ fetched: 5, indexed: 5 });
});

test.concurrent.for([true, false])(
  'a changed X-Robots-Tag applies to an unchanged file (repeated in a 304: %s)',
  async (isRepeated) => {
    let noindexPath = '/a';
    const serveFile = ({ url, headers }, response) => {
      const status = headers['if-none-match'] ? 304 : 200;
      const tag = url === noindexPath && (status === 200 || isRepeated) ? { 'x-robots-tag': 'noindex' } : {};
      response.writeHead(status, { etag: '"1"', ...tag }).end(renderPage(url, '', ['/a', '/b']));
    };
    const site = await serveNewSite({ '/robots.txt': '', '*': serveFile });
    await crawl(site);
    site.requests.length = 0;
    await crawl(site);
    expect(site.requests.slice(1).filter(({ method, status }) => method === 'GET' && status !== 304)).toEqual([]);
    expect(await listIndexedPaths(site)).toEqual(['/', '/b']);
    noindexPath = isRepeated ? '/b' : undefined;
    await crawl(site);
    expect(await listIndexedPaths(site)).toEqual(isRepeated ? ['/', '/a'] : ['/', '/a', '/b']);
  },
);

test.concurrent.for([{ scope: 'path' }, { depth: 0 }, { maxPages: 1 }])(
  'after a crawl with %j, the stored pages outside its limits are still recrawled',
  async (narrowerSettings, { expect }) => {
    const site = await serveNewSite({ '/blog/': renderPage('', '', ['/docs']), '/docs': renderPage('docs') });
    await crawl(site, { recrawl: '3s' }, '/blog/');
    await crawl(site, { recrawl: '3s', ...narrowerSettings }, '/blog/');
    expect((await explain(site, '/docs')).dueAt).toBeDefined();
    site.routes['/docs'] = { status: 404 };
    await expect.poll(() => listIndexedPaths(site)).toEqual(['/blog/']);
    await removeSite(site);
  },
);

test.concurrent("a seed's temporary redirect extends neither a scheduled recrawl to another host nor the scope `path`", async () => {
  const elsewhere = await serveNewSite({ '*': renderPage('status') });
  const site = await serveNewSite({ '/': renderPage('front') });
  await crawl(site, { recrawl: '1s' });
  site.routes['/'] = createRedirect(`${elsewhere.origin}/`);
  await waitUntil(() => site.requests.filter(({ status }) => status === 302).length >= 2);
  expect(elsewhere.requests).toEqual([]);
  await removeSite(site);

  const signInSite = await serveNewSite({
    '/docs/': createRedirect('/login.php?next=docs'),
    '*': renderPage('any', '', ['/shop']),
  });
  await crawl(signInSite, { scope: 'path' }, '/docs/');
  expect(signInSite.paths()).toEqual(['/docs/', '/login.php?next=docs']);
});

test.concurrent('a page that redirects out of scope stays indexed for three recrawls', async () => {
  const site = await serveNewSite({ '/docs/': renderPage('', '', ['a']), '/docs/a': renderPage('a') });
  const again = async () => (await crawl(site, { scope: 'path' }, '/docs/')).indexed;
  await again();
  site.routes['/docs/a'] = createRedirect('/notice');
  expect([await again(), await again(), await again(), await again()]).toEqual([2, 2, 2, 1]);
});

test.concurrent("a scheduled recrawl follows a page's redirects to their current target", async ({ expect }) => {
  let version = 0;
  const site = await serveNewSite({
    '/': renderPage('', '', ['/news', '/notice']),
    '/news': ({ headers }, response) =>
      headers.cookie
        ? response.end(renderPage('news', version++))
        : response.writeHead(302, { location: '/set' }).end(),
    '/set': createRedirect('/news', { 'set-cookie': 'k=1' }),
  });
  await crawl(site, { recrawl: '3s', budget: 6 });
  for (; version < 5; await sleep(SAMPLE_INTERVAL_MS))
    expect(await explain(site, '/news')).toMatchObject({ indexed: true });
  Object.assign(site.routes, { '/news': createRedirect('/notice'), '/notice': { status: 403 } });
  await expect.poll(() => getReason(site, '/news')).toMatch(/HTTP 403.*still indexed/);
  await removeSite(site);
});

test.concurrent("a crawl that reaches another site applies that site's credentials, exclusions and pause", async () => {
  const { server, requests, routes } = await serveSite({ '/robots.txt': '' }, '127.0.13.200');
  const [firm, wiki] = ['firm', 'wiki.firm'].map((name) => ({
    origin: `http://${name}.example:${server.address().port}`,
  }));
  routes['*'] = renderPage('any', '', [`${wiki.origin}/`, `${wiki.origin}/secret`]);
  const crawlAndListWikiRequests = async () => {
    requests.length = 0;
    await crawl(firm);
    return requests.flatMap(({ path, headers }) =>
      headers.host.startsWith('wiki') ? `${path} ${headers['x-key']}` : [],
    );
  };
  await crawl(wiki, { headers: { 'x-key': 'k' }, exclude: '/secret' });
  expect(await crawlAndListWikiRequests()).toEqual(['/robots.txt k', '/ k']);
  expect(requests.filter(({ headers }) => headers.host.startsWith('firm') && headers['x-key'])).toEqual([]);
  await client.pauseSite({ site: wiki.origin });
  expect(await crawlAndListWikiRequests()).toEqual([]);
});

test.concurrent('Crawl-delay also applies to the next fetch of robots.txt', async () => {
  const site = await serveNewSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 3', '/': renderPage('front') });
  await crawl(site);
  await crawl(site);
  expect(site.requests[2].startedAt - site.requests[1].startedAt).toBeGreaterThanOrEqual(3000);
});

test.concurrent('seeds of one site with conflicting settings are rejected', async () => {
  const { origin } = await serveNewSite({});
  const sites = [{ seed: `${origin}/wiki/`, auth: { user: 'me', password: 'hunter2' } }, { seed: `${origin}/blog/` }];
  await expect(client.startCrawl({ sites })).rejects.toThrow('differ in auth');
  const domains = [{ seed: 'http://www.a.example/wiki/', scope: 'path' }, 'https://a.example/'];
  const result = await runKachi(createTempDirectory({ 'cluster.yaml': JSON.stringify({ domains }) }), 'up');
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining('differ in scope') });
});

// This is the last test of the shared cluster, since it restarts it.
test('the records of an expired crawl are deleted once no site refers to it', async () => {
  const [site, otherSite] = await Promise.all([1, 2].map(() => serveNewSite({ '/': renderPage('front') })));
  const sitesByCrawlId = { replaced: site, recent: site, latest: site, alone: otherSite };
  for (const [id, { origin }] of Object.entries(sitesByCrawlId))
    await client.crawl({ id, sites: [{ seed: origin, delay: 0, budget: 5 }] });
  const crawlTable = (await connectState(cluster)).state.table('crawl');
  for (const id of ['replaced', 'latest', 'alone'])
    await crawlTable.update(id, (record) => ({ ...record, startedAt: 1 }));

  const { state } = await connectState(await cluster.restart());
  async function listCrawlIds(tableName) {
    const ids = (await state.table(tableName).keys()).map((key) => key.split(' ')[0]);
    return ids.filter((id) => id in sitesByCrawlId).sort();
  }
  await expect
    .poll(() => Promise.all(['crawl', 'seeds', 'budget'].map(listCrawlIds)))
    .toEqual(Array(3).fill(['alone', 'latest', 'recent']));
});

test('after a restart, earlier crawls use the new cluster.yaml, and a stored Retry-After still applies', async () => {
  const first = await startCluster({ crawl: { recrawl: 0 } });
  ({ client } = first);
  const site = await serveNewSite({ '/': renderPage('', '', ['/a']), '/a': renderPage('a') });
  const throttledSite = await serveNewSite({ '/': { status: 429, headers: { 'retry-after': '3600' } } });
  await crawl(site);
  const waiting = spawnKachi(first.directory, ['crawl', '--delay', '0', throttledSite.origin]);
  await waitUntil(() => waiting.output.stderr.includes(`To continue sooner: kachi resume ${throttledSite.host}`));
  await waiting.stop();
  await first.stop();

  for (const { requests } of [site, throttledSite]) requests.length = 0;
  const settings = { recrawl: '2s', delay: '1h', contact: 'me@example.org', exclude: '/a', headers: { 'x-key': 'k' } };
  ({ client } = await first.restart({ settings: { crawl: settings } }));
  await expect.poll(() => getReason(site, '/a')).toContain('not fetched again: It matches the exclude pattern');
  await waitUntil(() => site.paths().includes('/'));
  await sleep(1000);
  expect(site.paths()).not.toContain('/a');
  expect(site.requests.at(-1).headers['user-agent']).toContain('me@example.org');
  expect(site.requests.at(-1).headers['x-key']).toBeUndefined();
  expect(throttledSite.requests).toEqual([]);
  expect(await getReason(throttledSite, '/')).toMatch(/not to be called for another 3[56]\d\d s/);
  expect((await runKachi(first.directory, 'sites', throttledSite.host)).stdout).toContain('asked to wait until');
  throttledSite.routes['/'] = renderPage('free');
  await client.resumeSite({ site: throttledSite.host });
  await expect.poll(() => listIndexedPaths(throttledSite)).toEqual(['/']);
});
