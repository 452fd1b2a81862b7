import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { isTransient, KachiError } from '../../../protocol/errors.ts';
import { openSnapshot, scanStore } from '../../../protocol/messages/internal/migration.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { MIB } from '../../../protocol/units.ts';
import { writeRecords } from '../../common/storage/record-file.ts';
import { ClusterState } from '../../runtime/state/cluster-state.ts';
import { TABLES, type TableName } from '../../runtime/state/tables.ts';
import { DataDirectory } from '../../supervisor/data-directory.ts';
import type { StateRows } from '../../supervisor/state/restore.ts';
import { withCluster } from '../connection.ts';
import type { GlobalOptions } from '../context.ts';
import { clearProgress, formatCount, printJson, printLine, showProgress } from '../terminal.ts';
import { BACKUP_FORMAT, type BackupManifest, getStoreFileName, MANIFEST_FILE, STATE_FILE } from './backup-format.ts';

const RETRY_TIMEOUT_MS = 15_000;
const ROWS_PER_RECORD = 100;
/**
 * JetStream tables that describe the running index and processes. A restored cluster recreates them, so they are not
 * backed up.
 */
const REBUILT_TABLES = [
  TABLES.layouts,
  TABLES.expectedActors,
  TABLES.probe,
  TABLES.backups,
  TABLES.repairs,
  TABLES.exits,
];

export async function createBackup(path: string, options: GlobalOptions): Promise<void> {
  const target = new DataDirectory(path);
  target.createEmpty();
  await withCluster(options, ['domain'], async (_client, bus, { settings }) => {
    const state = await retryTransient(RETRY_TIMEOUT_MS, () => ClusterState.open(bus, settings));
    const records = [...(await state.stores.entries())];
    if (records.some(([, { leaving }]) => leaving))
      throw new KachiError('failed', 'Domains are moving between stores. Try again when they have.');
    const stores = records.map(([id, { machine, dedicated }]) => ({ id, machine, dedicated }));
    // Open every snapshot before reading any, so that they are taken at nearly the same time.
    const snapshots = await Promise.all(
      stores.map(({ id, machine }) =>
        retryTransient(RETRY_TIMEOUT_MS, () => bus.request(openSnapshot, {}, { to: id })).catch((error: unknown) => {
          throw isTransient(error)
            ? new KachiError(
                'failed',
                `The domain process ${id} on ${machine} is down, so a backup would be incomplete.`,
              )
            : error;
        }),
      ),
    );

    const manifest: BackupManifest = {
      format: BACKUP_FORMAT,
      id: randomUUID(),
      takenAt: new Date().toISOString(),
      stores,
    };
    let bytes = 0;
    async function* readSnapshot(id: string, snapshot: string): AsyncGenerator<unknown> {
      for await (const entries of scanStore(bus, id, { prefix: '', snapshot })) {
        for (const [key, value] of entries) bytes += key.length + value.length;
        showProgress(`Backing up: ${Math.round(bytes / MIB)} MB`);
        yield entries;
      }
    }
    await Promise.all([
      writeRecords(join(target.path, STATE_FILE), readStateRecords(state, manifest)),
      ...stores.map(({ id }, index) =>
        writeRecords(join(target.path, getStoreFileName(id)), readSnapshot(id, snapshots[index].snapshot)),
      ),
    ]);
    await state.backups.put(manifest.id, true);
    target.writeJson(MANIFEST_FILE, manifest);
    clearProgress();
    if (options.json) printJson({ stores: stores.length, bytes });
    else printLine(`Backed up ${formatCount(stores.length, 'store')}, ${Math.ceil(bytes / MIB)} MB, to ${path}.`);
  });
}

async function* readStateRecords(
  state: ClusterState,
  { id, stores }: BackupManifest,
): AsyncGenerator<string | StateRows> {
  yield id;
  // Store records omit the directory path, or a restored machine would report the original paths as lost stores.
  yield stores.map(({ id: store, ...record }) => [TABLES.stores, store, record]);
  const isInBackup = (store: string): boolean => stores.some((candidate) => candidate.id === store);
  // Skip the ownership rows of stores that were created after the snapshots.
  yield* chunkRows(
    TABLES.owners,
    [...(await state.owners.entries())].filter(([, { store }]) => isInBackup(store)),
  );
  for (const table of await state.listTableNames()) {
    if (![...REBUILT_TABLES, TABLES.stores, TABLES.owners].some((name) => name === table))
      yield* chunkRows(table, [...(await state.table(table).entries())]);
  }
}

function* chunkRows(table: TableName, rows: [string, unknown][]): Generator<StateRows> {
  for (let offset = 0; offset < rows.length; offset += ROWS_PER_RECORD)
    yield rows.slice(offset, offset + ROWS_PER_RECORD).map(([key, value]) => [table, key, value]);
}
