import { existsSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { isTransient } from '../../../protocol/errors.ts';
import type { MergedPage } from '../../../protocol/messages/internal/migration.ts';
import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import { pack, unpack } from '../../../protocol/transport/codec.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import { Database } from '../../common/storage/database.ts';
import { DamagedDatabaseError } from '../../common/storage/rocksdb.ts';
import { STORE_FORMAT } from '../../common/storage/store-format.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { DomainContext } from '../context.ts';
import { DOMAINS, type DomainRecord, type UrlRecord } from '../store/schema.ts';
import { DomainStore } from '../store/store.ts';
import { readMergedPages, sendToOwners } from './merge.ts';
import { createCollectionClassifier, readCredentialHistory } from './upgrade.ts';

// Kachi never deletes a store's directory that no other store has confirmed. It renames it: to `….damaged-TIME`, or to
// `….unmerged-ID-TIME` if the store was declared lost while it was away, and then to `….lost-ID-TIME` once it is merged.

const UNMERGED_NAME = /\.unmerged-(\w+)-\d+$/;
/** The data directory's subdirectories that hold the stores of `kachi up` and of `kachi actor`. */
const STORE_PARENTS = ['stores', 'actors'];
const SCAN_INTERVAL_MS = 2000;

export function createUnmergedPath(directory: string, storeId: string): string {
  return `${directory}.unmerged-${storeId}-${Date.now()}`;
}

/** Opens the store in `directory`. A damaged one is renamed, and replaced by an empty one. */
export async function openOrReplaceStore(
  runtime: Runtime,
  directory: string,
  dedicated: boolean,
): Promise<DomainStore> {
  const options = { dedicated, onFailure: runtime.fail, getTime: () => runtime.lease.getLeasedTime() };
  try {
    return await DomainStore.open(directory, options);
  } catch (error) {
    if (!(error instanceof DamagedDatabaseError)) throw error;
    await setDamagedAside(runtime, directory, error);
    return DomainStore.open(directory, options);
  }
}

async function setDamagedAside(runtime: Runtime, directory: string, cause: Error): Promise<void> {
  const path = `${directory}.damaged-${Date.now()}`;
  await runtime.reportRepair({ kind: 'store-damaged', subject: path }, cause);
  renameSync(directory, path);
}

/**
 * Merges this machine's stores that were declared lost into their domains' owners. The directory lock selects one
 * process.
 */
export async function mergeSetAsideStores(context: DomainContext): Promise<void> {
  const { dataDirectory, log, signal } = context.runtime;
  const skippedPaths = new Set<string>();
  const scanDirectories = async (): Promise<void> => {
    const parents = STORE_PARENTS.map((name) => join(dataDirectory, name)).filter(existsSync);
    for (const path of parents.flatMap((parent) => readdirSync(parent).map((name) => join(parent, name)))) {
      const storeId = UNMERGED_NAME.exec(path)?.[1];
      if (!storeId || skippedPaths.has(path)) continue;
      try {
        await mergeStore(context, path, storeId);
      } catch (error) {
        if (error instanceof DamagedDatabaseError) await setDamagedAside(context.runtime, path, error);
        else if (!isTransient(error) && context.runtime.disk.hasSpace()) {
          skippedPaths.add(path);
          log.error({ err: error, path }, 'cannot merge a store that was set aside');
        }
      }
    }
  };
  if (!signal.aborted) await scanDirectories();
  await runPeriodically(SCAN_INTERVAL_MS, signal, scanDirectories);
}

async function mergeStore(context: DomainContext, path: string, storeId: string): Promise<void> {
  const { runtime } = context;
  const { state } = runtime;
  if (await state.stores.get(storeId)) return;
  const migration = await state.migrations.get(storeId);
  // If a later owner was lost too, its recovered pages have no write times, so existing pages must win.
  let keepsExisting = false;
  for (let target = migration?.target; target && !keepsExisting; target = (await state.migrations.get(target))?.target)
    keepsExisting = (await state.retired.get(target)) === 'lost';

  if (!existsSync(path)) return;
  const database = await Database.open(path, STORE_FORMAT);
  const mergedPath = path.replace(UNMERGED_NAME, (suffix) => suffix.replace('unmerged', 'lost'));
  let count = 0;
  try {
    const classify =
      database.format < STORE_FORMAT &&
      (await createCollectionClassifier(await readCredentialHistory(runtime), database));
    const upgradePage = (page: MergedPage): MergedPage => {
      if (!classify) return page;
      const [url, bytes, ...content] = page;
      const record = unpack<UrlRecord>(bytes);
      const collection = classify(url, record);
      if (!collection || collection === DEFAULT_COLLECTION) return page;
      return [url, Buffer.from(pack({ ...record, collection })), ...content];
    };
    for (const [domain, { isSuperseded }] of await database.getAll<DomainRecord>(DOMAINS)) {
      // The entries that the shards had are merged already. An outdated copy of the store would restore deleted pages.
      const afterSequence = isSuperseded ? 0 : migration?.recoveredSequence;
      for await (const pages of readMergedPages(database, domain, afterSequence))
        count += await sendToOwners(context, pages.map(upgradePage), keepsExisting);
    }
  } catch (error) {
    await database.close();
    throw error;
  }
  await database.close(() => renameSync(path, mergedPath));
  await runtime.reportRepair({ kind: 'store-merged', subject: mergedPath, count });
}
