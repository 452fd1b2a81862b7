import { escapeText } from 'entities/escape';
import type { StoredPage, storedPages } from '../../../protocol/messages/reports.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import type { ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { MIB } from '../../../protocol/units.ts';
import { unpackDocument } from '../../common/document/document.ts';
import { decompress } from '../../common/storage/compression.ts';
import type { SiteScope } from '../../common/url/site-scope.ts';
import type { StoredResponse, UrlRecord } from '../store/schema.ts';
import { createKeyPrefix, createPageKey, DOCUMENTS, RESPONSES, URLS } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';

const URLS_PER_LIST = 4096;
const BODIES_PER_REPLY = 128;
const REPLY_BYTES = 4 * MIB;

/** Lists a batch of the site's visited or imported URLs, starting after the URL `after`. */
export async function listStoredPages(
  store: DomainStore,
  site: SiteScope,
  after: string | undefined,
  withBodies: boolean,
): Promise<ReplyOf<typeof storedPages>> {
  const prefix = createKeyPrefix(URLS, site.domain);
  const limit = withBodies ? BODIES_PER_REPLY : URLS_PER_LIST;
  const entries = await store.database.scanPrefix(prefix, limit, after === undefined ? undefined : prefix + after);
  const pages: StoredPage[] = [];
  let next = entries[limit - 1]?.key.slice(prefix.length);
  let bytes = 0;
  for (const { key, value } of entries) {
    const url = key.slice(prefix.length);
    const record = unpack<UrlRecord>(value);
    const page = site.covers(url) && toStoredPage(url, record);
    if (!page) continue;
    pages.push(page);
    bytes += withBodies && page.isStored ? (record.bytes ?? 0) : 0;
    if (bytes < REPLY_BYTES) continue;
    next = url;
    break;
  }
  if (withBodies)
    await addBodies(
      store,
      pages.filter(({ isStored }) => isStored),
    );
  return { pages, next };
}

function toStoredPage(url: string, record: UrlRecord): StoredPage | undefined {
  const { state, stored, digest, location, visitedAt: fetchedAt } = record;
  const status = record.status ?? (digest === undefined ? undefined : 200);
  if (status === undefined) return undefined;
  // A page remains indexed if its last fetch failed with a server error.
  const isStored = (stored ?? digest) !== undefined;
  // `record.mediaType` is that of the last response, so it does not describe the page after an error or a text import.
  const mediaType = isStored && (stored === undefined || status >= 300) ? undefined : record.mediaType;
  return {
    url,
    status: isStored ? 200 : status,
    mediaType,
    location,
    fetchedAt,
    isStored,
    hasFailed: state === 'failed',
  };
}

async function addBodies({ database }: DomainStore, pages: StoredPage[]): Promise<void> {
  const responses = await database.getMany<StoredResponse>(pages.map(({ url }) => createPageKey(RESPONSES, url)));
  for (const [index, page] of pages.entries()) {
    const response = responses[index];
    if (response) {
      Object.assign(page, response, { body: decompress(response.body) });
      continue;
    }
    const [packed] = await database.getBytes([createPageKey(DOCUMENTS, page.url)]);
    page.isStored = packed !== null;
    if (!packed) continue;
    const { title, text } = unpackDocument(packed);
    page.headers = { 'content-type': 'text/html; charset=utf-8' };
    page.body = Buffer.from(`<!doctype html><title>${escapeText(title)}</title><pre>${escapeText(text)}</pre>`);
  }
}
