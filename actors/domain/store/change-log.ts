import type { Change, ChangesReply, ChangesRequest } from '../../../protocol/messages/internal/store.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { MIB } from '../../../protocol/units.ts';
import { getNextReadSize } from '../../common/storage/database.ts';
import { estimateChangeBytes } from './log-tail.ts';
import { createLogKey, createPageKey, DOCUMENTS, LOG, type LogEntry, parseLogKey } from './schema.ts';
import type { DomainStore } from './store.ts';

const ENTRIES_PER_READ = 4096;
const MAX_REPLY_BYTES = 2 * MIB;

/** One shard's changes, and the sequence number of the last log entry that was scanned for them. */
interface LogPartition {
  changes: Change[];
  sequence: number;
}

/**
 * Reads one shard's partition of the change log after the cursor `since`. It syncs the entries before it returns them.
 */
export async function readChangeLog(store: DomainStore, request: ChangesRequest): Promise<ChangesReply> {
  const { reader, since, waitMs } = request;
  const nextRun = store.runs.find((run) => run.id > since.run);
  if (nextRun && since.sequence > nextRun.start) {
    store.failAsDamaged(
      new Error(
        `The shard ${reader} has log entry ${since.sequence}, but the store went back to entry ${nextRun.start}.`,
      ),
    );
  }

  store.tail.setReaderPosition(reader, since.sequence);
  // A cursor from an earlier run gets a reply without a long poll, since write acknowledgements wait for that reply.
  if (!nextRun) await store.committed.waitUntil(() => store.head > since.sequence, waitMs);
  const isOnDisk = store.head > since.sequence && !store.tail.getChange(since.sequence + 1);
  const { changes, sequence } = isOnDisk ? await readFromDisk(store, request) : readFromTail(store, request);
  if (sequence > since.sequence) await store.sync();
  return { changes, next: { run: store.runId, sequence }, head: Math.max(store.head, sequence) };
}

function readFromTail({ tail, head }: DomainStore, { shard, shards, since }: ChangesRequest): LogPartition {
  const changes: Change[] = [];
  let sequence = Math.min(since.sequence, head);
  for (let bytes = 0; sequence < head && bytes < MAX_REPLY_BYTES;) {
    const change = tail.getChange(++sequence) as Change;
    if (change[1] % shards !== shard) continue;
    changes.push(change);
    bytes += estimateChangeBytes(change);
  }
  return { changes, sequence };
}

/**
 * A page that changed after the log scan is returned with its newer content. That is harmless, as its newer entry
 * follows.
 */
async function readFromDisk(
  { database, head }: DomainStore,
  { shard, shards, since }: ChangesRequest,
): Promise<LogPartition> {
  const entries = await database.scanPrefix(LOG, ENTRIES_PER_READ, createLogKey(since.sequence));
  const partitionEntries = entries
    .map(({ key, value }) => ({ key, entry: unpack<LogEntry>(value) }))
    .filter(({ entry: [, , hash] }) => hash % shards === shard);
  const changes: Change[] = [];
  for (let bytes = 0; changes.length < partitionEntries.length && bytes < MAX_REPLY_BYTES;) {
    const next = partitionEntries.slice(
      changes.length,
      changes.length + getNextReadSize(changes.length, bytes, MAX_REPLY_BYTES),
    );
    const documents = await database.getBytes(
      next.map(({ entry: [url, domain] }) => createPageKey(DOCUMENTS, url, domain)),
    );
    for (const [index, { key, entry }] of next.entries()) {
      const [url, domain, hash, epoch, isTombstone, isImported] = entry;
      changes.push([url, hash, domain, epoch, parseLogKey(key), isImported, isTombstone ? null : documents[index]]);
      bytes += documents[index]?.length ?? 0;
    }
  }
  if (changes.length < partitionEntries.length)
    return { changes, sequence: parseLogKey(partitionEntries[changes.length].key) - 1 };
  const scanned = entries.length > 0 ? parseLogKey(entries[entries.length - 1].key) : 0;
  return { changes, sequence: entries.length < ENTRIES_PER_READ ? Math.max(head, scanned) : scanned };
}
