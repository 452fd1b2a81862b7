import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, expect } from 'vitest';
import { stringify } from 'yaml';
import { ClusterState } from '../../actors/runtime/state/cluster-state.ts';
import { connect } from '../../protocol/client.ts';
import { Bus } from '../../protocol/transport/bus.ts';
import { isRunning, listChildProcesses } from './processes.js';
import { createTempDirectory, registerCleanup } from './temporary.ts';
import { waitUntil } from './wait.ts';

export const KACHI_BIN = join(import.meta.dirname, '../../dist/bin/kachi.js');
/** The fewest processes, since each takes about 0.5 s of CPU time to start. */
export const MINIMAL_SETTINGS = { index: { shards: 1 }, crawl: { processes: 1 } };
/** Long enough for several retries, each of which could print a wait notice again. */
const NOTICE_REPEAT_WINDOW_MS = 1500;

// An idle cluster uses 5% of a core, so the processes and connections of a sequential test end with that test.
// Those of `beforeAll` and of concurrent tests end with the file.
let registerScopedCleanup = registerCleanup;
beforeEach(({ task, onTestFinished }) => {
  if (task.concurrent) return;
  const cleanups = [];
  registerScopedCleanup = (cleanup) => cleanups.unshift(cleanup);
  onTestFinished(async () => {
    registerScopedCleanup = registerCleanup;
    for (const cleanup of cleanups) await cleanup();
  });
});

/**
 * Starts the built command in `directory`. `ended` resolves with its exit status and output. `stop` signals only the
 * command; `killAll` sends SIGKILL to its child processes too.
 */
export function spawnKachi(directory, args, { env = {}, input, keepsInputOpen = false } = {}) {
  const child = spawn(process.execPath, [KACHI_BIN, ...args], { cwd: directory, env: { ...process.env, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  if (!keepsInputOpen) child.stdin.end(input);
  const ended = once(child, 'close').then(([status]) => ({ status, ...output }));

  function stop(signal = 'SIGTERM') {
    child.kill(signal);
    return ended;
  }

  async function killAll() {
    if (child.exitCode !== null || child.signalCode !== null) return;
    const pids = [child.pid, ...listChildProcesses(child.pid).map(({ pid }) => pid)];
    for (const pid of pids) {
      try {
        process.kill(pid, 'SIGKILL');
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    }
    await ended;
    await waitUntil(() => !pids.some(isRunning));
  }

  registerScopedCleanup(killAll);
  return { child, output, ended, stop, killAll };
}

export function runKachi(directory, ...args) {
  return spawnKachi(directory, args).ended;
}

/** Runs a command with `--json`, expects exit status 0, and returns the parsed output. */
export async function runKachiJson(directory, ...args) {
  const { status, stdout, stderr } = await runKachi(directory, '--json', ...args);
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

/** Expects that a command of `spawnKachi` keeps running, and prints exactly one wait notice that matches `pattern`. */
export async function expectWaitNotice({ child, output }, pattern) {
  const findNotices = () =>
    output.stderr.split('\n').filter((line) => line.startsWith('Waiting: ') && pattern.test(line));
  await expect.poll(() => (findNotices().length > 0 ? 'reported' : output.stderr)).toBe('reported');
  await sleep(NOTICE_REPEAT_WINDOW_MS);
  expect(findNotices()).toHaveLength(1);
  expect(output.stdout).toBe('');
  expect(child.exitCode).toBeNull();
}

/** The `env` that loads `preload/${name}.cjs` into every process of a cluster. */
export function createPreloadEnv(name) {
  return { NODE_OPTIONS: `--require ${JSON.stringify(join(import.meta.dirname, `preload/${name}.cjs`))}` };
}

/**
 * Runs `kachi up` with `settings` merged over `MINIMAL_SETTINGS`. `client` has the operator's NATS credentials; its
 * public requests read private collections only with `asOperator`. `info` is the content of `cluster.json`.
 */
export async function startCluster(settings = {}, options = {}) {
  const { directory = createTempDirectory(), args = [], env, asOperator = false } = options;
  const mergedSettings = {
    ...settings,
    http: { listen: '127.0.0.1:0', ...settings.http },
    index: { ...MINIMAL_SETTINGS.index, ...settings.index },
    crawl: { ...MINIMAL_SETTINGS.crawl, ...settings.crawl },
  };
  writeFileSync(join(directory, 'cluster.yaml'), stringify(mergedSettings));
  const supervisor = spawnKachi(directory, ['up', ...args], { env });
  const dataDirectory = join(directory, settings.data ?? 'kachi-data');
  await waitUntil(() => supervisor.child.exitCode !== null || supervisor.output.stderr.includes('Kachi is up'));
  expect(existsSync(join(dataDirectory, 'cluster.json')), supervisor.output.stderr).toBe(true);
  const readJson = (name) => JSON.parse(readFileSync(join(dataDirectory, name), 'utf8'));
  const operatorConnection = readJson('operator.json').connection;
  const client = await connect({ ...operatorConnection, asOperator });
  registerScopedCleanup(() => client.close());

  /** Stops the cluster if it still runs, awaits `whileStopped`, and returns a new cluster on the same directory. */
  async function restart({ settings: newSettings = settings, whileStopped } = {}) {
    await supervisor.stop();
    await whileStopped?.();
    return startCluster(newSettings, { directory, env, asOperator });
  }

  return {
    ...supervisor,
    directory,
    dataDirectory,
    info: readJson('cluster.json'),
    operatorConnection,
    client,
    restart,
  };
}

/** Copies a directory of a stopped cluster. The returned function replaces the directory with that copy. */
export function snapshotDirectory(directory) {
  const copyDirectory = join(createTempDirectory(), 'copy');
  cpSync(directory, copyDirectory, { recursive: true });
  return () => {
    rmSync(directory, { recursive: true, force: true });
    cpSync(copyDirectory, directory, { recursive: true });
  };
}

/** The operator's bus for internal messages, and the cluster's state in JetStream. */
export async function connectState({ operatorConnection }) {
  const bus = await Bus.connect({ ...operatorConnection, privateInbox: true });
  registerScopedCleanup(() => bus.close());
  return { bus, state: await ClusterState.open(bus, { nats: {} }) };
}

/** The sorted URLs of all hits. Expects that no shard is missing. */
export async function searchUrls(client, query) {
  const reply = await client.search(query, { limit: 1000, match: 'all' });
  expect(reply.missing).toEqual([]);
  return reply.hits.map(({ url }) => url).sort();
}
