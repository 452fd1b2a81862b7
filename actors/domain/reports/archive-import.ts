import { formatMessage } from '../../../protocol/catalog/index.ts';
import { storeImportResponses } from '../../../protocol/messages/internal/store-reports.ts';
import type { ArchivedResponse, importResponses } from '../../../protocol/messages/reports.ts';
import { requireCollection } from '../../../protocol/settings/collections.ts';
import type { Settings } from '../../../protocol/settings/schema.ts';
import { getUrlError } from '../../../protocol/settings/values.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { getMediaType, isSupportedFormat } from '../../common/document/parser.ts';
import { toWebResponse } from '../../common/document/references.ts';
import { getRedirectTarget, isRedirect } from '../../common/http/fetcher.ts';
import { getSite, getUrlDomain } from '../../common/url/domains.ts';
import { resolveLink } from '../../common/url/links.ts';
import type { DomainContext } from '../context.ts';
import type { PageOutcome } from '../fetch/outcome.ts';
import { parseBody } from '../fetch/parse.ts';
import { setImportCollection } from '../store/pages.ts';
import { createPageKey, DOCUMENTS, getAddedTime, RESPONSES } from '../store/schema.ts';
import type { Transaction } from '../store/transaction.ts';

type Reply = ReplyOf<typeof importResponses>;

/** Validates a batch of WARC responses, and sends the pages and redirects to their domains' owners for parsing. */
export async function routeArchiveImport(
  { router, runtime }: DomainContext,
  { responses, collection }: ParsedRequestOf<typeof importResponses>,
): Promise<Reply> {
  requireCollection(runtime.settings, collection);
  const rejected: Reply['rejected'] = [];
  const accepted: (ArchivedResponse & { index: number })[] = [];
  for (const [index, archived] of responses.entries()) {
    const response = toWebResponse(archived, archived.status);
    if (!isRedirect(response) && !(archived.status === 200 && isSupportedFormat(archived.url, response))) continue;
    const problem = getUrlError(archived.url);
    const url = problem ? undefined : resolveLink(archived.url, archived.url);
    if (url) accepted.push({ ...archived, url, index });
    else rejected.push({ index, reason: formatMessage('validation.url', { problem: problem ?? 'is too long' }) });
  }
  const replies = await router.sendToOwners(
    storeImportResponses,
    accepted,
    ({ url }) => getUrlDomain(url),
    (partition) => ({ responses: partition, collection }),
  );
  const reply: Reply = { indexed: 0, rejected, heads: {} };
  for (const [store, storeReply] of replies) {
    reply.indexed += storeReply.indexed;
    reply.heads[store] = storeReply.head;
    rejected.push(...storeReply.rejected);
  }
  return reply;
}

export async function storeResponses(
  { store, runtime }: DomainContext,
  { responses, collection }: ParsedRequestOf<typeof storeImportResponses>,
): Promise<ReplyOf<typeof storeImportResponses>> {
  const rejected: Reply['rejected'] = [];
  const changes: ((transaction: Transaction) => void)[] = [];
  let indexed = 0;
  for (const archived of responses) {
    const { url, index } = archived;
    const response = toWebResponse(archived, archived.status);
    if (isRedirect(response)) {
      changes.push((transaction) => storeRedirect(transaction, archived, getRedirectTarget(url, response), collection));
      continue;
    }
    const outcome = await parseBody({ url, depth: 0 }, response, getFallbackEncoding(runtime.settings, url), () => {});
    if (outcome.kind === 'page' && !outcome.noindex?.isFailure) {
      changes.push((transaction) => storePage(transaction, archived, outcome, collection));
      if (!outcome.noindex) indexed++;
    } else {
      const reason = outcome.kind === 'page' ? outcome.noindex?.reason : 'reason' in outcome && outcome.reason;
      rejected.push({ index, reason: `${url}: ${reason}.` });
    }
  }
  await store.transact(async (transaction) => {
    await transaction.loadRecords(responses.map(({ url }) => url));
    for (const change of changes) change(transaction);
  });
  return { indexed, rejected, head: await store.sync() };
}

function getFallbackEncoding({ crawl, domains }: Settings, url: string): string | undefined {
  const site = getSite(url);
  return domains.find(({ seed, encoding }) => encoding && getSite(seed) === site)?.encoding ?? crawl.encoding;
}

function storePage(
  transaction: Transaction,
  archived: ArchivedResponse,
  { document, response, noindex, isSitemap }: PageOutcome,
  collection: string | undefined,
): void {
  const { url, status, body, fetchedAt = Date.now() } = archived;
  const previous = { ...transaction.getRecord(url) };
  setImportCollection(transaction, url, collection);
  const isImported = true;
  if (noindex) {
    transaction.batch.putBytes(createPageKey(DOCUMENTS, url), document.bytes);
    transaction.removeFromIndex(url, !isSitemap);
  } else transaction.indexPageIfChanged(url, document, isImported);
  transaction.batch.put(createPageKey(RESPONSES, url), response);
  transaction.updateRecord(url, {
    ...{ status, mediaType: getMediaType(response), bytes: body.length, visitedAt: fetchedAt },
    ...{ stored: document.digest, reason: noindex?.reason, isBarred: noindex && true, isMap: isSitemap },
    // Clear the validators, so that the next crawl sends an unconditional request instead of revalidating the replaced
    // page.
    ...{ validators: undefined, location: undefined, canonical: undefined },
    state: previous.pass ? previous.state : 'imported',
    addedAt: getAddedTime(previous, fetchedAt),
    changedAt: previous.stored === document.digest ? previous.changedAt : fetchedAt,
  });
}

/**
 * Does not replace a stored page: an archive often has both a redirect and a page for one URL, as when a cookie is set.
 */
function storeRedirect(
  transaction: Transaction,
  { url, status, fetchedAt }: ArchivedResponse,
  location: string | undefined,
  collection: string | undefined,
): void {
  const previous = transaction.getRecord(url);
  if (!location || location === url || previous?.stored || previous?.digest) return;
  setImportCollection(transaction, url, collection);
  transaction.removeFromIndex(url, previous?.location !== location);
  transaction.updateRecord(url, { status, location, visitedAt: fetchedAt });
}
