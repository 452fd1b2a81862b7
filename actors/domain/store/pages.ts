import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { PackedPage } from '../../../protocol/messages/internal/store.ts';
import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { MAX_TITLE_LENGTH, packDocument } from '../../common/document/document.ts';
import { toSingleLine } from '../../common/matching/snippet.ts';
import { createKeyPrefix, createPageKey, getAddedTime, RESPONSES, URLS, type UrlRecord } from './schema.ts';
import type { DomainStore } from './store.ts';
import type { Transaction } from './transaction.ts';

export interface PlainPage {
  url: string;
  title: string;
  text: string;
  /** Unset: a stored page keeps its collection. */
  collection?: string;
}

export const TOMBSTONE_FIELDS = { state: 'skipped', reason: formatMessage('crawl.removed') } as const;

export function packPage({ url, title, text, collection }: PlainPage): PackedPage {
  const { digest, bytes } = packDocument({ title: toSingleLine(title, MAX_TITLE_LENGTH), text, links: [] });
  return [url, digest, bytes, collection];
}

/**
 * Sets the collection of an imported page. Without `collection`, a stored page keeps its own, so it never becomes
 * public.
 */
export function setImportCollection(transaction: Transaction, url: string, collection?: string | null): void {
  const { digest, stored } = transaction.getRecord(url) ?? {};
  if (!collection && (digest || stored)) return;
  const name = collection ?? transaction.collectionRules.findCollection(url) ?? DEFAULT_COLLECTION;
  if (transaction.setCollection(url, name)) transaction.updateRecord(url, { isPinned: undefined });
}

/** Stores imported or recovered pages. They reach the shards through the change log, as crawled pages do. */
export function storePages(store: Pick<DomainStore, 'transact'>, pages: PackedPage[]): Promise<void> {
  return store.transact(async (transaction) => {
    await transaction.loadRecords(pages.map(([url]) => url));
    const now = Date.now();
    for (const [url, digest, bytes, collection] of pages) {
      const existing = transaction.getRecord(url);
      setImportCollection(transaction, url, collection);
      if (existing && (existing.pass > 0 || existing.stored)) {
        transaction.batch.delete(createPageKey(RESPONSES, url));
        transaction.updateRecord(url, {
          validators: undefined,
          reason: undefined,
          stored: undefined,
          canonical: undefined,
          location: undefined,
          isTruncated: undefined,
        });
      }
      if (existing?.digest === digest) transaction.updateRecord(url, { writtenAt: transaction.writtenAt });
      else {
        transaction.updateRecord(url, { addedAt: getAddedTime(existing, now), changedAt: now });
        transaction.indexPage(url, { bytes, digest }, /* isImported */ true);
      }
    }
  });
}

/**
 * Deletes pages, and returns how many were indexed. With `isExplicit`, a URL gets a tombstone even if it was never
 * stored, since a former owner may still send its page in a merge.
 */
export function removeUrls(store: DomainStore, urls: string[], isExplicit = false): Promise<number> {
  return store.transact(async (transaction) => {
    await transaction.loadRecords(urls);
    let removedCount = 0;
    for (const url of urls) {
      const record = transaction.getRecord(url);
      if (transaction.deletePage(url, (record?.sequence === undefined && isExplicit) || record?.location !== undefined))
        removedCount++;
      transaction.updateRecord(url, {
        ...TOMBSTONE_FIELDS,
        location: undefined,
        dueAt: undefined,
        writtenAt: transaction.writtenAt,
      });
    }
    return removedCount;
  });
}

/** Logs a tombstone for each of `urls` that has no record in the store, so that the shards delete it. */
export function logAbsent(store: Pick<DomainStore, 'transact'>, urls: string[]): Promise<void> {
  return store.transact(async (transaction) => {
    await transaction.loadRecords(urls);
    for (const url of urls.filter((candidate) => !transaction.getRecord(candidate))) {
      transaction.removeFromIndex(url, /* mustLog */ true);
      transaction.updateRecord(url, TOMBSTONE_FIELDS);
    }
  });
}

/** Yields every URL of `domain` with its record, in batches of `batchSize`. */
export async function* scanUrlRecords(
  store: DomainStore,
  domain: string,
  batchSize?: number,
): AsyncGenerator<[url: string, record: UrlRecord][]> {
  const prefix = createKeyPrefix(URLS, domain);
  for await (const entries of store.database.scanBatches(prefix, batchSize)) {
    yield entries.map(({ key, value }) => [key.slice(prefix.length), unpack<UrlRecord>(value)]);
  }
}
