import { beforeAll, expect, test } from 'vitest';
import { expectWaitNotice, searchUrls, spawnKachi, startCluster } from '../../support/cluster.ts';
import { createPages, expectPages, listStores } from '../../support/cluster-data.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';

// The tests share one cluster whose free disk space is below `diskReserve`, and run in order.
const PAGES = createPages('kept.example', 5);
const REMOVED_SITE_PAGES = createPages('removed.example', 3);

let cluster;
let sites;
let sitePages;

beforeAll(async () => {
  sites = await Promise.all([1, 2].map((host) => serveSite({ '/': renderPage('Home') }, `127.0.21.${host}`)));
  // These assign the sites' domains to the store while there is space.
  sitePages = sites.map(({ origin }) => ({ url: `${origin}/imported`, text: `stored ${origin}` }));
  cluster = await startCluster({}, { asOperator: true });
  await cluster.client.importPages({ pages: [...PAGES, ...REMOVED_SITE_PAGES, ...sitePages] });
  cluster = await cluster.restart({ settings: { diskReserve: '1000TB' } });
});

test('below diskReserve, searches and removals succeed', async () => {
  const { client } = cluster;
  expect(await searchUrls(client, 'site:kept.example')).toEqual(PAGES.map(({ url }) => url));
  expect(await client.removePages({ target: 'removed.example' })).toEqual({ removed: 3, sites: ['removed.example'] });
  expect(await client.removePages({ target: PAGES[0].url })).toEqual({ removed: 1 });
  await expectPages(client, [...PAGES.slice(1), ...sitePages]);
});

test('below diskReserve, `import` and `crawl` wait and report the full disk once', async () => {
  const input = JSON.stringify({ url: 'http://a.example/', text: 'magpie' });
  const commands = [
    spawnKachi(cluster.directory, ['--json', 'import', '-'], { input }),
    spawnKachi(cluster.directory, ['--json', 'crawl', sites[0].origin]),
  ];
  await Promise.all(commands.map((command) => expectWaitNotice(command, /disk is full.*diskReserve/)));
});

test('a crawl is paused below diskReserve, and finishes once there is space', async () => {
  const { id } = await cluster.client.startCrawl({ sites: [{ seed: sites[1].origin, delay: 0 }] });
  expect(await listStores(cluster.client)).toMatchObject([
    { state: 'paused', problem: expect.stringContaining('disk is full') },
  ]);
  await cluster.stop();
  expect(sites.flatMap(({ requests }) => requests)).toEqual([]);

  const { client } = await cluster.restart({ settings: {} });
  await expect.poll(() => client.crawlProgress({ id })).toMatchObject({ state: 'done', indexed: 1 });
});
