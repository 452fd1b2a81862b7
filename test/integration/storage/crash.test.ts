import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runKachiJson, searchUrls, spawnKachi, startCluster } from '../../support/cluster.ts';
import { isRunning, listChildProcesses } from '../../support/processes.js';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { createTempDirectory } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

const PAGES_PER_SITE = 240;

/** Two sites whose pages link only to the other site. Responses block once `web.limit` pages have been served. */
async function serveCrossLinkedSites(network) {
  const web = { limit: Number.POSITIVE_INFINITY, served: new Set() };
  const createHandler = (index) => async (request, response) => {
    const number = Number(request.url.slice(1));
    await waitUntil(() => web.served.size < web.limit);
    const links = [2 * number + 1, 2 * number + 2]
      .filter((next) => next < PAGES_PER_SITE)
      .map((next) => `${sites[1 - index].origin}/${next}`);
    web.served.add(`${index} ${number}`);
    response.end(renderPage('crossed', `site${index} number${number}`, links));
  };
  const sites = await Promise.all(
    [0, 1].map((index) => serveSite({ '/robots.txt': '', '*': createHandler(index) }, `${network}.${index + 1}`)),
  );
  const urls = sites
    .flatMap(({ origin }) => Array.from({ length: PAGES_PER_SITE }, (_, number) => `${origin}/${number}`))
    .sort();
  return Object.assign(web, { seeds: sites.map(({ origin }) => `${origin}/0`), urls });
}

test('no page is lost when each process is killed in turn during a crawl', async () => {
  const web = await serveCrossLinkedSites('127.0.11');
  const { client, child } = await startCluster({ index: { shards: 2 }, crawl: { processes: 2 } });
  const processNames = [
    'domain shared-1',
    'shard 1-2-0',
    'nats-server',
    'domain shared-2',
    'front',
    'kachi-reaper',
    'shard 1-2-1',
  ];
  web.limit = 0;
  const crawling = client.crawl({ sites: web.seeds.map((seed) => ({ seed, delay: '2ms' })) });
  for (const processName of processNames) {
    web.limit += 60;
    await expect.poll(() => web.served.size, { interval: 5 }).toBeGreaterThan(web.limit - 30);
    process.kill(listChildProcesses(child.pid).find(({ command }) => command.includes(processName)).pid, 'SIGKILL');
  }
  web.limit = Number.POSITIVE_INFINITY;
  expect(await crawling).toMatchObject({ indexed: 2 * PAGES_PER_SITE, failed: 0 });
  await expect.poll(() => searchUrls(client, 'crossed')).toEqual(web.urls);
});

test.each([
  ['the command alone', ['search', 'crossed'], () => []],
  ['every process at once', ['remove', 'elsewhere.example'], (children) => children],
])(
  'after SIGKILL to %s no process remains, and the resumed crawl indexes every page',
  async (_, otherCommand, selectChildren) => {
    const web = await serveCrossLinkedSites('127.0.12');
    const directory = createTempDirectory({ 'cluster.yaml': 'index: { shards: 1 }' });
    web.limit = 250;
    const first = spawnKachi(directory, ['crawl', '--delay', '2ms', ...web.seeds]);
    await expect.poll(() => web.served.size, { interval: 5 }).toBeGreaterThan(200);
    const children = listChildProcesses(first.child.pid);
    expect(children.length).toBeGreaterThanOrEqual(6);
    for (const { pid } of [first.child, ...selectChildren(children)]) if (isRunning(pid)) process.kill(pid, 'SIGKILL');
    await expect.poll(() => children.filter(({ pid }) => isRunning(pid))).toEqual([]);

    web.limit = Number.POSITIVE_INFINITY;
    web.served.clear();
    await runKachiJson(directory, ...otherCommand);
    expect(web.served.size, 'a command other than `crawl` must not resume the crawl').toBeLessThanOrEqual(2);
    await runKachiJson(directory, 'crawl', '--delay', '0', ...web.seeds);
    expect(web.served.size).toBeLessThan(2 * PAGES_PER_SITE - 100);
    expect(
      (await runKachiJson(directory, 'search', 'crossed', '--limit', '1000')).hits.map(({ url }) => url).sort(),
    ).toEqual(web.urls);
  },
);

test('stopping `up` leaves no process and no cluster.json, and the next `up` resumes the crawl', async () => {
  const web = await serveCrossLinkedSites('127.0.13');
  web.limit = 100;
  const first = await startCluster({ crawl: { processes: 2 } }, { args: ['--delay', '0', ...web.seeds] });
  await expect.poll(() => web.served.size).toBeGreaterThanOrEqual(100);
  const children = listChildProcesses(first.child.pid);
  expect((await first.stop('SIGINT')).status).toBe(0);
  expect(children.filter(({ pid }) => isRunning(pid))).toEqual([]);
  expect(existsSync(join(first.dataDirectory, 'cluster.json'))).toBe(false);

  web.limit = Number.POSITIVE_INFINITY;
  const { client } = await first.restart();
  await expect.poll(() => searchUrls(client, 'crossed')).toEqual(web.urls);
});
