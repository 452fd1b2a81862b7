import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { runKachi, runKachiJson, searchUrls, startCluster } from '../../support/cluster.ts';
import { flipBit } from '../../support/damage.js';
import { renderPage, serveSite } from '../../support/servers/site.ts';

const PAGES = Array.from({ length: 30 }, (_, number) => ({
  url: `http://site${number % 3}.example/${number}`,
  title: `Page ${number}`,
  text: `stored ${'word '.repeat(number)}`,
}));

test('a restored backup of a running cluster gives the same replies, and a corrupt backup restores nothing', async () => {
  const site = await serveSite({ '/': renderPage('Crawled', 'stored too') }, '127.0.21.1');
  const { client, directory, stop } = await startCluster({ crawl: { processes: 2 } }, { asOperator: true });
  await client.importPages({ pages: PAGES });
  await client.crawl({ sites: [{ seed: site.origin, delay: 0, collection: 'private' }] });
  const before = await client.search('stored | word', { limit: 100 });
  expect(before.hits.filter(({ collection }) => collection === 'private')).toHaveLength(1);
  expect(await runKachiJson(directory, 'backup', 'copy')).toMatchObject({ stores: 2 });
  await client.removePages({ target: 'site1.example' });
  await stop();

  expect(await runKachi(directory, 'restore', 'copy')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('already holds data'),
  });
  expect(await runKachi(directory, 'backup', 'copy')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('not empty'),
  });
  await runKachiJson(directory, 'restore', 'copy', '--data', 'restored');
  expect(await runKachiJson(directory, 'search', 'stored | word', '--limit', '100', '--data', 'restored')).toEqual(
    before,
  );

  flipBit(join(directory, 'copy', readdirSync(join(directory, 'copy')).at(-1)));
  expect(await runKachi(directory, 'restore', 'copy', '--data', 'third')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('is damaged'),
  });
  expect(readdirSync(join(directory, 'third'))).toEqual(['host.lock']);
});

test('a corrupt segment, lost stores and a lost JetStream directory are each rebuilt', async () => {
  let cluster = await startCluster({ crawl: { processes: 2 } });
  const { dataDirectory } = cluster;
  await cluster.client.importPages({ pages: PAGES });
  const segments = join(dataDirectory, 'shards/1-1-0-0/segments');
  const faults = [
    () => flipBit(join(segments, readdirSync(segments)[0]), 0),
    () => rmSync(join(dataDirectory, 'stores'), { recursive: true }),
    () => rmSync(join(dataDirectory, 'nats'), { recursive: true }),
  ];
  for (const [round, injectFault] of faults.entries()) {
    cluster = await cluster.restart({ whileStopped: injectFault });
    await cluster.client.removePages({ target: PAGES[round].url });
    const remainingUrls = PAGES.slice(round + 1).map(({ url }) => url);
    await expect.poll(() => searchUrls(cluster.client, 'stored')).toEqual(remainingUrls.sort());
    // The next fault must wait until the stores have recovered every page.
    const countStoredPages = async () => (await cluster.client.status()).reduce((sum, { pages = 0 }) => sum + pages, 0);
    await expect.poll(countStoredPages, { timeout: 60_000 }).toBe(remainingUrls.length);
  }
});

test('changes that no shard read before their store was lost are never reported as searchable', async () => {
  const first = await startCluster();
  await first.client.importPages({ pages: [PAGES[0]] });
  const { pid } = (await first.client.overview({})).actors.find(({ kind }) => kind === 'shard');
  process.kill(pid, 'SIGSTOP');
  const { heads } = await first.client.importPages({ pages: [PAGES[1]], wait: false });
  await first.stop();
  rmSync(join(first.dataDirectory, 'stores'), { recursive: true });

  const { client } = await first.restart();
  const getSearchableOutcome = () => client.searchable({ heads }).then(({ searchable }) => searchable, String);
  await expect.poll(getSearchableOutcome, { timeout: 60_000 }).not.toBe(false);
  expect(await getSearchableOutcome()).toMatch(/was lost.*again/);
  await client.importPages({ pages: [PAGES[1]] });
  expect(await searchUrls(client, 'stored')).toEqual([PAGES[0].url, PAGES[1].url].sort());
});

describe('a running cluster', () => {
  let client;

  beforeAll(async () => {
    ({ client } = await startCluster({ crawl: { processes: 2 } }));
  });

  test('ignores a delayed duplicate of an import or a removal', async () => {
    const first = { requestId: 'first0000000', pages: PAGES.slice(0, 2) };
    const removal = { requestId: 'removal00000', target: PAGES[1].url };
    await client.importPages(first);
    await client.removePages({ target: PAGES[0].url });
    await client.importPages(first);
    await client.removePages(removal);
    await client.importPages({ pages: [PAGES[1]] });
    expect(await client.removePages(removal)).toEqual({ removed: 1 });
    expect(await searchUrls(client, 'stored')).toEqual([PAGES[1].url]);
  });

  test('reports a migration in the overview while a drain cannot finish', async () => {
    const { heads } = await client.importPages({ pages: [PAGES[0]] });
    const { actors, problem } = await client.overview({});
    expect(problem).toBeUndefined();
    const { pid } = actors.find(({ kind }) => kind === 'shard');
    process.kill(pid, 'SIGSTOP');
    await client.drain({ target: Object.keys(heads)[0] });
    await expect.poll(async () => (await client.overview({})).problem).toMatch(/are moving/);
    process.kill(pid, 'SIGCONT');
    await expect.poll(async () => (await client.overview({})).problem).toBeUndefined();
  });
});
