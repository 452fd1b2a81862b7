import type { Change } from '../../../protocol/messages/internal/store.ts';
import type { AnalysisConfig } from '../../common/analysis/config.ts';
import { sumBy } from '../../common/arrays.ts';
import { JobWorker } from '../../common/async/job-worker.ts';
import { getProgramPath } from '../../common/package.ts';
import type { Manifest } from './schema.ts';
import type { BuildJob } from './segment-builder.ts';
import type { MergeJob } from './segment-merger.ts';
import type { SegmentJobs } from './segment-worker.ts';

/** Entries of one store's change log, in log order. */
export interface ChangeBatch {
  store: string;
  changes: Change[];
}

/** Writes segment files. A shard actor's writer uses worker threads; tests pass a synchronous one. */
export interface SegmentWriter {
  build(job: BuildJob): Promise<void> | void;
  merge(job: MergeJob): Promise<void> | void;
}

/** Building and merging have a thread each, so that neither a query nor a new page waits for a merge. */
export function createSegmentWriter(analysis: AnalysisConfig): SegmentWriter & { close(): Promise<unknown> } {
  const script = getProgramPath('segment-worker');
  const builder = new JobWorker<SegmentJobs>(script);
  const merger = new JobWorker<SegmentJobs>(script);
  return {
    build: (job) => builder.run('build', { ...job, analysis }),
    merge: (job) => merger.run('merge', job),
    close: () => Promise.all([builder.close(), merger.close()]),
  };
}

/** Serialises `batches` for a worker thread. Every change must have a document, and every store must be in `stores`. */
export function createBuildJob(path: string, batches: ChangeBatch[], { stores, nextId }: Manifest): BuildJob {
  const count = sumBy(batches, ({ changes }) => changes.length);
  const indexColumns = {
    ids: new Float64Array(count),
    keys: new Float64Array(count),
    stores: new Int32Array(count),
    sequences: new Float64Array(count),
    imports: new Uint8Array(count),
  };
  const urls: string[] = [];
  const documents: Uint8Array[] = [];
  for (const { store, changes } of batches) {
    const storeIndex = stores.indexOf(store);
    for (const [url, key, , , sequence, isImported, document] of changes) {
      const index = urls.push(url) - 1;
      documents.push(document as Uint8Array);
      indexColumns.ids[index] = nextId + index;
      indexColumns.keys[index] = key;
      indexColumns.stores[index] = storeIndex;
      indexColumns.sequences[index] = sequence;
      indexColumns.imports[index] = Number(isImported);
    }
  }
  const sizes = documents.map(({ length }) => length);
  return { path, urls, indexColumns, documents: Buffer.concat(documents), sizes };
}
