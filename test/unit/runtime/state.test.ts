import { jetstreamManager } from '@nats-io/jetstream';
import { beforeAll, expect, test } from 'vitest';
import { ClusterState } from '../../../actors/runtime/state/cluster-state.ts';
import { StateAuditor } from '../../../actors/supervisor/state/auditor.ts';
import { compactBucket } from '../../../actors/supervisor/state/compaction.ts';
import { Bus } from '../../../protocol/transport/bus.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { startNatsCluster, startRestartableNats } from '../../support/servers/nats.ts';
import { electStateLeader } from '../../support/stream-leader.js';
import { createTempDirectory, registerCleanup } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

const STREAM = 'KV_kachi-state';
const withRetry = (attempt) => retryTransient(60_000, attempt);
const range = (length) => Array.from({ length }, (_, index) => index);

async function connectState({ url }, replicas = 1) {
  const bus = await Bus.connect({ nats: url });
  registerCleanup(() => bus.close());
  const state = await withRetry(() => ClusterState.open(bus, { nats: { replicas } }));
  return { bus, state, streams: (await jetstreamManager(bus.nats, { checkAPI: false })).streams };
}

/** An auditor with a snapshot of its own, as on one machine. */
function createAuditor(state) {
  const repairs = [];
  const reportRepair = async (repair) => repairs.push(repair);
  const auditor = new StateAuditor(
    { state, dataDirectory: createTempDirectory(), settings: { machines: [] }, reportRepair },
    true,
  );
  registerCleanup(() => auditor.close());
  return { repairs, audit: () => withRetry(() => auditor.audit()) };
}

let serverCount = 0;
async function startSingleServerState() {
  const server = await startRestartableNats(`127.0.21.${10 + serverCount++}`);
  const connection = await connectState(server);
  const auditor = createAuditor(connection.state);
  await auditor.audit();
  return { server, ...connection, ...auditor, rows: connection.state.table('row') };
}

let servers;
let members;
const updateFromAll = (name, action) =>
  Promise.all(members.map(({ state }, index) => withRetry(() => action(state.table(name), index))));

beforeAll(async () => {
  servers = await startNatsCluster(['127.0.21.1', '127.0.21.2', '127.0.21.3']);
  members = await Promise.all(servers.map((server) => connectState(server, 3)));
  await createAuditor(members[0].state).audit();
});

test('concurrent updates through different servers are all kept', async () => {
  const add = (number) => (table, index) =>
    table.update('set', (set = []) => [...new Set([...set, number * 3 + index])]);
  await Promise.all(range(10).map((number) => updateFromAll('sets', add(number))));
  expect((await withRetry(() => members[0].state.table('sets').get('set'))).sort((a, b) => a - b)).toEqual(range(30));
});

test('an update that races with a delete does not keep the row', async () => {
  const rows = members[0].state.table('raced');
  for (const key of range(20).map(String)) {
    await withRetry(() => rows.put(key, 1));
    await updateFromAll('raced', (table, index) =>
      index === 0 ? table.delete(key) : table.update(key, (n) => n && n + 1),
    );
  }
  expect(await withRetry(() => rows.keys())).toEqual([]);
});

test('after races to create rows, a server that was killed has the same revisions as the others', async () => {
  const create = async (key) => {
    const seen = await updateFromAll('rows', (table, index) => table.update(key, (first) => first ?? `by ${index}`));
    expect(new Set(seen).size).toBe(1);
  };
  for (const number of range(10)) await create(`early${number}`);
  await servers[2].restart();
  await waitUntil(async () => !(await members[0].state.getReplicationProblem()));
  await create('late');

  const copies = [];
  for (const { name } of [servers[0], servers[2]]) {
    await electStateLeader(members[0].bus.nats, name);
    copies.push(await withRetry(() => members[0].state.durableBucket.read('rows.late')));
  }
  expect(copies[0].value).toMatch(/^by/);
  expect(copies[1]).toEqual(copies[0]);
});

test('a server that is too old is refused', async () => {
  const { bus } = await connectState(servers[0], 3);
  bus.nats.info.version = '2.10.27';
  await expect(ClusterState.open(bus, { nats: {} })).rejects.toThrow('Use 2.15 or later');
});

test('a copy that has lost rows reports no key as absent until the snapshot has restored them', async () => {
  const { rows, streams, audit, repairs } = await startSingleServerState();
  for (const key of ['lost', 'deleted', 'kept']) await rows.put(key, key);
  await rows.delete('deleted');
  await audit();
  for (const key of ['lost', 'deleted']) await streams.purge(STREAM, { filter: `$KV.kachi-state.row.${key}` });

  expect(await rows.get('kept')).toBe('kept');
  for (const read of [() => rows.get('lost'), () => rows.keys(), () => rows.update('lost', (value) => value ?? 'new')])
    await expect(read()).rejects.toMatchObject({ code: 'unavailable' });
  await audit();
  expect(Object.fromEntries(await rows.entries())).toEqual({ lost: 'lost', kept: 'kept' });
  expect(repairs).toMatchObject([{ kind: 'state-restored', count: 2 }]);
});

test.each(['stale', 'current'])('a deleted row stays deleted when the %s snapshot restores first', async (first) => {
  const { rows, state, streams, ...current } = await startSingleServerState();
  const stale = createAuditor(state);
  for (const key of ['changed', 'deleted']) await rows.put(key, 'old');
  await stale.audit();
  await rows.put('changed', 'new');
  await rows.delete('deleted');
  await current.audit();

  await streams.delete(STREAM);
  await state.durableBucket.createIfMissing();
  for (const auditor of first === 'stale' ? [stale, current, stale] : [current, stale]) await auditor.audit();
  expect(Object.fromEntries(await rows.entries())).toEqual({ changed: 'new' });
});

test('a compaction drops tombstones, and neither a killed server nor a stale snapshot brings a row back', async () => {
  const { server, rows, state, audit, repairs } = await startSingleServerState();
  const stale = createAuditor(state);
  for (const key of ['kept', 'first', 'second']) await rows.put(key, key);
  await stale.audit();
  for (const key of ['first', 'second']) await rows.delete(key);
  await server.restart();
  expect(await withRetry(() => rows.keys())).toEqual(['kept']);

  await audit();
  await compactBucket(state.durableBucket, Date.now(), (await state.durableBucket.getInfo()).copyId);
  // A write after the truncation makes the killed server rebuild its index from the blocks.
  await rows.put('kept', 'kept');
  await server.restart();
  await stale.audit();
  await audit();
  expect(await rows.listKeysWithTombstones()).toEqual(['kept']);
  expect([await rows.get('kept'), repairs, stale.repairs]).toEqual(['kept', [], []]);
});
