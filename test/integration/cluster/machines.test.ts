import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { connect } from '../../../protocol/client.ts';
import { Host, MACHINE_NAMES, writeSettings } from '../../faults/hosts.js';
import { findFinalDifferences, PageLedger, startLoad, TestWeb, waitUntilHealthy } from '../../faults/workload.js';
import { createSeededRandom } from '../../support/generators/random.js';
import { createTempDirectory, registerCleanup } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

// A short version of `npm run faults`: three machines on loopback addresses, under a crawl, writes and queries.
const LONG_TIMEOUT = { timeout: 240_000 };
const directory = createTempDirectory();
const nats = { port: 14_000 + (process.pid % 2000), routePort: 17_000 + (process.pid % 2000) };
const hosts = MACHINE_NAMES.map((name, index) => new Host(directory, name, `127.0.20.${index + 1}`));
const [a, b, c] = hosts;
const ledger = new PageLedger();
let web;
let writer;
let reader;
let load;

const waitUntilClusterIsHealthy = () => waitUntilHealthy(writer, hosts, 120_000);
const listActors = async (kind) => (await writer.overview({})).actors.filter((actor) => actor.kind === kind);
const findPid = (host, name) => host.processes.find(({ command }) => command.includes(name)).pid;

beforeAll(async () => {
  writeSettings(directory, hosts, { nats, adoptAfter: '5m', crawl: { processes: 1 } });
  registerCleanup(() => Promise.all(hosts.map((host) => host.stop('SIGKILL'))));
  const first = c.start();
  await sleep(500);
  await Promise.all([first, a.start(), b.start()]);
  web = await new TestWeb().serve(['127.0.20.101', '127.0.20.102', '127.0.20.103'], 30);
  writer = await connect({ ...a.read('operator.json').connection, patienceMs: 120_000 });
  reader = await connect({ ...b.read('cluster.json'), patienceMs: 60_000 });
  registerCleanup(() => Promise.all([writer.close(), reader.close(), web.close()]));
  await waitUntilClusterIsHealthy();
  load = startLoad({
    writer,
    readers: [reader],
    web,
    ledger,
    random: createSeededRandom(11),
    queryIntervalMs: 100,
    slowdown: 2,
  });
  await waitUntil(() => load.stats.crawlCount > 0 && ledger.writeCount > 10);
}, LONG_TIMEOUT.timeout);

test('domains and replicas are distributed over the machines, and access needs credentials', async () => {
  expect((await listActors('domain')).map(({ domainCount }) => domainCount > 0)).toEqual([true, true, true]);
  expect(new Set((await listActors('shard')).map(({ shard, machine }) => `${shard} ${machine}`)).size).toBe(4);
  await expect(connect({ nats: a.read('cluster.json').nats })).rejects.toMatchObject({ code: 'denied' });
  await expect(reader.drain({ target: 'a' })).rejects.toMatchObject({ code: 'denied' });
});

test(
  'the overview distinguishes a stalled actor from a dead one, and no query fails when a machine is lost',
  LONG_TIMEOUT,
  async () => {
    const getHealth = async (name, kind) => (await listActors(kind)).find(({ machine }) => machine === name).health;
    const sendSignal = b.signal('SIGSTOP', [findPid(b, 'shard')]);
    await expect.poll(() => getHealth('b', 'shard')).not.toBe('up');
    sendSignal('SIGCONT');
    await waitUntilClusterIsHealthy();

    await c.stop('SIGKILL');
    await expect.poll(() => getHealth('c', 'domain')).toBe('down');
    await expect.poll(async () => (await ledger.check(reader)).reply.partial).toBe(false);
    await expect
      .poll(async () => (await writer.overview({})).problem, { timeout: 60_000 })
      .toMatch(/copy on c is behind/);
    await c.start();
    await waitUntilClusterIsHealthy();
    expect(load.stats.failedQueries).toEqual([]);
  },
);

test('the domains of a drained machine and of a wiped machine migrate to the others', LONG_TIMEOUT, async () => {
  expect(await a.run('drain', 'b')).toEqual({ drained: 1 });
  await expect.poll(() => readdirSync(join(b.data, 'stores'))).toEqual([]);
  await waitUntilClusterIsHealthy();
  const [largestStore] = (await listActors('domain')).sort((x, y) => y.domainCount - x.domainCount);
  const host = hosts.find(({ name }) => name === largestStore.machine);
  await host.stop();
  host.wipe();
  await host.start();
  await waitUntilClusterIsHealthy();
  expect((await listActors('domain')).reduce((sum, { domainCount }) => sum + domainCount, 0)).toBeGreaterThanOrEqual(6);
});

test('the shard count changes while queries continue', LONG_TIMEOUT, async () => {
  writeSettings(directory, hosts, { nats, index: { shards: 1, replicas: 2 } });
  expect(await c.run('reindex')).toMatchObject({ shards: 1 });
  await expect.poll(async () => (await listActors('shard')).map(({ shards }) => shards)).toEqual([1, 1]);
});

test('after these faults, no reply was wrong and the index equals that of a fault-free run', LONG_TIMEOUT, async () => {
  await load.stop();
  expect({ ...load.stats, overlaps: web.overlaps }).toMatchObject({
    failedQueries: [],
    wrongReplies: [],
    overlaps: [],
  });
  expect(await findFinalDifferences(reader, web, ledger)).toEqual([]);
  expect(ledger.versions.size).toBeGreaterThan(5);
});
