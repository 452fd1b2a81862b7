import { Condition, sleep } from '../../common/async/concurrency.ts';
import { LEASE_TTL_MS, type LeaseHolder } from './cluster-state.ts';
import type { Table } from './table.ts';

const RENEWAL_INTERVAL_MS = 5000;
const RETRY_DELAY_MS = 250;
/** The holder treats its lease as expired this long before the row expires in JetStream. */
const EXPIRY_MARGIN_MS = 5000;

/** A process's lease. It is renewed on its own timer, and expires by the holder's monotonic clock. */
export class Lease {
  readonly #renewed = new Condition();
  #validUntil = 0;
  #release: (() => Promise<void>) | undefined;

  get isHeld(): boolean {
    return performance.now() < this.#validUntil;
  }

  get hasExpired(): boolean {
    return this.#validUntil > 0 && !this.isHeld;
  }

  /**
   * Returns the wall clock, or the expiry time once the lease has expired. No later holder can have acted before it.
   */
  getLeasedTime(): number {
    return Date.now() - (this.hasExpired ? Math.ceil(performance.now() - this.#validUntil) : 0);
  }

  async waitUntilHeld(): Promise<void> {
    await this.isHeldWithin(Number.POSITIVE_INFINITY);
  }

  isHeldWithin(timeoutMs: number): Promise<boolean> {
    return this.#renewed.waitUntil(() => this.isHeld, timeoutMs);
  }

  /** Acquires the lease, and renews it until `signal` aborts. A renewal counts only if `condition` then resolves. */
  async keepAlive(
    table: Table<LeaseHolder>,
    key: string,
    holder: LeaseHolder,
    signal: AbortSignal,
    condition?: () => Promise<void>,
  ): Promise<void> {
    if (this.#release) return;
    this.#release = () => table.delete(key);
    while (!signal.aborted) {
      const requestedAt = performance.now();
      const isRenewed = await table
        .put(key, holder)
        .then(condition)
        .then(
          () => true,
          () => false,
        );
      if (isRenewed) {
        this.#validUntil = requestedAt + LEASE_TTL_MS - EXPIRY_MARGIN_MS;
        this.#renewed.notifyAll();
      }
      await sleep(isRenewed ? RENEWAL_INTERVAL_MS : RETRY_DELAY_MS, signal);
    }
  }

  /** If JetStream is unreachable, the lease is left to expire. */
  async release(): Promise<void> {
    this.#validUntil = 0;
    await this.#release?.().catch(() => undefined);
  }
}
