import { join } from 'node:path';
import { getErrorMessage, ignoreTransientError, isTransient, KachiError } from '../../../protocol/errors.ts';
import { pack } from '../../../protocol/transport/codec.ts';
import { mapConcurrent, Semaphore, sleep } from '../../common/async/concurrency.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import {
  type Bucket,
  isProbeKey,
  PROBE_TABLE,
  type Row,
  WATERMARK_KEY,
  type Watermark,
} from '../../runtime/state/bucket.ts';
import { SNAPSHOT_DIRECTORY } from '../data-directory.ts';
import { compactBucket } from './compaction.ts';
import { type RowVersion, StateSnapshot } from './snapshot.ts';

const AUDIT_INTERVAL_MS = 1000;
const BATCH_ROWS = 256;
const READ_CONCURRENCY = 32;
/** A snapshot that was not current within this time lets the other machines' snapshots restore rows first. */
const MAX_SNAPSHOT_AGE_MS = 10_000;
const STALE_SNAPSHOT_DELAY_MS = 3 * AUDIT_INTERVAL_MS;
const COMPACTION_INTERVAL_MS = 3_600_000;
const TOMBSTONE_TTL_MS = 86_400_000;
const MIN_COMPACTED_TOMBSTONES = 1000;

/** A healthy bucket's revisions only rise, so the clocks of different servers are compared only after a loss. */
function isOlder(row: Row, saved: RowVersion): boolean {
  return row.writtenAt < saved.writtenAt && (row.revision < saved.revision || row.isRestored);
}

/**
 * Replicates the durable bucket into this machine's snapshot, and writes back the rows and tombstones that the bucket
 * has lost. Every supervisor runs one. They need no coordination, as each write is a compare-and-set.
 */
export class StateAuditor {
  readonly #runtime: Runtime;
  readonly #bucket: Bucket;
  readonly #comparesEveryCopy: boolean;
  readonly #semaphore = new Semaphore();
  #snapshot: StateSnapshot | undefined;
  /** The copy of the bucket that was last compared row by row. */
  #comparedCopyId: string | undefined;
  #auditedAt = Number.NEGATIVE_INFINITY;
  #isClosed = false;

  /** Without `comparesEveryCopy`, rows are compared only when the bucket's counts show a loss. */
  constructor(runtime: Runtime, comparesEveryCopy: boolean) {
    this.#runtime = runtime;
    this.#bucket = runtime.state.durableBucket;
    this.#comparesEveryCopy = comparesEveryCopy;
  }

