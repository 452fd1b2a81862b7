import { readdirSync, rmSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { runKachi, runKachiJson, searchUrls, snapshotDirectory, startCluster } from '../../support/cluster.ts';
import { createPages, expectPages, findStoreId, listRepairKinds, listStores } from '../../support/cluster-data.ts';
import { FILE_TYPES, findFiles, flipBit, truncateFile } from '../../support/damage.js';

const OTHER_PAGES = createPages('other.example', 5);
const IMPORT_BATCH_SIZE = 300;
/** A write-ahead log of this size holds imported pages, and so synced writes. */
const MIN_WAL_BYTES = 20_000;

/** `pages` go to the store `shared-1`, and `OTHER_PAGES` to `shared-2`. */
async function startClusterWithPages(pages) {
  const cluster = await startCluster({ crawl: { processes: 2 } }, { asOperator: true });
  await cluster.client.importPages({ pages });
  await cluster.client.importPages({ pages: OTHER_PAGES });
  return cluster;
}

const getStoreDirectory = ({ dataDirectory }) => join(dataDirectory, 'stores/shared-1');

function findLargestFile(directory, pattern) {
  return findFiles(directory, pattern).sort((a, b) => statSync(b).size - statSync(a).size)[0];
}

function listQuarantinedStores({ dataDirectory }) {
  const directory = join(dataDirectory, 'stores');
  return readdirSync(directory).flatMap((name) => (name.includes('.damaged-') ? join(directory, name) : []));
}

test("a flipped bit in a killed store's write-ahead log loses no page, and status reports the repair", async () => {
  const killed = await startClusterWithPages(createPages('first.example', 1));
  const storeId = await findStoreId(killed, 'first.example');
  const { pid } = (await listStores(killed.client)).find(({ id }) => id === storeId);
  const storeDirectory = getStoreDirectory(killed);
  let pages;
  let walPath;
  // An idle store flushes its log into a table file. So freeze the store, and write again if it has done that.
  for (let attempt = 0; ; attempt++) {
    pages = createPages('first.example', 3000, `stored attempt${attempt}`);
    for (let start = 0; start < pages.length; start += IMPORT_BATCH_SIZE)
      await killed.client.importPages({ pages: pages.slice(start, start + IMPORT_BATCH_SIZE) });
    process.kill(pid, 'SIGSTOP');
    const walNames = readdirSync(storeDirectory).filter((name) => name.endsWith('.log'));
    walPath = join(storeDirectory, walNames.sort().at(-1));
    if (statSync(walPath).size >= MIN_WAL_BYTES) break;
    process.kill(pid, 'SIGCONT');
  }
  await killed.killAll();
  flipBit(walPath, 0.15);

  const { client, directory } = await killed.restart();
  expect(await client.removePages({ target: pages.at(-1).url })).toEqual({ removed: 1 });
  await expectPages(client, [...pages.slice(0, -1), ...OTHER_PAGES]);
  await expect.poll(() => listRepairKinds(client)).toContain('store-recovered');
  expect((await runKachi(directory, 'status')).stderr).toMatch(/stores\/shared-1\.damaged-\d+.*Recovered 3,000 pages/s);
  expect(listQuarantinedStores(killed)).toHaveLength(1);
});

describe('the data directory of a stopped cluster', () => {
  const PAGES = createPages('first.example', 300);
  let stopped;
  let storeId;
  let storeDirectory;
  let restoreDataDirectory;

  beforeAll(async () => {
    // Reopening a store moves its write-ahead log into a table file.
    stopped = await (await startClusterWithPages(PAGES)).restart();
    storeId = await findStoreId(stopped, 'first.example');
    storeDirectory = getStoreDirectory(stopped);
    await stopped.stop();
    restoreDataDirectory = snapshotDirectory(stopped.dataDirectory);
  });

  beforeEach(() => restoreDataDirectory());

  test.each([
    ['a halved MANIFEST', () => truncateFile(findLargestFile(storeDirectory, FILE_TYPES.manifest))],
    ['no CURRENT file', () => rmSync(join(storeDirectory, 'CURRENT'))],
    [
      'flipped bits in a table file',
      () => {
        const path = findLargestFile(storeDirectory, /\.sst$/);
        for (const fraction of [0.01, 0.1, 0.3, 0.5, 0.7, 0.9]) flipBit(path, fraction);
      },
    ],
  ])('a store with %s is quarantined with its files, and recovered from the shards', async (_, corruptStore) => {
    corruptStore();
    const tableFiles = findFiles(storeDirectory, /\.sst$/).map((path) => basename(path));
    expect(tableFiles).not.toEqual([]);

    const { client } = await stopped.restart();
    expect(await client.removePages({ target: OTHER_PAGES[0].url })).toEqual({ removed: 1 });
    expect(await searchUrls(client, 'stored')).toHaveLength(PAGES.length + OTHER_PAGES.length - 1);
    await client.importPages({ pages: PAGES });
    await expect.poll(() => listRepairKinds(client)).toEqual(['store-damaged', 'store-recovered']);
    await expectPages(client, [...PAGES, ...OTHER_PAGES.slice(1)]);
    expect(readdirSync(listQuarantinedStores(stopped)[0])).toEqual(expect.arrayContaining(tableFiles));
  });

  test('a store that is rolled back to an earlier copy is recovered from the shards, with later removals', async () => {
    const rollBackStore = snapshotDirectory(storeDirectory);
    const newPages = createPages('first.example', PAGES.length + 10).slice(PAGES.length);
    const cluster = await stopped.restart();
    await cluster.client.importPages({ pages: newPages });
    await cluster.client.removePages({ target: PAGES[0].url });

    const { client } = await cluster.restart({ whileStopped: rollBackStore });
    expect(await client.removePages({ target: newPages[0].url })).toEqual({ removed: 1 });
    await expectPages(client, [...PAGES.slice(1), ...newPages.slice(1), ...OTHER_PAGES]);
  });

  test('a corrupt shard database, layouts.json, nats.json and state snapshot are each rebuilt', async () => {
    const { dataDirectory } = stopped;
    const shardDatabase = join(dataDirectory, 'shards/1-1-0-0/rocksdb');
    const corruptions = [
      () => {
        flipBit(findLargestFile(shardDatabase, FILE_TYPES.manifest));
        truncateFile(join(dataDirectory, 'layouts.json'));
      },
      () => {
        flipBit(findLargestFile(shardDatabase, FILE_TYPES.wal), 0.3);
        truncateFile(join(dataDirectory, 'nats.json'));
      },
      () => {
        rmSync(join(shardDatabase, 'CURRENT'));
        rmSync(join(dataDirectory, 'state-snapshot/CURRENT'));
      },
    ];
    let cluster = stopped;
    for (const [round, whileStopped] of corruptions.entries()) {
      cluster = await cluster.restart({ whileStopped });
      expect(await searchUrls(cluster.client, 'stored')).toHaveLength(PAGES.length + OTHER_PAGES.length);
      await expect.poll(() => listRepairKinds(cluster.client)).toHaveLength(2 * (round + 1));
    }
    expect(new Set(await listRepairKinds(cluster.client))).toEqual(new Set(['index-rebuilt', 'file-rebuilt']));
    expect(await listStores(cluster.client)).toHaveLength(2);
  });

  test("no page is lost when a drain's target is lost before the shards have read its change log", async () => {
    const { directory, dataDirectory } = stopped;
    // The index from before the drain simulates shards that lag behind the target.
    const rollBackIndex = snapshotDirectory(join(dataDirectory, 'shards'));
    await runKachiJson(directory, 'drain', storeId);
    rollBackIndex();
    for (const name of readdirSync(join(dataDirectory, 'stores')))
      rmSync(join(dataDirectory, 'stores', name, 'CURRENT'), { force: true });

    const { client } = await stopped.restart();
    await expectPages(client, [...PAGES, ...OTHER_PAGES]);
  });
});
