import { type PackedDocument, unpackDocument } from '../../common/document/document.ts';
import { type FetchOutcome, isTemporaryRedirect, type PageOutcome } from '../fetch/outcome.ts';
import { type ChangeStatus, scheduleNextFetch } from '../frontier/recrawl-policy.ts';
import { MAX_PROBLEMS } from '../frontier/sites.ts';
import { createPageKey, DOCUMENTS, getAddedTime, RESPONSES, type Site, type UrlRecord } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import {
  findCanonicalTarget,
  formatCanonicalReason,
  indexWithInlinks,
  scheduleReconciliation,
} from './reconciliation.ts';

type FinalOutcome = Exclude<FetchOutcome, { kind: 'retry' }>;
type RecordUpdate = [fields: Partial<UrlRecord>, changeStatus: ChangeStatus];

/** Applies `outcome` to a URL's stored page, its record and its site's counters. */
export async function storeOutcome(
  store: DomainStore,
  transaction: Transaction,
  site: Site,
  { url, isSeed }: { url: string; isSeed?: boolean },
  outcome: FinalOutcome,
): Promise<UrlRecord> {
  const before = { ...transaction.getRecord(url) } as UrlRecord;
  addToCounters(site, before, -1);
  const [fields, changeStatus] =
    outcome.kind === 'page'
      ? await storePage(store, transaction, url, outcome, before)
      : storeNonPage(transaction, url, outcome, before);
  const now = Date.now();
  const record = transaction.updateRecord(url, {
    visitedAt: now,
    reason: undefined,
    location: undefined,
    isKinOnly: outcome.kind === 'skipped' ? before.isKinOnly : undefined,
    ...outcome.responseSummary,
    ...fields,
    ...scheduleNextFetch(
      outcome.kind === 'skipped' && !before.stored ? 0 : site.settings.recrawl,
      before,
      changeStatus,
      now,
    ),
  });
  addToCounters(site, record, 1);
  if (record.dueAt !== undefined) site.dueAt = Math.min(site.dueAt ?? record.dueAt, record.dueAt);
  if (record.canonical || (record.location && record.digest)) scheduleReconciliation(transaction, site, url);
  if (record.reason && ((isSeed && !record.isMap) || record.state === 'failed')) {
    const others = site.problems.filter((problem) => problem.url !== url);
    site.problems = [...others, { url, reason: record.reason }].slice(-MAX_PROBLEMS);
  }
  if ('isOutage' in outcome) site.outage = outcome.reason;
  else if (record.state === 'fetched' && before.state === 'failed' && before.reason === site.outage)
    site.outage = undefined;
  return record;
}

async function storePage(
  store: DomainStore,
  transaction: Transaction,
  url: string,
  { document, response, validators, canonical, noindex, isSitemap, isTruncated }: PageOutcome,
  before: UrlRecord,
): Promise<RecordUpdate> {
  const isSameDigest = before.stored === document.digest;
  const changeStatus = isSameDigest ? 'same' : await detectChange(store, url, document, before, isSitemap);
  const canonicalTarget = noindex ? undefined : await findCanonicalTarget(transaction, url, canonical, document.bytes);
  if (noindex || canonicalTarget) {
    // The document is stored, since its links are needed after a 304 response.
    if (!isSameDigest) transaction.batch.putBytes(createPageKey(DOCUMENTS, url), document.bytes);
    transaction.removeFromIndex(url, !isSameDigest && !isSitemap);
  } else if (before.digest !== document.digest) indexWithInlinks(transaction, url, document.bytes, document.digest);
  transaction.batch.put(createPageKey(RESPONSES, url), response);
  const now = Date.now();
  const fields: Partial<UrlRecord> = {
    state: noindex?.isFailure ? 'failed' : 'fetched',
    reason: noindex?.reason ?? (canonicalTarget && formatCanonicalReason(canonicalTarget)),
    // A changed setting may fix the failure, so the next request must not be conditional.
    validators: noindex?.isFailure ? undefined : validators,
    stored: document.digest,
    isBarred: noindex && true,
    isMap: isSitemap,
    isTruncated,
    canonical,
    addedAt: getAddedTime(before, now),
    changedAt: changeStatus === 'same' ? before.changedAt : now,
  };
  return [fields, changeStatus];
}

/** A page has changed when its title or main text has. Menus and advertisements change all the time. */
async function detectChange(
  store: DomainStore,
  url: string,
  { bytes }: PackedDocument,
  before: UrlRecord,
  isSitemap = false,
): Promise<ChangeStatus> {
  const [stored] =
    (before.stored ?? before.digest) ? await store.database.getBytes([createPageKey(DOCUMENTS, url)]) : [];
  if (!stored) return 'first';
  if (isSitemap) return 'changed';
  const [previous, current] = [unpackDocument(stored), unpackDocument(bytes)];
  return previous.title === current.title && previous.text === current.text ? 'same' : 'changed';
}

function storeNonPage(
  transaction: Transaction,
  url: string,
  outcome: Exclude<FinalOutcome, PageOutcome>,
  before: UrlRecord,
): RecordUpdate {
  const defaultStatus = before.visitedAt === undefined ? 'first' : 'same';
  switch (outcome.kind) {
    case 'unchanged':
    case 'replayed':
      return [{ state: 'fetched', reason: before.digest ? undefined : before.reason }, 'same'];
    case 'redirect': {
      const isTransient = isTemporaryRedirect(before, outcome);
      if (!isTransient || !before.digest) transaction.deletePage(url, before.location !== outcome.location);
      return [{ state: 'redirected', location: outcome.location }, isTransient ? 'failed' : defaultStatus];
    }
    case 'gone':
    case 'excluded':
      transaction.deletePage(url, before.location !== undefined);
      return [{ state: outcome.kind === 'gone' ? 'failed' : 'skipped', reason: outcome.reason }, defaultStatus];
    default: {
      // For a page that is not indexed, a later 304 would keep this reason in place of the real one, so drop the
      // validators.
      const validators = before.digest ? before.validators : undefined;
      return [
        { state: outcome.kind, reason: outcome.reason, validators },
        outcome.isTransient ? 'failed' : defaultStatus,
      ];
    }
  }
}

/**
 * Adds `delta` to the site's counters for `record`. Sitemaps and feeds are not pages, so they count only when they
 * fail.
 */
function addToCounters({ counters, pass }: Site, record: UrlRecord, delta: number): void {
  const { state, digest, isMap } = record;
  if (record.pass !== pass || state === 'queued' || state === 'imported') return;
  if (digest !== undefined) counters.indexed += delta;
  if (state === 'redirected' || (state === 'fetched' && isMap)) return;
  counters[state] = Math.max(0, counters[state] + delta);
}