  /** Resolves when the bucket has every row that the snapshot has. A failure is transient. */
  audit(): Promise<void> {
    return this.#semaphore.run(async () => {
      if (this.#isClosed) return;
      try {
        this.#snapshot ??= await StateSnapshot.open(join(this.#runtime.dataDirectory, SNAPSHOT_DIRECTORY), (cause) => {
          void this.#runtime.reportRepair({ kind: 'file-rebuilt', subject: SNAPSHOT_DIRECTORY }, cause);
        });
        await this.#auditSnapshot(this.#snapshot);
      } catch (cause) {
        if (isTransient(cause)) throw cause;
        // After a full disk or corruption, RocksDB must be opened again.
        await this.#closeSnapshot();
        throw new KachiError('unavailable', `Cannot use the snapshot of the state: ${getErrorMessage(cause)}`, {
          cause,
        });
      }
    });
  }

  /** Audits the bucket until `signal` aborts. */
  async auditContinuously(signal: AbortSignal): Promise<void> {
    const { log, state } = this.#runtime;
    for (; !signal.aborted; await sleep(AUDIT_INTERVAL_MS, signal)) {
      await this.audit().catch(async (error: unknown) => {
        log.info({ reason: getErrorMessage(error) }, 'state audit failed');
        // A server that restarted without its data has no bucket.
        for (const bucket of [state.durableBucket, state.leaseBucket])
          await ignoreTransientError(bucket.createIfMissing());
      });
    }
  }

  /**
   * Version 0.1.0 removed tombstones singly, and the values behind them would return at the next kill. So a bucket that
   * was never compacted is compacted now, with every tombstone kept. Call it after `audit`.
   */
  async migrateBucket(): Promise<void> {
    const { watermark } = await this.#bucket.getWatermark();
    if (watermark?.compactedBefore === undefined && this.#comparedCopyId)
      await compactBucket(this.#bucket, 0, this.#comparedCopyId);
  }

  async compactPeriodically(signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; await sleep(COMPACTION_INTERVAL_MS, signal))
      await this.#compactIfDue().catch((error: unknown) =>
        this.#runtime.log.info({ reason: getErrorMessage(error) }, 'state compaction failed'),
      );
  }

  /** Saves the last writes. Call it after the actors have stopped. */
  async close(): Promise<void> {
    await this.#semaphore.run(async () => {
      this.#isClosed = true;
      const snapshot = this.#snapshot;
      if (snapshot?.position.streamCreatedAt)
        await this.#saveNewRows(snapshot, Number.POSITIVE_INFINITY).catch(() => undefined);
      await this.#closeSnapshot();
    });
  }

  async #closeSnapshot(): Promise<void> {
    await this.#snapshot?.close().catch(() => undefined);
    this.#snapshot = undefined;
  }

  async #auditSnapshot(snapshot: StateSnapshot): Promise<void> {
    const { watermark, revision } = await this.#bucket.getWatermark();
    const [info, probeKeys] = await Promise.all([this.#bucket.getInfo(), this.#bucket.listKeys(`${PROBE_TABLE}.`)]);
    const { position } = snapshot;
    const isBelowWatermark = info.rowCount < (watermark?.rowCount ?? 0);
    const isConsistent =
      watermark !== undefined &&
      !isBelowWatermark &&
      info.createdAt === position.streamCreatedAt &&
      info.lastRevision >= position.revision &&
      (!this.#comparesEveryCopy || info.copyId === this.#comparedCopyId) &&
      (await this.#saveNewRows(snapshot, info.lastRevision)) &&
      snapshot.position.rowCount <= info.rowCount - probeKeys.length;

    const cutoffTimes = [watermark?.compactedBefore, position.compactedBefore].filter((time) => time !== undefined);
    let compactedBefore = cutoffTimes.length > 0 ? Math.max(...cutoffTimes) : undefined;
    let { rowCount } = info;
    if (!isConsistent) {
      await snapshot.update({ streamCreatedAt: undefined, compactedBefore });
      await this.#reconcile(snapshot, isBelowWatermark);
      const after = await this.#bucket.getInfo();
      if (after.copyId !== info.copyId) throw new KachiError('unavailable', 'JetStream has changed its leader.');
      await snapshot.update({ streamCreatedAt: info.createdAt, revision: info.lastRevision });
      this.#comparedCopyId = info.copyId;
      ({ rowCount } = after);
      if (snapshot.position.rowCount === 0) compactedBefore ??= 0;
    }
    if (rowCount !== watermark?.rowCount)
      await this.#bucket.compareAndSet(
        WATERMARK_KEY,
        pack({ rowCount, compactedBefore } satisfies Watermark),
        revision,
      );
    this.#auditedAt = performance.now();
  }

  /**
   * Saves the rows written since the last call, up to `lastRevision`. Returns false at a row that is older than its
   * saved version.
   */
  async #saveNewRows(snapshot: StateSnapshot, lastRevision: number): Promise<boolean> {
    for (let { revision } = snapshot.position; revision < lastRevision;) {
      const rows = new Map<string, Row>();
      let isAtEnd = false;
      while (!isAtEnd && rows.size < BATCH_ROWS) {
        const row = await this.#bucket.getNextRow(revision);
        if (row && row.revision <= lastRevision) {
          revision = row.revision;
          if (!isProbeKey(row.key)) rows.set(row.key, row);
        }
        isAtEnd = !row || row.revision >= lastRevision;
      }
      const saved = await snapshot.getVersions([...rows.keys()]);
      if ([...rows.values()].some((row, index) => saved[index] && isOlder(row, saved[index]))) return false;
      if (rows.size > 0) await snapshot.update({ revision }, [...rows.values()]);
      if (isAtEnd) break;
    }
    return true;
  }

  /** Compares every row, and copies the newer version in whichever direction it is missing. */
  async #reconcile(snapshot: StateSnapshot, isBelowWatermark: boolean): Promise<void> {
    const { settings } = this.#runtime;
    const versions = await snapshot.getAllVersions();
    const bucketKeys = new Set(await this.#bucket.listKeys(''));
    const isStale = settings.machines.length > 1 && performance.now() - this.#auditedAt > MAX_SNAPSHOT_AGE_MS;
    if (isStale && (isBelowWatermark || versions.keys().some((key) => !bucketKeys.has(key))))
      await sleep(STALE_SNAPSHOT_DELAY_MS);

    const keys = [...bucketKeys.union(versions)].filter((key) => !isProbeKey(key));
    let restoredCount = 0;
    try {
      for (let start = 0; start < keys.length; start += BATCH_ROWS) {
        const newerRows: Row[] = [];
        const droppedKeys: string[] = [];
        const reconcileKey = async (key: string): Promise<void> => {
          const saved = versions.get(key);
          const row = await this.#bucket.getRow(key);
          if (row && !(saved && isOlder(row, saved))) {
            if (row.revision !== saved?.revision || row.writtenAt !== saved.writtenAt) newerRows.push(row);
          } else if (!saved) return;
          else if (!row && saved.writtenAt < (await this.#getCompactedBefore(snapshot))) droppedKeys.push(key);
          else if (
            await this.#bucket.compareAndSet(key, await snapshot.getBytes(key), row?.revision ?? 0, saved.writtenAt)
          )
            restoredCount++;
        };
        await mapConcurrent(keys.slice(start, start + BATCH_ROWS), reconcileKey, READ_CONCURRENCY);
        await snapshot.update({}, newerRows, droppedKeys);
      }
    } finally {
      if (restoredCount > 0)
        void this.#runtime.reportRepair({ kind: 'state-restored', subject: SNAPSHOT_DIRECTORY, count: restoredCount });
    }
  }

  /** It reads the watermark again, since another machine may have compacted the bucket during this audit. */
  async #getCompactedBefore({ position }: StateSnapshot): Promise<number> {
    const { watermark } = await this.#bucket.getWatermark();
    return Math.max(position.compactedBefore ?? 0, watermark?.compactedBefore ?? 0);
  }

  /** Compacts when expired tombstones are most of the bucket. */
  async #compactIfDue(): Promise<void> {
    const copyId = this.#comparedCopyId;
    const cutoffTime = Date.now() - TOMBSTONE_TTL_MS;
    const versions = await this.#semaphore.run(async () => [
      ...((await this.#snapshot?.getAllVersions())?.values() ?? []),
    ]);
    const expiredCount = versions.filter(({ isDeleted, writtenAt }) => isDeleted && writtenAt < cutoffTime).length;
    if (
      copyId &&
      this.#runtime.disk.hasSpace() &&
      expiredCount > Math.max(MIN_COMPACTED_TOMBSTONES, versions.length / 2)
    )
      await compactBucket(this.#bucket, cutoffTime, copyId);
  }
}
