import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { type Change, HANDED_OVER_EPOCH, type LogCursor } from '../../../protocol/messages/internal/store.ts';
import { sumBy } from '../../common/arrays.ts';
import { Semaphore } from '../../common/async/concurrency.ts';
import { Database, WriteBatch } from '../../common/storage/database.ts';
import { type DocAddress, locateDocument, Segment } from '../segment/segment.ts';
import { DamagedSegmentError, PageCache } from '../segment/segment-file.ts';
import {
  createManifest,
  DELETIONS_PREFIX,
  EPOCH_PREFIX,
  FENCE_PREFIX,
  type Fence,
  getFenceKey,
  INDEX_FORMAT,
  MANIFEST_KEY,
  type Manifest,
} from './schema.ts';
import { type ChangeBatch, createBuildJob, type SegmentWriter } from './segment-writer.ts';

const LOOKUPS_PER_YIELD = 64;

/**
 * One replica's index: segment files, and a RocksDB with the manifest and the deletion bitmaps (see schema.ts).
 * A segment is synced before the manifest lists it, and is listed in the same write that advances the cursors.
 */
export class ShardIndex {
  readonly #directory: string;
  readonly #database: Database;
  readonly #cache: PageCache;
  readonly #writer: SegmentWriter;
  readonly #manifest: Manifest;
  readonly #fileNames = new Map<Segment, string>();
  readonly #updateLock = new Semaphore();
  readonly #commitLock = new Semaphore();
  #segments: Segment[] = [];
  #fences = new Map<string, Fence>();

  static async open(directory: string, cacheBytes: number, writer: SegmentWriter): Promise<ShardIndex> {
    const database = await Database.open(join(directory, 'rocksdb'), INDEX_FORMAT);
    let index: ShardIndex | undefined;
    try {
      // Segments of an earlier format cannot be read. This error makes the actor rebuild the index from the stores.
      if (database.format < INDEX_FORMAT)
        throw new DamagedSegmentError(directory, `its format ${database.format} precedes format ${INDEX_FORMAT}`);
      index = new ShardIndex(
        directory,
        database,
        cacheBytes,
        writer,
        (await database.get(MANIFEST_KEY)) ?? createManifest(),
      );
      index.#openSegments(await database.getAll<Uint8Array>(DELETIONS_PREFIX));
      index.#fences = await database.getAll<Fence>(FENCE_PREFIX);
      return index;
    } catch (error) {
      await (index ?? database).close();
      throw error;
    }
  }

  private constructor(
    directory: string,
    database: Database,
    cacheBytes: number,
    writer: SegmentWriter,
    manifest: Manifest,
  ) {
    this.#directory = join(directory, 'segments');
    this.#database = database;
    this.#cache = new PageCache(cacheBytes);
    this.#writer = writer;
    this.#manifest = manifest;
  }

  /** Valid until the next `await`. A merge may then close a segment, unless the caller has called `file.retain`. */
  get segments(): readonly Segment[] {
    return this.#segments;
  }

  get cursors(): Readonly<Record<string, LogCursor>> {
    return this.#manifest.cursors;
  }

  get isComplete(): boolean {
    return this.#manifest.isComplete;
  }

  /** The sequence number of the last searchable entry of `store`'s change log. */
  getIndexedSequence(store: string): number {
    return this.cursors[store]?.sequence ?? 0;
  }

  get stores(): readonly string[] {
    return this.#manifest.stores;
  }

  /** While a store has a fence, the index may lack changes before its cursor, so none of them is acknowledged. */
  listFences(store?: string): Fence[] {
    return [...this.#fences.values().filter((fence) => store === undefined || fence.store === store)];
  }

  /** A fence that was created again after `listFences` returned it is kept. */
  clearFences(fences: Fence[]): Promise<void> {
    return this.#updateLock.run(async () => {
      const batch = new WriteBatch();
      for (const fence of fences) {
        const key = getFenceKey(fence);
        if (this.#fences.get(key) === fence && this.#fences.delete(key)) batch.delete(FENCE_PREFIX + key);
      }
      await this.#commitLock.run(() => this.#commit(batch));
    });
  }

  /** Makes the next `open` throw `DamagedDatabaseError`. */
  markDamaged(): void {
    this.#database.markDamaged();
  }

  /** The live document with `url`, whose hash is `key`. */
  findByUrl(url: string, key: number): DocAddress | undefined {
    for (const segment of this.#segments) {
      const document = segment.findByUrl(url, key);
      if (document >= 0) return { segment, document };
    }
    return undefined;
  }

