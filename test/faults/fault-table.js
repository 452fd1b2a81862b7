// A fault is an async function of `{cluster, host, random, details}`. It describes what it did in `details`.
// It ends before the next begins, but its effects need not.
import assert from 'node:assert/strict';
import { readdirSync, readlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { dropOldestMessages, FILE_TYPES, findFiles, flipBit, truncateFile } from '../support/damage.js';
import { createSeededRandom } from '../support/generators/random.js';
import { isRunning } from '../support/processes.js';
import { waitUntil } from './hosts.js';
import { STATE_STREAM } from './state-stream.js';

const PAST_LEASE_MS = 45_000;
/** A restarted actor can report itself healthy just before it reads the damage. */
const STABLE_HEALTH_MS = 1500;
/** A row of this age is in every machine's snapshot of the state. */
const MIN_ROW_AGE_MS = 5000;
const ROW_REPAIR_TIMEOUT_MS = 60_000;
const MAX_ERASED_ROW_COUNT = 8;
const MAX_ATTEMPT_COUNT = 3;

const pickItem = (items, random) => items[Math.floor(random() * items.length)];
const pickDurationMs = (random) => 200 + random() * 4000;
const pickPids = ({ host, random }, command) => [pickItem(host.findPids(command), random)];
const isOldLiveRow = ({ value, writtenAt }) => value !== undefined && Date.now() - writtenAt >= MIN_ROW_AGE_MS;

function shuffleItems(items, random) {
  return items
    .map((item) => [random(), item])
    .sort(([a], [b]) => a - b)
    .map(([, item]) => item);
}

async function freezeProcesses({ cluster, host }, durationMs, pids) {
  const sendSignal = host.signal('SIGSTOP', pids);
  await cluster.sleep(durationMs);
  sendSignal('SIGCONT');
}

async function partitionHost({ cluster, host }, durationMs) {
  const endPartition = host.startPartition(cluster.hosts);
  await cluster.sleep(durationMs);
  endPartition();
}

async function fillDisk({ cluster, host, random }) {
  const freeDisk = await host.disk.fill();
  await cluster.sleep(pickDurationMs(random));
  freeDisk();
}

async function restartHost({ cluster, host }, whileStopped) {
  await host.stop('SIGKILL');
  await whileStopped?.();
  await cluster.startHosts([host]);
}

async function cutPower({ cluster, host }) {
  await host.cutPower();
  await cluster.startHosts([host]);
}

/** No single damaged copy may lose a page, so a fault that destroys a copy has a healthy cluster before and after. */
function withHealthyCluster(inject) {
  return async (context) => {
    await context.cluster.waitUntilHealthy();
    await inject(context);
    await context.cluster.waitUntilHealthy(STABLE_HEALTH_MS);
  };
}

/** Subscriptions exist only in JetStream, so their list may be wrong until the rows are restored, but no longer. */
function withStateRepair(inject) {
  return withHealthyCluster(async (context) => {
    const { cluster, details } = context;
    await cluster.subscriptions.suspend();
    cluster.stateDamagedUntil = Number.POSITIVE_INFINITY;
    const lostKeys = await inject(context);
    const damagedAt = Date.now();
    let problems;
    const isRepaired = async () => {
      problems = (await cluster.state.findMissingKeys(lostKeys)).map((key) => `the row ${key} is missing`);
      if (problems.length === 0) problems = await cluster.subscriptions.findDifferences();
      return problems.length === 0;
    };
    await waitUntil('the lost rows to be restored', isRepaired, ROW_REPAIR_TIMEOUT_MS).catch((cause) => {
      throw new Error([cause.message, ...(problems ?? [])].join('\n'), { cause });
    });
    details.repairMs = Date.now() - damagedAt;
    cluster.stateDamagedUntil = Date.now();
    cluster.subscriptions.resume();
  });
}

async function revertNatsDirectories({ cluster, details }, hosts) {
  await cluster.sleep(Math.max(0, cluster.natsSavedAt + MIN_ROW_AGE_MS - Date.now()));
  details.ageMs = Date.now() - cluster.natsSavedAt;
  await cluster.stopHosts('SIGKILL', hosts);
  for (const host of hosts) await cluster.restoreNatsDirectory(host);
  await cluster.startHosts(hosts);
}

async function revertOneNatsDirectory(context) {
  await revertNatsDirectories(context, [context.host]);
  await context.cluster.waitUntilHealthy();
  await context.cluster.saveNatsDirectories();
}

async function revertAllNatsDirectories(context) {
  const { cluster } = context;
  // The snapshots must include the last change of a subscription, since nothing else will.
  await cluster.sleep(MIN_ROW_AGE_MS);
  const rows = (await cluster.state.readRows()).filter(isOldLiveRow);
  await revertNatsDirectories(context, cluster.hosts);
  return rows.map(({ key }) => key);
}

async function waitForOldRows(cluster) {
  let rows;
  await waitUntil(`an owner row of ${MIN_ROW_AGE_MS} ms or older`, async () => {
    rows = (await cluster.state.readRows()).filter(isOldLiveRow);
    return rows.some(({ key }) => key.startsWith('owner.'));
  });
  return rows;
}

/** Erases one row from each of several tables, so that a large table does not crowd out the others. */
async function eraseRows({ cluster, random, details }) {
  const tables = Map.groupBy(await waitForOldRows(cluster), ({ key }) => key.split('.')[0]);
  const otherNames = shuffleItems([...tables.keys()].filter((name) => name !== 'owner').sort(), random);
  const names = ['owner', ...otherNames].slice(0, MAX_ERASED_ROW_COUNT);
  const rows = names.map((name) => pickItem(tables.get(name), random));
  details.keys = rows.map(({ key }) => key);
  await Promise.all(rows.map((row) => cluster.state.eraseRow(row)));
  return details.keys;
}

/** The server sometimes restores the rows from its Raft log or a peer, so the fault is repeated until it takes effect. */
async function electLeaderWithoutOldRows(context) {
  const { cluster, details } = context;
  for (details.attemptCount = 1; ; details.attemptCount++) {
    const keys = await dropOldRowsAndElect(context);
    if (details.isEffective || details.attemptCount === MAX_ATTEMPT_COUNT) return keys;
    await cluster.waitUntilHealthy();
  }
}

async function dropOldRowsAndElect({ cluster, host, random, details }) {
  const oldRows = await waitForOldRows(cluster);
  const rows = oldRows.slice(0, Math.ceil(oldRows.length * (0.5 + random() / 2)));
  details.maxSequence = rows.at(-1).revision;
  details.droppedRowCount = rows.length;
  // A clean stop compacts the Raft log. After a kill, the server would replay the log and so restore the messages.
  await host.stop('SIGTERM');
  dropOldestMessages(join(host.data, 'nats'), STATE_STREAM, details.maxSequence);
  await cluster.startHosts([host]);
  // A row that Kachi has already restored has a new revision, so this does not race with the repair.
  const copy = await cluster.state.readCopy(host.name);
  details.isEffective = copy.every(({ revision }) => revision > details.maxSequence);
  return rows.map(({ key }) => key);
}

function hasOpenFile(pid, directory) {
  const readTarget = (descriptor) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${descriptor}`);
    } catch {
      return '';
    }
  };
  return readdirSync(`/proc/${pid}/fd`).some((descriptor) => readTarget(descriptor).startsWith(`${directory}/`));
}

/** Kills the process that has a store or shard open, or its whole machine, and applies `damage` to one of its files. */
function createFileFault(parentName, damage) {
  return withHealthyCluster(async (context) => {
    const { host, random, details } = context;
    const parent = join(host.data, parentName);
    const pids = host.findPids();
    // A directory that was set aside is open in no process.
    const candidates = readdirSync(parent)
      .sort()
      .map((name) => ({ directory: join(parent, name), pid: pids.find((pid) => hasOpenFile(pid, join(parent, name))) }))
      .filter(({ pid }) => pid);
    assert.ok(candidates.length > 0, `No process has a file open in ${parent}`);
    const { directory, pid } = pickItem(candidates, random);
    const damageFile = () => {
      const pathsByType = Object.values(FILE_TYPES).map((pattern) => findFiles(directory, pattern));
      const path = pickItem(
        pickItem(
          pathsByType.filter((paths) => paths.length > 0),
          random,
        ),
        random,
      );
      Object.assign(details, { file: relative(host.data, path) }, damage(path, random()));
    };
    details.killed = random() < 0.25 ? 'machine' : 'process';
    if (details.killed === 'machine') return restartHost(context, damageFile);
    // A frozen supervisor cannot restart the process before the file is damaged.
    const signalSupervisor = host.signal('SIGSTOP', [host.up.pid]);
    host.signal('SIGKILL', [pid]);
    await waitUntil(`process ${pid} to exit`, () => !isRunning(pid));
    damageFile();
    signalSupervisor('SIGCONT');
  });
}

/** `[weight, kind, inject]`. The weights sum to 200, so each is also the count in a default run. */
const FAULTS = [
  [68, 'kill -9 of a process', (context) => context.host.signal('SIGKILL', pickPids(context))],
  [18, 'kill -9 of nats-server', (context) => context.host.signal('SIGKILL', pickPids(context, 'nats-server'))],
  [8, 'kill -9 of a machine', restartHost],
  [
    42,
    'SIGSTOP of a process',
    (context) => freezeProcesses(context, pickDurationMs(context.random), pickPids(context)),
  ],
  [9, 'SIGSTOP of a machine', (context) => freezeProcesses(context, pickDurationMs(context.random))],
  [14, 'partition', (context) => partitionHost(context, 2 * pickDurationMs(context.random))],
  [7, 'disk full', fillDisk],
  [7, 'power cut', cutPower],
  [2, 'partition past the lease', withHealthyCluster((context) => partitionHost(context, PAST_LEASE_MS))],
  [2, 'SIGSTOP past the lease', withHealthyCluster((context) => freezeProcesses(context, PAST_LEASE_MS))],
  [2, 'disk wiped', withHealthyCluster((context) => restartHost(context, () => context.host.wipe()))],
  [3, 'older JetStream directory on one machine', withHealthyCluster(revertOneNatsDirectory)],
  [2, 'older JetStream directory on all machines', withStateRepair(revertAllNatsDirectories)],
  [3, 'missing JetStream rows', withStateRepair(eraseRows)],
  [2, 'JetStream leader without old rows', withStateRepair(electLeaderWithoutOldRows)],
  [3, 'flipped bit in a store', createFileFault('stores', flipBit)],
  [3, 'truncated file in a store', createFileFault('stores', truncateFile)],
  [3, 'flipped bit in a shard', createFileFault('shards', flipBit)],
  [2, 'truncated file in a shard', createFileFault('shards', truncateFile)],
];

/**
 * Exactly `count` faults whose kinds match `pattern`, apportioned by the Sainte-Laguë method and shuffled. Each has its
 * own `random`, so that the number of values that one draws does not change the others.
 */
export function planFaults({ seed, count, pattern = '' }) {
  const entries = FAULTS.filter(([, kind]) => kind.match(pattern)).map(([weight, kind, inject]) => ({
    weight,
    kind,
    inject,
    plannedCount: 0,
  }));
  if (entries.length === 0)
    throw new Error(`No fault matches ${pattern}. The kinds are:\n${FAULTS.map(([, kind]) => kind).join('\n')}`);
  const getPriority = ({ weight, plannedCount }) => weight / (2 * plannedCount + 1);
  const planned = Array.from({ length: count }, () => {
    const entry = entries.reduce((best, other) => (getPriority(other) > getPriority(best) ? other : best));
    entry.plannedCount++;
    return entry;
  });
  const random = createSeededRandom(seed);
  return shuffleItems(planned, random).map(({ kind, inject }) => ({
    kind,
    inject,
    random: createSeededRandom(Math.floor(random() * 2 ** 31)),
  }));
}
