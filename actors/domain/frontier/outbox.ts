import { unpack } from '../../../protocol/transport/codec.ts';
import { Condition } from '../../common/async/concurrency.ts';
import { type Entry, encodeSortable } from '../../common/storage/database.ts';
import { createKeyPrefix, type LinkBatch, OUTBOX } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import type { ScopedLink } from './scope.ts';

export interface LinkTransport {
  /** The store of each domain. A domain whose owner cannot be determined is omitted. */
  findStores(domains: string[]): Promise<Map<string, string>>;
  /** Resolves once the owner has committed `linkBatches`, which belong to one crawl. */
  send(linkBatches: LinkBatch[]): Promise<void>;
}

const BATCHES_PER_ROUND = 1024;
const RETRY_DELAY_MS = 250;

/** Links to other stores' domains. They are committed with the page that had them, and kept until acknowledged. */
export class Outbox {
  readonly #store: DomainStore;
  readonly #enqueued = new Condition();
  /** The number of undelivered batches, by crawl id. */
  readonly #pendingCounts = new Map<string, number>();

  static async load(store: DomainStore): Promise<Outbox> {
    const outbox = new Outbox(store);
    for await (const entries of store.database.scanBatches(OUTBOX)) {
      for (const { value } of entries) outbox.#addPendingCount(unpack<LinkBatch>(value).crawl, 1);
    }
    return outbox;
  }

  private constructor(store: DomainStore) {
    this.#store = store;
  }

  get isEmpty(): boolean {
    return this.#pendingCounts.size === 0;
  }

  get crawlIds(): Iterable<string> {
    return this.#pendingCounts.keys();
  }

  hasPendingLinks(crawl: string): boolean {
    return this.#pendingCounts.has(crawl);
  }

  enqueue(transaction: Transaction, links: ScopedLink[]): void {
    for (const group of Map.groupBy(links, ({ crawl, site }) => `${crawl.id} ${site.domain}`).values()) {
      const [{ crawl, site }] = group;
      const linkBatch: LinkBatch = {
        domain: site.domain,
        crawl: crawl.id,
        restartedAt: crawl.restartedAt,
        links: group.map(({ link }) => link),
      };
      transaction.batch.put(
        createKeyPrefix(OUTBOX, linkBatch.domain) + encodeSortable(transaction.allocateSerial()),
        linkBatch,
      );
      this.#addPendingCount(linkBatch.crawl, 1);
      transaction.afterCommit.push(() => this.#enqueued.notifyAll());
    }
  }

  /** Delivers batches until `signal` aborts. An unreachable owner delays only its own batches. */
  async runDelivery(transport: LinkTransport, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#enqueued.waitUntil(() => this.#pendingCounts.size > 0);
      let delivered = 0;
      for await (const entries of this.#store.database.scanBatches(OUTBOX, BATCHES_PER_ROUND)) {
        delivered += await this.#deliverRound(entries, transport);
      }
      if (delivered === 0 && this.#pendingCounts.size > 0) await this.#enqueued.wait(RETRY_DELAY_MS);
    }
  }

  async #deliverRound(entries: Entry[], transport: LinkTransport): Promise<number> {
    const linkBatches = entries.map(({ key, value }) => ({ key, ...unpack<LinkBatch>(value) }));
    const stores = await transport.findStores(linkBatches.map(({ domain }) => domain));
    const groups = [
      ...Map.groupBy(linkBatches, ({ crawl, domain }) => `${crawl} ${stores.get(domain) ?? domain}`).values(),
    ];
    const results = await Promise.allSettled(groups.map((group) => transport.send(group)));
    const delivered = groups.filter((_, index) => results[index].status === 'fulfilled').flat();
    await this.#store.transact((transaction) => {
      for (const { key, crawl } of delivered) {
        transaction.batch.delete(key);
        this.#addPendingCount(crawl, -1);
      }
    });
    return delivered.length;
  }

  #addPendingCount(crawl: string, delta: number): void {
    const count = (this.#pendingCounts.get(crawl) ?? 0) + delta;
    if (count > 0) this.#pendingCounts.set(crawl, count);
    else this.#pendingCounts.delete(crawl);
  }
}
