import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { stringify } from 'yaml';
import { connect } from '../../../protocol/index.ts';

export const BIN = join(import.meta.dirname, '../../../dist/bin/kachi.js');

/** The options that select the built release in `directory`. `pathPrefix` goes first on its PATH. */
export async function loadRelease(directory, pathPrefix) {
  const { connect: connectClient } = await import(pathToFileURL(resolve(directory, 'dist/protocol/index.js')));
  const env = pathPrefix ? { ...process.env, PATH: resolve(pathPrefix) + delimiter + process.env.PATH } : process.env;
  return { name: 'release', bin: resolve(directory, 'dist/bin/kachi.js'), env, connectClient };
}

/** Runs `work` against a new cluster with these settings, and removes the cluster afterwards. */
export async function withNewCluster(settings, work, bin = BIN, options = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'kachi-bench-'));
  writeFileSync(join(directory, 'cluster.yaml'), stringify({ http: { listen: '127.0.0.1:0' }, ...settings }));
  try {
    return await withCluster(directory, work, bin, options);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/**
 * Runs `kachi up` in `directory` for as long as `work` takes. `work` gets the operator's client.
 * `bin`, `env` and `connectClient` select another build of Kachi.
 */
export async function withCluster(directory, work, bin = BIN, { env, connectClient = connect } = {}) {
  const supervisor = spawn(process.execPath, [bin, 'up'], { cwd: directory, env, stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  supervisor.stderr.on('data', (text) => {
    log += text;
  });
  const closed = once(supervisor, 'close');
  const readJson = (name) => JSON.parse(readFileSync(join(directory, 'kachi-data', name), 'utf8'));
  try {
    while (!existsSync(join(directory, 'kachi-data/cluster.json'))) {
      if (supervisor.exitCode !== null) throw new Error(log);
      await sleep(10);
    }
    const operator = readJson('operator.json').connection;
    const client = await connectClient({ ...operator, patienceMs: 60_000 });
    return await work({ client, directory, operator, info: readJson('cluster.json'), pid: supervisor.pid }).finally(
      client.close,
    );
  } finally {
    supervisor.kill();
    await closed;
  }
}

export function quantile(values, fraction) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * fraction))];
}
