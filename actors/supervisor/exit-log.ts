import type { ProcessExit } from '../../protocol/messages/cluster.ts';
import type { Table } from '../runtime/state/table.ts';

const MAX_EXITS_PER_MACHINE = 50;

/** One machine's unexpected process exits. They are kept in memory too, since the process may be nats-server. */
export class ExitLog {
  readonly #machine: string;
  #exits: ProcessExit[] = [];
  #savedExits = this.#exits;

  constructor(machine: string) {
    this.#machine = machine;
  }

  record(exit: Omit<ProcessExit, 'at' | 'machine'>): void {
    this.#exits = [...this.#exits, { at: Date.now(), machine: this.#machine, ...exit }].slice(-MAX_EXITS_PER_MACHINE);
  }

  /** The union of `stored` and the exits in memory, oldest first. */
  mergeWith(stored: ProcessExit[]): ProcessExit[] {
    const unique = new Map(
      [...stored, ...this.#exits].map((exit) => [`${exit.at} ${exit.machine} ${exit.process}`, exit]),
    );
    return [...unique.values()].sort((a, b) => a.at - b.at);
  }

  /** Adds any unsaved exits to this machine's row in `table`. */
  async save(table: Table<ProcessExit[]>): Promise<void> {
    const exits = this.#exits;
    if (exits === this.#savedExits) return;
    await table.update(this.#machine, (stored = []) => this.mergeWith(stored).slice(-MAX_EXITS_PER_MACHINE));
    this.#savedExits = exits;
  }
}
