import { storeBacklinks } from '../../../protocol/messages/internal/store-reports.ts';
import type { Backlink, backlinks } from '../../../protocol/messages/reports.ts';
import { isReadable } from '../../../protocol/settings/collections.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { sumBy } from '../../common/arrays.ts';
import { getUrlDomain } from '../../common/url/domains.ts';
import { SiteScope } from '../../common/url/site-scope.ts';
import { getOrigin } from '../../common/url/urls.ts';
import type { DomainContext } from '../context.ts';
import { createKeyPrefix, EXTERNAL_INLINKS, INTERNAL_INLINKS, type Inlinks } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import { requestAllStores } from './scatter-gather.ts';

const MAX_REDIRECT_ROUNDS = 10;
/** Iterator batch size. An iterator preallocates a whole batch, and most targets have few inlink lists. */
const LISTS_PER_READ = 64;

/**
 * Queries every store, since a link is indexed by the store of its source page. Repeats while it discovers new aliases,
 * which are URLs that redirect to `target`.
 */
export async function findBacklinks(
  context: DomainContext,
  { target, limit, offset }: ParsedRequestOf<typeof backlinks>,
  collections: string[] | undefined,
): Promise<ReplyOf<typeof backlinks>> {
  const scope = new SiteScope(target);
  const isSite = !scope.hasScheme && !/[/?]./.test(target);
  // A URL without a scheme matches both http and https.
  const pages = isSite ? [] : [scope.url, ...(scope.hasScheme ? [] : [scope.url.replace('http:', 'https:')])];
  const aliases = new Set<string>();
  for (let round = 0; ; round++) {
    const request = {
      site: isSite ? scope.name : undefined,
      pages,
      aliases: [...aliases],
      collections,
      limit: offset + limit,
    };
    const { replies, partial } = await requestAllStores(context, storeBacklinks, request);
    for (const url of replies.flatMap(({ redirects }) => redirects)) if (!pages.includes(url)) aliases.add(url);
    if (aliases.size > request.aliases.length && round < MAX_REDIRECT_ROUNDS) continue;
    const links = replies.flatMap((reply) => reply.links).slice(offset, offset + limit);
    return { links, total: sumBy(replies, ({ total }) => total), partial };
  }
}

/**
 * Finds the backlinks in one store. A source page counts once for a page target, and once per linked page for a site
 * target.
 */
export async function findLocalBacklinks(
  store: DomainStore,
  { site, pages, aliases, collections, limit }: ParsedRequestOf<typeof storeBacklinks>,
): Promise<ReplyOf<typeof storeBacklinks>> {
  const scope = site === undefined ? undefined : new SiteScope(site);
  const aliasSet = new Set(aliases);
  const links: Backlink[] = [];
  const redirects: string[] = [];
  const countedSources = scope || pages.length + aliases.length === 1 ? undefined : new Set(pages);
  let total = 0;
  // Consecutive inlinks usually have the same origin, so cache the eligibility of the last one.
  // The initial value is a prefix of no URL.
  let origin = '\0';
  let isEligibleSource = false;
  const collectInlinks = (target: string, inlinks: Inlinks): void => {
    const to = pages.includes(target) ? undefined : target;
    for (const [from, anchor, collection] of inlinks) {
      if (!from.startsWith(origin)) {
        origin = `${getOrigin(from)}/`;
        isEligibleSource = store.domains.has(getUrlDomain(from)) && !scope?.covers(from);
      }
      if (!isEligibleSource || !isReadable(collections, collection)) continue;
      // A null `anchor` marks a redirect to `target` instead of a link.
      if (anchor === null) redirects.push(from);
      else if (countedSources?.has(from) !== true) {
        countedSources?.add(from);
        if (total++ < limit) links.push({ from, anchor, to });
      }
    }
  };
  if (scope) {
    for await (const entries of store.database.scanBatches(createKeyPrefix(EXTERNAL_INLINKS, scope.domain))) {
      for (const { key, value } of entries) {
        // The key is the table, the domain, the target URL and the bucket, separated by NUL.
        const target = key.split('\0')[2];
        if (scope.covers(target) && !aliasSet.has(target)) collectInlinks(target, unpack(value));
      }
    }
  }
  for (const target of [...pages, ...aliases]) {
    const tables = [EXTERNAL_INLINKS, INTERNAL_INLINKS].map((table) =>
      readInlinkLists(store, createKeyPrefix(table, getUrlDomain(target), target)),
    );
    for (const list of (await Promise.all(tables)).flat()) collectInlinks(target, unpack(list));
  }
  return { links, total, redirects };
}

async function readInlinkLists(store: DomainStore, prefix: string): Promise<Buffer[]> {
  const lists: Buffer[] = [];
  for await (const entries of store.database.scanBatches(prefix, LISTS_PER_READ))
    lists.push(...entries.map(({ value }) => value));
  return lists;
}
