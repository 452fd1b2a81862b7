import { copyFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { KachiError } from '../../../protocol/errors.ts';
import type { RawEntry } from '../../../protocol/messages/internal/migration.ts';
import { Database, WriteBatch } from '../../common/storage/database.ts';
import { readRecords } from '../../common/storage/record-file.ts';
import { STORE_FORMAT } from '../../common/storage/store-format.ts';
import { DataDirectory, SNAPSHOT_DIRECTORY } from '../../supervisor/data-directory.ts';
import { STORES_DIRECTORY } from '../../supervisor/local-stores.ts';
import { RESTORED_STATE_FILE } from '../../supervisor/state/restore.ts';
import { type CommandContext, createCommandContext, type GlobalOptions, requireNamedMachine } from '../context.ts';
import { formatCount, printJson, printLine } from '../terminal.ts';
import { BACKUP_FORMAT, type BackupManifest, getStoreFileName, MANIFEST_FILE, STATE_FILE } from './backup-format.ts';

export async function restoreBackup(path: string, options: GlobalOptions): Promise<void> {
  const context = await createCommandContext(options);
  requireNamedMachine(context);
  const backup = new DataDirectory(path);
  const manifest = readManifest(backup);
  const { directory } = context;
  if (
    !directory.tryLockAsHost() ||
    [STORES_DIRECTORY, 'shards', SNAPSHOT_DIRECTORY].some((name) => directory.list(name).length > 0)
  ) {
    throw new KachiError(
      'bad_setting',
      `${directory.path} is in use or already holds data. Restore into a new directory, with --data.`,
    );
  }

  // Restore into a temporary directory, which is renamed only after every record has been read and verified.
  const tempDirectory = join(directory.path, 'restoring');
  rmSync(tempDirectory, { recursive: true, force: true });
  const stores = manifest.stores.filter(({ machine }) => chooseMachine(machine, context) === context.machine);
  try {
    // Read the state file once only to validate its records.
    for await (const _ of readRecords(join(backup.path, STATE_FILE)));
    const counts = { shared: 0, dedicated: 0 };
    for (const { id, dedicated } of stores) {
      const storeKind = dedicated ? 'dedicated' : 'shared';
      await restoreStore(
        join(backup.path, getStoreFileName(id)),
        join(tempDirectory, `${storeKind}-${++counts[storeKind]}`),
      );
    }
    copyFileSync(join(backup.path, STATE_FILE), join(directory.path, RESTORED_STATE_FILE));
    if (stores.length > 0) renameSync(tempDirectory, join(directory.path, STORES_DIRECTORY));
  } finally {
    rmSync(tempDirectory, { recursive: true, force: true });
  }
  if (options.json) printJson({ stores: stores.length, takenAt: manifest.takenAt });
  else
    printLine(
      `Restored ${formatCount(stores.length, 'store')} from ${manifest.takenAt}. The index is built at the next start.`,
    );
}

function readManifest(backup: DataDirectory): BackupManifest {
  const manifest = backup.readJson<BackupManifest>(MANIFEST_FILE);
  if (!manifest)
    throw new KachiError('bad_request', `${backup.path} is not a finished backup: it has no ${MANIFEST_FILE}.`);
  if (manifest.format > BACKUP_FORMAT) {
    throw new KachiError(
      'bad_request',
      `The backup has format ${manifest.format}, and this Kachi reads up to ${BACKUP_FORMAT}. Upgrade Kachi.`,
    );
  }
  return manifest;
}

/**
 * Returns `originalMachine` if the settings still run domain actors on it, otherwise the first machine that runs them.
 */
function chooseMachine(originalMachine: string, { settings, machine }: CommandContext): string {
  const candidates = settings.machines.filter(({ run }) => run.includes('domain')).map(({ name }) => name);
  return candidates.includes(originalMachine) ? originalMachine : (candidates[0] ?? machine);
}

async function restoreStore(file: string, directory: string): Promise<void> {
  const database = await Database.open(directory, STORE_FORMAT);
  try {
    for await (const entries of readRecords<RawEntry[]>(file)) {
      const batch = new WriteBatch();
      for (const [key, value] of entries) batch.putBytes(key, value);
      await database.write(batch);
    }
    await database.sync();
  } finally {
    await database.close();
  }
  // The restored keys include the store's format version. Reopen the database to validate it against `STORE_FORMAT`.
  await (await Database.open(directory, STORE_FORMAT)).close();
}
