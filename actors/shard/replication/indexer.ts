import { ignoreTransientError } from '../../../protocol/errors.ts';
import type { ChangesReply, LogCursor } from '../../../protocol/messages/internal/store.ts';
import type { LogHeads } from '../../../protocol/messages/pages.ts';
import { MIB } from '../../../protocol/units.ts';
import { sumBy } from '../../common/arrays.ts';
import { Condition, sleep } from '../../common/async/concurrency.ts';
import type { DiskMonitor } from '../../runtime/disk.ts';
import { findMerge } from '../index/merge-policy.ts';
import type { ChangeBatch } from '../index/segment-writer.ts';
import type { ShardIndex } from '../index/shard-index.ts';

/** Long-polls `store` for this shard's changes after the cursor `since`. */
export type ChangeSource = (store: string, since: LogCursor) => Promise<ChangesReply>;

/** The maximum time that a change stays buffered before it is flushed to a segment. */
const FLUSH_INTERVAL_MS = 1000;
/** While the buffer is this large, no store is polled. This is the back-pressure on the stores. */
const MAX_BUFFER_BYTES = 8 * MIB;
const MAX_BUFFER_CHANGES = 32_768;
/** The delay after reading a log up to its head, so that changes are fetched in batches. */
const POLL_DELAY_MS = 250;
const RETRY_DELAY_MS = 250;
const IDLE_AFTER_MS = 3000;

/** The changes for the next segment. */
interface ChangeBuffer {
  batches: ChangeBatch[];
  changeCount: number;
  bytes: number;
  cursors: Record<string, LogCursor>;
  openedAt: number;
  hasRemoval?: boolean;
}

export interface IndexerOptions {
  index: ShardIndex;
  readChanges: ChangeSource;
  disk: Pick<DiskMonitor, 'hasSpace' | 'hasSpaceForRemoval'>;
  signal: AbortSignal;
  onFailure(error: unknown): void;
}

/** Tails every store's change log into one index, and runs the index's merges. */
export class Indexer {
  readonly #index: ShardIndex;
  readonly #options: IndexerOptions;
  readonly #signal: AbortSignal;
  /** The head of each followed store's log, as of its last reply. */
  readonly #heads = new Map<string, number>();
  /** A run identifies one opening of a store. These are the runs in each store's last reply and last status message. */
  readonly #confirmedRuns = new Map<string, number>();
  readonly #announcedRuns = new Map<string, number>();
  readonly #retiredStores = new Set<string>();
  readonly #changed = new Condition();
  #buffer: ChangeBuffer | undefined;
  #isFlushing = false;
  #waiterCount = 0;
  #lastFlushAt = performance.now();

