import type { Change } from '../../../protocol/messages/internal/store.ts';
import { MIB } from '../../../protocol/units.ts';
import { sumBy } from '../../common/arrays.ts';
import { Condition } from '../../common/async/concurrency.ts';

const MAX_CACHED_BYTES = 16 * MIB;
/** Estimated memory use of a change, without its document. */
const BYTES_PER_CHANGE = 300;
const READER_TIMEOUT_MS = 5000;
const CAPACITY_TIMEOUT_MS = 1000;

export function estimateChangeBytes([, , , , , , document]: Change): number {
  return BYTES_PER_CHANGE + (document?.length ?? 0);
}

/** Caches the newest log entries until the up-to-date replicas have read them. A lagging replica reads from disk. */
export class LogTail {
  /** The consecutive entries after sequence number `#start`. */
  #changes: Change[] = [];
  #start: number;
  #bytes = 0;
  readonly #readers = new Map<string, { sequence: number; readAt: number }>();
  readonly #trimmed = new Condition();

  constructor(head: number) {
    this.#start = head;
  }

  /** Appends the entries of one commit. `head` is the last sequence number after that commit. */
  append(changes: Change[], head: number): void {
    // A migration logs entries without passing them here. That leaves a gap, so the cache restarts at `head`.
    if (this.#start + this.#changes.length + changes.length !== head) {
      [this.#changes, this.#start, this.#bytes] = [[], head, 0];
    } else if (changes.length > 0) {
      for (const change of changes) this.#changes.push(change);
      this.#bytes += sumBy(changes, estimateChangeBytes);
      this.#trim();
    }
  }

  /** Records that the replica `reader` has read all entries up to `sequence`. */
  setReaderPosition(reader: string, sequence: number): void {
    this.#readers.set(reader, { sequence, readAt: performance.now() });
    this.#trim();
  }

  /** The entry `sequence`, or undefined if it is not cached. */
  getChange(sequence: number): Change | undefined {
    return sequence > this.#start ? this.#changes[sequence - this.#start - 1] : undefined;
  }

  /**
   * Backpressure for imports: waits up to `CAPACITY_TIMEOUT_MS` for the replicas, so that they need not read from disk.
   */
  async waitForCapacity(): Promise<void> {
    await this.#trimmed.waitUntil(() => this.#bytes < MAX_CACHED_BYTES / 2, CAPACITY_TIMEOUT_MS);
  }

  #trim(): void {
    let consumedCount = this.#changes.length;
    for (const [reader, { sequence, readAt }] of this.#readers) {
      if (performance.now() - readAt > READER_TIMEOUT_MS) this.#readers.delete(reader);
      else if (sequence >= this.#start) consumedCount = Math.min(consumedCount, sequence - this.#start);
    }
    let count = 0;
    while (count < consumedCount || this.#bytes > MAX_CACHED_BYTES)
      this.#bytes -= estimateChangeBytes(this.#changes[count++]);
    if (count === 0) return;
    this.#changes = this.#changes.slice(count);
    this.#start += count;
    this.#trimmed.notifyAll();
  }
}
