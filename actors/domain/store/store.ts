import { randomBytes } from 'node:crypto';
import { Condition, Semaphore } from '../../common/async/concurrency.ts';
import { Database } from '../../common/storage/database.ts';
import { STORE_FORMAT } from '../../common/storage/store-format.ts';
import { CollectionRules } from './collection-rules.ts';
import { LogTail } from './log-tail.ts';
import {
  COLLECTION_RULES,
  type CollectionRule,
  createKeyPrefix,
  DOMAIN_TABLES,
  DOMAINS,
  type DomainRecord,
  META,
  PAGE_COUNTS,
  RUNS,
  type StoreMeta,
  type StoreRun,
} from './schema.ts';
import { Transaction } from './transaction.ts';

export interface StoreOptions {
  dedicated: boolean;
  /** It must end the process: after a failed transaction, the in-memory state no longer matches the disk. */
  onFailure(error: unknown): void;
  /** The timestamp for a write. */
  getTime(): number;
}

type TransactionBody<T> = (transaction: Transaction) => Promise<T> | T;

const MAX_RUNS = 256;

/** One process's RocksDB: the frontiers, seen sets and pages of its domains, and their one change log. */
export class DomainStore {
  readonly database: Database;
  readonly meta: StoreMeta;
  /** Oldest first. The last is the current run. */
  readonly runs: StoreRun[];
  /** The domains that it serves. Each domain that it has data for is in exactly one of these four maps. */
  readonly domains = new Map<string, DomainRecord>();
  readonly incoming = new Map<string, DomainRecord>();
  readonly superseded = new Map<string, DomainRecord>();
  readonly released = new Map<string, DomainRecord>();
  readonly collectionRules = new CollectionRules([]);
  /** Notified after each commit. */
  readonly committed = new Condition();
  /** The sequence number of the last committed log entry. `meta.head` is ahead of it during a transaction. */
  head: number;
  readonly tail: LogTail;
  readonly #semaphore = new Semaphore();
  readonly #options: StoreOptions;

  /** Throws `DamagedDatabaseError` for a damaged store. */
  static async open(directory: string, options: StoreOptions): Promise<DomainStore> {
    let store: DomainStore | undefined;
    const database = await Database.open(directory, STORE_FORMAT, (error) => store && options.onFailure(error));
    try {
      const { dedicated } = options;
      const meta = (await database.get<StoreMeta>(META)) ?? {
        id: randomBytes(6).toString('hex'),
        dedicated,
        head: 0,
        serial: 0,
      };
      const previousRuns = (await database.get<StoreRun[]>(RUNS)) ?? [];
      const runs = [
        ...previousRuns,
        { id: Math.max(Date.now(), (previousRuns.at(-1)?.id ?? 0) + 1), start: meta.head },
      ];
      await database.put(META, meta);
      await database.put(RUNS, runs.slice(-MAX_RUNS));
      // The store id and the run id are about to be published, so they must survive a power failure.
      await database.sync();
      store = new DomainStore(database, meta, runs, await database.getAll<DomainRecord>(DOMAINS), options);
      await store.loadCollectionRules();
      return store;
    } catch (error) {
      await database.close().catch(() => undefined);
      throw error;
    }
  }

  private constructor(
    database: Database,
    meta: StoreMeta,
    runs: StoreRun[],
    domains: Map<string, DomainRecord>,
    options: StoreOptions,
  ) {
    this.database = database;
    this.meta = meta;
    this.runs = runs;
    for (const [domain, record] of domains) this.#selectMap(record).set(domain, record);
    this.head = meta.head;
    this.tail = new LogTail(meta.head);
    this.#options = options;
  }

  get id(): string {
    return this.meta.id;
  }

  get runId(): number {
    return this.runs[this.runs.length - 1].id;
  }

  /** Reads the rules of one domain, or of all, from the disk. */
  async loadCollectionRules(domain?: string): Promise<void> {
    const prefix = domain === undefined ? COLLECTION_RULES : createKeyPrefix(COLLECTION_RULES, domain);
    for (const rule of (await this.database.getAll<CollectionRule>(prefix)).values()) this.collectionRules.set(rule);
  }

