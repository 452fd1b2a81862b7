import { mkdirSync } from 'node:fs';
import type RocksDB from 'rocksdb-native';
import { pack, unpack } from '../../../protocol/transport/codec.ts';
import { coalesceCalls } from '../async/concurrency.ts';
import { DamagedDatabaseError, FORMAT_KEY, findCorruption, openRocksDb, SYNC_COUNT_KEY } from './rocksdb.ts';
import { SyncMarker } from './sync-marker.ts';

export interface Entry {
  key: string;
  value: Buffer;
}

/** Sorts after every character of a key, so `prefix + MAX_KEY_SUFFIX` is the upper bound of a prefix scan. */
const MAX_KEY_SUFFIX = '\u{10ffff}';
const SCAN_BATCH_SIZE = 1024;
const INITIAL_READ_SIZE = 8;

/** Encodes a non-negative integer so that lexicographic order equals numeric order. */
export function encodeSortable(value: number): string {
  return value.toString(36).padStart(11, '0');
}

/**
 * The number of entries to read next, after `count` entries of `bytes` in total. Values range from a few bytes to many
 * megabytes, so it estimates how many more fit in `maxBytes` from their mean size.
 */
export function getNextReadSize(count: number, bytes: number, maxBytes: number): number {
  return count === 0
    ? INITIAL_READ_SIZE
    : Math.min(count * 4, SCAN_BATCH_SIZE, Math.ceil(((maxBytes - bytes) * count) / (bytes + 1)));
}

/** The value of an operation that deletes its key. */
const DELETE_KEY = 'key';
/** The value of an operation that deletes every key that starts with its key. */
const DELETE_PREFIX = 'prefix';

/** Operations that are applied atomically, in insertion order. */
export class WriteBatch {
  /** `value` is the bytes to put, or `DELETE_KEY` or `DELETE_PREFIX` for a deletion. */
  readonly operations: { key: string; value: Uint8Array | typeof DELETE_KEY | typeof DELETE_PREFIX }[] = [];

  put(key: string, value: unknown): void {
    this.putBytes(key, pack(value));
  }

  putBytes(key: string, value: Uint8Array): void {
    this.operations.push({ key, value });
  }

  delete(key: string): void {
    this.operations.push({ key, value: DELETE_KEY });
  }

  deletePrefix(prefix: string): void {
    this.operations.push({ key: prefix, value: DELETE_PREFIX });
  }
}

/** Reads a RocksDB with text keys and MessagePack values, or a snapshot of one. */
export class DatabaseReader {
  readonly #rocks: RocksDB;
  readonly #rethrow: (error: unknown) => never;

  constructor(rocks: RocksDB, rethrow: (error: unknown) => never) {
    this.#rocks = rocks;
    this.#rethrow = rethrow;
  }

  async get<T>(key: string): Promise<T | undefined> {
    return (await this.getMany<T>([key]))[0];
  }

  async getMany<T>(keys: string[]): Promise<(T | undefined)[]> {
    return (await this.getBytes(keys)).map((bytes) => (bytes ? unpack<T>(bytes) : undefined));
  }

