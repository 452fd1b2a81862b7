import { existsSync, statfsSync } from 'node:fs';
import { dirname } from 'node:path';
import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import { MIB } from '../../protocol/units.ts';
import { sleep } from '../common/async/concurrency.ts';

const MEASUREMENT_INTERVAL_MS = 100;
/** A removal may use the reserve down to half of it, or down to this much if that is less. */
const REMOVAL_RESERVE_BYTES = 16 * MIB;

/**
 * Tracks free disk space against `reserveBytes`. Work pauses before the disk is full, because after a failed write
 * RocksDB rejects writes until it is reopened, and JetStream disables itself.
 */
export class DiskMonitor {
  readonly #directory: string;
  readonly #reserveBytes: number;
  #freeBytes = 0;
  #measuredAt = Number.NEGATIVE_INFINITY;

  constructor(directory: string, reserveBytes: number) {
    this.#directory = directory;
    this.#reserveBytes = reserveBytes;
  }

  hasSpace(bytes = 0): boolean {
    return this.#getFreeBytes() - bytes >= this.#reserveBytes;
  }

  hasSpaceForRemoval(bytes: number): boolean {
    return this.#getFreeBytes() - bytes >= Math.min(this.#reserveBytes / 2, REMOVAL_RESERVE_BYTES);
  }

  #getFreeBytes(): number {
    if (performance.now() - this.#measuredAt > MEASUREMENT_INTERVAL_MS) {
      const { bavail, bsize } = statfsSync(findExistingAncestor(this.#directory));
      this.#freeBytes = bavail * bsize;
      this.#measuredAt = performance.now();
    }
    return this.#freeBytes;
  }

  /** The message for the status while free space is below the reserve. */
  get problem(): string | undefined {
    if (this.hasSpace()) return undefined;
    const [free, reserve] = [this.#freeBytes, this.#reserveBytes].map((bytes) => Math.floor(bytes / MIB));
    return formatMessage('cluster.diskFull', { free, reserve });
  }

  /** Throws `unavailable` while free space is below the reserve. */
  requireSpace(): void {
    const { problem } = this;
    if (problem) throw new KachiError('unavailable', problem);
  }

  async waitForSpace(signal?: AbortSignal): Promise<void> {
    while (!this.hasSpace() && !signal?.aborted) await sleep(2 * MEASUREMENT_INTERVAL_MS, signal);
  }
}

/** The data directory of an actor that `kachi actor` started may not exist yet. */
function findExistingAncestor(path: string): string {
  return existsSync(path) ? path : findExistingAncestor(dirname(path));
}