  hasData(domain: string): boolean {
    return this.#findRecord(domain) !== undefined || this.released.has(domain);
  }

  /** Runs `work` exclusively of other transactions, and commits its changes in one write batch. */
  transact<T>(work: TransactionBody<T>): Promise<T> {
    return this.#semaphore.run(async () => {
      try {
        // Only an upgrade writes to a released domain.
        const findRecord = (domain: string): DomainRecord | undefined =>
          this.#findRecord(domain) ?? (this.database.format < STORE_FORMAT ? this.released.get(domain) : undefined);
        const transaction = new Transaction(this, findRecord, this.#options.getTime());
        const result = await work(transaction);
        await this.database.write(await transaction.finish());
        this.head = this.meta.head;
        this.tail.append(transaction.loggedChanges, this.head);
        for (const callback of transaction.afterCommit) callback();
        this.committed.notifyAll();
        return result;
      } catch (error) {
        this.#options.onFailure(error);
        throw error;
      }
    });
  }

  /** Makes every committed transaction durable, and returns the head of the log. Call it before acknowledging a write. */
  async sync(): Promise<number> {
    const { head } = this;
    await this.database.sync().catch((error: unknown) => {
      this.#options.onFailure(error);
      throw error;
    });
    return head;
  }

  /**
   * Marks the database as damaged and ends the process. The next process renames its directory and starts an empty
   * store.
   */
  failAsDamaged(error: Error): never {
    this.database.markDamaged();
    this.#options.onFailure(error);
    throw error;
  }

  /** Changes the records of domains in one transaction. A domain without a record gets an empty one first. */
  updateDomains(changes: Iterable<[domain: string, change: Partial<DomainRecord>]>): Promise<void> {
    return this.transact((transaction) => {
      for (const [domain, change] of changes) {
        const record = this.#findRecord(domain) ?? { epoch: 0, pages: 0 };
        this.#selectMap(record).delete(domain);
        this.#selectMap(Object.assign(record, change)).set(domain, record);
        transaction.putOnCommit(DOMAINS + domain, record);
      }
    });
  }

  /** Deletes the remaining keys of a superseded domain. Call it after the owner has confirmed the domain's pages. */
  deleteSuperseded(domain: string): Promise<void> {
    return this.transact(({ batch }) => {
      if (!this.superseded.delete(domain)) return;
      for (const table of [...DOMAIN_TABLES, PAGE_COUNTS]) batch.deletePrefix(createKeyPrefix(table, domain));
      batch.delete(DOMAINS + domain);
    });
  }

  /**
   * Records whether a migration into this store is running. `serial` is the source's last serial, which later ones must
   * exceed.
   */
  setMigrationTarget(isInheriting: boolean, serial = 0): Promise<void> {
    return this.transact((transaction) =>
      transaction.putOnCommit(
        META,
        Object.assign(this.meta, { isInheriting, serial: Math.max(serial, this.meta.serial) }),
      ),
    );
  }

  /** Permanently stops serving every domain. */
  async release(): Promise<void> {
    await this.transact((transaction) => {
      transaction.putOnCommit(META, Object.assign(this.meta, { isReleased: true }));
      for (const [domain, record] of this.domains) this.released.set(domain, record);
      this.domains.clear();
    });
    await this.sync();
  }

  close(): Promise<void> {
    return this.#semaphore.run(() => this.database.close());
  }

  #findRecord(domain: string): DomainRecord | undefined {
    return this.domains.get(domain) ?? this.incoming.get(domain) ?? this.superseded.get(domain);
  }

  #selectMap({ isSuperseded, isArriving }: DomainRecord): Map<string, DomainRecord> {
    if (isSuperseded) return this.superseded;
    if (isArriving) return this.incoming;
    return this.meta.isReleased ? this.released : this.domains;
  }
}