  /** Reads all `keys` in one call to RocksDB's thread pool, which costs far less than one call per key. */
  async getBytes(keys: string[]): Promise<(Buffer | null)[]> {
    if (keys.length === 0) return [];
    const batch = this.#rocks.read({ capacity: keys.length });
    const values = Promise.all(keys.map((key) => batch.get(key)));
    const flushed = batch.flush().finally(() => batch.destroy());
    return (await Promise.all([values, flushed]).catch(this.#rethrow))[0];
  }

  /** Up to `limit` entries whose keys start with `prefix`, in key order. `after` is an exclusive lower bound. */
  async scanPrefix(prefix: string, limit: number, after?: string): Promise<Entry[]> {
    const start = after === undefined ? { gte: prefix } : { gt: after };
    const capacity = Math.min(limit, SCAN_BATCH_SIZE) + 1;
    const iterator = this.#rocks.iterator({ lt: prefix + MAX_KEY_SUFFIX, limit, capacity, ...start });
    return Array.fromAsync(iterator, ({ key, value }) => ({ key: key.toString(), value })).catch(this.#rethrow);
  }

  /** Yields every entry under `prefix`, in batches of `size`. The caller may write between batches. */
  async *scanBatches(prefix: string, size = SCAN_BATCH_SIZE): AsyncGenerator<Entry[]> {
    for (let after: string | undefined; ;) {
      const entries = await this.scanPrefix(prefix, size, after);
      if (entries.length > 0) yield entries;
      if (entries.length < size) return;
      after = entries[size - 1].key;
    }
  }

  /** Every value under `prefix`, keyed by its key without the prefix. */
  async getAll<T>(prefix: string): Promise<Map<string, T>> {
    const values = new Map<string, T>();
    for await (const entries of this.scanBatches(prefix)) {
      for (const { key, value } of entries) values.set(key.slice(prefix.length), unpack<T>(value));
    }
    return values;
  }

  /** The first key under `prefix` that sorts after every key starting with `skippedPrefix`. */
  async findNextKey(prefix: string, skippedPrefix?: string): Promise<string | undefined> {
    return (
      await this.scanPrefix(prefix, 1, skippedPrefix === undefined ? undefined : skippedPrefix + MAX_KEY_SUFFIX)
    )[0]?.key;
  }

  close(): Promise<void> {
    return this.#rocks.close();
  }
}

/** A writable RocksDB. A completed write survives a process crash, and survives power loss once `sync` has resolved. */
export class Database extends DatabaseReader {
  /** The format version that was stored when it was opened. A migration writes the new version under `FORMAT_KEY`. */
  format = 0;
  readonly #rocks: RocksDB;
  readonly #marker: SyncMarker;
  readonly #rethrow: (error: unknown) => never;
  readonly #groupSync = coalesceCalls(() => this.#syncLog());
  #syncCount = 0;
  #startedWriteCount = 0;
  #finishedWriteCount = 0;
  #syncedWriteCount = 0;

  /**
   * Opens or creates the database in `directory`. Throws `DamagedDatabaseError` if it is corrupt, and `bad_setting` if
   * its format version is newer than `format`. `onDamage` is called when a later operation detects corruption.
   */
  static async open(directory: string, format: number, onDamage?: (error: Error) => void): Promise<Database> {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    const marker = new SyncMarker(directory);
    const rethrow = (error: unknown): never => {
      const corruption = findCorruption(error);
      if (!corruption) throw error;
      marker.recordDamage();
      const damage = new DamagedDatabaseError(directory, corruption.message);
      onDamage?.(damage);
      throw damage;
    };
    let rocks: RocksDB | undefined;
    try {
      rocks = await openRocksDb(directory, format, marker);
      const database = new Database(rocks, marker, rethrow);
      const [storedFormat = format, syncCount = 0] = await database.getMany<number>([FORMAT_KEY, SYNC_COUNT_KEY]);
      database.#syncCount = syncCount;
      database.format = storedFormat;
      await database.put(FORMAT_KEY, storedFormat);
      await database.sync();
      return database;
    } catch (error) {
      await rocks?.close().catch(() => undefined);
      marker.close();
      throw error;
    }
  }

  private constructor(rocks: RocksDB, marker: SyncMarker, rethrow: (error: unknown) => never) {
    super(rocks, rethrow);
    this.#rocks = rocks;
    this.#marker = marker;
    this.#rethrow = rethrow;
  }

  put(key: string, value: unknown): Promise<void> {
    const batch = new WriteBatch();
    batch.put(key, value);
    return this.write(batch);
  }

  async write({ operations }: WriteBatch): Promise<void> {
    if (operations.length === 0) return;
    const batch = this.#rocks.write({ capacity: operations.length });
    for (const { key, value } of operations) {
      if (value === DELETE_KEY) batch.tryDelete(key);
      else if (value === DELETE_PREFIX) batch.tryDeleteRange(key, key + MAX_KEY_SUFFIX);
      else batch.tryPut(key, value);
    }
    this.#startedWriteCount++;
    await batch
      .flush()
      .finally(() => batch.destroy())
      .catch(this.#rethrow);
    this.#finishedWriteCount++;
  }

  /** Makes every write that has finished, or that a read has seen, durable. Concurrent calls share one fsync. */
  async sync(): Promise<void> {
    if (this.#syncedWriteCount < this.#startedWriteCount) await this.#groupSync();
  }

  /** Writes the memtables to table files, which frees their memory. */
  flush(): Promise<void> {
    return this.#rocks.flush().catch(this.#rethrow);
  }

  /** Makes the next `open` throw `DamagedDatabaseError`, for damage that only the caller can detect. */
  markDamaged(): void {
    this.#marker.recordDamage();
  }

  /** A read-only, point-in-time view. Close it after use. */
  createSnapshot(): DatabaseReader {
    return new DatabaseReader(this.#rocks.snapshot(), this.#rethrow);
  }

  /** `beforeUnlock` runs while no other process can open the directory. */
  override async close(beforeUnlock?: () => void): Promise<void> {
    try {
      await super.close();
      // Background flushes may have extended the MANIFEST since the last sync.
      if (this.#marker.state && !this.#marker.state.isDamaged) this.#marker.recordSync(this.#marker.state.syncCount);
      beforeUnlock?.();
    } finally {
      this.#marker.close();
    }
  }

  async #syncLog(): Promise<void> {
    const writeCount = this.#finishedWriteCount;
    if (this.#syncedWriteCount === this.#startedWriteCount) return;
    const syncCount = ++this.#syncCount;
    try {
      await this.#rocks.put(SYNC_COUNT_KEY, pack(syncCount));
      await this.#rocks.flushWAL();
      this.#marker.recordSync(syncCount);
    } catch (error) {
      this.#rethrow(error);
    }
    this.#syncedWriteCount = writeCount;
  }
}
