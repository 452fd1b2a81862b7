import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import type { ActorSpec, ProcessSpec } from '../runtime/runtime.ts';
import type { Child, Supervisor } from './supervisor.ts';

/** One machine's actor processes, by name. */
export class ActorProcesses {
  readonly #supervisor: Supervisor;
  readonly #sharedSpec: Omit<ProcessSpec, 'name' | 'actors'>;
  readonly #children = new Map<string, Child<string[]>>();
  readonly #actors = new Map<string, string[]>();
  #isStopping = false;

  constructor(supervisor: Supervisor, sharedSpec: Omit<ProcessSpec, 'name' | 'actors'>) {
    this.#supervisor = supervisor;
    this.#sharedSpec = sharedSpec;
  }

  /** `kind.id` of every actor that has started and should still be running. */
  get actors(): string[] {
    return [...this.#actors.values()].flat();
  }

  has(name: string): boolean {
    return this.#children.has(name);
  }

  /** Starts the process `name` unless it is already supervised. Resolves with its actors when it is first ready. */
  ensureRunning(name: string, actors: ActorSpec[]): Promise<string[]> {
    if (this.#isStopping) throw new KachiError('unavailable', formatMessage('cluster.machineStopping'));
    let child = this.#children.get(name);
    if (!child) {
      child = this.#supervisor.superviseActors({ ...this.#sharedSpec, name, actors }, (started) =>
        this.#actors.set(name, started),
      );
      this.#children.set(name, child);
      void child.ended.then(() => {
        this.#children.delete(name);
        this.#actors.delete(name);
      });
      // Prevents an unhandled rejection before a caller awaits `ready`.
      child.ready.catch(() => undefined);
    }
    return child.ready;
  }

  async stop(name: string): Promise<void> {
    await this.#children.get(name)?.stop();
  }

  async stopAll(): Promise<void> {
    this.#isStopping = true;
    await Promise.all([...this.#children.keys()].map((name) => this.stop(name)));
  }
}
