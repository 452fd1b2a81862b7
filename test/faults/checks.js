import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { connect } from '../../protocol/index.ts';
import { log } from './cluster.js';
import { findFinalDifferences } from './workload.js';

const MACHINE_LOSS_MS = 9000;
const MAX_RECOVERY_SECONDS = 5;

async function assertNoQueryFails(cluster, description, step) {
  const { failedQueries } = cluster.load.stats;
  const firstIndex = failedQueries.length;
  await step();
  await cluster.waitUntilHealthy();
  assert.deepEqual(failedQueries.slice(firstIndex), [], `Queries failed: ${description}`);
}

/** A client that lost its server stays with another, and would then not measure its own machine. */
async function reconnectReaders({ hosts, readers }) {
  for (const [index, host] of hosts.entries()) {
    setTimeout(readers[index].close, 60_000);
    readers[index] = await connect(host.read('cluster.json'));
  }
}

/** Loses each machine in each way. Returns the cases in which the others took too long to answer in full. */
export async function checkMachineLoss(cluster) {
  const { hosts, load } = cluster;
  /** Each returns the function that ends the loss. */
  const failureModes = {
    killed: (host) => host.stop('SIGKILL').then(() => () => cluster.startHosts([host])),
    frozen: (host) => host.signal('SIGSTOP').bind(undefined, 'SIGCONT'),
    partitioned: (host) => host.startPartition(hosts),
  };
  const slowRecoveries = [];
  for (const [mode, loseHost] of Object.entries(failureModes)) {
    for (const host of hosts) {
      const description = `${host.name} ${mode}`;
      await assertNoQueryFails(cluster, description, async () => {
        await reconnectReaders(cluster);
        const lostAt = performance.now();
        const restoreHost = await loseHost(host);
        await cluster.sleep(MACHINE_LOSS_MS);
        const degraded = load.stats.degradedQueries.filter(
          ({ readerIndex, endedAt }) => endedAt > lostAt && hosts[readerIndex] !== host,
        );
        const seconds = ((degraded.at(-1)?.endedAt ?? lostAt) - lostAt) / 1000;
        log(`${description}: the others answered in full after ${seconds.toFixed(1)} s`);
        if (seconds >= MAX_RECOVERY_SECONDS) {
          slowRecoveries.push(description);
          log(`${degraded.length} replies were slow or partial: ${JSON.stringify(degraded.slice(-3))}`);
        }
        await restoreHost();
      });
    }
  }
  return slowRecoveries;
}

export async function checkRollingRestart(cluster) {
  for (const host of cluster.hosts)
    await assertNoQueryFails(cluster, `restart of ${host.name}`, () =>
      host.stop().then(() => cluster.startHosts([host])),
    );
  log('a rolling restart failed no query');
}

/** Fails if the peak of memory or descriptors in the last third is 10% above that of the middle third. */
export async function checkResourceGrowth(cluster, minutes) {
  const samples = [];
  for (let minute = 1; minute <= minutes; minute++) {
    await cluster.sleep(60_000);
    const usages = cluster.hosts.map((host) => host.measureUsage());
    const sumUsage = (name) => usages.reduce((sum, usage) => sum + usage[name], 0);
    samples.push({ megabytes: sumUsage('megabytes'), descriptors: sumUsage('descriptors') });
    log(`minute ${minute}: ${JSON.stringify(samples.at(-1))}`);
  }
  const third = Math.floor(minutes / 3);
  for (const name of ['megabytes', 'descriptors']) {
    const findPeak = (part) => Math.max(...part.map((sample) => sample[name]));
    assert.ok(
      findPeak(samples.slice(-third)) < 1.1 * findPeak(samples.slice(-2 * third, -third)),
      `${name} keep growing`,
    );
  }
}

/** Compares the pages and subscriptions with the ledgers. The load must have stopped. */
export async function checkContents({ readers, web, ledger, subscriptions }) {
  assert.deepEqual(await findFinalDifferences(readers[0], web, ledger), []);
  assert.deepEqual(await subscriptions.findDifferences(), []);
}

/**
 * Compares every row that does not change meanwhile, tombstones included. Revisions count too, since a copy that
 * numbers its messages differently would delete the wrong ones.
 */
export async function checkStateCopies({ hosts, state }) {
  const lastSequence = await state.getLastSequence();
  const copies = [];
  // The first copy is read again at the end, to detect the rows that were purged meanwhile.
  for (const { name } of [...hosts, hosts[0]])
    copies.push(new Map((await state.readCopy(name, lastSequence)).map((row) => [row.key, row])));
  const unchangedRows = [...new Set(copies.flatMap((copy) => [...copy.keys()]))]
    .map((key) => ({ key, versions: copies.map((copy) => copy.get(key)) }))
    .filter(({ versions }) => !versions.some((row) => row?.revision > lastSequence))
    .filter(({ versions }) => isDeepStrictEqual(versions[0], versions.at(-1)));
  const describeRow = (row) =>
    row ? `${row.value === undefined ? 'tombstone' : 'value'} at ${row.revision}` : 'absent';
  const differences = unchangedRows
    .filter(({ versions }) => versions.some((row) => !isDeepStrictEqual(row, versions[0])))
    .map(
      ({ key, versions }) =>
        `${key}: ${hosts.map(({ name }, index) => `${name} ${describeRow(versions[index])}`).join(', ')}`,
    );
  assert.equal(differences.length, 0, `JetStream's copies differ:\n${differences.join('\n')}`);
  assert.ok(
    unchangedRows.some(({ key }) => key.startsWith('owner.')),
    'No owner row was compared',
  );
  log(`JetStream's three copies agree on ${unchangedRows.length} rows`);
}

export async function checkBackup(cluster) {
  const backupDirectory = join(cluster.directory, 'backup');
  await cluster.hosts[0].run('backup', backupDirectory);
  await cluster.stopHosts('SIGKILL');
  for (const host of cluster.hosts) host.wipe();
  await Promise.all(cluster.hosts.map((host) => host.run('restore', backupDirectory, '--machine', host.name)));
  await cluster.startHosts();
  await cluster.waitUntilHealthy();
  await checkContents(cluster);
  rmSync(backupDirectory, { recursive: true });
  log('a restored backup gives the same pages and subscriptions');
}
