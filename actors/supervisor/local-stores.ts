import { existsSync, mkdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { ignoreNotFound, KachiError } from '../../protocol/errors.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { ActorProcesses } from './actor-processes.ts';
import type { DataDirectory } from './data-directory.ts';

export const STORES_DIRECTORY = 'stores';
const STORE_NAME = /^(shared|dedicated)-\d+$/;
const MIN_DEFAULT_PROCESSES = 4;

/** The domain processes of one machine: one for each directory under `stores/`. */
export class LocalStores {
  /** Set while the machine is drained. No new store is then started. */
  isClosed = false;
  readonly #runtime: Runtime;
  readonly #directory: DataDirectory;
  readonly #processes: ActorProcesses;
  readonly #crawlsSince: number;

  constructor(runtime: Runtime, directory: DataDirectory, processes: ActorProcesses, crawlsSince: number) {
    this.#runtime = runtime;
    this.#directory = directory;
    this.#processes = processes;
    this.#crawlsSince = crawlsSince;
  }

  get names(): string[] {
    return this.#directory.list(STORES_DIRECTORY).filter((name) => STORE_NAME.test(name));
  }

  /**
   * Marks this machine's stores whose directories are missing as lost, so that their migration starts without a delay.
   */
  async reportMissing(): Promise<void> {
    const { state, machine } = this.#runtime;
    for (const [id, { machine: storeMachine, folder: directory }] of await state.stores.entries()) {
      if (
        storeMachine !== machine ||
        !directory ||
        dirname(directory) !== join(this.#directory.path, STORES_DIRECTORY) ||
        existsSync(directory)
      )
        continue;
      await state.stores.update(id, (record) => record && { ...record, leaving: 'lost' });
    }
  }

  /**
   * Starts every store. One shared store always runs, since domain actors serve the operator's requests. A store that
   * fails to start does not block the others: this rejects only if none starts, or if one needs another version of
   * Kachi.
   */
  async ensureAllRunning(): Promise<void> {
    const names = [...new Set(this.isClosed ? this.names : ['shared-1', ...this.names])];
    // A store that was replaced while the machine was away retires as it starts.
    const results = await Promise.allSettled(names.map((name) => this.#ensureRunning(name).catch(ignoreNotFound)));
    const errors = results.flatMap((result) => (result.status === 'rejected' ? [KachiError.from(result.reason)] : []));
    const fatal = errors.length === names.length ? errors[0] : errors.find(({ code }) => code === 'bad_setting');
    if (fatal) throw fatal;
    if (this.#runtime.signal.aborted) return;
    for (const error of errors) this.#runtime.log.error({ err: error }, 'a domain process cannot start');
  }

  /** Starts up to `count` new stores, and returns their ids. */
  async add(count: number, dedicated: boolean): Promise<string[]> {
    if (this.isClosed || !this.#runtime.disk.hasSpace()) return [];
    const prefix = dedicated ? 'dedicated' : 'shared';
    const existing = new Set(this.names.filter((name) => name.startsWith(prefix)));
    const maxSharedCount =
      this.#runtime.settings.crawl.processes ?? Math.max(availableParallelism(), MIN_DEFAULT_PROCESSES);
    const addedCount = dedicated ? count : Math.min(count, maxSharedCount - existing.size);
    const started: Promise<string[]>[] = [];
    for (let number = 1; started.length < addedCount; number++) {
      const name = `${prefix}-${number}`;
      if (!existing.has(name) && !this.#processes.has(`domain ${name}`)) started.push(this.#ensureRunning(name));
    }
    return (await Promise.all(started)).map(([actor]) => actor.slice('domain.'.length));
  }

  #ensureRunning(name: string): Promise<string[]> {
    const directory = join(this.#directory.path, STORES_DIRECTORY, name);
    // `add` counts directories against `crawl.processes`, so the directory must exist before its process starts.
    if (!this.#processes.has(`domain ${name}`)) mkdirSync(directory, { recursive: true, mode: 0o700 });
    const dedicated = name.startsWith('dedicated');
    return this.#processes.ensureRunning(`domain ${name}`, [
      { kind: 'domain', directory, dedicated, crawlsSince: this.#crawlsSince },
    ]);
  }
}
