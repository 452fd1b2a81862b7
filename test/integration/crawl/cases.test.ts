import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import { unpackDocument } from '../../../actors/common/document/document.ts';
import { ConfiguredSites } from '../../../actors/common/http/site-settings.ts';
import { Crawl } from '../../../actors/domain/frontier/scope.ts';
import { readChanges } from '../../../protocol/messages/internal/store.ts';
import { settingsSchema } from '../../../protocol/settings/schema.ts';
import { connectState, runKachi, runKachiJson, startCluster } from '../../support/cluster.ts';
import { createCrawlHelpers, createDynamicRoute, createRedirect, createTypedResponse } from '../../support/crawling.ts';
import { createPdf } from '../../support/generators/pdf.js';
import { renderPage } from '../../support/servers/site.ts';
import { waitUntil } from '../../support/wait.ts';

let client;
let directory;
let cluster;
const ALLOWED_RANGES = ['127.0.12.0/24'];
const { serveNewSite, crawl, listIndexedPaths, explain, getReason } = createCrawlHelpers('127.0.12', () => client);
const renderCanonicalLink = (href) => `<link rel=canonical href="${href}">`;

beforeAll(async () => {
  cluster = await startCluster({ crawl: { processes: 2 } });
  ({ client, directory } = cluster);
});

test.concurrent.each([
  ['repeating path segments', '/a/', (url) => renderPage(url.pathname, 'again', ['a/', 'b/', 'c/d/'])],
  [
    'an endless calendar',
    '/cal?month=1',
    ({ search }) => renderPage(`Month ${search.slice(7)}`, 'no events', [`?month=${Number(search.slice(7)) + 1}`]),
  ],
  [
    'accumulating query parameters',
    '/shop?x=1',
    ({ search }) =>
      renderPage(
        'Shop',
        search,
        ['a', 'b', 'c'].map((name) => `${search}&${name}=1`),
      ),
  ],
  [
    'a calendar whose days link to their months',
    '/cal/0',
    ({ pathname }, month = Number(pathname.split('/')[2])) =>
      renderPage(
        'Calendar',
        'no events',
        pathname.split('/').length > 3 ? [`/cal/${month}`] : [`/cal/${month + 1}`, `/cal/${month + 1}/1`],
      ),
  ],
  ['unbounded parameter names', '/cal?a', ({ search }) => renderPage('Calendar', '', [`${search}0`, `${search}1`])],
])('a crawl detects the trap of %s', async (_, entryPath, renderBody) => {
  const site = await serveNewSite({
    '/robots.txt': '',
    '/': renderPage('', '', [entryPath, '/real']),
    '/real': renderPage('real'),
    '*': createDynamicRoute(renderBody),
  });
  await crawl(site);
  expect(site.paths().length).toBeLessThan(800);
  expect(await listIndexedPaths(site, 'real')).toEqual(['/real']);
});

test.concurrent('pages under ?id= that link only to each other are not classified as a trap', async () => {
  const renderItem = ({ searchParams }, id = Number(searchParams.get('id'))) =>
    renderPage(
      `Item ${id}`,
      '',
      [2 * id, 2 * id + 1].filter((next) => next <= 1200).map((next) => `?board=1&id=${next}`),
    );
  expect(
    await crawl(
      await serveNewSite({ '/robots.txt': '', '*': createDynamicRoute(renderItem) }),
      {},
      '/view?board=1&id=1',
    ),
  ).toMatchObject({ indexed: 1200 });
});

const createRange = (count) => Array.from({ length: count }, (_, number) => number);

test.concurrent("a wiki's duplicate action pages are skipped as a trap, and all its articles are fetched", async () => {
  const renderWiki = ({ searchParams }, list = Number(searchParams.get('list')), title = searchParams.get('title')) => {
    if (searchParams.has('action')) return renderPage('Login required');
    if (title) return renderPage(title, '', [`?title=${title}&action=edit`, `?title=${title}&action=watch`]);
    return renderPage('All pages', '', [
      ...createRange(40).map((index) => `?title=T${list}_${index}`),
      `?list=${Math.min(list + 1, 6)}`,
    ]);
  };
  const site = await serveNewSite({ '/robots.txt': '', '*': createDynamicRoute(renderWiki) });
  await crawl(site, {}, '/index.php?list=1');
  expect(site.paths().filter((path) => /title=\w+$/.test(path))).toHaveLength(240);
  expect(site.paths().filter((path) => path.includes('action')).length).toBeLessThan(200);
});

