import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { unpackDocument } from '../../../actors/common/document/document.ts';
import { readChanges } from '../../../protocol/messages/internal/store.ts';
import { parseSettings } from '../../../protocol/settings/yaml.ts';
import { connectState, runKachi, runKachiJson, startCluster } from '../../support/cluster.ts';
import { listStores } from '../../support/cluster-data.ts';
import { createCrawlHelpers, createRedirect } from '../../support/crawling.ts';
import { renderPage } from '../../support/servers/site.ts';
import { waitUntil } from '../../support/wait.ts';

const SETTINGS = {
  crawl: { delay: 0 },

  collections: { payroll: { access: 'private' } },
};
const auth = { user: 'kachi', password: 'hunter2' };

let cluster;
const { serveNewSite, crawl, explain } = createCrawlHelpers('127.0.31', () => cluster.client);
const createSite = () => serveNewSite({ '/': renderPage('front', 'text', ['/a']), '/a': renderPage('a', 'other') });
const moveToCollection = (target, collection) => cluster.client.moveToCollection({ target, collection });

/** The collection of each of a site's hits, by path. */
async function getCollections({ host, origin }) {
  const { hits } = await cluster.client.search(`site:${host}`, { duplicates: true });
  return Object.fromEntries(hits.map(({ url, collection }) => [url.slice(origin.length), collection]));
}

beforeAll(async () => {
  cluster = await startCluster(SETTINGS, { asOperator: true });
});

test.concurrent.for([
  [{}, 'default'],
  [{ headers: { 'Accept-Language': 'ko', 'user-agent': 'Magpie' } }, 'default'],
  [{ headers: { cookie: 'id=1' } }, 'private'],
  [{ auth }, 'private'],
  [{ auth, collection: 'payroll' }, 'payroll'],
  [{ auth, collection: 'default' }, 'default'],
])('a crawl with %j puts pages and redirects in %s', async ([settings, collection]) => {
  const site = await serveNewSite({ '/': renderPage('front', '', ['/old']), '/old': createRedirect('/') });
  await crawl(site, settings);
  expect(await getCollections(site)).toEqual({ '/': collection });
  expect(await explain(site, '/old')).toMatchObject({ state: 'redirected', collection });
  expect((await cluster.client.listSites({ contains: site.host })).sites).toMatchObject([{ collection }]);
});

test.concurrent('an undeclared collection and a password in a seed are errors', async () => {
  const site = await createSite();
  await expect(crawl(site, { collection: 'payrol' })).rejects.toThrow('There is no collection "payrol"');
  await expect(moveToCollection(site.host, 'payrol')).rejects.toThrow('There is no collection "payrol"');
  await expect(moveToCollection(site.host, 'payroll')).rejects.toMatchObject({ code: 'not_found' });
  await expect(crawl({ origin: `http://a:b@${site.host}` })).rejects.toThrow('user name or password');
  expect(() => parseSettings('domains:\n  - seed: http://a.example/\n    collection: x\n', 'c.yaml', {})).toThrow(
    /^c\.yaml:3: .*"x", which is not declared/,
  );
});

test.concurrent('a private site becomes public only when a crawl names a public collection', async () => {
  const site = await createSite();
  await crawl(site, { collection: 'default' });
  await moveToCollection(`${site.origin}/a`, 'default');
  await crawl(site, { auth });
  Object.assign(site.routes, {
    '/': renderPage('front', 'text', ['/a', '/b']),
    '/a': { status: 403 },
    '/b': renderPage('b'),
  });
  await crawl(site);
  await cluster.client.importPages({ pages: [{ url: `${site.origin}/c`, text: 'imported' }] });
  expect(await getCollections(site)).toEqual({ '/': 'private', '/a': 'private', '/b': 'private', '/c': 'private' });
  await runKachiJson(cluster.directory, 'crawl', site.origin, '--collection', 'default');
  expect(await getCollections(site)).toEqual({ '/': 'default', '/a': 'default', '/b': 'default', '/c': 'private' });
});

test.concurrent('a move sends no request, applies to a fetch in flight, and persists across recrawls', async () => {
  const site = await createSite();
  const inFlight = Promise.withResolvers();
  site.routes['/a'] = (_, response) => inFlight.resolve(response);
  const crawling = crawl(site, { collection: 'default' });
  const response = await inFlight.promise;
  expect(await runKachiJson(cluster.directory, 'collection', 'move', site.host, 'payroll')).toEqual({
    moved: 1,
    sites: [site.host],
  });
  expect(await getCollections(site)).toEqual({ '/': 'payroll' });
  response.end(renderPage('a'));
  await crawling;
  expect(await getCollections(site)).toEqual({ '/': 'payroll', '/a': 'payroll' });
  expect(site.paths()).toEqual(['/', '/a']);

  site.routes['/a'] = renderPage('a');
  expect(await moveToCollection(`${site.origin}/a`, 'default')).toEqual({ moved: 1 });
  const { id } = await cluster.client.recrawlSite({ site: site.host });
  await waitUntil(async () => (await cluster.client.crawlProgress({ id })).state === 'done');
  expect(await getCollections(site)).toEqual({ '/': 'payroll', '/a': 'default' });
  await moveToCollection(site.host, 'private');
  expect(await getCollections(site)).toEqual({ '/': 'private', '/a': 'private' });
});

