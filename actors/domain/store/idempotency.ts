import { encodeSortable } from '../../common/storage/database.ts';
import { IDEMPOTENCY_RECORDS } from './schema.ts';
import type { DomainStore } from './store.ts';

const RECORD_TTL_MS = 86_400_000;

/**
 * A caller retries a request that timed out, but a stalled process may still hold the first copy and deliver it later,
 * over newer changes. So a store records each `requestId`, and applies none twice.
 */
export class IdempotencyRecords {
  readonly #store: DomainStore;

  constructor(store: DomainStore) {
    this.#store = store;
  }

  /** The request's page count in each of `domains` where it has been applied. */
  find(requestId: string, domains: string[]): Promise<(number | undefined)[]> {
    return this.#store.database.getMany<number>(domains.map((domain) => createKey(requestId, domain)));
  }

  /** A view of the store whose transactions also write the request's records. */
  bindRequest(requestId: string, pageCounts: Map<string, number>): Pick<DomainStore, 'transact'> {
    return {
      transact: (work) =>
        this.#store.transact((transaction) => {
          for (const [domain, count] of pageCounts) transaction.batch.put(createKey(requestId, domain), count);
          return work(transaction);
        }),
    };
  }

  /**
   * Deletes the records older than `RECORD_TTL_MS`. A `requestId` starts with its creation time, so the keys sort by
   * age.
   */
  async deleteExpired(): Promise<void> {
    const oldest = IDEMPOTENCY_RECORDS + encodeSortable(Date.now() - RECORD_TTL_MS);
    for await (const entries of this.#store.database.scanBatches(IDEMPOTENCY_RECORDS)) {
      const expired = entries.filter(({ key }) => key < oldest);
      if (expired.length === 0) return;
      await this.#store.transact(({ batch }) => {
        for (const { key } of expired) batch.delete(key);
      });
    }
  }
}

function createKey(requestId: string, domain: string): string {
  return `${IDEMPOTENCY_RECORDS}${requestId}\0${domain}`;
}