test.concurrent.each([
  ['while it is queued', ['/cal?month=0', '/sitemap.xml']],
  ['after it was skipped', ['/cal?month=0', '/1']],
])('a page in a trap is fetched if a sitemap lists it %s', async (_, links) => {
  const months = createRange(200).map((month) => `/cal?month=${month}`);
  const site = await serveNewSite({
    '/robots.txt': '',
    '/': renderPage('', '', links),
    '/1': renderPage('', '', ['/2']),
    '/2': renderPage('', '', ['/sitemap.xml']),
    '/sitemap.xml': createTypedResponse('text/xml', `<urlset><url><loc>${months[199]}</loc></url></urlset>`),
    '*': renderPage('Calendar', '', months),
  });
  expect(await crawl(site)).toMatchObject({ skipped: 77 });
  expect(site.paths().filter((path) => months.slice(150).includes(path))).toEqual([months[199]]);
});

test.concurrent('redirects are followed with cookies and UTF-8 locations, and loops are detected', async () => {
  const site = await serveNewSite({
    '/': renderPage('', '', [
      '/dir/',
      '/utf8',
      '/gzip',
      '/gate',
      '/session',
      '/circle',
      '/x?utm_source=a',
      '/x?utm_source=b',
    ]),
    '/dir/': createRedirect('/dir/index.html'),
    '/utf8': createRedirect(Buffer.from('/한').toString('latin1')),
    '/gzip': createRedirect('/y', { 'content-encoding': 'gzip' }, 'not gzip'),
    '/gate': (request, response) =>
      request.headers.cookie === 'k=1'
        ? response.end(renderPage('in'))
        : response.writeHead(302, { location: '/cookie' }).end(),
    '/cookie': createRedirect('/gate', { 'set-cookie': 'k=1' }),
    '/session': createRedirect('/session?PHPSESSID=abc'),
    '/circle': createRedirect('/round'),
    '/round': createRedirect('/circle'),
    ...Object.fromEntries(
      ['/dir/index.html', '/%ED%95%9C', '/x', '/y', '/session?PHPSESSID=abc'].map((path) => [path, renderPage(path)]),
    ),
  });
  expect(await crawl(site)).toMatchObject({ indexed: 7, failed: 0 });
  expect(await listIndexedPaths(site)).toEqual(['/', '/%ED%95%9C', '/dir/index.html', '/gate', '/session', '/x', '/y']);
  expect(await getReason(site, '/circle')).toContain('circle');
});

test.concurrent('a duplicate is excluded only while its canonical page is indexed', async () => {
  const site = await serveNewSite({
    '/': renderPage('', '', ['/copy', '/a', '/one', '/two']),
    '/copy': renderCanonicalLink('/original') + renderCanonicalLink('/a') + renderPage('copy'),
    '/original': renderPage('original'),
    '/a': renderCanonicalLink('/b') + renderPage('a'),
    '/b': createRedirect('/a'),
    '/one': renderCanonicalLink('/two') + renderPage('one'),
    '/two': renderCanonicalLink('/one') + renderPage('two'),
  });
  expect(await crawl(site)).toMatchObject({ indexed: 4 });
  expect(await listIndexedPaths(site)).toEqual(['/', '/a', '/one', '/original']);
  expect(await getReason(site, '/copy')).toContain('/original');
  site.routes['/original'] = { status: 410 };
  await crawl(site);
  expect(await listIndexedPaths(site)).toEqual(['/', '/a', '/copy', '/one']);
});

test.concurrent('URLs in sitemaps and feeds are crawled, and plain text and PDF are indexed', async () => {
  const site = await serveNewSite({
    '/robots.txt': 'Sitemap: /index.xml',
    '/': '<link rel=alternate type=application/rss+xml href=/feed>front',
    '/index.xml': createTypedResponse(
      'text/xml',
      '<sitemapindex><sitemap><loc>/map.xml.gz</loc></sitemap></sitemapindex>',
    ),
    '/map.xml.gz': createTypedResponse(
      'application/gzip',
      gzipSync(gzipSync('<urlset><url><loc>/a.pdf</loc></url></urlset>')),
      {
        'content-encoding': 'gzip',
      },
    ),
    '/feed': createTypedResponse(
      'application/rss+xml',
      '<rss><channel><item><link>/b.txt</link></item><item><link>/get</link></item></channel></rss>',
    ),
    '/a.pdf': createTypedResponse('application/pdf', createPdf('Nests', 'magpie')),
    '/get': createTypedResponse('application/force-download', createPdf('Eggs', 'magpie'), {
      'content-disposition': 'attachment; filename="b.pdf"',
    }),
    '/b.txt': createTypedResponse('text/plain', 'magpie'),
  });
  expect(await crawl(site)).toMatchObject({ fetched: 4, indexed: 4 });
  expect(await listIndexedPaths(site, 'magpie')).toEqual(['/a.pdf', '/b.txt', '/get']);
});