test.concurrent('a move includes imported pages, and skips a subdomain that has its own private collection', async () => {
  const hosts = ['firm.example', 'blog.firm.example', 'pay.firm.example'];
  await cluster.client.importPages({ pages: hosts.map((host) => ({ url: `https://${host}/`, text: host })) });
  await moveToCollection('pay.firm.example', 'payroll');
  expect(await moveToCollection('firm.example', 'private')).toEqual({
    moved: 2,
    sites: ['blog.firm.example', 'firm.example'],
  });
  await moveToCollection('firm.example', 'default');
  const { sites } = await cluster.client.listSites({ contains: 'firm.example' });
  expect(sites.map(({ collection }) => collection)).toEqual(['default', 'default', 'payroll']);
});

test.concurrent('a crawl that reaches a site through a link publishes none of its private pages', async () => {
  const target = await createSite();
  const source = await serveNewSite({ '/': renderPage('front', '', [`${target.origin}/`]) });
  await crawl(target);
  await cluster.client.importPages({ pages: [{ url: `${target.origin}/a`, text: 'secret', collection: 'private' }] });
  await crawl(source, { scope: 'web', collection: 'default', allowAddresses: ['127.0.31.0/24'] });
  expect(await getCollections(target)).toEqual({ '/': 'default', '/a': 'private' });
});

test.concurrent('a public duplicate is indexed when its canonical page is private', async () => {
  const site = await serveNewSite({
    '/': renderPage('front', '', ['/original', '/copy']),
    '/original': renderPage('same', 'text'),
    '/copy': `<link rel=canonical href=/original>${renderPage('same', 'text')}`,
  });
  await crawl(site);
  expect(await getCollections(site)).toEqual({ '/': 'default', '/original': 'default' });
  await moveToCollection(`${site.origin}/original`, 'private');
  expect(await getCollections(site)).toEqual({ '/': 'default', '/original': 'private', '/copy': 'default' });
});

test('a private page contributes no anchor text to a page in another collection', async () => {
  const target = await serveNewSite({ '/': renderPage('front'), '/linked': renderPage('linked') });
  const source = await serveNewSite({
    '/': `<a href="${target.origin}/linked">merger</a><a href=/a>own</a>`,
    '/a': 'a',
  });
  await cluster.client.crawl({ sites: [{ seed: source.origin, auth }, { seed: target.origin }] });
  const { bus } = await connectState(cluster);
  const request = { reader: 'test', shard: 0, shards: 1, waitMs: 0, since: { run: 0, sequence: 0 } };
  const [{ id }] = await listStores(cluster.client);
  const { changes } = await bus.request(readChanges, request, { to: id });
  const getInbound = (url) => unpackDocument(changes.findLast(([other]) => other === url).at(-1)).inbound;
  expect(getInbound(`${target.origin}/linked`)).toBeUndefined();
  expect(getInbound(`${source.origin}/a`).anchors).toEqual(['own']);
});

test('cluster.yaml binds credentials to its seeds, and moves a site without a fetch', async () => {
  const [paused, retired, later, moved] = await Promise.all([1, 2, 3, 4].map(createSite));
  const restart = async (domains, whileStopped) => {
    const crawlSettings = { ...SETTINGS.crawl, auth, collection: 'default' };
    cluster = await cluster.restart({ settings: { ...SETTINGS, crawl: crawlSettings, domains }, whileStopped });
    await waitUntil(() => cluster.output.stderr.includes('searchable at'));
  };
  const movedEntry = { seed: moved.origin, collection: 'default' };
  await restart([paused.origin, { seed: retired.origin, recrawl: '2s' }, movedEntry]);
  expect(retired.requests.at(-1).headers.authorization).toBeDefined();
  expect(await getCollections(paused)).toEqual({ '/': 'private', '/a': 'private' });
  expect((await runKachi(cluster.directory, 'crawl', later.origin)).stderr).toContain(`not sent to ${later.origin}`);
  expect(later.requests.filter(({ headers }) => headers.authorization)).toEqual([]);
  expect(await cluster.client.removePages({ target: retired.host, dryRun: true })).toEqual({
    removed: 2,
    sites: [retired.host],
    configured: [{ site: retired.host, setting: 'domains' }],
  });
  await cluster.client.pauseSite({ site: paused.host });
  await moveToCollection(moved.host, 'payroll');

  const domains = [{ seed: paused.origin, collection: 'payroll' }, movedEntry];
  await restart(domains, () => {
    for (const { requests } of [paused, retired]) requests.length = 0;
  });
  expect(await getCollections(paused)).toEqual({ '/': 'payroll', '/a': 'payroll' });
  expect(await getCollections(retired)).toEqual({ '/': 'private', '/a': 'private' });
  expect(await explain(retired, '/a')).toMatchObject({ reason: expect.stringContaining('taken out of "domains"') });
  expect((await explain(retired, '/a')).dueAt).toBeUndefined();
  const records = await (await connectState(cluster)).state.table('crawl').entries();
  const profiles = [...records.values()].flatMap((record) => record.profiles);
  expect(profiles.filter(({ isConfigured }) => isConfigured).length).toBeGreaterThan(0);
  expect(profiles.filter((profile) => profile.isConfigured && profile.auth)).toEqual([]);

  // The move must survive the loss of the store, or the crawl that named `default` would publish the site again.
  Object.assign(moved.routes, { '/a': renderPage('a', 'other', ['/new']), '/new': renderPage('new') });
  await restart(domains, () => rmSync(join(cluster.dataDirectory, 'stores'), { recursive: true }));
  expect(await getCollections(moved)).toEqual({ '/': 'payroll', '/a': 'payroll', '/new': 'payroll' });
  expect([paused.requests, retired.requests]).toEqual([[], []]);
});
