import { LRUCache } from 'lru-cache';
import type { SiteSettings } from '../../../protocol/settings/crawl.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { Semaphore } from '../../common/async/concurrency.ts';
import type { Table } from '../../runtime/state/table.ts';
import type { Crawl } from './scope.ts';

const OPEN_WEB_BUDGET = 10_000;
/**
 * A store reserves this fraction of the remaining budget at a time, so that little stays unused in a store that goes
 * idle.
 */
const RESERVATION_FRACTION = 1 / 64;
const MAX_RESERVATION = 64;

export function getBudget({ budget, scope }: SiteSettings): number | undefined {
  return budget ?? (scope === 'web' ? OPEN_WEB_BUDGET : undefined);
}

/** Enforces each crawl's `budget` across stores. JetStream holds the total that the stores have reserved. */
export class CrawlBudgets {
  readonly #reservedTotals: Table<number>;
  /** This store's unused reservation for each budget, or -1 once the budget is exhausted. */
  readonly #localReservations = new LRUCache<string, number>({ max: 1000 });
  readonly #semaphore = new Semaphore();

  constructor(reserved: Table<number>) {
    this.#reservedTotals = reserved;
  }

  /** Consumes one fetch of `budget`. Returns false if it is exhausted. */
  tryConsume(crawl: Crawl, budget: number): Promise<boolean> {
    const key = `${crawl.id} ${crawl.restartedAt} ${budget}`;
    return this.#semaphore.run(async () => {
      const available = this.#localReservations.get(key) || (await this.#reserve(key, budget));
      this.#localReservations.set(key, Math.max(-1, available - 1));
      return available > 0;
    });
  }

  async deleteBudgets(crawls: Set<string>): Promise<void> {
    for (const key of await this.#reservedTotals.keys((name) => crawls.has(name.split(' ')[0])))
      await this.#reservedTotals.delete(key);
  }

  async #reserve(key: string, budget: number): Promise<number> {
    let amount = 0;
    await retryTransient(Number.POSITIVE_INFINITY, () =>
      this.#reservedTotals.update(key, (reserved = 0) => {
        amount = Math.min(MAX_RESERVATION, Math.ceil((budget - reserved) * RESERVATION_FRACTION));
        return reserved + amount;
      }),
    );
    return amount;
  }
}
