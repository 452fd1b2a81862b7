import { pack } from '../../../protocol/transport/codec.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { MIB } from '../../../protocol/units.ts';
import { mapConcurrent } from '../../common/async/concurrency.ts';
import {
  type Bucket,
  isProbeKey,
  isTombstone,
  PROBE_TABLE,
  WATERMARK_KEY,
  type Watermark,
} from '../../runtime/state/bucket.ts';

/** A row may have half a megabyte, and each write is synced. */
const REWRITE_CONCURRENCY = 4;
const RETRY_TIMEOUT_MS = 10_000;
/**
 * nats-server deletes the block files before a truncation point, but after a kill it reads overwritten values back from
 * the block that holds that point. So the point follows more than one block of padding.
 */
const MAX_BLOCK_BYTES = 8 * MIB;
const PADDING = new Uint8Array(MIB / 2);

/**
 * Drops the tombstones from before `cutoffTime`: it writes every other row again, and truncates the stream behind them.
 * Removing a tombstone alone would let a killed server bring back the value before it. Any number of processes may do
 * this at once. `copyId` names the copy that was just found complete; if another answers, nothing is truncated.
 */
export async function compactBucket(bucket: Bucket, cutoffTime: number, copyId: string): Promise<void> {
  let lastRevision = 0;
  for (let index = 0; index * PADDING.length <= MAX_BLOCK_BYTES; index++)
    lastRevision = await bucket.put(`${PROBE_TABLE}.padding.${index}`, PADDING);
  const keys = (await bucket.listKeys('')).filter((key) => !isProbeKey(key));
  const rewriteRow = async (key: string): Promise<void> => {
    for (;;) {
      const row = await bucket.getRow(key);
      if (!row || row.revision > lastRevision || (isTombstone(row) && row.writtenAt < cutoffTime)) return;
      if (await bucket.compareAndSet(key, row.bytes, row.revision)) return;
    }
  };
  await mapConcurrent(keys, (key) => retryTransient(RETRY_TIMEOUT_MS, () => rewriteRow(key)), REWRITE_CONCURRENCY);
  const { watermark, revision } = await bucket.getWatermark();
  const next: Watermark = { rowCount: 0, compactedBefore: Math.max(cutoffTime, watermark?.compactedBefore ?? 0) };
  if ((await bucket.getInfo()).copyId === copyId && (await bucket.compareAndSet(WATERMARK_KEY, pack(next), revision)))
    await bucket.truncate(lastRevision);
}
