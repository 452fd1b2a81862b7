import { type MergedPage, mergePages } from '../../../protocol/messages/internal/migration.ts';
import { DEFAULT_COLLECTION, isReadable, listPublicCollections } from '../../../protocol/settings/collections.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { MIB } from '../../../protocol/units.ts';
import { sumBy } from '../../common/arrays.ts';
import { type DatabaseReader, getNextReadSize } from '../../common/storage/database.ts';
import { getUrlDomain, matchesHostPattern } from '../../common/url/domains.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import type { DomainContext } from '../context.ts';
import { getVisibility } from '../ingest/searchable.ts';
import { TOMBSTONE_FIELDS } from '../store/pages.ts';
import {
  createKeyPrefix,
  createPageKey,
  DOCUMENTS,
  LOST_PASS,
  RESPONSES,
  type SiteControlRecord,
  URLS,
  type UrlRecord,
} from '../store/schema.ts';
import type { Transaction } from '../store/transaction.ts';

const BATCH_BYTES = 2 * MIB;
/** Earlier than any write, even that of a page recovered from the shards. */
const NEVER = -1;
/** The `mustLog` argument of `removeFromIndex`: the shards may have a page that this store never indexed. */
const ALWAYS_LOG_TOMBSTONE = true;

/** A domain's pages and tombstones whose log entry is after `afterSequence`, in batches. */
export async function* readMergedPages(
  database: DatabaseReader,
  domain: string,
  afterSequence = 0,
): AsyncGenerator<MergedPage[]> {
  const prefix = createKeyPrefix(URLS, domain);
  for await (const entries of database.scanBatches(prefix)) {
    const remaining = entries.filter(({ value }) => (unpack<UrlRecord>(value).sequence ?? 0) > afterSequence);
    while (remaining.length > 0) {
      const pages: MergedPage[] = [];
      for (let bytes = 0; remaining.length > 0 && bytes < BATCH_BYTES;) {
        const next = remaining.splice(0, getNextReadSize(pages.length, bytes, BATCH_BYTES));
        const urls = next.map(({ key }) => key.slice(prefix.length));
        const [documents, responses] = await Promise.all(
          [DOCUMENTS, RESPONSES].map((table) =>
            database.getBytes(urls.map((url) => createPageKey(table, url, domain))),
          ),
        );
        for (const [index, url] of urls.entries())
          pages.push([url, next[index].value, documents[index], responses[index]]);
        bytes += sumBy([...documents, ...responses], (value) => value?.length ?? 0);
      }
      yield pages;
    }
  }
}

/** Resolves when the domains' owners have synced the pages. Returns how many were newer. */
export async function sendToOwners(
  { router, runtime }: DomainContext,
  pages: MergedPage[],
  keepsExisting = false,
): Promise<number> {
  if (pages.length === 0) return 0;
  const replies = await router.sendToOwners(
    mergePages,
    pages,
    ([url]) => getUrlDomain(url),
    (partition) => ({ pages: partition, keepsExisting }),
  );
  const heads = Object.fromEntries([...replies].map(([store, { head }]) => [store, head]));
  // The result is ignored: the call only makes the replicas read up to `heads`. Waiting for them could deadlock, as a replica may be waiting for this merge.
  await getVisibility(runtime, heads);
  return sumBy(replies.values(), ({ mergedCount }) => mergedCount);
}

/** Merges `pages` by last-write-wins. Returns how many of them won. */
export async function applyMergedPages(
  { runtime, store }: DomainContext,
  pages: MergedPage[],
  keepsExisting = false,
): Promise<number> {
  const table = runtime.state.table<SiteControlRecord>(TABLES.siteOverrides);
  const domains = [...new Set(pages.map(([url]) => getUrlDomain(url)))];
  const siteRemovals = (await Promise.all(domains.map((domain) => table.get(domain)))).flatMap(
    (row) => row?.removed ?? [],
  );
  const publicCollections = listPublicCollections(runtime.settings);
  return store.transact(async (transaction) => {
    await transaction.loadRecords(pages.map(([url]) => url));
    let mergedCount = 0;
    for (const page of pages) {
      const [url, recordBytes] = page;
      const [local, remote] = [transaction.getRecord(url), unpack<UrlRecord>(recordBytes)];
      const [localTime, remoteTime] = [
        local?.sequence === undefined ? NEVER : getWriteTime(local),
        getWriteTime(remote),
      ];
      const removedAt = Math.max(
        NEVER,
        ...siteRemovals.flatMap(([host, at]) => (matchesHostPattern(host, url) ? at : [])),
      );
      // A page without a write time may have been stored after its site's removal.
      if (remoteTime > 0 && remoteTime <= removedAt) {
        if (localTime !== NEVER) continue;
        // The site was removed after this write. Log a tombstone, since the shards may have indexed the sender's page.
        transaction.writtenAt = removedAt;
        transaction.removeFromIndex(url, ALWAYS_LOG_TOMBSTONE);
        if (!local) transaction.updateRecord(url, TOMBSTONE_FIELDS);
      } else if (localTime === NEVER || (remoteTime > localTime && !keepsExisting)) {
        transaction.writtenAt = remoteTime;
        replacePage(transaction, page, remote, publicCollections);
        mergedCount++;
      } else if (remote.collection && remote.digest && !local?.collection && !local?.isPinned) {
        // This store's later write was made without the page's collection.
        if (!store.collectionRules.findRule(url)) transaction.setCollection(url, remote.collection);
      }
    }
    transaction.keepsWriteTimes = true;
    return mergedCount;
  });
}

function getWriteTime({ writtenAt, changedAt }: UrlRecord): number {
  return writtenAt ?? changedAt ?? 0;
}

/**
 * Replaces a page with the sender's. Pass numbers and frontier state are local to a store, so those fields are kept.
 */
function replacePage(
  transaction: Transaction,
  [url, , document, response]: MergedPage,
  remote: UrlRecord,
  publicCollections: string[],
): void {
  const local = { ...transaction.getRecord(url) };
  // The sender may not have known the page's collection, so only an explicit one replaces this store's.
  const pageCollection = remote.collection ?? (remote.isPinned ? undefined : local.collection);
  // The site may have changed its collection while the sender was offline.
  const followsSite = !remote.isPinned && isReadable(publicCollections, pageCollection);
  const siteCollection = followsSite ? transaction.collectionRules.findCollection(url) : undefined;
  transaction.setCollection(url, siteCollection ?? pageCollection ?? DEFAULT_COLLECTION);
  for (const [table, bytes] of [
    [DOCUMENTS, document],
    [RESPONSES, response],
  ] as const) {
    if (bytes) transaction.batch.putBytes(createPageKey(table, url), bytes);
    else transaction.batch.delete(createPageKey(table, url));
  }
  // A `pass` of 0 means that no crawl has reached the page.
  const isImported = remote.pass === 0;
  if (document && remote.digest) transaction.indexPage(url, { bytes: document, digest: remote.digest }, isImported);
  else transaction.removeFromIndex(url, ALWAYS_LOG_TOMBSTONE);
  const { collection, digest, sequence, writtenAt } = transaction.getRecord(url) as UrlRecord;
  const state = local.state === 'queued' ? local.state : remote.state === 'queued' ? 'fetched' : remote.state;
  const pass = local.pass || (remote.pass > 0 ? LOST_PASS : 0);
  transaction.replaceRecord(url, {
    ...remote,
    collection,
    digest,
    sequence,
    writtenAt,
    state,
    pass,
    depth: local.depth ?? remote.depth,
  });
}