test.concurrent.each([
  [{ scope: 'path' }, ['/docs/', '/docs/a', '/docs/b.zip'], '/docsx', "seed's path"],
  [{ exclude: ['*.zip$', '/blog'] }, ['/docs/', '/docs/a', '/docsx'], '/blog/c', 'exclude pattern /blog'],
  [{ include: 'blog' }, ['/docs/', '/blog/c'], '/docs/a', 'no include pattern'],
  [{ budget: 2 }, ['/docs/', '/docs/a'], '/blog/c', 'budget of 2'],
])('with %j the crawl fetches %j, and explains why it skipped %s', async (settings, paths, skippedPath, reason) => {
  const site = await serveNewSite({
    '/docs/': renderPage('', '', ['a', 'b.zip', '/docsx', '/blog/c']),
    '*': renderPage('leaf'),
  });
  await crawl(site, settings, '/docs/');
  expect(site.paths()).toEqual(paths);
  expect(await getReason(site, skippedPath)).toContain(reason);
});

test.concurrent("the scope `web` has one budget for all sites, and credentials go only to the seed's origin", async () => {
  const endlessRoute = createDynamicRoute(({ pathname }) =>
    renderPage(pathname, '', [`/${Number(pathname.slice(1)) + 1}`]),
  );
  const others = await Promise.all([1, 2].map(() => serveNewSite({ '/robots.txt': '', '*': endlessRoute })));
  const site = await serveNewSite({
    '/': renderPage(
      '',
      '',
      others.map(({ origin }) => `${origin}/`),
    ),
  });
  const credentials = { auth: { user: 'me', password: 'hunter2' }, headers: { 'X-Key': 'hunter2' } };
  expect(await crawl(site, { scope: 'web', budget: 20, allowAddresses: ALLOWED_RANGES, ...credentials })).toMatchObject(
    {
      fetched: 20,
    },
  );
  expect(site.requests.at(-1).headers).toMatchObject({
    authorization: `Basic ${btoa('me:hunter2')}`,
    'x-key': 'hunter2',
  });
  expect(
    others.flatMap(({ requests }) => requests).filter(({ headers }) => headers.authorization || headers['x-key']),
  ).toEqual([]);
  expect(JSON.stringify([await client.listSites({}), await explain(site, '/'), await client.status()])).not.toContain(
    'hunter2',
  );
});

test.concurrent.each([() => '1', () => new Date(Date.now() + 2500).toUTCString()])(
  'Retry-After pauses the whole host, %#',
  async (getRetryAfter) => {
    const site = await serveNewSite({ '/': renderPage('', '', ['/busy', '/next']), '/next': renderPage('next') });
    site.routes['/busy'] = (_, response) => {
      site.routes['/busy'] = renderPage('free');
      response.writeHead(429, { 'retry-after': getRetryAfter() }).end();
    };
    expect(await crawl(site)).toMatchObject({ indexed: 3 });
    expect(site.requests[3].startedAt - site.requests[2].startedAt).toBeGreaterThanOrEqual(1000);
  },
);

test.concurrent('explain reports an unknown encoding and a redirect loop at robots.txt', async () => {
  const site = await serveNewSite({
    '/robots.txt': createRedirect('/robots.txt'),
    '/': { headers: { etag: '"1"' }, body: Buffer.from('b1eec4a1', 'hex') },
  });
  expect(await crawl(site)).toMatchObject({ indexed: 0, problems: [{ reason: expect.stringContaining('encoding') }] });
  expect(await getReason(site, '/')).toMatch(/not UTF-8.*redirects more than 5 times/);
  await crawl(site, { encoding: 'euc-kr' });
  expect(await listIndexedPaths(site, '까치')).toEqual(['/']);
});

test.concurrent("scheduled recrawls adapt to each page's change rate, add new pages and remove deleted ones", async ({
  expect,
}) => {
  let version = 0;
  const site = await serveNewSite({
    '/': renderPage('', '', ['/news', '/old']),
    '/news': createDynamicRoute(() => renderPage('news', `edition${version++}`)),
    '/old': renderPage('old'),
  });
  await crawl(site, { recrawl: '2s' });
  await waitUntil(() => version > 3);
  const getRecrawlIntervalMs = async (path) => explain(site, path).then(({ dueAt, visitedAt }) => dueAt - visitedAt);
  await expect
    .poll(async () => (await getRecrawlIntervalMs('/old')) > 2000 && (await getRecrawlIntervalMs('/news')) < 2000)
    .toBe(true);
  Object.assign(site.routes, {
    '/news': renderPage('news', '', ['/new']),
    '/new': renderPage('new'),
    '/old': { status: 404 },
  });
  await expect.poll(() => listIndexedPaths(site)).toEqual(['/', '/new', '/news']);
  await client.removePages({ target: site.host });
});

