import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Database } from '../../../../actors/common/storage/database.ts';
import { readChangeLog } from '../../../../actors/domain/store/change-log.ts';
import { logAbsent, packPage, removeUrls, storePages } from '../../../../actors/domain/store/pages.ts';
import { DomainStore } from '../../../../actors/domain/store/store.ts';
import { createTempDirectory } from '../../../support/temporary.ts';

const START = { run: 0, sequence: 0 };
const createPage = (name, text = 'text') => packPage({ url: `http://a.example/${name}`, title: '', text });
const readChanges = (store, since, shard = 0, shards = 1) =>
  readChangeLog(store, { reader: String(shard), shard, shards, since, waitMs: 0 });

async function openStore(directory = createTempDirectory()) {
  const store = await DomainStore.open(directory, { dedicated: false, onFailure: () => {}, getTime: Date.now });
  await store.updateDomains([['a.example', { epoch: 7 }]]);
  return store;
}

test('the log keeps the latest entry for each URL, with tombstones, and none for an unchanged page', async () => {
  const store = await openStore();
  await storePages(store, [createPage('a'), createPage('b'), createPage('c')]);
  await storePages(store, [createPage('a', 'changed'), createPage('c')]);
  await removeUrls(store, ['http://a.example/b', 'http://a.example/never']);
  const reply = await readChanges(store, START);
  expect(
    reply.changes.map(([url, , , epoch, sequence, , document]) => [url.at(-1), sequence, epoch, document !== null]),
  ).toEqual([
    ['c', 3, 7, true],
    ['a', 4, 7, true],
    ['b', 5, 7, false],
  ]);
  expect((await readChanges(store, reply.next)).changes).toEqual([]);
  expect(store.domains.get('a.example').pages).toBe(2);
  await store.close();
});

test.each([
  ['have not polled', [], 9000, false],
  ['have polled', [0, 1], 9000, true],
  ['lag beyond the cache', [0, 1], 20_000, false],
])(
  'shards that %s read every change exactly once in total, over several replies',
  async (_, waitingShards, count, isInMemory) => {
    const store = await openStore();
    // Packing comes first, since the log tail drops a reader 5 s after its last poll.
    const pages = Array.from({ length: count }, (_, number) => createPage(number, 'x'.repeat(900)));
    for (const shard of waitingShards) await readChanges(store, START, shard, 2);
    await storePages(store, pages);
    expect(store.tail.getChange(1) !== undefined).toBe(isInMemory);
    const urls = [];
    for (const shard of [0, 1]) {
      for (let since = START; since.sequence < store.head;) {
        const reply = await readChanges(store, since, shard, 2);
        urls.push(...reply.changes.map(([url]) => url));
        since = reply.next;
      }
    }
    expect([urls.length, new Set(urls).size]).toEqual([count, count]);
    await store.close();
  },
);

test('a page that a replica has, and its new store lacks, gets a tombstone', async () => {
  const store = await openStore();
  await storePages(store, [createPage('kept')]);
  await logAbsent(store, ['http://a.example/kept', 'http://a.example/removed']);
  expect((await readChanges(store, START)).changes.map((change) => [change[0], change.at(-1) === null])).toEqual([
    ['http://a.example/kept', false],
    ['http://a.example/removed', true],
  ]);
  await store.close();
});

test('a cursor among entries that the store has lost marks the store as damaged', async () => {
  const [directory, staleCopy] = [createTempDirectory(), createTempDirectory()];
  const store = await openStore(directory);
  await storePages(store, [createPage('kept')]);
  const kept = (await readChanges(store, START)).next;
  cpSync(directory, staleCopy, { recursive: true });
  await storePages(store, [createPage('lost')]);
  const lost = (await readChanges(store, START)).next;
  await store.close();

  const restored = await openStore(staleCopy);
  await storePages(restored, [createPage('new'), createPage('newer')]);
  expect((await readChanges(restored, kept)).changes).toHaveLength(2);
  await expect(readChanges(restored, lost)).rejects.toThrow('went back to entry 1');
  await restored.close();
  await expect(openStore(staleCopy)).rejects.toMatchObject({ name: 'DamagedDatabaseError' });
});

test('a store from a newer Kachi is rejected', async () => {
  const directory = createTempDirectory();
  await (await Database.open(directory, 999)).close();
  await expect(openStore(directory)).rejects.toThrow(/format 999.*Upgrade Kachi/);
});
