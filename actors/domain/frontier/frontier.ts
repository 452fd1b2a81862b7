import type { FoundLink } from '../../../protocol/messages/internal/store-crawl.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { encodeSortable } from '../../common/storage/database.ts';
import { getOrigin } from '../../common/url/urls.ts';
import { createKeyPrefix, FRONTIER, type FrontierEntry, type Site } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import { saveSite } from './sites.ts';

export interface QueuedEntry {
  key: string;
  entry: FrontierEntry;
}

const WINDOW_SIZE = 256;

/**
 * The URLs that are queued for fetching. RocksDB holds them in fetch order, with one queue for each origin of each
 * site.
 */
export class Frontier {
  readonly #store: DomainStore;
  readonly #queues = new Map<string, OriginQueue>();
  readonly #onQueue: (queue: OriginQueue) => void;

  /** `onQueue` is called for each queue that is opened, and must pass it to `closeQueue` when it is empty. */
  constructor(store: DomainStore, onQueue: (queue: OriginQueue) => void) {
    this.#store = store;
    this.#onQueue = onQueue;
  }

  enqueue(transaction: Transaction, site: Site, entry: FrontierEntry): void {
    const origin = getOrigin(entry.url);
    const key = getQueuePrefix(site, origin) + createSortKey(site, entry, transaction.allocateSerial());
    transaction.batch.put(key, entry);
    const isFirst = site.counters.queued++ === 0;
    saveSite(transaction, site);
    transaction.afterCommit.push(() => this.#openQueue(site, origin, isFirst).insert({ key, entry }));
  }

  /** Opens the queues that a site has on disk. */
  async openQueues(site: Site): Promise<void> {
    const prefix = createKeyPrefix(FRONTIER, site.domain, site.key);
    for (let key = await this.#store.database.findNextKey(prefix); key !== undefined;) {
      const origin = key.slice(prefix.length, key.indexOf('\0', prefix.length));
      this.#openQueue(site, origin);
      key = await this.#store.database.findNextKey(prefix, getQueuePrefix(site, origin));
    }
  }

  closeQueue(queue: OriginQueue): void {
    if (this.#queues.get(queue.prefix) === queue) this.#queues.delete(queue.prefix);
  }

  /** With `isNew`, the queue has no stored entries and does not read the disk. */
  #openQueue(site: Site, origin: string, isNew = false): OriginQueue {
    const prefix = getQueuePrefix(site, origin);
    let queue = this.#queues.get(prefix);
    if (queue?.site !== site) {
      queue = new OriginQueue(this.#store, site, origin, prefix, isNew);
      this.#queues.set(prefix, queue);
      this.#onQueue(queue);
    }
    return queue;
  }
}

function getQueuePrefix(site: Site, origin: string): string {
  return createKeyPrefix(FRONTIER, site.domain, site.key, origin);
}

/** Whether the link is a hop of a redirect chain that has a cookie or a session id. */
export function isInSession({ cookies, address }: FoundLink): boolean {
  return (cookies ?? address) !== undefined;
}

/**
 * The key suffix that orders a queue. Session hops come first, as a session may expire, and retries last. Between them,
 * depth-first order takes the newest entry, and breadth-first the oldest at the lowest depth.
 */
function createSortKey(site: Site, entry: FrontierEntry, serial: number): string {
  const { depth, notBefore } = entry;
  if (notBefore !== undefined) return `z${encodeSortable(notBefore)}${encodeSortable(serial)}`;
  if (isInSession(entry)) return `0${encodeSortable(serial)}`;
  if (site.settings.order === 'depth') return `a${encodeSortable(Number.MAX_SAFE_INTEGER - serial)}`;
  return `b${encodeSortable(depth)}${encodeSortable(serial)}`;
}

/** An in-memory window on the head of one queue. An entry is deleted from disk only in the commit of its fetch. */
export class OriginQueue {
  readonly site: Site;
  readonly origin: string;
  readonly prefix: string;
  /** The robots.txt whose sitemap URLs have been enqueued. */
  sitemapSource: unknown;
  readonly #store: DomainStore;
  /** Sorted by key. It holds every queued entry up to the key `#boundary`, or all of them if that is undefined. */
  #window: QueuedEntry[] = [];
  #boundary: string | undefined;
  readonly #uncommittedKeys = new Set<string>();

  constructor(store: DomainStore, site: Site, origin: string, prefix: string, isNew: boolean) {
    this.#store = store;
    this.site = site;
    this.origin = origin;
    this.prefix = prefix;
    this.#boundary = isNew ? undefined : prefix;
  }

  /** Whether no entry is queued. Uncommitted fetches may still add some. */
  get isEmpty(): boolean {
    return this.#window.length === 0 && this.#boundary === undefined;
  }

  get uncommittedCount(): number {
    return this.#uncommittedKeys.size;
  }

  insert(queued: QueuedEntry): void {
    if (this.#boundary !== undefined && queued.key > this.#boundary) return;
    const before = this.#window.findLastIndex(({ key }) => key < queued.key);
    this.#window.splice(before + 1, 0, queued);
    if (this.#window.length <= 2 * WINDOW_SIZE) return;
    this.#window.length = WINDOW_SIZE;
    this.#boundary = this.#window[WINDOW_SIZE - 1].key;
  }

  async dequeue(): Promise<QueuedEntry | undefined> {
    // The refill runs as a transaction, so that no concurrent commit inserts an entry below the new boundary.
    while (this.#window.length === 0 && this.#boundary !== undefined) await this.#store.transact(() => this.#refill());
    const queued = this.#window.shift();
    if (queued) this.#uncommittedKeys.add(queued.key);
    return queued;
  }

  acknowledge({ key }: QueuedEntry): void {
    this.#uncommittedKeys.delete(key);
  }

  /** Returns an entry that was dequeued but not fetched. */
  requeue(queued: QueuedEntry): void {
    this.acknowledge(queued);
    this.insert(queued);
  }

  async #refill(): Promise<void> {
    if (this.#window.length > 0) return;
    const entries = await this.#store.database.scanPrefix(this.prefix, WINDOW_SIZE, this.#boundary);
    this.#boundary = entries[WINDOW_SIZE - 1]?.key;
    this.#window = entries
      .filter(({ key }) => !this.#uncommittedKeys.has(key))
      .map(({ key, value }) => ({ key, entry: unpack<FrontierEntry>(value) }));
  }
}
