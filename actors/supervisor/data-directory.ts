import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join, resolve } from 'node:path';
import { tryLock } from 'fs-native-extensions';
import type { z } from 'zod';
import { getErrorMessage, KachiError } from '../../protocol/errors.ts';
import type { ActorKind } from '../../protocol/messages/status.ts';
import type { BusOptions } from '../../protocol/transport/bus.ts';

/** The content of `HOST_FILE`: how commands connect to the process that runs this directory's actors. */
export interface HostInfo {
  pid: number;
  /** The kinds of actor that its cluster has. */
  kinds: ActorKind[];
  connection: BusOptions;
}

export const HOST_FILE = 'operator.json';
export const CLUSTER_FILE = 'cluster.json';
export const SNAPSHOT_DIRECTORY = 'state-snapshot';

export type Unlock = () => void;

/** One machine's data directory. Only its owner may read the files. */
export class DataDirectory {
  readonly path: string;
  /** The files that `readRebuildable` found damaged. */
  readonly damagedFiles: string[] = [];

  constructor(path: string) {
    this.path = resolve(path);
  }

  /** Tries to lock as the host: the one process that runs this directory's actors. The OS unlocks it when that dies. */
  tryLockAsHost(): Unlock | undefined {
    const unlock = this.#tryLock('host.lock', false);
    if (unlock) this.removeConnectionFiles();
    return unlock;
  }

  /**
   * Tries to take the shared lock of a guest: a command that uses the host's cluster, which must not stop meanwhile.
   */
  tryLockAsGuest(): Unlock | undefined {
    return this.#tryLock('guests.lock', true);
  }

  /** Tries to take the guests' lock exclusively, which succeeds once no guest holds it. */
  tryLockOutGuests(): Unlock | undefined {
    return this.#tryLock('guests.lock', false);
  }

  /** Removes the files that advertise a running cluster. */
  removeConnectionFiles(): void {
    for (const name of [HOST_FILE, CLUSTER_FILE]) rmSync(join(this.path, name), { force: true });
  }

  /** Creates the directory. Throws if it exists and is not empty. */
  createEmpty(): void {
    this.#create();
    if (this.list('.').length > 0)
      throw new KachiError('bad_request', `${this.path} is not empty. Give a new directory.`);
  }

  list(subdirectory: string): string[] {
    const path = join(this.path, subdirectory);
    return existsSync(path) ? readdirSync(path).sort() : [];
  }

  readJson<T>(name: string): T | undefined {
    try {
      return JSON.parse(readFileSync(join(this.path, name), 'utf8')) as T;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
      throw new KachiError('failed', `Cannot read ${join(this.path, name)}: ${getErrorMessage(error)}`);
    }
  }

  /** Reads a JSON file that the caller can regenerate. Returns undefined if it is missing or fails `schema`. */
  readRebuildable<T>(name: string, schema: z.ZodType<T>): T | undefined {
    const path = join(this.path, name);
    if (!existsSync(path)) return undefined;
    const text = readFileSync(path, 'utf8');
    try {
      return schema.parse(JSON.parse(text));
    } catch {
      this.damagedFiles.push(name);
      return undefined;
    }
  }

  /** Writes `value` atomically. */
  writeJson(name: string, value: unknown): void {
    const path = join(this.path, name);
    const text = `${JSON.stringify(value, null, 2)}\n`;
    // Most starts change nothing, and should work on a full disk.
    if (existsSync(path) && readFileSync(path, 'utf8') === text) return;
    writeFileSync(`${path}.new`, text, { mode: 0o600, flush: true });
    renameSync(`${path}.new`, path);
  }

  #create(): void {
    try {
      mkdirSync(this.path, { recursive: true, mode: 0o700 });
      accessSync(this.path, constants.W_OK);
    } catch (error) {
      throw new KachiError('bad_setting', `Cannot use the directory ${this.path}: ${getErrorMessage(error)}`);
    }
  }

  #tryLock(name: string, shared: boolean): Unlock | undefined {
    this.#create();
    const descriptor = openSync(join(this.path, name), 'a+', 0o600);
    if (tryLock(descriptor, { shared })) return () => closeSync(descriptor);
    closeSync(descriptor);
    return undefined;
  }
}
