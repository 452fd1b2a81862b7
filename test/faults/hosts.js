import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { BIN } from '../bench/support/cluster.js';
import { isRunning, listChildProcesses } from '../support/processes.js';

export const MACHINE_NAMES = ['a', 'b', 'c'];
const POLL_INTERVAL_MS = 100;
const READY_MESSAGE = 'Kachi is up';

export async function waitUntil(description, isMet, timeoutMs = 240_000) {
  for (const deadline = Date.now() + timeoutMs; !(await isMet()); await sleep(POLL_INTERVAL_MS)) {
    if (Date.now() > deadline) throw new Error(`Timed out after ${timeoutMs} ms waiting for ${description}`);
  }
}

/** One machine of a test cluster: a real `kachi up`, in a network namespace or on a loopback address of its own. */
export class Host {
  constructor(directory, name, address, prefix = []) {
    Object.assign(this, { directory, name, address, prefix, data: join(directory, name, 'data') });
    mkdirSync(join(directory, name), { recursive: true });
  }

  spawn(...args) {
    const [command, ...rest] = [...this.prefix, process.execPath, BIN, ...args, '--data', this.data];
    return spawn(command, rest, { cwd: this.directory, stdio: ['ignore', 'pipe', 'pipe'] });
  }

  /** Runs a command on this machine, and returns its JSON. */
  async run(...args) {
    const child = this.spawn('--json', ...args);
    const [stdout, stderr, [status]] = await Promise.all([
      child.stdout.toArray(),
      child.stderr.toArray(),
      once(child, 'close'),
    ]);
    if (status !== 0) throw new Error(`kachi ${args.join(' ')}: ${stderr.join('')}`);
    return JSON.parse(stdout.join(''));
  }

  async start() {
    this.up = this.spawn('up', '--machine', this.name);
    let log = '';
    this.up.stderr.on('data', (text) => {
      if (!log.includes(READY_MESSAGE)) log += text;
      appendFileSync(join(this.directory, `${this.name}.log`), text);
    });
    await waitUntil(`${this.name} to start`, () => {
      if (this.up.exitCode !== null) throw new Error(log);
      return log.includes(READY_MESSAGE);
    });
  }

  read(name) {
    return JSON.parse(readFileSync(join(this.data, name), 'utf8'));
  }

  get processes() {
    return listChildProcesses(this.up.pid);
  }

  /** The pids of the child processes whose command line contains `text`. */
  findPids(text = '') {
    return this.processes.filter(({ command }) => command.includes(text)).map(({ pid }) => pid);
  }

  /** Returns a function that sends the same processes another signal. */
  signal(signal, pids = [this.up.pid, ...this.processes.map(({ pid }) => pid)]) {
    const send = (name) => {
      for (const pid of pids.filter(isRunning)) {
        try {
          process.kill(pid, name);
        } catch (error) {
          if (error.code !== 'ESRCH') throw error;
        }
      }
    };
    send(signal);
    return send;
  }

  async stop(signal = 'SIGTERM') {
    if (!this.up || !isRunning(this.up.pid)) return;
    const pids = [this.up.pid, ...this.processes.map(({ pid }) => pid)];
    this.signal(signal, signal === 'SIGKILL' ? pids : [this.up.pid]);
    await waitUntil(`${this.name} to stop`, () => !pids.some(isRunning));
  }

  wipe() {
    rmSync(this.data, { recursive: true, force: true });
  }

  /** Resident megabytes and open descriptors of all its processes. */
  measureUsage() {
    const directories = [this.up, ...this.processes].map(({ pid }) => `/proc/${pid}`).filter(existsSync);
    const sum = (measure) => directories.reduce((total, directory) => total + measure(directory), 0);
    return {
      megabytes: Math.round(
        sum((directory) => Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`${directory}/status`, 'utf8'))?.[1] ?? 0)) / 1024,
      ),
      descriptors: sum((directory) => readdirSync(`${directory}/fd`).length),
    };
  }
}

export function writeSettings(directory, hosts, { nats, ...settings } = {}) {
  const all = {
    machines: hosts.map(({ name, address }) => ({ name, address, nats: true, listen: `${address}:0` })),
    nats: { secret: 'for these tests and nothing else', ...nats },
    index: { shards: 2, replicas: 2 },
    crawl: { processes: 2 },
    adoptAfter: '5s',
    diskReserve: '32MB',
    ...settings,
  };
  writeFileSync(join(directory, 'cluster.yaml'), stringify(all));
}