test('a paused site gets no request until it is resumed, and no page is fetched twice', async () => {
  const links = Array.from({ length: 30 }, (_, number) => `/${number}`);
  const site = await serveNewSite({ '/': renderPage('', '', links), '/robots.txt': '', '*': renderPage('leaf') });
  site.routes['/3'] = (_, response) => client.pauseSite({ site: site.host }).then(() => response.end('slow'));
  const crawling = crawl(site);
  await expect
    .poll(() => client.listSites({ contains: site.host }))
    .toMatchObject({ sites: [{ state: 'paused', fetched: 5 }] });
  await sleep(200);
  expect(site.paths()).toHaveLength(5);
  expect(await runKachiJson(directory, 'resume', site.origin)).toEqual({ sites: [site.host] });
  expect(await crawling).toMatchObject({ indexed: 31 });
  expect(site.paths()).toEqual(['/', ...links]);
  await expect(client.pauseSite({ site: '127.0.12.250' })).rejects.toThrow('not among the crawled sites');
});

test('a recrawl of an unchanged site downloads no body and writes nothing to the change log', async () => {
  const createEtagRoute = (html) => (request, response) =>
    request.headers['if-none-match']
      ? response.writeHead(304).end()
      : response.writeHead(200, { etag: '"1"' }).end(html);
  const links = Array.from({ length: 12 }, (_, number) => `/${number}`);
  const site = await serveNewSite({
    '/robots.txt': '',
    '/3': createEtagRoute(renderCanonicalLink('/4') + renderPage('page', '', ['/', ...links])),
    '*': createEtagRoute(renderPage('page', '', ['/', ...links])),
  });
  writeFileSync(join(directory, 'seeds.txt'), `\ufeff# mine\r\n\r\n${site.origin}/ \r\n`);
  expect(await runKachiJson(directory, 'crawl', '--seeds', 'seeds.txt', '--delay', '0')).toMatchObject({ indexed: 12 });
  const listLogHeads = async () => (await client.status(1500)).flatMap(({ head }) => head ?? []);
  const before = await listLogHeads();
  site.requests.length = 0;
  const { id } = await client.recrawlSite({ site: site.host });
  await expect.poll(() => client.crawlProgress({ id })).toMatchObject({ state: 'done', indexed: 12 });
  expect(site.requests.slice(1).map(({ status }) => status)).toEqual(Array(13).fill(304));
  expect(await listLogHeads()).toEqual(before);
  expect((await runKachi(directory, 'explain', `${site.origin}/1`)).stdout).toMatch(/is in the index.*Next due/s);
});

test('anchor text from another site reaches the change log of a page that was already indexed', async () => {
  const target = await serveNewSite({ '/': renderPage('plain') });
  const source = await serveNewSite({});
  source.routes['/'] = async (_, response) => {
    await waitUntil(async () => (await explain(target, '/')).indexed);
    response.end(`<a href="${target.origin}/">corvid</a>`);
  };
  await client.crawl({ sites: [target, source].map(({ origin }) => ({ seed: origin, delay: 0 })) });
  const { bus } = await connectState(cluster);
  const request = { reader: 'test', shard: 0, shards: 1, waitMs: 0 };
  const stores = (await client.status(1500)).filter(({ kind }) => kind === 'domain');
  const replies = stores.map(({ id, head }) =>
    bus.request(readChanges, { ...request, since: { run: Date.now(), sequence: Math.max(0, head - 5) } }, { to: id }),
  );
  const changes = (await Promise.all(replies)).flatMap((reply) => reply.changes);
  const document = changes.findLast(([url]) => url === `${target.origin}/`).at(-1);
  expect(unpackDocument(document).inbound).toEqual({ pages: 1, domains: 1, anchors: ['corvid'] });
});

test('a suffix scope includes the hosts under it, and no others', () => {
  const suffixCrawl = new Crawl(
    'id',
    0,
    new ConfiguredSites(settingsSchema.parse({})),
    [{ scope: 'ac.example' }],
    [['http://a.ac.example/', 0]],
  );
  const keys = ['http://www.b.ac.example/', 'http://mac.example/'].map((url) => suffixCrawl.findSite(url)?.key);
  expect(keys).toEqual(['b.ac.example', undefined]);
});
