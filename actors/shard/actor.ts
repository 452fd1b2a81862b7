import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { readChanges } from '../../protocol/messages/internal/store.ts';
import { Analyser } from '../common/analysis/analyser.ts';
import { sumBy } from '../common/arrays.ts';
import { Scheduler } from '../common/async/scheduler.ts';
import type { ActorSpec, Runtime } from '../runtime/runtime.ts';
import { HANDLERS } from './handlers.ts';
import { createSegmentWriter } from './index/segment-writer.ts';
import { ShardIndex } from './index/shard-index.ts';
import { reportFences } from './replication/fences.ts';
import { Indexer } from './replication/indexer.ts';
import { ReplicaSyncState } from './replication/sync-state.ts';

const LONG_POLL_TIMEOUT_MS = 2000;

/** The shard actor: one replica of one partition of the index. */
export async function start(runtime: Runtime, spec: ActorSpec<'shard'>): Promise<void> {
  const { id, directory, layout, shard } = spec;
  const { shards } = layout;
  const writer = createSegmentWriter(layout.analysis);
  const openIndex = (): Promise<ShardIndex> => ShardIndex.open(directory, runtime.settings.index.cache, writer);
  // The stores hold everything that the index does, so a damaged index is deleted and built again.
  const index = await openIndex().catch(async (error: unknown) => {
    if (!isCorruptionError(error)) throw error;
    await runtime.reportRepair({ kind: 'index-rebuilt', subject: directory }, error);
    deleteIndex(directory);
    return openIndex();
  });
  const fail = (error: unknown): void => {
    if (isCorruptionError(error)) index.markDamaged();
    runtime.fail(error);
  };
  const checkCorruption = async <T>(read: () => T | Promise<T>): Promise<T> => {
    try {
      return await read();
    } catch (error) {
      if (isCorruptionError(error)) fail(error);
      throw error;
    }
  };
  runtime.onStop(() => index.close());
  runtime.onStop(writer.close);

  const indexer = new Indexer({
    index,
    readChanges: (to, since) =>
      runtime.bus.request(readChanges, { reader: id, shard, shards, since, waitMs: LONG_POLL_TIMEOUT_MS }, { to }),
    disk: runtime.disk,
    signal: runtime.signal,
    onFailure: fail,
  });
  runtime.membership.onStatus((status) => status.kind === 'domain' && indexer.followStore(status.id, status.run));
  const syncState = new ReplicaSyncState(runtime, spec, index, indexer);

  const counters = { queries: 0 };
  const analyser = new Analyser(layout.analysis);
  const scheduler = new Scheduler();
  const context = { id, shard, index, analyser, scheduler, indexer, syncState, counters, checkCorruption };
  for (const handler of HANDLERS) handler.serve(runtime, context);

  const statusPublisher = runtime.announce('shard', id, () => ({
    state: syncState.state,
    problem: runtime.disk.problem,
    layout: layout.id,
    shard,
    shards,
    documents: sumBy(index.segments, ({ documentCount, deletedCount }) => documentCount - deletedCount),
    segments: index.segments.length,
    bytes: sumBy(index.segments, ({ file }) => file.size),
    lag: syncState.lag,
    ...counters,
  }));
  syncState.runChecks(statusPublisher).catch(fail);
  reportFences(runtime, index, indexer).catch(fail);
}

/** An error from a worker thread keeps its name, but not its class. */
function isCorruptionError(error: unknown): boolean {
  return error instanceof Error && ['DamagedSegmentError', 'DamagedDatabaseError'].includes(error.name);
}

/** The segments are deleted first, so that a half-deleted index is still detected as corrupt. */
function deleteIndex(directory: string): void {
  for (const path of [join(directory, 'segments'), directory]) rmSync(path, { recursive: true, force: true });
}
