// Machines with their own network and disk. The mounts, loop devices and processes all belong to the run's namespaces,
// so the kernel releases them however the run ends, and several runs can share a computer.
import assert from 'node:assert/strict';
import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Host, MACHINE_NAMES, waitUntil } from './hosts.js';

const DISK_SIZE = '400M';
const UNMOUNT_TIMEOUT_MS = 30_000;

export const runCommand = (command, ...args) => promisify(execFile)(command, args);
const hasSucceeded = (promise) =>
  promise.then(
    () => true,
    () => false,
  );

/** Runs this script again in new network, mount and pid namespaces, and exits with its status. Returns only there. */
export function enterNamespaces() {
  if (process.env.KACHI_IN_NAMESPACES) return;
  const env = { ...process.env, KACHI_IN_NAMESPACES: '1' };
  const flags = ['--net', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
  // The shell stays as process 1, to reap the processes that a killed supervisor leaves.
  const command = ['unshare', ...flags, 'sh', '-c', '"$@"; exit $?', 'sh', ...process.argv];
  // With the parent-death signal, killing this process ends the namespaces too.
  process.exit(spawnSync('setpriv', ['--pdeathsig', 'KILL', ...command], { stdio: 'inherit', env }).status ?? 1);
}

/** A loop-mounted ext4 image. The image holds what has been written back; the page cache above it holds the rest. */
class LoopDisk {
  constructor(imagePath, mountPoint) {
    Object.assign(this, { imagePath, mountPoint });
  }

  async create() {
    const options = ['-q', '-m', '0', '-b', '4096', '-E', 'lazy_itable_init=0'];
    await runCommand('mkfs.ext4', ...options, this.imagePath, DISK_SIZE);
    await this.#mount();
  }

  /** Allocates every free block. Returns the function that frees them. */
  async fill() {
    const path = join(this.mountPoint, 'filler');
    // Both end with ENOSPC. The first takes nearly all blocks without writing them.
    await hasSucceeded(runCommand('fallocate', '--length', DISK_SIZE, path));
    await assert.rejects(
      runCommand('dd', 'if=/dev/zero', `of=${path}`, 'bs=4k', 'oflag=append', 'conv=notrunc'),
      /No space left/,
    );
    return () => rmSync(path);
  }

  /** Reverts to what was written back at the time of the call. `killUsers` must end every process that uses the disk. */
  async dropUnsyncedWrites(killUsers) {
    const copyPath = `${this.imagePath}.copy`;
    // A copy that overlaps a write to the device is not the state of any one moment.
    await waitUntil(`a consistent copy of ${this.imagePath}`, async () => {
      const before = this.#readWriteCounters();
      await runCommand('cp', '--sparse=always', this.imagePath, copyPath);
      const after = this.#readWriteCounters();
      return after.completedCount === before.completedCount && after.inFlightCount === 0;
    });
    await killUsers();
    const tryUnmount = () => hasSucceeded(runCommand('umount', this.mountPoint));
    await waitUntil(`${this.mountPoint} to unmount`, tryUnmount, UNMOUNT_TIMEOUT_MS);
    renameSync(copyPath, this.imagePath);
    await this.#mount();
  }

  /** Fails unless `dropUnsyncedWrites` keeps a synced file and loses an unsynced one. The disk must be unused. */
  async verifyPowerCut() {
    const [syncedPath, unsyncedPath] = ['synced', 'unsynced'].map((name) => join(this.mountPoint, name));
    const readText = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : '');
    writeFileSync(syncedPath, 'data', { flush: true });
    writeFileSync(unsyncedPath, 'data');
    await this.dropUnsyncedWrites(() => {});
    assert.deepEqual(
      { synced: readText(syncedPath), unsynced: readText(unsyncedPath) },
      { synced: 'data', unsynced: '' },
    );
    for (const path of [syncedPath, unsyncedPath]) rmSync(path, { force: true });
  }

  /** `-o loop` sets autoclear, which detaches the device at the unmount. */
  #mount() {
    return runCommand('mount', '-o', 'loop', this.imagePath, this.mountPoint);
  }

  #readWriteCounters() {
    const { dev } = statSync(this.mountPoint);
    const [major, minor] = [(dev >> 8) & 0xfff, (dev & 0xff) | ((dev >> 12) & 0xfff00)];
    const fields = readFileSync(`/sys/dev/block/${major}:${minor}/stat`, 'utf8').trim().split(/\s+/).map(Number);
    return { completedCount: fields[4], inFlightCount: fields[8] };
  }
}

class IsolatedHost extends Host {
  constructor(directory, name, address, imageDirectory) {
    // `ip netns exec` would copy the mount table, and so keep the other machines' old disks mounted.
    super(directory, name, address, ['nsenter', `--net=/run/netns/${name}`]);
    this.disk = new LoopDisk(join(imageDirectory, `${name}.img`), join(directory, name));
  }

  /** Stops the machine, and loses every write that had not reached its disk. */
  async cutPower() {
    // The supervisor goes first, so that it starts no process that the second signal would miss.
    this.signal('SIGSTOP', [this.up.pid]);
    this.signal('SIGSTOP');
    await this.disk.dropUnsyncedWrites(() => this.stop('SIGKILL'));
  }

  /** Drops its traffic with the other `hosts`, but not with the web or the clients. Returns the function that ends that. */
  startPartition(hosts) {
    const addresses = hosts.flatMap((host) => (host === this ? [] : host.address)).join();
    const applyRules = (input) => execFileSync(this.prefix[0], [...this.prefix.slice(1), 'nft', '-f', '-'], { input });
    applyRules(`table ip partition {
      chain i { type filter hook input priority 0; ip saddr { ${addresses} } drop; }
      chain o { type filter hook output priority 0; ip daddr { ${addresses} } drop; }
    }\n`);
    return () => applyRules('flush ruleset\n');
  }
}

/** Creates three hosts on a bridge in the /24 `network`. Call `enterNamespaces` first. */
export async function createIsolatedHosts(directory, network, webAddresses) {
  const runScript = (script) => runCommand('sh', '-ec', script);
  await runScript(`mkdir -p /run/netns; mount -t tmpfs none /run/netns
    ip link set lo up; ip link add hub type bridge; ip link set hub up`);
  for (const address of webAddresses) await runScript(`ip addr add ${address}/24 dev hub`);
  // On a tmpfs, the images vanish with the mount namespace, and a sync does not wait for the real disk.
  const imageDirectory = join(directory, 'images');
  mkdirSync(imageDirectory);
  await runCommand('mount', '-t', 'tmpfs', 'none', imageDirectory);
  const hosts = MACHINE_NAMES.map(
    (name, index) => new IsolatedHost(directory, name, `${network}.${index + 1}`, imageDirectory),
  );
  for (const { name, address, disk } of hosts) {
    await runScript(`ip netns add ${name}; ip link add to-${name} type veth peer name eth0 netns ${name}
      ip link set to-${name} master hub up; ip -n ${name} addr add ${address}/24 dev eth0
      ip -n ${name} link set eth0 up; ip -n ${name} link set lo up`);
    await disk.create();
  }
  await hosts[0].disk.verifyPowerCut();
  return hosts;
}
