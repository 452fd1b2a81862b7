import { formatMessage } from '../../../protocol/catalog/index.ts';
import { unpackDocument, updateHeader } from '../../common/document/document.ts';
import { areDuplicates, computeFingerprint } from '../../common/document/fingerprint.ts';
import { isGone, MAX_REDIRECTS } from '../../common/http/fetcher.ts';
import { stripTrackingParameters } from '../../common/url/urls.ts';
import { saveSite } from '../frontier/sites.ts';
import { scanUrlRecords } from '../store/pages.ts';
import {
  createKeyPrefix,
  createPageKey,
  DOCUMENTS,
  RECONCILIATIONS,
  type Site,
  type UrlRecord,
} from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import { markInlinksSent, shouldReindexInlinks } from './inlinks.ts';

const MAX_CANONICAL_HOPS = 4;
const RECONCILIATION_BATCH_SIZE = 64;
/** Consecutive fetches for which a page stays indexed while it redirects temporarily to a URL that was not fetched. */
const MAX_UNRESOLVED_REDIRECTS = 3;

/** Schedules a check of `url` for when its site's frontier is empty, since the result depends on other pages. */
export function scheduleReconciliation(transaction: Transaction, site: Site, url: string): void {
  transaction.batch.put(createKeyPrefix(RECONCILIATIONS, site.domain, site.key) + url, true);
  site.hasReviews = true;
  saveSite(transaction, site);
}

/** Processes one batch of a site's scheduled checks: canonical links, temporary redirects and grown inlink counts. */
export async function reconcileBatch(store: DomainStore, transaction: Transaction, site: Site): Promise<void> {
  const prefix = createKeyPrefix(RECONCILIATIONS, site.domain, site.key);
  const urls = (await store.database.scanPrefix(prefix, RECONCILIATION_BATCH_SIZE)).map(({ key }) =>
    key.slice(prefix.length),
  );
  await transaction.loadRecords(urls);
  const documents = await store.database.getBytes(urls.map((url) => createPageKey(DOCUMENTS, url)));
  for (const [index, url] of urls.entries()) {
    transaction.batch.delete(prefix + url);
    const record = transaction.getRecord(url);
    const bytes = documents[index];
    if (!bytes || !record) continue;
    const wasIndexed = record.digest !== undefined;
    if (record.location) await reconcileTemporaryRedirect(transaction, url, record);
    else await reconcileStoredPage(transaction, url, record, bytes);
    if (record.pass === site.pass && record.state !== 'queued')
      site.counters.indexed += Number(record.digest !== undefined) - Number(wasIndexed);
  }
  site.hasReviews = urls.length === RECONCILIATION_BATCH_SIZE;
  saveSite(transaction, site);
}

async function reconcileStoredPage(
  transaction: Transaction,
  url: string,
  record: UrlRecord,
  bytes: Uint8Array,
): Promise<void> {
  if (!record.stored || record.isBarred) return;
  const canonicalTarget = await findCanonicalTarget(transaction, url, record.canonical, bytes);
  if (canonicalTarget) transaction.removeFromIndex(url);
  else if (!record.digest || shouldReindexInlinks(record)) indexWithInlinks(transaction, url, bytes, record.stored);
  if (record.state === 'fetched')
    transaction.updateRecord(url, { reason: canonicalTarget && formatCanonicalReason(canonicalTarget) });
}

/** A page whose temporary redirect ends in an error stays in the index, as if it had given that error itself. */
async function reconcileTemporaryRedirect(transaction: Transaction, url: string, record: UrlRecord): Promise<void> {
  let targetRecord: UrlRecord | undefined = record;
  for (let hops = 0; targetRecord?.location && hops < MAX_REDIRECTS; hops++) {
    const next = stripTrackingParameters(targetRecord.location);
    await transaction.loadRecords([next]);
    targetRecord = transaction.getRecord(next);
  }
  const isUnresolved =
    targetRecord === undefined || targetRecord.state === 'skipped' || targetRecord.state === 'queued';
  const staysIndexed = isUnresolved
    ? (record.troubles ?? Number.POSITIVE_INFINITY) <= MAX_UNRESOLVED_REDIRECTS
    : targetRecord?.state === 'failed' && !isGone(targetRecord.status);
  const mustLog = true;
  if (!staysIndexed) transaction.deletePage(url, mustLog);
}

/** Indexes a page with its current inlink counts. */
export function indexWithInlinks(transaction: Transaction, url: string, bytes: Uint8Array, digest: string): void {
  const inbound = transaction.getRecord(url)?.inbound;
  transaction.indexPage(url, {
    bytes: inbound ? updateHeader(bytes, { inbound: markInlinksSent(inbound) }) : bytes,
    digest,
  });
}

/** The indexed page that a canonical link leads to, if it has the same collection and text as the document `bytes`. */
export async function findCanonicalTarget(
  transaction: Transaction,
  url: string,
  canonical: string | undefined,
  bytes: Uint8Array,
): Promise<string | undefined> {
  let target = canonical;
  for (let hops = 0; target !== undefined && target !== url && hops < MAX_CANONICAL_HOPS; hops++) {
    await transaction.loadRecords([target]);
    const record = transaction.getRecord(target);
    if (record?.collection !== transaction.getRecord(url)?.collection) return undefined;
    if (record?.digest !== undefined) {
      const targetDocument = await transaction.readDocument(target);
      return targetDocument && hasSameText(targetDocument, bytes) ? target : undefined;
    }
    target = record?.location ?? record?.canonical;
  }
  return undefined;
}

function hasSameText(...documents: [Uint8Array, Uint8Array]): boolean {
  const [a, b] = documents.map((bytes) => unpackDocument(bytes).text);
  return a === b || areDuplicates(computeFingerprint('', a), computeFingerprint('', b));
}

/** Rechecks every canonical link of `domain`, after some of its pages have changed their collection. */
export async function reconcileCanonicalLinks(store: DomainStore, domain: string): Promise<void> {
  for await (const records of scanUrlRecords(store, domain, RECONCILIATION_BATCH_SIZE)) {
    const urls = records.flatMap(([url, { canonical }]) => (canonical ? url : []));
    if (urls.length === 0) continue;
    await store.transact(async (transaction) => {
      if (!store.domains.has(domain)) return;
      await transaction.loadRecords(urls);
      const documents = await store.database.getBytes(urls.map((url) => createPageKey(DOCUMENTS, url)));
      for (const [index, url] of urls.entries()) {
        const [record, bytes] = [transaction.getRecord(url), documents[index]];
        if (record && bytes && !record.location) await reconcileStoredPage(transaction, url, record, bytes);
      }
    });
  }
}

export function formatCanonicalReason(canonicalTarget: string): string {
  return formatMessage('crawl.canonical', { url: canonicalTarget });
}
