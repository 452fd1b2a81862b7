import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { beforeAll, expect, test } from 'vitest';
import { WARCParser } from 'warcio';
import { connect } from '../../../protocol/client.ts';
import { launchBrowser } from '../../support/browser.ts';
import { runKachi, runKachiJson, searchUrls, startCluster } from '../../support/cluster.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { registerCleanup } from '../../support/temporary.ts';

const SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>';
const createPermanentRedirect = (location) => ({ status: 301, headers: { location } });
const createFileRoute = (type, body) => (request, response) => {
  const etag = `"${body.length}"`;
  response.writeHead(request.headers['if-none-match'] === etag ? 304 : 200, { 'content-type': type, etag }).end(body);
};

let cluster;
let client;
let hostCount = 0;
const serveNewSite = (routes) => serveSite(routes, `127.0.17.${++hostCount}`);
const crawl = (...sites) => client.crawl({ sites: sites.map(({ origin }) => ({ seed: origin })) });

beforeAll(async () => {
  cluster = await startCluster({ crawl: { delay: 0, processes: 2, allowAddresses: ['127.0.17.0/24'] } });
  ({ client } = cluster);
});

test("backlinks, What's New and statistics reflect a recrawl, across domains and through redirects", async () => {
  const firstSite = await serveNewSite({
    '/': { headers: { server: 'Magpie/2.1' }, body: '<a href=/target>direct</a><a href=/old>again</a><a href=/gone>' },
    '/old': createPermanentRedirect('/target'),
    '/target': { headers: { server: 'Magpie/2.1' }, body: renderPage('Target', 'first words') },
  });
  const secondSite = await serveNewSite({
    '/': '<a href=/hop>=두 번</a><a href=/hidden>',
    '/hop': createPermanentRedirect(`${firstSite.origin}/old`),
    '/hidden': `<meta name=robots content=noindex><a href="${firstSite.origin}/target#part">hidden</a>`,
  });
  await crawl(firstSite, secondSite);
  const target = `${firstSite.origin}/target`;
  const linksFromSecondSite = [
    { from: `${secondSite.origin}/`, anchor: '=두 번', to: `${secondSite.origin}/hop` },
    { from: `${secondSite.origin}/hidden`, anchor: 'hidden' },
  ];
  expect(await runKachiJson(cluster.directory, 'backlinks', target)).toEqual([
    { from: `${firstSite.origin}/`, anchor: 'direct' },
    ...linksFromSecondSite,
  ]);
  expect(
    (await client.backlinks({ target: firstSite.host })).links.toSorted((a, b) => a.from.length - b.from.length),
  ).toEqual([linksFromSecondSite[0], { ...linksFromSecondSite[1], to: target }]);
  expect(await client.stats({ site: firstSite.host })).toMatchObject({
    pages: 2,
    links: { internal: 3, external: 0 },
    servers: [{ origin: firstSite.origin, software: 'Magpie/2.1', pages: 2 }],
    software: { Magpie: 1 },
    statuses: { 200: 2, 301: 1, 404: 1 },
    depths: { 0: 1, 1: 1 },
  });
  expect((await runKachi(cluster.directory, 'stats')).stdout).toContain('3 pages');

  const since = Date.now();
  Object.assign(firstSite.routes, {
    '/old': createPermanentRedirect('/fresh'),
    '/fresh': renderPage('Fresh'),
    '/target': renderPage('Target', 'other words'),
  });
  secondSite.routes['/hidden'] = renderPage('No link');
  await crawl(firstSite, secondSite);
  const visitor = await connect(cluster.info);
  registerCleanup(() => visitor.close());
  expect(await visitor.backlinks({ target })).toMatchObject({ total: 1, partial: false });
  expect((await visitor.backlinks({ target: `${firstSite.origin}/fresh`, limit: 1 })).total).toBe(2);
  const { pages } = await visitor.whatsNew({ site: firstSite.host, since });
  expect(pages.map(({ title, change }) => `${title} ${change}`).sort()).toEqual(['Fresh new', 'Target changed']);
});

