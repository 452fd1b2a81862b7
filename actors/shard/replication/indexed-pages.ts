import type { IndexedPage, listIndexedPages } from '../../../protocol/messages/internal/migration.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { findFloorIndex } from '../../common/arrays.ts';
import type { ShardIndex } from '../index/shard-index.ts';

const MAX_PAGES_PER_REPLY = 16_384;
const MAX_CHARACTERS_PER_REPLY = 2_000_000;

/** The next pages from `stores` with an id above `after`, in id order. A lost store is recovered from these. */
export function readIndexedPages(
  index: ShardIndex,
  { stores: requestedStores, after = -1 }: ParsedRequestOf<typeof listIndexedPages>,
): ReplyOf<typeof listIndexedPages> {
  const segment = index.segments.find(({ columns: { ids } }) => ids[ids.length - 1] > after);
  if (!segment) return { pages: [] };
  const { ids } = segment.columns;
  const { stores, imports } = segment.getOrigins();
  const isRequested = index.stores.map((store) => requestedStores.includes(store));
  const pages: IndexedPage[] = [];
  let document = findFloorIndex(ids, after) + 1;
  for (let characterCount = 0; document < ids.length; document++) {
    if (characterCount > MAX_CHARACTERS_PER_REPLY || pages.length === MAX_PAGES_PER_REPLY) break;
    if (segment.isDeleted(document) || !isRequested[stores[document]]) continue;
    const page = segment.readPage(document);
    const { text } = page.readText();
    pages.push({
      url: page.url,
      title: page.title,
      text,
      collection: segment.getCollection(document),
      isImported: imports[document] === 1,
    });
    characterCount += text.length;
  }
  return { pages, next: ids[document - 1] };
}