  constructor(options: IndexerOptions) {
    this.#options = options;
    this.#index = options.index;
    this.#signal = options.signal;
    options.signal.addEventListener('abort', () => this.#changed.notifyAll());
    this.#flushBuffers().catch(options.onFailure);
    this.#mergeSegments().catch(options.onFailure);
  }

  followStore(store: string, run?: number): void {
    if (run !== undefined) this.#announcedRuns.set(store, run);
    if (this.#heads.has(store)) return;
    this.#heads.set(store, 0);
    this.#readLog(store).catch(this.#options.onFailure);
  }

  /** Stops reading `store` permanently, even if it restarts. */
  retireStore(store: string): void {
    this.#retiredStores.add(store);
  }

  isRetired(store: string): boolean {
    return this.#retiredStores.has(store);
  }

  async dropStore(store: string): Promise<void> {
    await this.#changed.waitUntil(() => !this.#buffer?.cursors[store]);
    await this.#index.dropStore(store);
  }

  /** Returns whether the index reaches `heads` within `timeoutMs`. Meanwhile the buffer is flushed without delay. */
  async waitUntilIndexed(heads: LogHeads, timeoutMs: number, requiresConfirmation = false): Promise<boolean> {
    const targets = Object.entries(heads);
    for (const [store] of targets) this.followStore(store);
    this.#waiterCount++;
    this.#changed.notifyAll();
    const isIndexed = await this.#changed.waitUntil(
      () => targets.every(([store, head]) => this.#isIndexed(store, head, requiresConfirmation)),
      timeoutMs,
    );
    this.#waiterCount--;
    return isIndexed;
  }

  /**
   * A retired store's changes have all been logged again by other stores, so they count as indexed. A reopened store
   * may have lost log entries and reused their sequence numbers, so with `requiresConfirmation` its current run must
   * first have accepted the cursor.
   */
  #isIndexed(store: string, head: number, requiresConfirmation: boolean): boolean {
    if (this.#retiredStores.has(store)) return true;
    const confirmedRun = this.#confirmedRuns.get(store) ?? this.#index.cursors[store]?.run ?? 0;
    const isConfirmed = head === 0 || confirmedRun >= (this.#announcedRuns.get(store) ?? 0);
    return this.#index.getIndexedSequence(store) >= head && (isConfirmed || !requiresConfirmation);
  }

  get #isBufferFull(): boolean {
    return !!this.#buffer && (this.#buffer.bytes >= MAX_BUFFER_BYTES || this.#buffer.changeCount >= MAX_BUFFER_CHANGES);
  }

  async #readLog(store: string): Promise<void> {
    let cursor = this.#index.cursors[store] ?? { run: 0, sequence: 0 };
    while (!this.#signal.aborted) {
      await this.#changed.waitUntil(() => !this.#isBufferFull);
      const reply = await ignoreTransientError(this.#options.readChanges(store, cursor));
      if (this.#retiredStores.has(store)) return;
      if (!reply) {
        await sleep(RETRY_DELAY_MS, this.#signal);
      } else {
        this.#heads.set(store, reply.head);
        this.#confirmedRuns.set(store, reply.next.run);
        if (reply.next.sequence !== cursor.sequence) this.#bufferChanges(store, reply);
        cursor = reply.next;
        this.#changed.notifyAll();
        if (cursor.sequence >= reply.head) await this.#changed.waitUntil(() => this.#waiterCount > 0, POLL_DELAY_MS);
      }
    }
  }

  #bufferChanges(store: string, { changes, next }: ChangesReply): void {
    this.#buffer ??= { batches: [], changeCount: 0, bytes: 0, cursors: {}, openedAt: performance.now() };
    this.#buffer.batches.push({ store, changes });
    this.#buffer.changeCount += changes.length;
    for (const [, , , , , , document] of changes) {
      this.#buffer.bytes += document?.length ?? 0;
      this.#buffer.hasRemoval ||= !document;
    }
    this.#buffer.cursors[store] = next;
  }

  /** Whether a caller is in `waitUntilIndexed`, and `buffer` has reached the head of each of its stores. */
  #isAwaited(buffer: ChangeBuffer): boolean {
    if (this.#waiterCount === 0) return false;
    return Object.entries(buffer.cursors).every(([store, { sequence }]) => sequence >= (this.#heads.get(store) ?? 0));
  }

  /** A removal may use the disk reserve, and so may the changes that share its buffer. */
  #hasDiskSpace({ hasRemoval, bytes }: ChangeBuffer): boolean {
    const { disk } = this.#options;
    return disk.hasSpace() || (hasRemoval === true && disk.hasSpaceForRemoval(bytes));
  }

  async #flushBuffers(): Promise<void> {
    while (!this.#signal.aborted) {
      const buffer = this.#buffer;
      if (!buffer) {
        await this.#changed.wait();
        continue;
      }
      await this.#changed.waitUntil(
        () => this.#isBufferFull || this.#isAwaited(buffer),
        buffer.openedAt + FLUSH_INTERVAL_MS - performance.now(),
      );
      while (!this.#hasDiskSpace(buffer) && !this.#signal.aborted) await sleep(RETRY_DELAY_MS, this.#signal);
      if (this.#signal.aborted) return;
      this.#buffer = undefined;
      this.#isFlushing = true;
      this.#changed.notifyAll();
      await this.#index.apply(buffer.batches, buffer.cursors);
      this.#isFlushing = false;
      this.#lastFlushAt = performance.now();
      this.#changed.notifyAll();
    }
  }

  async #mergeSegments(): Promise<void> {
    while (!this.#signal.aborted) {
      const sizes = this.#index.segments.map(({ file, documentCount, deletedCount }) => ({
        bytes: file.size,
        documentCount,
        deletedCount,
      }));
      const isIdle = !this.#buffer && !this.#isFlushing && performance.now() - this.#lastFlushAt > IDLE_AFTER_MS;
      const range = findMerge(sizes, isIdle);
      if (range && this.#options.disk.hasSpace(sumBy(sizes.slice(...range), ({ bytes }) => bytes)))
        await this.#index.merge(...range, isIdle);
      else await sleep(FLUSH_INTERVAL_MS / 2, this.#signal);
    }
  }
}