  findById(id: number): DocAddress | undefined {
    return locateDocument(this.#segments, id);
  }

  /** Makes `changeBatches` searchable atomically, and commits `cursors`. The last change to each URL wins. */
  apply(changeBatches: ChangeBatch[], cursors: Record<string, LogCursor>): Promise<void> {
    return this.#updateLock.run(async () => {
      const batch = new WriteBatch();
      const latest = await this.#selectLatestChanges(changeBatches, batch);
      const replacedIds = await this.#findReplacedIds(latest);
      const upserts = filterChanges(latest, ([, , , , , , document]) => document !== null);
      const newSegments = upserts.length === 0 ? [] : [await this.#buildSegment(upserts)];

      await this.#commitLock.run(async () => {
        // Deleting and adding in one turn of the event loop means that every query sees each page exactly once.
        this.#deleteDocuments(
          replacedIds.map((id) => this.findById(id)),
          batch,
        );
        this.#segments = [...this.#segments, ...newSegments];
        this.#manifest.nextId += sumBy(upserts, ({ changes }) => changes.length);
        await this.#commit(batch, { cursors: { ...this.cursors, ...cursors } });
      });
    });
  }

  /** Deletes the remaining documents of the retired `store`, and resets its cursor. */
  async dropStore(store: string): Promise<void> {
    await this.clearFences(this.listFences(store));
    return this.#updateLock.run(async () => {
      const batch = new WriteBatch();
      const storeIndex = this.stores.indexOf(store);
      await this.#commitLock.run(async () => {
        for (const segment of this.#segments) {
          const { stores } = segment.getOrigins();
          this.#deleteDocuments(
            listAddresses(segment, (document) => stores[document] === storeIndex),
            batch,
          );
        }
        await this.#commit(batch, { cursors: { ...this.cursors, [store]: { run: 0, sequence: 0 } } });
      });
    });
  }

  markComplete(): Promise<void> {
    return this.#commitLock.run(() => this.#commit(new WriteBatch(), { isComplete: true }));
  }

  /** Merges the segments in `[start, end)` into one. Updates may run concurrently; other merges must not. */
  async merge(start: number, end: number, isIdle = false): Promise<void> {
    const sourceSegments = this.#segments.slice(start, end);
    const sources = sourceSegments.map((segment) => ({
      path: this.#getPath(segment),
      deletions: segment.deletions.slice(),
    }));
    const hasLiveDocuments = sourceSegments.some(({ deletedCount, documentCount }) => deletedCount < documentCount);
    const merged = hasLiveDocuments
      ? [await this.#writeSegment((path) => this.#writer.merge({ path, sources, isIdle }))]
      : [];

    await this.#commitLock.run(async () => {
      const batch = new WriteBatch();
      this.#segments = this.#segments.toSpliced(start, sourceSegments.length, ...merged);
      // Documents that were deleted while the merge ran are still live in its result.
      const deleted = sourceSegments.flatMap((segment) =>
        listAddresses(segment, (document) => segment.isDeleted(document)),
      );
      this.#deleteDocuments(
        deleted.map(({ segment, document }) => this.findById(segment.columns.ids[document])),
        batch,
      );
      for (const segment of sourceSegments) batch.delete(DELETIONS_PREFIX + this.#fileNames.get(segment));
      await this.#commit(batch);
    });
    for (const segment of sourceSegments) {
      segment.file.close();
      rmSync(this.#getPath(segment));
      this.#fileNames.delete(segment);
    }
  }

  async close(): Promise<void> {
    await this.#commitLock.run(() => this.#database.close());
    for (const segment of this.#fileNames.keys()) segment.file.close();
  }

  #openSegments(deletions: Map<string, Uint8Array>): void {
    mkdirSync(this.#directory, { recursive: true });
    for (const name of readdirSync(this.#directory)) {
      if (!this.#manifest.segments.includes(name)) rmSync(join(this.#directory, name));
    }
    this.#segments = this.#manifest.segments.map((name) => this.#openSegment(name, deletions.get(name)));
  }

  #openSegment(name: string, deletions?: Uint8Array): Segment {
    const path = join(this.#directory, name);
    if (!existsSync(path)) throw new DamagedSegmentError(path, 'the file is missing');
    const segment = new Segment(path, this.#cache, deletions);
    this.#fileNames.set(segment, name);
    return segment;
  }

  async #writeSegment(writeFile: (path: string) => Promise<void> | void): Promise<Segment> {
    const name = `${this.#manifest.nextSegment++}.segment`;
    await writeFile(join(this.#directory, name));
    return this.#openSegment(name);
  }

  /** Ids of the documents that `changeBatches` replace. Each lookup reads stored text, so it yields to queries. */
  async #findReplacedIds(changeBatches: ChangeBatch[]): Promise<number[]> {
    const ids: number[] = [];
    for (const [url, key] of changeBatches.flatMap(({ changes }) => changes)) {
      const address = this.findByUrl(url, key);
      if (!address) continue;
      ids.push(address.segment.columns.ids[address.document]);
      if (ids.length % LOOKUPS_PER_YIELD === 0) await setImmediate();
    }
    return ids;
  }

  #buildSegment(upserts: ChangeBatch[]): Promise<Segment> {
    const { stores } = this.#manifest;
    for (const { store } of upserts) if (!stores.includes(store)) stores.push(store);
    return this.#writeSegment((path) => this.#writer.build(createBuildJob(path, upserts, this.#manifest)));
  }

  /** The last change to each URL. A change from a former owner of its domain is skipped, and creates a fence. */
  async #selectLatestChanges(changeBatches: ChangeBatch[], batch: WriteBatch): Promise<ChangeBatch[]> {
    const domains = [...new Set(changeBatches.flatMap(({ changes }) => changes.map(([, , domain]) => domain)))];
    const storedEpochs = await this.#database.getMany<number>(domains.map((domain) => EPOCH_PREFIX + domain));
    const maxEpochs = new Map(domains.map((domain, index) => [domain, storedEpochs[index] ?? 0]));
    const latestByUrl = new Map<string, Change>();
    const fences = new Map<string, Fence>();
    for (const { store, changes } of changeBatches) {
      for (const change of changes) {
        const [url, , domain, epoch] = change;
        const maxEpoch = maxEpochs.get(domain) ?? 0;
        if (epoch === HANDED_OVER_EPOCH) continue;
        if (epoch < maxEpoch) {
          const fence = { store, domain, epoch: maxEpoch };
          fences.getOrInsert(getFenceKey(fence), fence);
          continue;
        }
        if (epoch > maxEpoch) {
          maxEpochs.set(domain, epoch);
          batch.put(EPOCH_PREFIX + domain, epoch);
        }
        latestByUrl.set(url, change);
      }
    }
    for (const [key, fence] of fences) {
      this.#fences.set(key, fence);
      batch.put(FENCE_PREFIX + key, fence);
    }
    return filterChanges(changeBatches, (change) => latestByUrl.get(change[0]) === change);
  }

  #deleteDocuments(addresses: (DocAddress | undefined)[], batch: WriteBatch): void {
    const changedSegments = new Set<Segment>();
    for (const address of addresses) {
      if (!address) continue;
      address.segment.delete(address.document);
      changedSegments.add(address.segment);
    }
    for (const segment of changedSegments)
      batch.put(DELETIONS_PREFIX + this.#fileNames.get(segment), segment.deletions);
  }

  /**
   * Applies `progress` to the manifest in memory only after the sync, so that a power cut cannot revert a cursor that
   * was reported, or restore a deleted segment.
   */
  async #commit(batch: WriteBatch, progress: Partial<Manifest> = {}): Promise<void> {
    this.#manifest.segments = this.#segments.map((segment) => this.#fileNames.get(segment) as string);
    batch.put(MANIFEST_KEY, { ...this.#manifest, ...progress });
    await this.#database.write(batch);
    await this.#database.sync();
    Object.assign(this.#manifest, progress);
  }

  #getPath(segment: Segment): string {
    return join(this.#directory, this.#fileNames.get(segment) as string);
  }
}

/** Omits the batches that become empty. */
function filterChanges(batches: ChangeBatch[], predicate: (change: Change) => boolean): ChangeBatch[] {
  return batches
    .map(({ store, changes }) => ({ store, changes: changes.filter(predicate) }))
    .filter(({ changes }) => changes.length > 0);
}

function listAddresses(segment: Segment, predicate: (document: number) => boolean): DocAddress[] {
  const addresses: DocAddress[] = [];
  for (let document = 0; document < segment.documentCount; document++)
    if (predicate(document)) addresses.push({ segment, document });
  return addresses;
}
