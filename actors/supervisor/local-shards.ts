import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { type AnalysisConfig, hasCurrentAnalyser } from '../common/analysis/config.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Layout } from '../runtime/state/cluster-state.ts';
import { assignReplicas, getReplicaId, type Replica } from '../runtime/topology.ts';
import type { ActorProcesses } from './actor-processes.ts';
import type { DataDirectory } from './data-directory.ts';

const SHARDS_DIRECTORY = 'shards';
const LAYOUTS_FILE = 'layouts.json';
const LAYOUTS_SCHEMA = z.array(
  z.looseObject({
    id: z.int().min(1),
    shards: z.int().min(1),
    analysis: z.custom<AnalysisConfig>((analysis) =>
      Number.isInteger((analysis as AnalysisConfig | undefined)?.version),
    ),
  }),
);

const getDirectoryName = ({ layout, shard, copy }: Replica): string => `${layout.id}-${layout.shards}-${shard}-${copy}`;

/**
 * The shard replicas of one machine. It runs those that the current layout assigns to it. Obsolete replicas on its disk
 * keep running until that layout is ready everywhere, so that search stays available during a rebuild.
 */
export class LocalShards {
  readonly #runtime: Runtime;
  readonly #directory: DataDirectory;
  readonly #processes: ActorProcesses;
  /** The layouts of which this disk may hold replicas, oldest first. */
  #layouts: Layout[];

  constructor(runtime: Runtime, directory: DataDirectory, processes: ActorProcesses) {
    this.#runtime = runtime;
    this.#directory = directory;
    this.#processes = processes;
    this.#layouts = directory.readRebuildable(LAYOUTS_FILE, LAYOUTS_SCHEMA) ?? [];
  }

  get newestLayout(): Layout | undefined {
    return this.#layouts.at(-1);
  }

  /** Whether every replica of a layout, on any machine, is ready. */
  isReady(layout: Layout): boolean {
    const { membership, settings, machine } = this.#runtime;
    const ready = new Set(membership.listLive('shard').flatMap(({ id, state }) => (state === 'ready' ? [id] : [])));
    return assignReplicas(layout, settings, machine).every((replica) => ready.has(getReplicaId(replica)));
  }

  /** Starts and removes replicas to match the layout `current`. Resolves when they have started. */
  async reconcile(current: Layout): Promise<void> {
    const { settings, machine } = this.#runtime;
    if (!isDeepStrictEqual(this.newestLayout, current))
      this.#saveLayouts([...this.#layouts.filter(({ id }) => id !== current.id), current]);
    const required = assignReplicas(current, settings, machine).filter((replica) => replica.machine === machine);
    const obsolete = this.#directory
      .list(SHARDS_DIRECTORY)
      .filter((name) => /^\d+(-\d+){3}$/.test(name) && !required.some((replica) => getDirectoryName(replica) === name));
    const isReplaced = obsolete.length > 0 && this.isReady(current);

    const running = required.filter(({ layout }) => hasCurrentAnalyser(layout.analysis));
    for (const name of obsolete) {
      const [id, , shard, copy] = name.split('-').map(Number);
      const layout = this.#layouts.find((known) => known.id === id);
      // A replica whose layout is not in `#layouts` cannot run, but stays on disk until it is replaced.
      if (isReplaced) await this.#remove(name);
      else if (layout) running.push({ machine, layout, shard, copy });
    }
    if (obsolete.length === 0 && this.#layouts.length > 1) this.#saveLayouts([current]);
    await Promise.all(running.map((replica) => this.#ensureRunning(replica)));
  }

  #ensureRunning(replica: Replica): Promise<unknown> {
    const { layout, shard } = replica;
    const directory = join(this.#directory.path, SHARDS_DIRECTORY, getDirectoryName(replica));
    return this.#processes.ensureRunning(`shard ${getDirectoryName(replica)}`, [
      { kind: 'shard', id: getReplicaId(replica), directory, layout, shard },
    ]);
  }

  async #remove(name: string): Promise<void> {
    await this.#processes.stop(`shard ${name}`);
    rmSync(join(this.#directory.path, SHARDS_DIRECTORY, name), { recursive: true, force: true });
  }

  #saveLayouts(layouts: Layout[]): void {
    this.#directory.writeJson(LAYOUTS_FILE, layouts);
    this.#layouts = layouts;
  }
}
