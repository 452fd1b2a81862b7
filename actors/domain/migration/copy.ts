import { type RawEntry, scanStore } from '../../../protocol/messages/internal/migration.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { hashUrl } from '../../common/document/document.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import {
  createKeyPrefix,
  createLogKey,
  DOMAIN_TABLES,
  DOMAINS,
  type DomainRecord,
  type LogEntry,
  URLS,
  type UrlRecord,
} from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import { addCollection, type Transaction } from '../store/transaction.ts';

/** Copies every key of an incoming domain from the store `from`, and appends its pages to this store's change log. */
export async function copyDomain(runtime: Runtime, store: DomainStore, from: string, domain: string): Promise<void> {
  for (const table of DOMAIN_TABLES)
    if (table !== URLS) await copyEntries(runtime, store, from, createKeyPrefix(table, domain));
  // The records come last, since a shard may ask for a page as soon as it is logged.
  await copyEntries(runtime, store, from, createKeyPrefix(URLS, domain), (transaction, entries) =>
    logRecords(store, transaction, domain, entries),
  );
}

export async function copyEntries(
  { bus, disk, signal }: Runtime,
  store: DomainStore,
  from: string,
  prefix: string,
  write: (transaction: Transaction, entries: RawEntry[]) => Promise<void> | void = writeUnchanged,
): Promise<void> {
  for await (const entries of scanStore(bus, from, { prefix })) {
    await disk.waitForSpace(signal);
    await store.transact((transaction) => write(transaction, entries));
  }
}

function writeUnchanged({ batch }: Transaction, entries: RawEntry[]): void {
  for (const [key, value] of entries) batch.putBytes(key, value);
}

async function logRecords(
  store: DomainStore,
  transaction: Transaction,
  domain: string,
  entries: RawEntry[],
): Promise<void> {
  const incoming = store.incoming.get(domain) as DomainRecord;
  // An interrupted attempt may have copied some records already.
  const earlier = await store.database.getBytes(entries.map(([key]) => key));
  for (const [index, [key, value]] of entries.entries()) {
    if (earlier[index]) continue;
    const record = unpack<UrlRecord>(value);
    const url = key.slice(createKeyPrefix(URLS, domain).length);
    if (record.sequence !== undefined) {
      const isTombstone = record.digest === undefined;
      record.sequence = ++store.meta.head;
      transaction.batch.put(createLogKey(record.sequence), [
        url,
        domain,
        hashUrl(url),
        incoming.epoch,
        isTombstone,
        /* isImported */ record.pass === 0,
      ] satisfies LogEntry);
      if (!isTombstone) incoming.pages++;
    }
    transaction.pageCounts.add(url, record, 1);
    if (record.collection) addCollection(incoming, record.collection);
    transaction.batch.put(key, record);
  }
  transaction.putOnCommit(DOMAINS + domain, incoming);
}