test('`deadlinks` classifies links as dead, blocked or unknown, and requests each external link once', async () => {
  const closed = await serveNewSite({});
  closed.server.close();
  const externalSite = await serveNewSite({
    '/robots.txt': 'User-agent: *\nDisallow: /private',
    '/fine': (request, response) =>
      response.writeHead(request.method === 'HEAD' ? 405 : 200).end(renderPage('', '', ['/deeper'])),
    '/login': { status: 403 },
    '/broken': { status: 500 },
    '/circle': createPermanentRedirect('/circle'),
  });
  const externalUrls = ['/fine', '/login', '/broken', '/private', '/circle', '/absent'].map(
    (path) => externalSite.origin + path,
  );
  const site = await serveNewSite({
    '/': `<link rel=stylesheet href=s.css><img src=lost.png>${renderPage('Home', '', [...externalUrls, closed.origin, '/moved', '/b#한', '/b#no', '#top'])}`,
    '/b': `<h1 id=한>${renderPage('B', '', [externalUrls[0], externalUrls[5]])}`,
    '/moved': createPermanentRedirect('/nowhere'),
    '/s.css': createFileRoute('text/css', 'a { background: url(bg.png) }'),
  });
  const home = [`${site.origin}/`];
  expect((await client.deadLinks({ site: site.host })).report).toBeNull();
  const { status, stdout, stderr } = await runKachi(cluster.directory, 'deadlinks', site.origin, '--json', '--fail');
  expect(
    Object.fromEntries(JSON.parse(stdout).map((link) => [link.url, [link.state, link.status, link.from]])),
  ).toEqual({
    [`${closed.origin}/`]: ['dead', null, home],
    [externalUrls[1]]: ['blocked', 403, home],
    [externalUrls[2]]: ['unknown', 500, home],
    [externalUrls[3]]: ['blocked', null, home],
    [externalUrls[4]]: ['dead', null, home],
    [externalUrls[5]]: ['dead', 404, [...home, `${site.origin}/b`]],
    [`${site.origin}/moved`]: ['dead', 404, home],
    [`${site.origin}/lost.png`]: ['dead', 404, home],
    [`${site.origin}/bg.png`]: ['dead', 404, [`${site.origin}/s.css`]],
  });
  expect([status, stderr]).toEqual([1, expect.stringContaining('/b#no')]);
  expect((await client.deadLinks({ site: site.host })).report.warnings).toEqual([
    { url: `${site.origin}/b#no`, from: home },
  ]);
  expect(
    externalSite
      .paths()
      .filter((path) => path !== '/circle')
      .sort(),
  ).toEqual(['/absent', '/broken', '/fine', '/login']);
  await expect(client.stats({ site: externalSite.host })).rejects.toThrow('has no pages');

  site.routes['/'] = renderPage('Fixed', '', [externalUrls[1]]);
  site.routes['/b'] = renderPage('B');
  expect(await runKachi(cluster.directory, 'deadlinks', site.host, '--csv', '--fail')).toMatchObject({
    status: 0,
    stdout: `"url","state","status","from","reason"\r\n"${externalUrls[1]}","blocked","403","${home}","Forbidden"\r\n`,
  });
});

test('checkUrl fetches a private address only if the operator named it or allowed its range', async () => {
  const [allowed, other] = [await serveNewSite({ '/': 'in range' }), await serveSite({ '/': 'named' }, '127.0.18.1')];
  expect((await client.checkUrl({ url: other.origin, isNamed: true })).body.toString()).toBe('named');
  expect((await client.checkUrl({ url: other.origin })).failure.kind).toBe('private');
  expect((await client.checkUrl({ url: allowed.origin, isPublicOnly: true })).failure.kind).toBe('private');
  expect((await client.checkUrl({ url: allowed.origin, method: 'HEAD' })).status).toBe(200);
  expect([other.paths(), allowed.paths()]).toEqual([['/'], ['/']]);
});

async function serveSiteToMirror() {
  const cdn = await serveNewSite({ '/logo': createFileRoute('image/svg+xml', SVG) });
  const korean = Buffer.concat([Buffer.from('<title>'), Buffer.from('b1eec4a1', 'hex'), Buffer.from('</title>')]);
  return serveNewSite({
    '/': `<base href=/deep/><link rel=stylesheet href="/s?v=1"><img src="${cdn.origin}/logo"><a href=/old>go</a><a href=/a.zip>
      <script src=/load.js></script>`,
    '/old': createPermanentRedirect('/%ED%95%9C/page?id=1'),
    '/%ED%95%9C/page?id=1': { headers: { 'content-type': 'text/html; charset=euc-kr' }, body: korean },
    '/s?v=1': createFileRoute('text/css', '@import "/css/more.css";'),
    '/css/more.css': createFileRoute(
      'text/css',
      '@import "/s?v=1"; body { color: rgb(1, 2, 3); background: url(../bg.svg) }',
    ),
    '/bg.svg': createFileRoute('image/svg+xml', SVG),
    '/load.js': createFileRoute('text/javascript', `new Image().src = 'icons/' + 'late.svg';`),
    '/icons/late.svg': createFileRoute('image/svg+xml', SVG),
    '/a.zip': createFileRoute('application/zip', 'PK'),
  });
}

