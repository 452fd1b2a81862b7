import { readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { packPage } from '../../../actors/domain/store/pages.ts';
import { putPages } from '../../../protocol/messages/internal/store.ts';
import { removePages } from '../../../protocol/messages/pages.ts';
import { createRequestId } from '../../../protocol/transport/endpoint.ts';
import {
  connectState,
  runKachiJson,
  searchUrls,
  snapshotDirectory,
  spawnKachi,
  startCluster,
} from '../../support/cluster.ts';
import { createPages, expectPages, findStoreId, listRepairKinds } from '../../support/cluster-data.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { waitUntil } from '../../support/wait.ts';

const OTHER_PAGES = createPages('other.example', 3);

const startOperatorCluster = (settings) => startCluster(settings, { asOperator: true });

async function startStoreActor({ directory }) {
  const actor = spawnKachi(directory, ['actor', 'domain']);
  await waitUntil(() => actor.output.stderr.includes('has joined'));
  return { ...actor, id: /domain\.(\w+) has joined/.exec(actor.output.stderr)[1] };
}

describe('after the JetStream directory is rolled back', () => {
  const pages = createPages('new.example', 50);
  const getToken = ({ output }) => /token=(\S+)/.exec(output.stderr)[1];
  const deleteData = (name) => rmSync(join(stopped.dataDirectory, name), { recursive: true });
  let stopped;
  let token;
  let restoreDataDirectory;

  beforeAll(async () => {
    const site = await serveSite({ '*': renderPage('Watched', 'text') }, '127.0.25.1');
    const first = await startOperatorCluster({ crawl: { processes: 2 } });
    token = getToken(first);
    await first.client.importPages({ pages: [...OTHER_PAGES, ...createPages('third.example', 1, 'unrelated')] });
    await first.client.removePages({ target: 'third.example' });
    for (const query of ['kept', 'deleted']) await first.client.addProfile({ query, feed: 'news' });
    await first.stop();
    const rollBackJetStream = snapshotDirectory(join(first.dataDirectory, 'nats'));

    stopped = await first.restart();
    await stopped.client.importPages({ pages: pages.slice(0, 30) });
    await stopped.client.addWatch({ url: `${site.origin}/`, feed: 'news' });
    await runKachiJson(stopped.directory, 'profile', 'remove', 'deleted');
    await stopped.stop();
    rollBackJetStream();
    restoreDataDirectory = snapshotDirectory(stopped.dataDirectory);
  });

  beforeEach(() => restoreDataDirectory());

  async function expectPageOperationsSucceed(cluster) {
    const { client, directory } = cluster;
    for (const { url } of pages.slice(0, 12)) expect(await client.removePages({ target: url })).toEqual({ removed: 1 });
    for (const page of pages.slice(30)) await client.importPages({ pages: [page] });
    await expectPages(client, [...pages.slice(12), ...OTHER_PAGES]);
    await runKachiJson(directory, 'drain', await findStoreId(cluster, 'new.example'));
    await expectPages(client, [...pages.slice(12), ...OTHER_PAGES]);
  }

  async function expectAlertsAndTokenRestored(cluster) {
    expect((await cluster.client.listProfiles({})).profiles.map(({ query }) => query)).toEqual(['kept']);
    expect((await cluster.client.listWatches({})).total).toBe(1);
    expect(getToken(cluster)).toBe(token);
  }

  test('the state snapshot restores its rows and tombstones, also after the whole directory is lost', async () => {
    const cluster = await stopped.restart();
    await expectPageOperationsSucceed(cluster);
    await expectAlertsAndTokenRestored(cluster);
    expect(await listRepairKinds(cluster.client)).toContain('state-restored');
    await expectAlertsAndTokenRestored(await cluster.restart({ whileStopped: () => deleteData('nats') }));
  });

  test('without a snapshot, the stores restore their claims, and removals, imports and a drain succeed', async () => {
    const cluster = await stopped.restart({ whileStopped: () => deleteData('state-snapshot') });
    await expectPageOperationsSucceed(cluster);
    expect(await listRepairKinds(cluster.client)).toContain('claim-restored');
  });
});

test('a domain without an owner row is located by querying the stores, and a drain still migrates it', async () => {
  const cluster = await startOperatorCluster({ crawl: { processes: 2 } });
  const { client, directory } = cluster;
  const { state } = await connectState(cluster);
  const pages = createPages('first.example', 10);
  await client.importPages({ pages: [...pages.slice(0, 5), ...OTHER_PAGES] });
  const id = await findStoreId(cluster, 'first.example');
  for (const imported of pages.slice(5)) {
    await state.owners.delete('first.example');
    await client.importPages({ pages: [imported] });
  }
  await state.owners.delete('first.example');
  expect(await client.removePages({ target: pages[0].url })).toEqual({ removed: 1 });
  await state.owners.delete('first.example');
  await runKachiJson(directory, 'drain', id);
  await expectPages(client, [...pages.slice(1), ...OTHER_PAGES]);
  expect(await listRepairKinds(client)).not.toContain('double-claim');
});

test('a removal fails while a store that may own the page is down, and two owners of a domain then merge', async () => {
  const cluster = await startOperatorCluster({ index: { shards: 2 } });
  const { client } = cluster;
  const { state, bus } = await connectState(cluster);
  await client.importPages({ pages: OTHER_PAGES });
  const actor = await startStoreActor(cluster);
  const pages = createPages('twice.example', 12);
  await client.importPages({ pages: pages.slice(0, 8) });
  expect(await findStoreId(cluster, 'twice.example')).toBe(actor.id);
  await actor.stop();

  const removal = { requestId: createRequestId(), target: pages[0].url };
  const requestRemoval = () => bus.request(removePages, removal);
  await expect(requestRemoval()).rejects.toThrow(/which holds twice\.example, is not running/);
  await state.owners.delete('twice.example');
  await expect(requestRemoval()).rejects.toMatchObject({ code: 'unavailable', message: /may hold twice\.example/ });

  await client.importPages({ pages: [...pages.slice(8), { url: pages[1].url, text: 'stored later' }] });
  await client.removePages(removal);
  await startStoreActor(cluster);
  await expectPages(client, [...pages.slice(1), ...OTHER_PAGES]);
  expect(await searchUrls(client, 'later')).toEqual([pages[1].url]);
  expect(await listRepairKinds(client)).toEqual(['double-claim']);

  // Replaying the change log of the superseded owner must not undo the merge.
  await runKachiJson(cluster.directory, 'reindex');
  await expectPages(client, [...pages.slice(1), ...OTHER_PAGES]);
});

test('a change that the shards fence is acknowledged only once it is searchable', async () => {
  const cluster = await startOperatorCluster({ index: { shards: 2 } });
  const { client } = cluster;
  const { state, bus } = await connectState(cluster);
  const pages = createPages('fenced.example', 20);
  await client.importPages({ pages: pages.slice(0, 5) });
  const earlierClaim = await state.owners.get('fenced.example');

  // A second store writes under a later claim, and JetStream loses that claim while the store is down.
  const actor = await startStoreActor(cluster);
  await state.owners.put('fenced.example', { store: actor.id, epoch: earlierClaim.epoch + 1000 });
  const request = {
    requestId: createRequestId(),
    pages: pages.slice(5, 15).map((page) => packPage({ title: '', ...page })),
  };
  const { head } = await bus.request(putPages, request, { to: actor.id });
  await expect.poll(() => client.searchable({ heads: { [actor.id]: head } })).toEqual({ searchable: true });
  await actor.stop();
  await state.owners.put('fenced.example', earlierClaim);

  await client.importPages({ pages: pages.slice(15) });
  expect(await searchUrls(client, 'stored')).toEqual(pages.map(({ url }) => url).sort());
  await startStoreActor(cluster);
  await expectPages(client, pages);
});

test('a store that returns after it was declared lost merges the writes that the shards never had', async () => {
  const first = await startOperatorCluster();
  const { directory, dataDirectory } = first;
  const pages = createPages('away.example', 10);
  await first.client.importPages({ pages: pages.slice(0, 5) });
  const shard = (await first.client.overview({})).actors.find(({ kind }) => kind === 'shard');
  process.kill(shard.pid, 'SIGSTOP');
  await first.client.importPages({ pages: pages.slice(5), wait: false });
  await first.stop();
  renameSync(join(dataDirectory, 'stores/shared-1'), join(directory, 'away'));

  const { client } = await first.restart({ settings: { crawl: { processes: 2 } } });
  await expectPages(client, pages.slice(0, 5));
  for (const index of [0, 5]) await client.removePages({ target: pages[index].url });
  await client.importPages({ pages: [{ url: pages[6].url, text: 'stored later' }] });
  renameSync(join(directory, 'away'), join(dataDirectory, 'stores/shared-9'));

  await expect.poll(() => listRepairKinds(client)).toEqual(['store-recovered', 'store-set-aside', 'store-merged']);
  await expectPages(client, [...pages.slice(1, 5), ...pages.slice(6)]);
  expect(await searchUrls(client, 'later')).toEqual([pages[6].url]);
  expect(readdirSync(join(dataDirectory, 'stores'))).toContainEqual(expect.stringMatching(/^shared-9\.lost-/));
});
