import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { readRecords } from '../../common/storage/record-file.ts';
import type { ClusterState } from '../../runtime/state/cluster-state.ts';
import type { TableName } from '../../runtime/state/tables.ts';
import type { DataDirectory } from '../data-directory.ts';

/** `restore` runs with no cluster, so it leaves the JetStream part of a backup here for the next start. */
export const RESTORED_STATE_FILE = 'restored-state';

/** The file's first record is the backup's id, and each later record is a batch of these rows. */
export type StateRows = [table: TableName, key: string, value: unknown][];

/** Loads a restored state into JetStream, unless this cluster is the one that the backup came from or already has it. */
export async function applyRestoredState(state: ClusterState, directory: DataDirectory): Promise<void> {
  const path = join(directory.path, RESTORED_STATE_FILE);
  if (!existsSync(path)) return;
  let id: string | undefined;
  for await (const record of readRecords<string | StateRows>(path)) {
    if (typeof record !== 'string') {
      // Another machine may be restoring too, or may already have written newer values, so no row is overwritten.
      await Promise.all(
        record.map(([table, key, value]) => state.table(table).update(key, (current) => current ?? value)),
      );
    } else if (await state.backups.get(record)) break;
    else id = record;
  }
  if (id) await state.backups.put(id, true);
  rmSync(path);
}