test('a mirror opens from disk in a browser, with its images and styles', async () => {
  const { start } = await runKachiJson(cluster.directory, 'mirror', (await serveSiteToMirror()).origin, 'opened');
  const browser = await launchBrowser('file://');
  const page = await browser.openPage({ offline: true });
  const failed = [];
  page.on('requestfailed', (request) => failed.push(request.url()));
  await page.goto(pathToFileURL(join(cluster.directory, start)).href);
  expect(await page.evaluate('[getComputedStyle(document.body).color, document.images[0].naturalWidth]')).toEqual([
    'rgb(1, 2, 3)',
    7,
  ]);
  await page.click('text=go');
  await expect.poll(() => page.title()).toBe('까치');
  expect(failed).toEqual([]);
});

test('a second mirror writes only what has changed', async () => {
  const site = await serveSiteToMirror();
  const runMirror = () => runKachiJson(cluster.directory, 'mirror', site.origin, 'copy');
  const resolveMirrorPath = (path) => join(cluster.directory, 'copy', path);
  expect(await runMirror()).toMatchObject({ pages: 2, written: 9, missing: [], start: 'copy/index.html' });
  const { mtimeMs } = statSync(resolveMirrorPath('index.html'));

  site.requests.length = 0;
  Object.assign(site.routes, { '/bg.svg': { status: 404 }, '/%ED%95%9C/page?id=1': renderPage('Changed') });
  expect(await runMirror()).toMatchObject({ written: 2, removed: 1, missing: [{ url: `${site.origin}/bg.svg` }] });
  expect(site.requests.find(({ path }) => path === '/s?v=1').status).toBe(304);
  expect(statSync(resolveMirrorPath('index.html')).mtimeMs).toBe(mtimeMs);
  expect(readFileSync(resolveMirrorPath('css/more.css'), 'utf8')).toContain(`url("${site.origin}/bg.svg")`);
  expect(readFileSync(resolveMirrorPath(`한/${readdirSync(resolveMirrorPath('한'))}`), 'utf8')).toContain('Changed');
});

test('an export is read by warcio, and imports again with its links and redirects', async () => {
  const home = renderPage('Archive', '보관된 magpies', ['/old']);
  const site = await serveNewSite({
    '/': { headers: { 'set-cookie': 'session=secret' }, body: home },
    '/old': createPermanentRedirect('/new'),
    '/new': renderPage('New', 'jackdaws'),
  });
  await crawl(site);
  await client.importPages({ pages: [{ url: `${site.origin}/text`, title: '<T>', text: 'rooks & <b>' }] });
  expect(await runKachiJson(cluster.directory, 'export', site.host, 'a.warc.gz')).toEqual({ pages: 3, redirects: 1 });
  const archive = readFileSync(join(cluster.directory, 'a.warc.gz'));
  const records = [];
  for await (const record of new WARCParser([archive])) {
    expect(String(record.httpHeaders)).not.toContain('secret');
    records.push([record.warcTargetURI, record.httpHeaders?.statusCode, await record.contentText()]);
  }
  expect(records).toContainEqual([`${site.origin}/`, 200, home]);
  expect(records).toContainEqual([`${site.origin}/old`, 301, '']);

  await client.removePages({ target: site.host });
  expect((await client.backlinks({ target: `${site.origin}/new` })).total).toBe(0);
  site.requests.length = 0;
  expect(await runKachiJson(cluster.directory, 'import', 'a.warc.gz')).toEqual({ indexed: 3, rejected: 0 });
  expect(await searchUrls(client, 'magpies | jackdaws')).toEqual([`${site.origin}/`, `${site.origin}/new`]);
  expect((await client.search('rooks')).hits).toMatchObject([{ title: '<T>', snippet: 'rooks & <b>' }]);
  expect((await client.backlinks({ target: `${site.origin}/new` })).links).toMatchObject([{ from: `${site.origin}/` }]);
  expect(site.requests).toEqual([]);

  writeFileSync(join(cluster.directory, 'cut.warc.gz'), archive.subarray(0, -30));
  const truncatedImport = await runKachi(cluster.directory, 'import', 'cut.warc.gz', '--json');
  expect([truncatedImport.status, JSON.parse(truncatedImport.stdout)]).toEqual([1, { indexed: 2, rejected: 1 }]);
});
