import { rmSync } from 'node:fs';
import { Database, WriteBatch } from '../../common/storage/database.ts';
import { DamagedDatabaseError } from '../../common/storage/rocksdb.ts';
import { isTombstone, type Row } from '../../runtime/state/bucket.ts';

const SNAPSHOT_FORMAT = 1;
const POSITION_KEY = 'position';
/** This prefix and a row's key map to its `RowVersion`. */
const VERSION_PREFIX = 'r\0';
/** This prefix and a row's key map to its bytes. */
const VALUE_PREFIX = 'v\0';

export interface RowVersion extends Pick<Row, 'revision' | 'writtenAt'> {
  isDeleted: boolean;
}

/** How far the snapshot has followed the bucket. */
export interface SnapshotPosition {
  /** Identifies the stream. It is unset while the snapshot has to be compared with the bucket row by row. */
  streamCreatedAt?: string;
  revision: number;
  rowCount: number;
  /** A copy of `Watermark.compactedBefore`: rows that were deleted before this time may have left no tombstone. */
  compactedBefore?: number;
}

/** One machine's copy of the durable bucket's rows and tombstones, in a RocksDB. */
export class StateSnapshot {
  position: SnapshotPosition;
  readonly #database: Database;

  /** A damaged snapshot is replaced by an empty one, which the bucket then fills. */
  static async open(directory: string, onRebuild: (cause: Error) => void): Promise<StateSnapshot> {
    const database = await Database.open(directory, SNAPSHOT_FORMAT).catch((error: unknown) => {
      if (!(error instanceof DamagedDatabaseError)) throw error;
      rmSync(directory, { recursive: true });
      onRebuild(error);
      return Database.open(directory, SNAPSHOT_FORMAT);
    });
    try {
      return new StateSnapshot(database, (await database.get(POSITION_KEY)) ?? { revision: 0, rowCount: 0 });
    } catch (error) {
      await database.close();
      throw error;
    }
  }

  private constructor(database: Database, position: SnapshotPosition) {
    this.#database = database;
    this.position = position;
  }

  getVersions(keys: string[]): Promise<(RowVersion | undefined)[]> {
    return this.#database.getMany(keys.map((key) => VERSION_PREFIX + key));
  }

  getAllVersions(): Promise<Map<string, RowVersion>> {
    return this.#database.getAll(VERSION_PREFIX);
  }

  async getBytes(key: string): Promise<Uint8Array> {
    return (await this.#database.getBytes([VALUE_PREFIX + key]))[0] as Uint8Array;
  }

  /** Stores `rows`, deletes `droppedKeys` and changes the position, in one write. No key may be given twice. */
  async update(change: Partial<SnapshotPosition>, rows: Row[] = [], droppedKeys: string[] = []): Promise<void> {
    const addedCount = (await this.getVersions(rows.map(({ key }) => key))).filter((version) => !version).length;
    const position = {
      ...this.position,
      ...change,
      rowCount: this.position.rowCount + addedCount - droppedKeys.length,
    };
    const batch = new WriteBatch();
    for (const row of rows) {
      const version: RowVersion = { revision: row.revision, writtenAt: row.writtenAt, isDeleted: isTombstone(row) };
      batch.put(VERSION_PREFIX + row.key, version);
      batch.putBytes(VALUE_PREFIX + row.key, row.bytes);
    }
    for (const key of droppedKeys) for (const prefix of [VERSION_PREFIX, VALUE_PREFIX]) batch.delete(prefix + key);
    batch.put(POSITION_KEY, position);
    await this.#database.write(batch);
    if (rows.length > 0) await this.#database.sync();
    this.position = position;
  }

  close(): Promise<void> {
    return this.#database.close();
  }
}
