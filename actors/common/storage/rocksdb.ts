import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import RocksDB from 'rocksdb-native';
import { getErrorMessage, KachiError } from '../../../protocol/errors.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { MIB } from '../../../protocol/units.ts';
import type { SyncMarker } from './sync-marker.ts';

export const FORMAT_KEY = 'format';
export const SYNC_COUNT_KEY = 'syncs';

const OPTIONS = {
  // RocksDB preallocates a little more than this for each log file.
  writeBufferSize: 16 * MIB,
  maxWriteBufferNumber: 4,
  // Page bodies go to blob files, so that compaction does not copy them again and again.
  enableBlobFiles: true,
  minBlobSize: 1024,
  blobFileSize: 64 * MIB,
  maxBackgroundJobs: 2,
  maxFileOpeningThreads: 1,
  maxOpenFiles: 256,
};

/** rocksdb-native reports corruption as `EIO`. These errors have the same code, but do not indicate corrupt files. */
const ENVIRONMENT_ERROR =
  /Permission denied|not permitted|Too many open files|Read-only file system|No space left|quota exceeded|Cannot allocate|temporarily unavailable|File too large|lock hold/i;

export class DamagedDatabaseError extends Error {
  override readonly name = 'DamagedDatabaseError';

  constructor(directory: string, reason: string) {
    super(`The database in ${directory} is damaged: ${reason}`);
  }
}

/** The error in a chain of causes that reports a corrupt or missing file. */
export function findCorruption(error: unknown): Error | undefined {
  if (!(error instanceof Error)) return undefined;
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'ENOENT' || /No such file/.test(error.message)) return error;
  if (code === 'EIO' && !ENVIRONMENT_ERROR.test(error.message)) return error;
  return (error instanceof AggregateError ? error.errors : [error.cause]).map(findCorruption).find(Boolean);
}

/** Opens the RocksDB in `directory`. Creates one only if there is no data, and modifies no file of a corrupt one. */
export async function openRocksDb(directory: string, format: number, marker: SyncMarker): Promise<RocksDB> {
  try {
    const isNew = !marker.state && !hasDataFiles(directory);
    if (!isNew) await verifyDatabase(directory, format, marker);
    const rocks = new RocksDB(directory, { ...OPTIONS, createIfMissing: isNew });
    await rocks.ready();
    return rocks;
  } catch (cause) {
    if (cause instanceof KachiError || cause instanceof DamagedDatabaseError) throw cause;
    const corruption = findCorruption(cause);
    if (corruption) throw new DamagedDatabaseError(directory, corruption.message);
    throw new KachiError('failed', `Cannot open the database in ${directory}: ${getErrorMessage(cause)}`, { cause });
  }
}

function hasDataFiles(directory: string): boolean {
  return readdirSync(directory).some(
    (name) => /\.(sst|blob|log)$/.test(name) && statSync(join(directory, name)).size > 0,
  );
}

/** Opens the database read-only, since a writable open deletes every file that a corrupt MANIFEST omits. */
async function verifyDatabase(directory: string, format: number, marker: SyncMarker): Promise<void> {
  if (marker.state?.isDamaged) throw new DamagedDatabaseError(directory, 'it was found corrupt while it was open.');
  if (!marker.isManifestIntact()) throw new DamagedDatabaseError(directory, 'its MANIFEST is truncated or altered.');
  const rocks = new RocksDB(directory, { ...OPTIONS, readOnly: true, createIfMissing: false });
  await rocks.ready();
  const values = await Promise.all([rocks.get(FORMAT_KEY), rocks.get(SYNC_COUNT_KEY)]).finally(() => rocks.close());
  const [storedFormat, syncCount = 0] = values.map((bytes) => (bytes ? unpack<number>(bytes) : undefined));
  if (storedFormat === undefined || syncCount < (marker.state?.syncCount ?? 0))
    throw new DamagedDatabaseError(directory, 'synced writes are missing.');
  if (storedFormat > format) {
    throw new KachiError(
      'bad_setting',
      `The store in ${directory} has format ${storedFormat}, and this Kachi reads up to ${format}. Upgrade Kachi.`,
    );
  }
}
