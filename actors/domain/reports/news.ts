import type { storeWhatsNew } from '../../../protocol/messages/internal/store-reports.ts';
import type { NewsItem } from '../../../protocol/messages/reports.ts';
import { isReadable } from '../../../protocol/settings/collections.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import type { ParsedRequestOf } from '../../../protocol/transport/endpoint.ts';
import type { SiteScope } from '../../common/url/site-scope.ts';
import { createKeyPrefix, NEWS, type StoredNewsItem } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';

const ITEMS_PER_READ = 256;

/**
 * Lists a site's changes after `since`, newest first. The link index must have caught up. A cursor is a key suffix in
 * base64url.
 */
export async function listNews(
  { database }: DomainStore,
  site: SiteScope,
  { since, changes, limit, after, collections }: ParsedRequestOf<typeof storeWhatsNew>,
): Promise<{ pages: NewsItem[]; next?: string }> {
  const prefix = createKeyPrefix(NEWS, site.domain);
  const pages: NewsItem[] = [];
  let cursor = after;
  for (let lastKey = prefix + Buffer.from(after ?? '', 'base64url').toString(); ;) {
    const entries = await database.scanPrefix(prefix, ITEMS_PER_READ, lastKey);
    for (const { key, value } of entries) {
      lastKey = key;
      const { collection, ...item } = unpack<StoredNewsItem>(value);
      if (item.at <= since) return { pages };
      if (!changes.includes(item.change) || !site.covers(item.url) || !isReadable(collections, collection)) continue;
      if (pages.length === limit) return { pages, next: cursor };
      pages.push(item);
      // Only a returned item may become the cursor, since a key contains a URL that the caller may not be allowed to
      // read.
      cursor = Buffer.from(key.slice(prefix.length)).toString('base64url');
    }
    if (entries.length < ITEMS_PER_READ) return { pages };
  }
}
